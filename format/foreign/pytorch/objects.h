/* Pickled objects as plain containers. */
#pragma once

#include "format/foreign/pickle/pickle.h"

typedef struct ckpt__object_contents {
    ckpt__pickled *value; /* stands for the object; NULL if it holds nothing */
    const char *type;     /* of a known container, as the Python package names it; else NULL */
    const char *facts;    /* what else the package notes of it, as a JSON object; may be NULL */
    const char *unknown;  /* its class, unless `value` says all that there is to it */
} ckpt__object_contents;

int ckpt__object_contents_of(ckpt__pickles *pickles, const ckpt__pickled *object,
                             ckpt__object_contents *out);

/* A dict of `data`, under that key, and of an object's state. */
int ckpt__object_with_attributes(ckpt__pickles *pickles, ckpt__pickled *data, ckpt__pickled *state,
                                 ckpt__pickled **out);
