#include "format/codec/difference.h"

#include "format/codec/difference_kernels.h"

enum {
    UNCHANGED = 0, /* the forms */
    DENSE = 1,
    SPARSE = 2,

    ALWAYS_SPARSE = 16, /* where less than one word in so many has changed, gaps are smaller */
    SECTION_LEVEL = 1   /* unlike `fast`, it finds the runs of zeros */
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

static int put_section(ckpt__differ *differ, int compression, const unsigned char *words,
                       size_t size, size_t width, ckpt__buffer *out)
{
    ckpt__encoded encoded;
    CKPT_TRY(ckpt__scratch_reserve(&differ->frame, ckpt__encoded_bound(size)));
    CKPT_TRY(ckpt__encode(&differ->codec, CKPT_MAX(compression, SECTION_LEVEL),
                          (ckpt__chunk_form){size, size, width}, words, differ->frame.bytes,
                          &encoded));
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
    CKPT_TRY(ckpt__scratch_reserve(&differ->gaps, most_gap_bytes(words, changed)));
    CKPT_TRY(ckpt__scratch_reserve(&differ->changes, changed * width));
    size_t gap_bytes = ckpt__difference_kernels_for(width)->gather(
        differences, words, differ->gaps.bytes, differ->changes.bytes);
    ckpt__put_u32(out, (uint32_t)changed);
    ckpt__put_u32(out, (uint32_t)gap_bytes);
    CKPT_TRY(put_section(differ, compression, differ->gaps.bytes, gap_bytes, 1, out));
    return put_section(differ, compression, differ->changes.bytes, changed * width, width, out);
}

int ckpt__differences_encode(ckpt__differ *differ, int compression,
                             const unsigned char *differences, size_t size, size_t element_size,
                             size_t changed)
{
    size_t width = word_size(element_size), words = size / width;
    if (changed == 0)
        return begin(&differ->best, UNCHANGED)->status;
    bool sparse = changed < words / 2;
    if (sparse)
        CKPT_TRY(encode_sparse(differ, compression, differences, words, width, changed));
    if (changed < words / ALWAYS_SPARSE)
        return CKPT_OK;
    CKPT_TRY(
        put_section(differ, compression, differences, size, width, begin(&differ->other, DENSE)));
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
    CKPT_TRY(take_section(differ, cursor, sparse.gap_bytes, 1, &differ->gaps, &sparse.gaps));
    CKPT_TRY(take_section(differ, cursor, sparse.count * width, width, &differ->changes,
                          &sparse.changes));
    return ckpt__difference_kernels_for(width)->scatter(values, words, sparse) ? CKPT_OK
                                                                               : malformed();
}

int ckpt__differences_apply(ckpt__differ *differ, const void *stored, size_t stored_size,
                            unsigned char *values, size_t size, size_t element_size)
{
    size_t width = word_size(element_size);
    ckpt__cursor cursor = ckpt__cursor_over(stored, stored_size);
    const unsigned char *form = ckpt__take(&cursor, 1);
    if (!form || *form > SPARSE)
        return malformed();
    if (*form != UNCHANGED)
        CKPT_TRY((*form == DENSE ? apply_dense : apply_sparse)(differ, &cursor, values,
                                                               size / width, width));
    return cursor.left == 0 ? CKPT_OK : malformed();
}

void ckpt__differ_clear(ckpt__differ *differ)
{
    ckpt__codec_clear(&differ->codec);
    ckpt__scratch_clear(&differ->gaps);
    ckpt__scratch_clear(&differ->changes);
    ckpt__scratch_clear(&differ->frame);
    ckpt__buffer_clear(&differ->best);
    ckpt__buffer_clear(&differ->other);
}
