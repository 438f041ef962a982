/* safetensors: one file, or shards and a JSON index. */
#pragma once

#include "format/foreign/common/probe.h"
#include "format/foreign/common/staging.h"

bool ckpt__is_safetensors(const ckpt__probe *probe);
int ckpt__safetensors_open(const ckpt__probe *probe, ckpt__source **out);

bool ckpt__is_safetensors_index(const ckpt__probe *probe);
int ckpt__safetensors_open_index(const ckpt__probe *probe, ckpt__source **out);

int ckpt__safetensors_write(ckpt__source *source, ckpt__staging *staging);
