#include "format/native/hdf5_meta/members.h"

#include "format/native/hdf5_meta/tree.h"

#include <string.h>

enum {
    MOST_IN_HEADER = 8,
    UTF8 = 1,
    LINK_FLAGS = 0x11, /* it gives its character set, and the size of its name in two bytes */
    NO_CREATION_ORDER = 0xffff
};

struct ckpt__member_kind {
    ckpt__message_type message;
    size_t offset_width; /* in the heap */
    ckpt__tree tree;
};

static void put_link_record(const void *context, size_t index, ckpt__buffer *out)
{
    const ckpt__hdf5_meta_members *links = context;
    ckpt__put_u32(out, links->objects.items[index].hash);
    ckpt__put_heap_id(out, &links->objects.items[index], links->kind->offset_width);
}

static void put_attribute_record(const void *context, size_t index, ckpt__buffer *out)
{
    const ckpt__hdf5_meta_members *attributes = context;
    ckpt__put_heap_id(out, &attributes->objects.items[index], attributes->kind->offset_width);
    ckpt__put_uint(out, 0, 1); /* the message's flags */
    ckpt__put_u32(out, NO_CREATION_ORDER);
    ckpt__put_u32(out, attributes->objects.items[index].hash);
}

static const struct ckpt__member_kind link_kind = {
    CKPT__MESSAGE_LINK, 4, {.type = 5, .record_size = 11, .put_record = put_link_record}};
static const struct ckpt__member_kind attribute_kind = {
    CKPT__MESSAGE_ATTRIBUTE, 5, {.type = 8, .record_size = 17, .put_record = put_attribute_record}};

/* Makes a member of the messages' bytes from `start` on. */
static int add(ckpt__hdf5_meta_members *members, size_t start, size_t name_at, size_t name_size)
{
    CKPT_TRY(members->messages.status);
    ckpt__heap_object object = {.size = (uint16_t)(members->messages.count - start),
                                .name_at = (uint16_t)(name_at - start),
                                .name_size = (uint16_t)name_size,
                                .hash =
                                    ckpt__lookup3(members->messages.items + name_at, name_size)};
    return CKPT_PUSH(&members->objects, object);
}

int ckpt__hdf5_meta_members_add_link(ckpt__hdf5_meta_members *links, const char *name, size_t size,
                                     uint64_t address)
{
    ckpt__buffer *out = &links->messages;
    size_t start = out->count;
    ckpt__put_uint(out, 1, 1);
    ckpt__put_uint(out, LINK_FLAGS, 1);
    ckpt__put_uint(out, UTF8, 1);
    ckpt__put_uint(out, size, 2);
    size_t name_at = out->count;
    ckpt__put(out, name, size);
    ckpt__put_u64(out, address);
    links->kind = &link_kind;
    return add(links, start, name_at, size);
}

int ckpt__hdf5_meta_members_add_attribute(ckpt__hdf5_meta_members *attributes, ckpt__tail *tail,
                                          const char *name, const char *text)
{
    ckpt__buffer *out = &attributes->messages;
    size_t start = out->count, size = strlen(name);
    ckpt__put_uint(out, 3, 1);
    ckpt__put_uint(out, 0, 1); /* flags */
    ckpt__put_uint(out, size + 1, 2);
    ckpt__put_uint(out, CKPT__TEXT_TYPE_BYTES, 2);
    ckpt__put_uint(out, CKPT__SCALAR_SPACE_BYTES, 2);
    ckpt__put_uint(out, UTF8, 1);
    size_t name_at = out->count;
    ckpt__put_text(out, name);
    ckpt__put_text_type(out);
    ckpt__put_dataspace(out, 0, NULL);
    ckpt__texts_add(&attributes->texts, tail, text, out);
    attributes->kind = &attribute_kind;
    return add(attributes, start, name_at, size);
}

static int compare_objects(const void *left, const void *right)
{
    const ckpt__heap_object *a = left, *b = right;
    if (a->hash != b->hash)
        return CKPT_COMPARE(a->hash, b->hash);
    int order =
        memcmp(a->bytes + a->name_at, b->bytes + b->name_at, CKPT_MIN(a->name_size, b->name_size));
    return order != 0 ? order : CKPT_COMPARE(a->name_size, b->name_size);
}

static int put_in_order(ckpt__hdf5_meta_members *members)
{
    ckpt__heap_object *objects = members->objects.items;
    for (size_t i = 0, at = 0; i < members->objects.count; at += objects[i++].size)
        objects[i].bytes = members->messages.items + at;
    ckpt__sort(objects, members->objects.count, sizeof *objects, compare_objects);
    for (size_t i = 1; i < members->objects.count; i++)
        if (compare_objects(&objects[i - 1], &objects[i]) == 0)
            return ckpt__fail(CKPT_ERR_EXISTS, "two things in one HDF5 group are named '%.*s'",
                              objects[i].name_size, objects[i].bytes + objects[i].name_at);
    return CKPT_OK;
}

int ckpt__hdf5_meta_members_store(ckpt__hdf5_meta_members *members, ckpt__tail *tail)
{
    members->heap = members->tree = CKPT__NO_ADDRESS;
    CKPT_TRY(put_in_order(members));
    if (members->objects.count <= MOST_IN_HEADER)
        return CKPT_OK;
    CKPT_TRY(ckpt__heap_write(tail, members->objects.items, members->objects.count,
                              members->kind->offset_width, &members->heap));
    ckpt__tree tree = members->kind->tree;
    tree.count = members->objects.count;
    tree.context = members;
    members->tree = ckpt__tree_write(tail, &tree);
    return CKPT_OK;
}

static void put_members(ckpt__header *header, ckpt__message_type info,
                        ckpt__hdf5_meta_members *members)
{
    ckpt__buffer *out = ckpt__header_message(header, info);
    ckpt__put_uint(out, 0, 2); /* its version and flags */
    ckpt__put_u64(out, members->heap);
    ckpt__put_u64(out, members->tree);
    for (size_t i = 0; members->heap == CKPT__NO_ADDRESS && i < members->objects.count; i++)
        ckpt__put(ckpt__header_message(header, members->kind->message),
                  members->objects.items[i].bytes, members->objects.items[i].size);
    members->messages.count = members->objects.count = 0;
}

void ckpt__header_links(ckpt__header *header, ckpt__hdf5_meta_members *links)
{
    put_members(header, CKPT__MESSAGE_LINK_INFO, links);
    ckpt__put_uint(ckpt__header_message(header, CKPT__MESSAGE_GROUP_INFO), 0, 2); /* defaults */
}

void ckpt__header_attributes(ckpt__header *header, ckpt__hdf5_meta_members *attributes)
{
    if (attributes->objects.count > 0)
        put_members(header, CKPT__MESSAGE_ATTRIBUTE_INFO, attributes);
}

void ckpt__hdf5_meta_members_clear(ckpt__hdf5_meta_members *members)
{
    ckpt__buffer_clear(&members->messages);
    CKPT_CLEAR(&members->objects);
    *members = (ckpt__hdf5_meta_members){0};
}
