#include "format/foreign/zip/deflated.h"

enum {
    /* A mark takes about 40 KiB. */
    MARKS_PER_ARRAY = 256,
    MARKS_PER_ARCHIVE = 640,
    LEAST_SPACING = 2 << 20,
    INPUT_BYTES = 64 << 10,
    OUTPUT_BYTES = 256 << 10
};

static uint32_t extend_crc(uint32_t crc, const void *bytes, size_t size)
{
    return (uint32_t)crc32_z(crc, bytes, size);
}

const ckpt__crc ckpt__zip_crc = {0xedb88320u, extend_crc};

/* One thread's decoder. Its totals are its place in the member. */
struct decoder {
    z_stream z;
    const ckpt__deflated *member; /* NULL: `z` is not in use */
    ckpt__stream *stream;
    unsigned char input[INPUT_BYTES], output[OUTPUT_BYTES];
};

static void stop(void *state)
{
    struct decoder *decoder = state;
    if (decoder->member)
        inflateEnd(&decoder->z);
    decoder->member = NULL;
}

static ckpt__npz *npz_of(const ckpt__deflated *member)
{
    return (ckpt__npz *)member->array.extent.source;
}

static int out_of_memory(void)
{
    return ckpt__fail(CKPT_ERR_MEMORY, "out of memory while inflating");
}

static int damaged(const ckpt__deflated *member)
{
    const ckpt__catalog *catalog = &member->array.extent.source->catalog;
    return ckpt__fail(CKPT_ERR_DAMAGED,
                      "%s/%s is damaged: the array does not inflate to its size and checksum",
                      catalog->folder, catalog->files.items[0].name);
}

/* From a mark, or from the member's start. */
static int start(struct decoder *decoder, const ckpt__deflated *member, z_stream *mark)
{
    stop(decoder);
    decoder->z = (z_stream){0};
    if ((mark ? inflateCopy(&decoder->z, mark) : inflateInit2(&decoder->z, -MAX_WBITS)) != Z_OK)
        return out_of_memory();
    decoder->z.avail_in = 0;
    decoder->member = member;
    return CKPT_OK;
}

static int refill(struct decoder *decoder)
{
    const ckpt__deflated *member = decoder->member;
    z_stream *z = &decoder->z;
    size_t size = CKPT_MIN(member->packed_size - z->total_in, INPUT_BYTES);
    /* This may hold a lock that other workers wait for, so it must keep its core. */
    ckpt__file *file;
    CKPT_TRY(ckpt__stream_file(decoder->stream, member->array.extent.source, 0, &file));
    decoder->stream->worker->job->bytes_read += size;
    CKPT_TRY(ckpt__file_read(file, decoder->input, size, member->packed_offset + z->total_in));
    z->next_in = decoder->input;
    z->avail_in = (uInt)size;
    return CKPT_OK;
}

static int produce(struct decoder *decoder, void *out, size_t size)
{
    z_stream *z = &decoder->z;
    z->next_out = out;
    for (z->avail_out = (uInt)size; z->avail_out > 0;) {
        if (z->avail_in == 0)
            CKPT_TRY(refill(decoder));
        int result = inflate(z, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR)
            return out_of_memory();
        if (result != Z_OK && (result != Z_STREAM_END || z->avail_out > 0))
            return damaged(decoder->member);
    }
    return CKPT_OK;
}

/* Goes on to a place in the data. `crc` and `copy` take what it passes, unless they are NULL. */
static int advance(struct decoder *decoder, uint64_t offset, uint32_t *crc, const ckpt__file *copy)
{
    uint64_t header_size = decoder->member->header_size, end = header_size + offset;
    for (uint64_t at; (at = decoder->z.total_out) < end;) {
        size_t size = CKPT_MIN(end - at, OUTPUT_BYTES);
        CKPT_TRY(produce(decoder, decoder->output, size));
        if (crc)
            *crc = extend_crc(*crc, decoder->output, size);
        if (copy)
            CKPT_TRY(ckpt__file_write(copy, decoder->output, size, at - header_size));
    }
    return CKPT_OK;
}

/* Starts at the data, and gives the checksum so far. */
static int pass_header(struct decoder *decoder, const ckpt__deflated *member, uint32_t *crc)
{
    *crc = 0;
    CKPT_TRY(start(decoder, member, NULL));
    return advance(decoder, 0, crc, NULL);
}

static int judge(const ckpt__deflated *member, uint32_t crc)
{
    return crc == member->array.extent.expected ? CKPT_OK : damaged(member);
}

static int read_whole(struct decoder *decoder, const ckpt__deflated *member, void *out, size_t size)
{
    uint32_t crc;
    CKPT_TRY(pass_header(decoder, member, &crc));
    CKPT_TRY(produce(decoder, out, size));
    return judge(member, extend_crc(crc, out, size));
}

static int set_marks(struct decoder *decoder, ckpt__deflated *member)
{
    uint64_t size = member->array.extent.size;
    uint32_t crc;
    member->spacing = ckpt__round_up(size / MARKS_PER_ARRAY + 1, LEAST_SPACING);
    CKPT_TRY(CKPT_ALLOC(member->marks, size / member->spacing + 1));
    CKPT_TRY(pass_header(decoder, member, &crc));
    for (uint64_t at = 0; at < size; at += member->spacing, member->mark_count++) {
        CKPT_TRY(advance(decoder, at, &crc, NULL));
        if (inflateCopy(&member->marks[member->mark_count], &decoder->z) != Z_OK)
            return out_of_memory();
    }
    CKPT_TRY(advance(decoder, size, &crc, NULL));
    return judge(member, crc);
}

static void clear_marks(ckpt__deflated *member)
{
    while (member->mark_count > 0)
        inflateEnd(&member->marks[--member->mark_count]);
    free(member->marks);
    member->marks = NULL;
}

static void forget_oldest(ckpt__npz *npz)
{
    ckpt__deflated *member = npz->oldest;
    npz->oldest = member->newer;
    npz->mark_count -= member->mark_count;
    member->newer = NULL;
    clear_marks(member);
}

/* Called with the gate's lock, which it gives up meanwhile. */
static int survey(struct decoder *decoder, ckpt__deflated *member)
{
    ckpt__npz *npz = npz_of(member);
    member->surveying = true;
    pthread_mutex_unlock(&npz->arrays.gate.mutex);
    int status = set_marks(decoder, member);
    pthread_mutex_lock(&npz->arrays.gate.mutex);
    member->surveying = false;
    member->damaged = status == CKPT_ERR_DAMAGED;
    pthread_cond_broadcast(&npz->arrays.gate.changed);
    if (status != CKPT_OK) {
        clear_marks(member);
        return status;
    }
    while (npz->oldest && npz->mark_count + member->mark_count > MARKS_PER_ARCHIVE)
        forget_oldest(npz);
    *(npz->oldest ? &npz->newest->newer : &npz->oldest) = member;
    npz->newest = member;
    npz->mark_count += member->mark_count;
    return CKPT_OK;
}

/* Puts the decoder at or shortly before a place in the data. Called with the gate's lock. */
static int approach(struct decoder *decoder, ckpt__deflated *member, uint64_t offset)
{
    ckpt__gate *gate = &npz_of(member)->arrays.gate;
    while (member->surveying)
        pthread_cond_wait(&gate->changed, &gate->mutex);
    if (member->damaged)
        return damaged(member);
    uint64_t at = decoder->z.total_out - member->header_size;
    if (decoder->member == member && at <= offset && at >= offset - offset % member->spacing)
        return CKPT_OK;
    if (!member->marks)
        CKPT_TRY(survey(decoder, member));
    return start(decoder, member, &member->marks[offset / member->spacing]);
}

static int read_part(struct decoder *decoder, ckpt__deflated *member, void *out, size_t size,
                     uint64_t offset)
{
    pthread_mutex_t *mutex = &npz_of(member)->arrays.gate.mutex;
    pthread_mutex_lock(mutex);
    int status = approach(decoder, member, offset);
    pthread_mutex_unlock(mutex);
    CKPT_TRY(status);
    CKPT_TRY(advance(decoder, offset, NULL, NULL));
    return produce(decoder, out, size);
}

static int fill_spill(struct decoder *decoder, const ckpt__deflated *member, ckpt__file *file)
{
    uint32_t crc;
    CKPT_TRY(ckpt__file_create_unnamed(file));
    CKPT_TRY(pass_header(decoder, member, &crc));
    CKPT_TRY(advance(decoder, member->array.extent.size, &crc, file));
    return judge(member, crc);
}

/* Each slab of an array in Fortran order draws on all of its data. A temporary copy saves inflating
 * that again for each; without room for one, reading is only slower. */
static int spill(struct decoder *decoder, ckpt__deflated *member)
{
    ckpt__npz *npz = npz_of(member);
    if (npz->spilled == member)
        return CKPT_OK;
    ckpt__file_close(&npz->spill);
    int status = fill_spill(decoder, member, &npz->spill);
    npz->spilled = member;
    stop(decoder);
    if (status != CKPT_OK)
        ckpt__file_close(&npz->spill);
    return status == CKPT_ERR_IO ? CKPT_OK : status;
}

static int read_with(struct decoder *decoder, ckpt__deflated *member, void *out, size_t size,
                     uint64_t offset)
{
    const ckpt__stored_array *array = &member->array;
    if (size == array->extent.size)
        return read_whole(decoder, member, out, size);
    if (array->fortran && array->extent.size > CKPT__SLAB_BYTES) {
        CKPT_TRY(spill(decoder, member));
        if (npz_of(member)->spill.path)
            return ckpt__file_read(&npz_of(member)->spill, out, size, offset);
    }
    return read_part(decoder, member, out, size, offset);
}

int ckpt__deflated_read(ckpt__stored_array *array, ckpt__stream *stream, void *out, size_t size,
                        uint64_t offset)
{
    struct decoder *decoder =
        ckpt__stream_state(stream, array->extent.source->type, sizeof *decoder, stop);
    if (!decoder)
        return CKPT_ERR_MEMORY;
    decoder->stream = stream;
    int status = read_with(decoder, (ckpt__deflated *)array, out, size, offset);
    /* A decoder is kept only within an array that has passed its check. */
    if (status != CKPT_OK || offset + size == array->extent.size)
        stop(decoder);
    return status;
}

void ckpt__npz_clear(ckpt__source *source)
{
    ckpt__npz *npz = (ckpt__npz *)source;
    while (npz->oldest)
        forget_oldest(npz);
    ckpt__file_close(&npz->spill);
    ckpt__arrays_clear(source);
}
