/* A reader works out the widths of a node's fields from how much a node can hold, so the sums in
 * find_depth() are part of the format. */
#include "format/native/hdf5_meta/tree.h"

enum {
    NODE_BYTES = 512,
    NODE_OVERHEAD = 10,
    MOST_CHILDREN = NODE_BYTES / 8,
    MOST_LEVELS = 16,
    SPLIT_PERCENT = 100,
    MERGE_PERCENT = 40
};

struct writer {
    ckpt__tail *tail;
    const ckpt__tree *tree;
    uint64_t capacities[MOST_LEVELS]; /* the records in and under a node, from the leaves up */
};

struct node {
    uint64_t address;
    size_t own, all; /* its records, without and with those under it */
};

/* The width of the count of all the records under a child. A leaf needs none. */
static size_t total_width(const struct writer *writer, size_t child_depth)
{
    return child_depth ? ckpt__width_of(writer->capacities[child_depth]) : 0;
}

static size_t find_depth(struct writer *writer)
{
    size_t record = writer->tree->record_size, depth = 0;
    writer->capacities[0] = (NODE_BYTES - NODE_OVERHEAD) / record;
    for (; writer->capacities[depth] < writer->tree->count; depth++) {
        size_t pointer = 8 + ckpt__width_of(writer->capacities[0]) + total_width(writer, depth);
        uint64_t own = (NODE_BYTES - NODE_OVERHEAD - pointer) / (record + pointer);
        writer->capacities[depth + 1] = own + (own + 1) * writer->capacities[depth];
    }
    return depth;
}

static void put_record(const struct writer *writer, size_t index)
{
    writer->tree->put_record(writer->tree->context, index, &writer->tail->bytes);
}

static uint64_t begin_block(const struct writer *writer, const char *signature)
{
    uint64_t start = ckpt__block_begin(writer->tail, signature, 0);
    ckpt__put_uint(&writer->tail->bytes, writer->tree->type, 1);
    return start;
}

static struct node end_node(const struct writer *writer, struct node node)
{
    ckpt__block_seal(writer->tail, node.address);
    ckpt__tail_pad(writer->tail, node.address + NODE_BYTES);
    return node;
}

static struct node write_leaf(const struct writer *writer, size_t first, size_t count)
{
    uint64_t start = begin_block(writer, "BTLF");
    for (size_t i = first; i < first + count; i++)
        put_record(writer, i);
    return end_node(writer, (struct node){start, count, count});
}

/* It has as few children as will do, and they share evenly the records that do not divide them. */
static struct node write_node(const struct writer *writer, size_t depth, size_t first, size_t count)
{
    if (depth == 0)
        return write_leaf(writer, first, count);
    struct node children[MOST_CHILDREN];
    size_t own = count / (writer->capacities[depth - 1] + 1);
    for (size_t i = 0, at = first; i <= own; at += children[i++].all + 1)
        children[i] = write_node(writer, depth - 1, at, (count - own + i) / (own + 1));
    uint64_t start = begin_block(writer, "BTIN");
    for (size_t i = 0, at = first; i < own; at += children[i++].all + 1)
        put_record(writer, at + children[i].all);
    ckpt__buffer *out = &writer->tail->bytes;
    for (size_t i = 0; i <= own; i++) {
        ckpt__put_u64(out, children[i].address);
        ckpt__put_uint(out, children[i].own, ckpt__width_of(writer->capacities[0]));
        ckpt__put_uint(out, children[i].all, total_width(writer, depth - 1));
    }
    return end_node(writer, (struct node){start, own, count});
}

uint64_t ckpt__tree_write(ckpt__tail *tail, const ckpt__tree *tree)
{
    struct writer writer = {.tail = tail, .tree = tree};
    size_t depth = find_depth(&writer);
    struct node root = write_node(&writer, depth, 0, tree->count);
    ckpt__buffer *out = &tail->bytes;
    uint64_t start = begin_block(&writer, "BTHD");
    ckpt__put_u32(out, NODE_BYTES);
    ckpt__put_uint(out, tree->record_size, 2);
    ckpt__put_uint(out, depth, 2);
    ckpt__put_uint(out, SPLIT_PERCENT, 1);
    ckpt__put_uint(out, MERGE_PERCENT, 1);
    ckpt__put_u64(out, root.address);
    ckpt__put_uint(out, root.own, 2);
    ckpt__put_u64(out, root.all);
    ckpt__block_seal(tail, start);
    return start;
}
