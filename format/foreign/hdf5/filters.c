#include "format/foreign/hdf5/filters.h"

#include "format/codec/codec.h"
#include "format/foreign/hdf5/lzf.h"

#include <string.h>

enum {
    LZF_FILTER = 32000,
    SLACK_BYTES = 4096 /* for what an earlier filter adds to a chunk, such as a checksum */
};

/* The sizes that a decoded chunk may have. HDF5 does not check, and would read past a short one.
 * The library's lock guards them. */
static size_t least_bytes, most_bytes;

static size_t zstd_decode(const void *bytes, size_t size, unsigned char *out, size_t capacity)
{
    void *decoded;
    if (ckpt__zstd_decompress(bytes, size, capacity, &decoded, &size) != CKPT_OK)
        return 0;
    if (size > 0)
        memcpy(out, decoded, size);
    free(decoded);
    return size;
}

static size_t replace_chunk(size_t (*decode)(const void *, size_t, unsigned char *, size_t),
                            unsigned flags, size_t size, size_t *capacity, void **chunk)
{
    unsigned char *out = flags & H5Z_FLAG_REVERSE ? H5allocate_memory(most_bytes, false) : NULL;
    size = out ? decode(*chunk, size, out, most_bytes) : 0;
    if (size < least_bytes) {
        H5free_memory(out);
        return 0;
    }
    H5free_memory(*chunk);
    *chunk = out;
    *capacity = most_bytes;
    return size;
}

static size_t filter_zstd(unsigned flags, size_t count, const unsigned *values, size_t size,
                          size_t *capacity, void **chunk)
{
    (void)count, (void)values;
    return replace_chunk(zstd_decode, flags, size, capacity, chunk);
}

static size_t filter_lzf(unsigned flags, size_t count, const unsigned *values, size_t size,
                         size_t *capacity, void **chunk)
{
    (void)count, (void)values;
    return replace_chunk(ckpt__lzf_decode, flags, size, capacity, chunk);
}

/* They only decode, so they are registered no longer than need be: a program that writes with the
 * real plugins must find those. */
static struct decoder {
    H5Z_filter_t id;
    const char *name;
    H5Z_func_t decode;
    bool registered;
} decoders[] = {{CKPT__ZSTD_FILTER, "zstd", filter_zstd, false},
                {LZF_FILTER, "lzf", filter_lzf, false}};

static struct decoder *find_decoder(H5Z_filter_t id)
{
    for (size_t i = 0; i < CKPT_COUNT(decoders); i++)
        if (decoders[i].id == id)
            return &decoders[i];
    return NULL;
}

void ckpt__filters_begin(ckpt__filter_scope *scope)
{
    H5PLget_loading_state(&scope->plugin_state);
    H5PLset_loading_state(0);
}

/* HDF5 refuses to drop a filter that an open dataset uses; the end of a later scope does it. */
void ckpt__filters_end(const ckpt__filter_scope *scope)
{
    for (size_t i = 0; i < CKPT_COUNT(decoders); i++)
        if (decoders[i].registered)
            decoders[i].registered = H5Zunregister(decoders[i].id) < 0;
    H5PLset_loading_state(scope->plugin_state);
}

static H5Z_filter_t filter_at(hid_t creation, int position, char *name, size_t capacity)
{
    size_t values = 0;
    return H5Pget_filter2(creation, (unsigned)position, NULL, &values, NULL, capacity, name, NULL);
}

int ckpt__filters_check(hid_t creation)
{
    for (int i = 0, compressions = 0; i < H5Pget_nfilters(creation); i++) {
        char name[32] = "";
        H5Z_filter_t id = filter_at(creation, i, name, sizeof name);
        /* HDF5 inflates as much as there is, so two in a row could make a million bytes of one. */
        compressions += find_decoder(id) || id == H5Z_FILTER_DEFLATE || id == H5Z_FILTER_SZIP;
        if (compressions > 1)
            return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                              "it is compressed twice over. Rewrite the file with h5repack");
        if (find_decoder(id) || (id > 0 && id < H5Z_FILTER_RESERVED && H5Zfilter_avail(id) > 0))
            continue;
        name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ")] =
            '\0';
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "it needs HDF5 filter %d (%s), and libckpt loads no plugins. Rewrite "
                          "the file with h5repack",
                          id, *name ? name : "unnamed");
    }
    return CKPT_OK;
}

int ckpt__filters_supply(hid_t creation, uint64_t chunk_bytes)
{
    least_bytes = chunk_bytes;
    most_bytes = chunk_bytes + SLACK_BYTES;
    for (int i = 0; i < H5Pget_nfilters(creation); i++) {
        H5Z_filter_t id = filter_at(creation, i, NULL, 0);
        struct decoder *decoder = find_decoder(id);
        if (!decoder && id != H5Z_FILTER_SHUFFLE && id != H5Z_FILTER_FLETCHER32)
            least_bytes = 1;
        if (!decoder || H5Zfilter_avail(id) > 0)
            continue;
        H5Z_class2_t filter = {.version = H5Z_CLASS_T_VERS,
                               .id = id,
                               .decoder_present = 1,
                               .name = decoder->name,
                               .filter = decoder->decode};
        if (H5Zregister(&filter) < 0)
            return ckpt__hdf5_fail(CKPT_ERR_MEMORY, "cannot register a filter");
        decoder->registered = true;
    }
    return CKPT_OK;
}
