/* From a pickled value to a catalog's variables, named and noted as ckpt.save() would have. */
#pragma once

#include "format/foreign/pickle/pickle.h"
#include "format/foreign/pytorch/source.h"

/* What cannot be read is left out, with a warning. An external value is a ckpt__entry that lacks
 * only its name. */
int ckpt__torch_add_tree(ckpt__torch_source *torch, ckpt__pickles *pickles, ckpt__pickled *root);
