/* A heap is a table of blocks, whose later rows double in size. Ours is as wide as it has to be for
 * the first row to hold everything, so its blocks are all alike. HDF5 can go on from there. */
#include "format/native/hdf5_meta/heap.h"

enum {
    HEADER_BYTES = 146,
    BLOCKS_HAVE_CHECKSUMS = 2,
    SMALLEST_BLOCK = 512,
    USUAL_LARGEST_BLOCK = 64 << 10,
    USUAL_LARGEST_OBJECT = 4096,
    BLOCKS_WANTED = 16, /* so that little is lost in the last */
    NARROWEST = 4
};

#define LARGEST_ROW (UINT64_C(1) << 31)

struct heap {
    ckpt__tail *tail;
    ckpt__heap_object *objects;
    size_t count, offset_width;
    uint64_t address, bytes, largest; /* the last two are of the objects */
    uint64_t block_size, block_overhead, blocks, width;
};

size_t ckpt__heap_id_size(size_t offset_width)
{
    return 1 + offset_width + sizeof(uint16_t);
}

void ckpt__put_heap_id(ckpt__buffer *out, const ckpt__heap_object *object, size_t offset_width)
{
    ckpt__put_uint(out, 0, 1); /* it lies in a block */
    ckpt__put_uint(out, object->offset, offset_width);
    ckpt__put_uint(out, object->size, sizeof object->size);
}

static uint64_t double_until(uint64_t value, uint64_t least)
{
    while (value < least)
        value *= 2;
    return value;
}

/* The end of the objects that share a block with the one at `first`. */
static size_t end_of_block(const struct heap *heap, size_t first)
{
    uint64_t used = heap->block_overhead;
    while (first < heap->count && (used += heap->objects[first].size) <= heap->block_size)
        first++;
    return first;
}

static void measure(struct heap *heap)
{
    for (size_t i = 0; i < heap->count; i++) {
        heap->bytes += heap->objects[i].size;
        heap->largest = CKPT_MAX(heap->largest, heap->objects[i].size);
    }
    heap->block_overhead = 17 + heap->offset_width;
    uint64_t share = CKPT_MIN(heap->bytes / BLOCKS_WANTED, USUAL_LARGEST_BLOCK);
    heap->block_size =
        double_until(SMALLEST_BLOCK, CKPT_MAX(share, heap->largest + heap->block_overhead));
    for (size_t at = 0; at < heap->count; at = end_of_block(heap, at))
        heap->blocks++;
    heap->width = double_until(NARROWEST, heap->blocks);
}

/* The blocks follow the header. If there are several, the list of them comes last. */
static uint64_t block_address(const struct heap *heap, uint64_t block)
{
    return heap->address + HEADER_BYTES + block * heap->block_size;
}

static void write_header(const struct heap *heap)
{
    ckpt__buffer *out = &heap->tail->bytes;
    bool listed = heap->blocks > 1;
    uint64_t places = listed ? heap->width : 1, allocated = heap->blocks * heap->block_size;
    ckpt__block_begin(heap->tail, "FRHP", 0);
    ckpt__put_uint(out, ckpt__heap_id_size(heap->offset_width), 2);
    ckpt__put_uint(out, 0, 2); /* no filters */
    ckpt__put_uint(out, BLOCKS_HAVE_CHECKSUMS, 1);
    ckpt__put_uint(out, CKPT_MAX(heap->largest, USUAL_LARGEST_OBJECT), 4);
    ckpt__put_u64(out, 0); /* no larger objects, nor a tree of them */
    ckpt__put_u64(out, CKPT__NO_ADDRESS);
    ckpt__put_u64(out, places * (heap->block_size - heap->block_overhead) - heap->bytes);
    ckpt__put_u64(out, CKPT__NO_ADDRESS); /* no one keeps track of that free space */
    ckpt__put_u64(out, places * heap->block_size);
    ckpt__put_u64(out, allocated);
    ckpt__put_u64(out, listed ? allocated : 0); /* where the next block goes */
    ckpt__put_u64(out, heap->count);
    for (size_t i = 0; i < 4; i++)
        ckpt__put_u64(out, 0); /* the sizes and counts of huge and tiny objects */
    ckpt__put_uint(out, heap->width, 2);
    ckpt__put_u64(out, heap->block_size);
    ckpt__put_u64(out, CKPT_MAX(heap->width * heap->block_size, USUAL_LARGEST_BLOCK));
    ckpt__put_uint(out, 8 * heap->offset_width, 2);
    ckpt__put_uint(out, 1, 2); /* the rows that a new list has */
    ckpt__put_u64(out, block_address(heap, listed ? heap->blocks : 0));
    ckpt__put_uint(out, listed, 2); /* the rows that this one has */
    ckpt__block_seal(heap->tail, heap->address);
}

static uint64_t begin_block(const struct heap *heap, const char *signature, uint64_t offset)
{
    uint64_t start = ckpt__block_begin(heap->tail, signature, 0);
    ckpt__put_u64(&heap->tail->bytes, heap->address);
    ckpt__put_uint(&heap->tail->bytes, offset, heap->offset_width);
    return start;
}

static void write_blocks(const struct heap *heap)
{
    ckpt__tail *tail = heap->tail;
    for (size_t block = 0, at = 0; block < heap->blocks; block++) {
        uint64_t offset = block * heap->block_size, start = begin_block(heap, "FHDB", offset);
        ckpt__put_u32(&tail->bytes, 0); /* the checksum covers its own place too */
        for (size_t end = end_of_block(heap, at); at < end; at++) {
            ckpt__heap_object *object = &heap->objects[at];
            object->offset = (uint32_t)(offset + ckpt__tail_end(tail) - start);
            ckpt__put(&tail->bytes, object->bytes, object->size);
        }
        ckpt__tail_pad(tail, start + heap->block_size);
        uint32_t sum = ckpt__tail_checksum(tail, start);
        ckpt__tail_patch(tail, start + heap->block_overhead - sizeof sum, &sum, sizeof sum);
    }
}

static void write_list(const struct heap *heap)
{
    uint64_t start = begin_block(heap, "FHIB", 0);
    for (uint64_t i = 0; i < heap->width; i++)
        ckpt__put_u64(&heap->tail->bytes,
                      i < heap->blocks ? block_address(heap, i) : CKPT__NO_ADDRESS);
    ckpt__block_seal(heap->tail, start);
}

int ckpt__heap_write(ckpt__tail *tail, ckpt__heap_object *objects, size_t count,
                     size_t offset_width, uint64_t *address)
{
    struct heap heap = {tail, objects, count, offset_width, .address = ckpt__tail_end(tail)};
    measure(&heap);
    if (heap.width * heap.block_size > LARGEST_ROW)
        return ckpt__fail(CKPT_ERR_LIMIT, "the names in one HDF5 group take more than 2 GiB");
    write_header(&heap);
    write_blocks(&heap);
    if (heap.blocks > 1)
        write_list(&heap);
    *address = heap.address;
    return CKPT_OK;
}
