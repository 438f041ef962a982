/* A pickle as a graph of data. Nothing is called or imported, and nothing here does I/O.
 *
 * Where Python would make a call, the graph has an object that records it. The graph may have
 * cycles, and may reach one value in exponentially many ways, so whoever walks it needs limits. */
#pragma once

#include "base/bytes.h"

#include <ckpt/types.h>

typedef enum ckpt__pickled_kind {
    CKPT__PICKLED_NONE,
    CKPT__PICKLED_BOOL,       /* `integer` */
    CKPT__PICKLED_INT,        /* `integer` */
    CKPT__PICKLED_FLOAT,      /* `real` */
    CKPT__PICKLED_BIG_INT,    /* `count` `bytes` of little-endian two's complement */
    CKPT__PICKLED_TEXT,       /* `count` `bytes`, unchecked, and with no zero after them */
    CKPT__PICKLED_OLD_TEXT,   /* likewise: Python 2's str, which may be text or bytes */
    CKPT__PICKLED_BYTES,      /* likewise */
    CKPT__PICKLED_BYTEARRAY,  /* likewise */
    CKPT__PICKLED_GLOBAL,     /* `bytes` is the string "module.name" */
    CKPT__PICKLED_TUPLE,      /* `count` `items` */
    CKPT__PICKLED_LIST,       /* likewise */
    CKPT__PICKLED_SET,        /* likewise */
    CKPT__PICKLED_FROZENSET,  /* likewise */
    CKPT__PICKLED_DICT,       /* likewise: each key, and then its value */
    CKPT__PICKLED_OBJECT,     /* `object` */
    CKPT__PICKLED_PERSISTENT, /* `object`, whose `arguments` is the id of something stored apart */
    CKPT__PICKLED_EXTERNAL    /* `external`, for values that the caller adds to a graph */
} ckpt__pickled_kind;

typedef struct ckpt__pickled ckpt__pickled;

struct ckpt__pickled {
    uint8_t kind;
    bool entered; /* for a walk, to notice a cycle */
    uint32_t count;
    union {
        int64_t integer;
        double real;
        const char *bytes;
        ckpt__pickled **items;
        struct ckpt__pickled_object *object;
        void *external;
    };
};

typedef struct ckpt__pickled_object {
    ckpt__pickled *maker;     /* the class or function */
    ckpt__pickled *arguments; /* a tuple */
    ckpt__pickled *keywords;  /* NULL if it has none; likewise below */
    ckpt__pickled *state;
    ckpt__pickled *list, *dict; /* the items that were appended to it, and set in it */
    void *bound;                /* the caller's own */
} ckpt__pickled_object;

/* Holds the values of any number of pickles. Zeroed, it is empty. */
typedef struct ckpt__pickles {
    ckpt__arena arena;
    uint64_t input, spent;                   /* bytes of pickles, and of memory */
    CKPT_VECTOR(ckpt__pickled *) persistent; /* those of the last pickle */
} ckpt__pickles;

/* Makes room for the bytes of a pickle, which allow more memory to be spent. */
int ckpt__pickles_add_input(ckpt__pickles *pickles, uint64_t size, void **out);

/* Reads one pickle, of protocol 1 to 5 and under 4 GiB. The graph borrows the bytes.
 * CKPT_ERR_DAMAGED, with the cursor's `overrun` set, if they end first. */
int ckpt__pickle_read(ckpt__pickles *pickles, ckpt__cursor *bytes, ckpt__pickled **out);
void ckpt__pickles_clear(ckpt__pickles *pickles);

/* Making values. Each is CKPT_ERR_LIMIT once the memory is out of all proportion to the input. A
 * walk spends some for each step, so that it ends too. */

int ckpt__pickles_spend(ckpt__pickles *pickles, uint64_t bytes);
int ckpt__pickles_allocate(ckpt__pickles *pickles, uint64_t size, void **out);
int ckpt__pickled_new(ckpt__pickles *pickles, ckpt__pickled value, ckpt__pickled **out);

/* For a list, set or dict. */
int ckpt__pickled_append(ckpt__pickles *pickles, ckpt__pickled *container, ckpt__pickled *item);

/* Looking at values. Each takes NULL for one that is absent, and treats it as of the wrong kind. */

static inline bool ckpt__pickled_is(const ckpt__pickled *value, ckpt__pickled_kind kind)
{
    return value && value->kind == kind;
}

bool ckpt__pickled_is_text(const ckpt__pickled *value);
bool ckpt__pickled_equals(const ckpt__pickled *value, const char *text);

/* Copies a text. `*out` is NULL unless the value is UTF-8 without a zero. */
int ckpt__pickled_text(ckpt__pickles *pickles, const ckpt__pickled *value, const char **out);

/* The items of a tuple, a list or a torch.Size: their number, and one of them or NULL. */
size_t ckpt__pickled_length(const ckpt__pickled *sequence);
ckpt__pickled *ckpt__pickled_at(const ckpt__pickled *sequence, size_t index);

/* False unless it is an integer that is not negative; and a sequence of at most CKPT_MAX_RANK. */
bool ckpt__pickled_count(const ckpt__pickled *value, int64_t *out);
bool ckpt__pickled_shape(const ckpt__pickled *sequence, size_t *rank, int64_t *out);

/* The value under a text key, in a dict or in the state of an object. */
ckpt__pickled *ckpt__pickled_get(const ckpt__pickled *value, const char *key);

/* The "module.name" of a global, and of an object's maker; otherwise "". */
const char *ckpt__pickled_name(const ckpt__pickled *global);
const char *ckpt__pickled_maker(const ckpt__pickled *object);
ckpt__pickled *ckpt__pickled_argument(const ckpt__pickled *object, size_t index);
