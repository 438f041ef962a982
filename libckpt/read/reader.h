#pragma once

#include "format/source/source.h"

#include <ckpt/reader.h>

/* A reader is its source under a public name, and shares its count of references. */
static inline ckpt__source *ckpt__reader_source(const ckpt_reader *reader)
{
    return (ckpt__source *)reader;
}

static inline ckpt_reader *ckpt__source_reader(ckpt__source *source)
{
    return (ckpt_reader *)source;
}
