/* The links of one group, or the attributes of one object. A few are messages in its header, and
 * more are in a heap, with a tree to find them by. */
#pragma once

#include "format/native/hdf5_meta/header.h"
#include "format/native/hdf5_meta/heap.h"
#include "format/native/hdf5_meta/texts.h"

/* Zeroed, it is empty. It holds either links or attributes. */
typedef struct ckpt__hdf5_meta_members {
    const struct ckpt__member_kind *kind;
    ckpt__buffer messages;
    CKPT_VECTOR(ckpt__heap_object) objects;
    uint64_t heap, tree;
    ckpt__texts texts;
} ckpt__hdf5_meta_members;

/* A name has 1 to 65,000 bytes. Adding an attribute may append to the tail. */
int ckpt__hdf5_meta_members_add_link(ckpt__hdf5_meta_members *links, const char *name, size_t size,
                                     uint64_t address);
int ckpt__hdf5_meta_members_add_attribute(ckpt__hdf5_meta_members *attributes, ckpt__tail *tail,
                                          const char *name, const char *text);

/* Appends what lies outside the header, so it comes before that is begun. Refuses equal names. */
int ckpt__hdf5_meta_members_store(ckpt__hdf5_meta_members *members, ckpt__tail *tail);

/* Each adds its messages to the header, and leaves the members empty for the next object. */
void ckpt__header_links(ckpt__header *header, ckpt__hdf5_meta_members *links);
void ckpt__header_attributes(ckpt__header *header, ckpt__hdf5_meta_members *attributes);

void ckpt__hdf5_meta_members_clear(ckpt__hdf5_meta_members *members);
