/* A layout as the manifest spells it. */
#pragma once

#include "base/layout.h"
#include "format/json/json.h"
#include "format/json/json_parse.h"

/* NULL if memory ran out. */
json_t *ckpt__layout_to_json(const ckpt__layout *layout);
int ckpt__layout_from_json(ckpt__arena *arena, ckpt__json value, ckpt__layout *out);

/* The length of an array that has an element for each component. It refuses too many. */
int ckpt__count_components(ckpt__json array, size_t *out);

/* Appends bytes that are equal only for equal layouts, far faster than their JSON is made. */
void ckpt__put_layout_key(ckpt__buffer *buffer, const ckpt__layout *layout);
