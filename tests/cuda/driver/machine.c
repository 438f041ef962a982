#include "machine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define ADDRESS_SPACE ((size_t)16 << 30)

struct machine machine = {.lock = PTHREAD_MUTEX_INITIALIZER, .resumed = PTHREAD_COND_INITIALIZER};

static char *address_space;
static size_t addresses_used;

static void *allocate(size_t size)
{
    void *bytes = malloc(size);
    if (!bytes)
        abort();
    return bytes;
}

void machine_unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&machine.lock);
}

struct block *find_block(const void *address, size_t size)
{
    for (struct block *block = machine.blocks; block; block = block->next) {
        uintptr_t at = (uintptr_t)address - (uintptr_t)block->address;
        if (at < block->size)
            return size <= block->size - at ? block : NULL;
    }
    return NULL;
}

struct block *add_block(struct block block)
{
    block.next = machine.blocks;
    return machine.blocks = memcpy(allocate(sizeof block), &block, sizeof block);
}

void remove_block(struct block *block)
{
    struct block **link = &machine.blocks;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    free(block);
}

struct stream *new_stream(int device)
{
    struct stream *stream = allocate(sizeof *stream);
    *stream = (struct stream){.next = machine.streams, .device = device};
    return machine.streams = stream;
}

struct stream *stream_of(void *handle, int device)
{
    machine.defaults[device].device = device;
    return (uintptr_t)handle > 2 ? handle : &machine.defaults[device];
}

struct step *add_step(struct stream *stream, const struct step *step, size_t payload)
{
    struct step *added = memcpy(allocate(sizeof *step + payload), step, sizeof *step);
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->added++;
    return stream->last = added;
}

static void run_step(struct stream *stream)
{
    struct step *step = stream->first;
    if (step->after)
        run_until(step->after, step->position);
    for (size_t row = 0; row < step->rows; row++)
        memcpy(step->to + row * step->to_pitch, step->from + row * step->from_pitch, step->width);
    stream->first = step->next;
    stream->done++;
    free(step);
}

/* Now and then a copy in another of the library's streams goes ahead. The application's streams
 * stay behind, as they do when it keeps a device busy. */
static void interleave(const struct stream *running)
{
    static unsigned seed = 1;
    for (struct stream *other = machine.streams; other; other = other->next)
        if (other != running && other->is_library && other->first && !other->first->after &&
            rand_r(&seed) % 4 == 0)
            run_step(other);
}

void run_until(struct stream *stream, uint64_t position)
{
    while (stream->done < position) {
        run_step(stream);
        interleave(stream);
    }
}

void run_everything(void)
{
    for (struct stream *stream = machine.streams; stream; stream = stream->next)
        run_until(stream, stream->added);
    for (int i = 0; i < SIM_DEVICES; i++)
        run_until(&machine.defaults[i], machine.defaults[i].added);
}

void sim_reset(void)
{
    LOCKED();
    run_everything();
    for (struct block *block = machine.blocks, *next; block; block = next) {
        next = block->next;
        if (block->device >= 0) {
            free(block->bytes);
            remove_block(block);
        }
    }
    for (struct stream *stream; (stream = machine.streams); free(stream))
        machine.streams = stream->next;
    addresses_used = machine.pinning_limit = 0;
    machine.last_mistake = "";
    machine.counts = (sim_counts){.pinned_bytes = machine.counts.pinned_bytes};
}

sim_counts sim_count(void)
{
    LOCKED();
    return machine.counts;
}

const char *sim_last_mistake(void)
{
    LOCKED();
    return machine.last_mistake;
}

void *sim_allocate(int device, size_t size)
{
    LOCKED();
    if (!address_space)
        address_space = mmap(NULL, ADDRESS_SPACE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address_space == MAP_FAILED)
        abort();
    struct block *block = add_block((struct block){.address = address_space + addresses_used,
                                                   .bytes = memset(allocate(size), 0xEE, size),
                                                   .size = size,
                                                   .device = device});
    addresses_used += (size + 255) / 256 * 256;
    return block->address;
}

void *sim_allocate_in_other_context(size_t size)
{
    void *address = sim_allocate(0, size);
    LOCKED();
    find_block(address, size)->is_foreign = true;
    return address;
}

void *sim_stream(int device)
{
    LOCKED();
    return new_stream(device);
}

void sim_capture(void *stream, bool capturing)
{
    LOCKED();
    ((struct stream *)stream)->is_capturing = capturing;
}

void *sim_peek(const void *device_data)
{
    LOCKED();
    const struct block *block = find_block(device_data, 1);
    return block->bytes + ((const char *)device_data - block->address);
}

void sim_write(void *stream, void *device_data, const void *bytes, size_t size)
{
    struct step write = {.to = sim_peek(device_data), .width = size, .rows = 1};
    LOCKED();
    struct step *step =
        add_step(stream_of(stream, find_block(device_data, size)->device), &write, size);
    step->from = memcpy(step->payload, bytes, size);
}

void sim_read(void *stream, void *host, const void *device_data, size_t size)
{
    struct step read = {.to = host, .from = sim_peek(device_data), .width = size, .rows = 1};
    LOCKED();
    add_step(stream_of(stream, find_block(device_data, size)->device), &read, 0);
}

size_t sim_backlog(int device, void *stream)
{
    LOCKED();
    return stream_of(stream, device)->added - stream_of(stream, device)->done;
}

void sim_finish(int device, void *stream)
{
    LOCKED();
    run_until(stream_of(stream, device), stream_of(stream, device)->added);
}

void sim_stall(bool stalled)
{
    LOCKED();
    machine.stalled = stalled;
    pthread_cond_broadcast(&machine.resumed);
}

void sim_limit_pinning(size_t bytes)
{
    LOCKED();
    machine.pinning_limit = bytes;
}
