/* The standard types that the Python package stores as simpler plain values, under a name. */
#pragma once

#include "format/foreign/pickle/pickle.h"

/* `*name` is NULL if the value is of none. */
int ckpt__standard_value(ckpt__pickles *pickles, const ckpt__pickled *value, const char **name,
                         ckpt__pickled *simpler);
