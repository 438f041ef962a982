#include "format/codec/difference.h"

#include "format/codec/difference_kernels.h"

enum {
    UNCHANGED = 0, /* the forms */
    DENSE = 1,
    SPARSE = 2,
    NARROW = 3,

    /* One word in so many. */
    ALWAYS_SPARSE = 16, /* where fewer have changed, gaps are smaller */
    NEVER_SPARSE = 3,   /* where more have, gaps gain little over narrowing, and are slow to read */
    MOST_ESCAPES = 16,  /* where more differences exceed a byte, narrowing does not pay */

    SEARCH_LEVEL = 1, /* unlike `fast`, it finds the runs of zeros */
    SAMPLE_PIECES = 16,
    SAMPLE_PIECE = 2048,
    SAMPLE = SAMPLE_PIECES * SAMPLE_PIECE
};

static size_t word_size(size_t element_size)
{
    return CKPT_MIN(element_size, sizeof(uint64_t));
}

size_t ckpt__subtract_bits(unsigned char *base, const unsigned char *values, size_t size,
                           size_t element_size)
{
    size_t width = word_size(element_size);
    return ckpt__difference_kernels_for(width)->subtract(base, values, size / width);
}

static int encode(ckpt__differ *differ, int level, const unsigned char *words, size_t size,
                  size_t width, ckpt__encoded *out)
{
    CKPT_TRY(ckpt__scratch_reserve(&differ->frame, ckpt__encoded_bound(size)));
    return ckpt__encode(&differ->codec, level, (ckpt__chunk_form){size, size, width}, words,
                        differ->frame.bytes, out);
}

/* A search for matches makes bytes several times slower to write and to read. So it is made only if
 * it takes an eighth off a sample. */
static int choose_level(ckpt__differ *differ, const unsigned char *bytes, size_t size, int *level)
{
    unsigned char sample[SAMPLE];
    ckpt__encoded with, without;
    for (size_t i = 0; i < SAMPLE_PIECES; i++)
        memcpy(sample + i * SAMPLE_PIECE, bytes + i * (size / SAMPLE_PIECES), SAMPLE_PIECE);
    CKPT_TRY(encode(differ, SEARCH_LEVEL, sample, SAMPLE, 1, &with));
    CKPT_TRY(encode(differ, CKPT__NO_SEARCH_LEVEL, sample, SAMPLE, 1, &without));
    *level = with.size < without.size - without.size / 8 ? SEARCH_LEVEL : CKPT__NO_SEARCH_LEVEL;
    return CKPT_OK;
}

static int put_section(ckpt__differ *differ, int compression, const unsigned char *words,
                       size_t size, size_t width, ckpt__buffer *out)
{
    ckpt__encoded encoded = {0};
    int level = CKPT_MAX(compression, SEARCH_LEVEL);
    if (compression == CKPT__COMPRESS_FAST && width == 1 && size >= 2 * (size_t)SAMPLE)
        CKPT_TRY(choose_level(differ, words, size, &level));
    if (size > 0)
        CKPT_TRY(encode(differ, level, words, size, width, &encoded));
    ckpt__put_u32(out, encoded.size);
    ckpt__put(out, encoded.bytes, encoded.size);
    return out->status;
}

static ckpt__buffer *begin(ckpt__buffer *out, unsigned char form)
{
    out->count = 0;
    ckpt__put(out, &form, 1);
    return out;
}

static size_t most_gap_bytes(size_t words, size_t changed)
{
    return changed + words / CKPT__LONG_GAP;
}

static int encode_sparse(ckpt__differ *differ, int compression, const unsigned char *differences,
                         size_t words, size_t width, size_t changed)
{
    ckpt__buffer *out = begin(&differ->best, SPARSE);
    CKPT_TRY(ckpt__scratch_reserve(&differ->bytes, most_gap_bytes(words, changed)));
    CKPT_TRY(ckpt__scratch_reserve(&differ->changes, changed * width));
    size_t gap_bytes = ckpt__difference_kernels_for(width)->gather(
        differences, words, differ->bytes.bytes, differ->changes.bytes);
    ckpt__put_u32(out, (uint32_t)changed);
    ckpt__put_u32(out, (uint32_t)gap_bytes);
    CKPT_TRY(put_section(differ, compression, differ->bytes.bytes, gap_bytes, 1, out));
    return put_section(differ, compression, differ->changes.bytes, changed * width, width, out);
}

/* `*done` is false if too many of the differences are large. */
static int encode_narrow(ckpt__differ *differ, int compression, const unsigned char *differences,
                         size_t words, size_t width, bool *done)
{
    size_t most = words / MOST_ESCAPES + 1;
    CKPT_TRY(ckpt__scratch_reserve(&differ->bytes, words));
    CKPT_TRY(ckpt__scratch_reserve(&differ->changes, most * width));
    size_t escapes = ckpt__difference_kernels_for(width)->narrow(
        differences, words, differ->bytes.bytes, differ->changes.bytes, most);
    *done = escapes < most;
    if (!*done)
        return CKPT_OK;
    ckpt__buffer *out = begin(&differ->other, NARROW);
    ckpt__put_u32(out, (uint32_t)escapes);
    CKPT_TRY(put_section(differ, compression, differ->bytes.bytes, words, 1, out));
    return put_section(differ, compression, differ->changes.bytes, escapes * width, width, out);
}

int ckpt__differences_encode(ckpt__differ *differ, int compression,
                             const unsigned char *differences, size_t size, size_t element_size,
                             size_t changed)
{
    size_t width = word_size(element_size), words = size / width;
    bool narrowed = false;
    if (changed == 0)
        return begin(&differ->best, UNCHANGED)->status;
    if (changed < words / ALWAYS_SPARSE)
        return encode_sparse(differ, compression, differences, words, width, changed);
    if (width > 1)
        CKPT_TRY(encode_narrow(differ, compression, differences, words, width, &narrowed));
    if (!narrowed)
        CKPT_TRY(put_section(differ, compression, differences, size, width,
                             begin(&differ->other, DENSE)));
    bool sparse = changed < words / (narrowed ? NEVER_SPARSE : 2);
    if (sparse)
        CKPT_TRY(encode_sparse(differ, compression, differences, words, width, changed));
    if (!sparse || differ->other.count < differ->best.count) {
        ckpt__buffer larger = differ->best;
        differ->best = differ->other;
        differ->other = larger;
    }
    return CKPT_OK;
}

static int malformed(void)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "its differences are malformed");
}

/* Points `*out` at `size` bytes, which are the cursor's own or in `room`. */
static int take_section(ckpt__differ *differ, ckpt__cursor *cursor, size_t size, size_t width,
                        ckpt__scratch *room, const unsigned char **out)
{
    size_t stored_size = ckpt__take_u32(cursor);
    const unsigned char *stored = *out = ckpt__take(cursor, stored_size);
    if (cursor->overrun || stored_size > size)
        return malformed();
    if (stored_size == size)
        return CKPT_OK;
    CKPT_TRY(ckpt__scratch_reserve(room, size));
    *out = room->bytes;
    return ckpt__decode(&differ->codec, (ckpt__chunk_form){size, size, width}, stored, stored_size,
                        room->bytes);
}

static int apply_dense(ckpt__differ *differ, ckpt__cursor *cursor, unsigned char *values,
                       size_t words, size_t width)
{
    const unsigned char *differences;
    CKPT_TRY(take_section(differ, cursor, words * width, width, &differ->changes, &differences));
    ckpt__difference_kernels_for(width)->add(values, differences, words);
    return CKPT_OK;
}

static int apply_sparse(ckpt__differ *differ, ckpt__cursor *cursor, unsigned char *values,
                        size_t words, size_t width)
{
    ckpt__sparse sparse;
    sparse.count = ckpt__take_u32(cursor);
    sparse.gap_bytes = ckpt__take_u32(cursor);
    if (sparse.count == 0 || sparse.count > words || sparse.gap_bytes < sparse.count ||
        sparse.gap_bytes > most_gap_bytes(words, sparse.count))
        return malformed();
    CKPT_TRY(take_section(differ, cursor, sparse.gap_bytes, 1, &differ->bytes, &sparse.gaps));
    CKPT_TRY(take_section(differ, cursor, sparse.count * width, width, &differ->changes,
                          &sparse.changes));
    return ckpt__difference_kernels_for(width)->scatter(values, words, sparse) ? CKPT_OK
                                                                               : malformed();
}

static int apply_narrow(ckpt__differ *differ, ckpt__cursor *cursor, unsigned char *values,
                        size_t words, size_t width)
{
    ckpt__narrow narrow = {.count = ckpt__take_u32(cursor)};
    if (narrow.count > words)
        return malformed();
    CKPT_TRY(take_section(differ, cursor, words, 1, &differ->bytes, &narrow.bytes));
    CKPT_TRY(take_section(differ, cursor, narrow.count * width, width, &differ->changes,
                          &narrow.escaped));
    return ckpt__difference_kernels_for(width)->add_narrow(values, words, narrow) ? CKPT_OK
                                                                                  : malformed();
}

int ckpt__differences_apply(ckpt__differ *differ, const void *stored, size_t stored_size,
                            unsigned char *values, size_t size, size_t element_size)
{
    static int (*const appliers[])(ckpt__differ *, ckpt__cursor *, unsigned char *, size_t,
                                   size_t) = {
        [DENSE] = apply_dense, [SPARSE] = apply_sparse, [NARROW] = apply_narrow};
    size_t width = word_size(element_size);
    ckpt__cursor cursor = ckpt__cursor_over(stored, stored_size);
    const unsigned char *form = ckpt__take(&cursor, 1);
    if (!form || *form > NARROW)
        return malformed();
    if (*form != UNCHANGED)
        CKPT_TRY(appliers[*form](differ, &cursor, values, size / width, width));
    return cursor.left == 0 ? CKPT_OK : malformed();
}

void ckpt__differ_clear(ckpt__differ *differ)
{
    ckpt__codec_clear(&differ->codec);
    ckpt__scratch_clear(&differ->bytes);
    ckpt__scratch_clear(&differ->changes);
    ckpt__scratch_clear(&differ->frame);
    ckpt__buffer_clear(&differ->best);
    ckpt__buffer_clear(&differ->other);
}
