/* What the command line of ckpt-save asks for. Its text stays in `argv`. */
#pragma once

#include "cli/memory.h"

#include <ckpt/convert.h>

/* GLOB=AXIS or GLOB=DTYPE. */
typedef struct rule {
    const char *glob;
    int value;
} rule;

typedef LIST(rule) rule_list;

typedef ckpt_rename text_pair;

typedef struct request {
    text_list sources, only, exclude, assets;
    const char *destination, *base;
    rule_list shards, concats, casts;
    LIST(text_pair) renames, metadata;
    LIST(uint32_t) remap_list;
    ckpt_dtype float_dtype; /* 0: as stored */
    uint32_t open_flags;
    bool quiet;
    ckpt_save_options save;
    ckpt_convert_options convert;
} request;

void request_parse(request *out, int argc, char **argv);
void request_clear(request *asked);
