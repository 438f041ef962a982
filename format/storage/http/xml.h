/* The XML of replies, as a tree of names and texts. Attributes and namespaces are dropped. */
#pragma once

#include "base/bytes.h"

typedef struct ckpt__xml {
    const char *name;
    const char *text; /* "" if it has children */
    struct ckpt__xml *parent, *first, *last, *next;
} ckpt__xml;

/* Gives the root. CKPT_ERR_FORMAT if the text is no whole document, is very deep, or declares a
 * type, and with it entities. White space may come first, as it does in a slow reply. */
int ckpt__xml_parse(const void *bytes, size_t size, ckpt__arena *arena, const ckpt__xml **out);

/* These take NULL for an element that is absent, and return NULL for one. */
const ckpt__xml *ckpt__xml_child(const ckpt__xml *element, const char *name);
const char *ckpt__xml_text(const ckpt__xml *element, const char *name);

/* The next sibling of the same name. */
const ckpt__xml *ckpt__xml_next(const ckpt__xml *element);

/* Appends text with its markup escaped. */
void ckpt__put_xml_text(ckpt__buffer *buffer, const char *text);
