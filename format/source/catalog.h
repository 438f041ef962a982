/* What a source holds: its variables with their stored components, and what goes with them. */
#pragma once

#include "base/index.h"
#include "base/layout.h"
#include "format/source/hash.h"

/* In place of a component's number: the variable's value. It is CKPT_VALUE of the public API. */
#define CKPT__VALUE SIZE_MAX

/* A stored variable. Its pointers lead into the catalog's arena, where entries may share them. */
typedef struct ckpt__entry {
    const char *name;
    const char **aliases;
    size_t alias_count;
    ckpt_kind kind;
    ckpt_aggregation aggregation;
    ckpt_dtype dtype;
    bool diverged;
    size_t replicas; /* the size of its device list; 0 when added: one for each component */
    ckpt__layout layout;
    const uint32_t *files;   /* each component's position in the catalog's files; NULL: all 0 */
    const uint32_t *devices; /* likewise in its devices; NULL: unknown */
    const char *dataset;     /* in HDF5 files, the path that its components' suffixes follow */
    const void *detail;      /* the source's own */
} ckpt__entry;

typedef struct ckpt__catalog_file {
    const char *name; /* relative to the catalog's folder */
    uint64_t size;
    const char *path;    /* the two joined; NULL if the catalog had no folder when this was added */
    const char *version; /* for one whose name a newer save may take; else NULL */
} ckpt__catalog_file;

enum {
    CKPT__ASSET = 0, /* as in ckpt_attachment_kind */
    CKPT__FUNCTION = 1
};

typedef struct ckpt__attachment {
    unsigned kind;
    const char *name;
    uint64_t size;
    const void *bytes; /* the contents, or NULL if they are in the file at `path` */
    const char *path;
    bool hashed; /* if set, the file must have `size` and `hash` */
    ckpt__hash hash;
} ckpt__attachment;

/* Zeroed, it is empty. */
typedef struct ckpt__catalog {
    const char *folder;
    CKPT_VECTOR(ckpt__entry) entries;
    CKPT_VECTOR(ckpt__catalog_file) files;
    CKPT_VECTOR(const char *) devices;
    CKPT_VECTOR(ckpt__attachment) attachments;
    CKPT_VECTOR(const char *) warnings;
    ckpt__dictionary metadata, annotations;
    ckpt__index names, device_names;                  /* `names` has the aliases too */
    ckpt__index attachment_names[CKPT__FUNCTION + 1]; /* for each kind */
    ckpt__arena arena;
} ckpt__catalog;

/* Makes room for so many more entries. Lists that grow by steps leave holes in the heap. */
int ckpt__catalog_reserve(ckpt__catalog *catalog, size_t more);

/* Checks an entry and appends it. Its name, aliases and dataset are copied; its other pointers must
 * already last as long as the catalog. CKPT_ERR_EXISTS if a name is taken. */
int ckpt__catalog_add(ckpt__catalog *catalog, const ckpt__entry *entry);

/* Appends an entry of another catalog, with a copy of its layout, and without the place where it is
 * stored: its files, devices, dataset and detail. */
int ckpt__catalog_add_like(ckpt__catalog *catalog, const ckpt__entry *entry);

/* Appends a plain variable that lies in one of the catalog's files. */
int ckpt__catalog_add_tensor(ckpt__catalog *catalog, const char *name, ckpt_dtype dtype,
                             size_t rank, const int64_t *shape, uint32_t file, const void *detail);

/* Gives an entry one more name. */
int ckpt__catalog_add_alias(ckpt__catalog *catalog, size_t entry, const char *alias);

int ckpt__catalog_add_file(ckpt__catalog *catalog, const char *name, uint64_t size);

/* The position of a device, which is added if it is new. */
int ckpt__catalog_device(ckpt__catalog *catalog, const char *name, uint32_t *out);

/* Copies an attachment with its bytes or path, in place of any of the same kind and name. */
int ckpt__catalog_attach(ckpt__catalog *catalog, const ckpt__attachment *attachment);

/* NULL if there is none. */
const ckpt__attachment *ckpt__catalog_attachment(const ckpt__catalog *catalog, unsigned kind,
                                                 const char *name);

/* Copies the attachments, and the notes whose keys `to` lacks. */
int ckpt__catalog_copy_extras(ckpt__catalog *to, const ckpt__catalog *from);

int ckpt__catalog_warn(ckpt__catalog *catalog, const char *format, ...) CKPT_PRINTF(2, 3);

/* Finds a variable's name or alias, which gives CKPT__VALUE, or else a component's name. */
bool ckpt__catalog_find(const ckpt__catalog *catalog, const char *name, size_t *entry,
                        size_t *component);

void ckpt__catalog_clear(ckpt__catalog *catalog);

/* What follows a variable's name in a component's: "", "@shard_1" or "@parallel_component_1". */
typedef struct ckpt__suffix {
    char text[48];
} ckpt__suffix;

ckpt__suffix ckpt__component_suffix(bool tiled, size_t component);

/* Whether the value is computed from all the components: a sync-on-read sum or mean of several. */
bool ckpt__entry_aggregates(const ckpt__entry *entry);

/* Whether each component is state of its own, and none of them stands for the rest: a per-replica
 * variable, a diverged mirrored one, or a sync-on-read one without an aggregation. */
bool ckpt__entry_is_independent(const ckpt__entry *entry);

/* The box of a component, or of the whole value. */
void ckpt__entry_box(const ckpt__entry *entry, size_t component, ckpt__box *out);

/* The size of a component, or of the whole value. */
uint64_t ckpt__entry_bytes(const ckpt__entry *entry, size_t component);

/* The size of all its components. */
uint64_t ckpt__entry_total_bytes(const ckpt__entry *entry);
