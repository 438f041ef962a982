/* The default codec on one thread, from memory to memory, with the checksums that a save and a
 * restore compute. tools/bench/peers.sh runs it beside ZipNN, and reads the JSON that it prints. */
#include "format/codec/codec.h"
#include "format/source/chunking.h"
#include "format/source/hash.h"
#include "measure.h"

#include <ckpt/ckpt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct chunk {
    ckpt__chunk_form form;
    uint32_t stored_size, filter_mask;
    ckpt__hash hash;
    uint64_t stored_hash;
};

struct bench {
    ckpt__codec codec;
    size_t count;
    struct chunk *chunks;
    unsigned char *input, *stored, *output;
};

/* Returns the stored size. */
static size_t encode(struct bench *bench)
{
    unsigned char *out = bench->stored;
    for (size_t i = 0; i < bench->count; i++) {
        struct chunk *chunk = &bench->chunks[i];
        const unsigned char *in = bench->input + i * CKPT__CHUNK_BYTES;
        chunk->hash = ckpt__hash_of(in, chunk->form.size);
        ckpt__encoded encoded;
        must(ckpt__encode(&bench->codec, CKPT__COMPRESS_FAST, chunk->form, in, out, &encoded));
        if (encoded.bytes != out)
            memcpy(out, encoded.bytes, encoded.size);
        chunk->stored_size = encoded.size;
        chunk->filter_mask = encoded.filter_mask;
        chunk->stored_hash = ckpt__hash64_of(out, chunk->stored_size);
        out += chunk->stored_size;
    }
    return (size_t)(out - bench->stored);
}

static void decode(struct bench *bench)
{
    const unsigned char *in = bench->stored;
    for (size_t i = 0; i < bench->count; i++) {
        const struct chunk *chunk = &bench->chunks[i];
        unsigned char *out = bench->output + i * CKPT__CHUNK_BYTES;
        if (chunk->filter_mask == 0)
            must(ckpt__decode(&bench->codec, chunk->form, in, chunk->stored_size, out));
        else
            memcpy(out, in, chunk->form.size);
        if (!ckpt__hash_equal(ckpt__hash_of(out, chunk->form.size), chunk->hash))
            must(ckpt_set_error(CKPT_ERR_DAMAGED, "the checksum of chunk %zu differs", i));
        in += chunk->stored_size;
    }
}

static void prepare(struct bench *bench, const char *path, size_t bytes, size_t element_size)
{
    bench->count = (bytes + CKPT__CHUNK_BYTES - 1) / CKPT__CHUNK_BYTES;
    bench->chunks = must_allocate(bench->count * sizeof *bench->chunks);
    bench->input = must_allocate(bytes);
    bench->stored = must_allocate(bench->count * ckpt__encoded_bound(CKPT__CHUNK_BYTES));
    bench->output = must_allocate(bytes);
    for (size_t i = 0; i < bench->count; i++) {
        size_t size = i + 1 < bench->count ? CKPT__CHUNK_BYTES : bytes - i * CKPT__CHUNK_BYTES;
        bench->chunks[i].form = (ckpt__chunk_form){size, size, element_size};
    }
    FILE *file = fopen(path, "rb");
    if (!file || fread(bench->input, 1, bytes, file) != bytes)
        must(ckpt_set_error(CKPT_ERR_IO, "cannot read %zu bytes of %s", bytes, path));
    fclose(file);
}

int main(int argc, char **argv)
{
    static struct bench bench;
    size_t bytes = argc == 4 ? strtoull(argv[2], NULL, 10) : 0;
    size_t element_size = argc == 4 ? strtoul(argv[3], NULL, 10) : 0;
    if (bytes == 0 || element_size == 0 || bytes % element_size != 0 ||
        CKPT__CHUNK_BYTES % element_size != 0) {
        fprintf(stderr, "usage: bench-codec FILE BYTES ELEMENT_SIZE\n");
        return 2;
    }
    prepare(&bench, argv[1], bytes, element_size);
    double start = now();
    size_t stored = encode(&bench);
    double encoded = now();
    decode(&bench);
    double decoded = now();
    if (memcmp(bench.input, bench.output, bytes) != 0)
        must(ckpt_set_error(CKPT_ERR_DAMAGED, "the decoded bytes differ"));
    printf("{\"encode\": %f, \"decode\": %f, \"size\": %zu}\n", encoded - start, decoded - encoded,
           stored);
    ckpt__codec_clear(&bench.codec);
    return 0;
}
