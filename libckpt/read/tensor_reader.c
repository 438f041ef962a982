/* Tensors in memory as a source, so that a conversion can write them in any format. */
#include "libckpt/read/reader.h"

#include <ckpt/tensor.h>

static int read_run(ckpt__stream *stream, const ckpt__chunk_ref *ref, void *out)
{
    (void)stream;
    memcpy(out, (const char *)ckpt__part_entry(ref->part)->detail + ref->offset, ref->size);
    return CKPT_OK;
}

static const ckpt__source_type tensors_type = {.format = "memory", .read = read_run};

static int add_tensor(ckpt__catalog *catalog, const char *name, const ckpt_tensor *theirs)
{
    ckpt_tensor tensor;
    CKPT_REQUIRE(name);
    CKPT_TRY(CKPT_IMPORT(ckpt_tensor, &tensor, theirs));
    tensor.strides = NULL;
    tensor.data = ckpt__arena_alloc(&catalog->arena, ckpt_tensor_count(theirs),
                                    ckpt_dtype_size(tensor.dtype));
    CKPT_TRY(ckpt__prefix_error(tensor.data ? ckpt_tensor_copy(&tensor, theirs) : CKPT_ERR_MEMORY,
                                "%s", name));
    return ckpt__catalog_add_tensor(catalog, name, tensor.dtype, tensor.rank, tensor.shape, 0,
                                    tensor.data);
}

int ckpt_reader_from_tensors(const char *const *names, const ckpt_tensor *tensors, size_t count,
                             ckpt_reader **out)
{
    CKPT_REQUIRE(out);
    *out = NULL;
    if (count > 0) {
        CKPT_REQUIRE(names);
        CKPT_REQUIRE(tensors);
    }
    ckpt__source *source = ckpt__source_new(&tensors_type, sizeof *source);
    if (!source)
        return CKPT_ERR_MEMORY;
    source->catalog.folder = "";
    int status = ckpt__catalog_add_file(&source->catalog, "", 0);
    for (size_t i = 0; status == CKPT_OK && i < count; i++)
        status = add_tensor(&source->catalog, names[i],
                            (const void *)((const char *)tensors + i * tensors->struct_size));
    if (status == CKPT_OK)
        *out = ckpt__source_reader(source);
    else
        ckpt__source_release(source);
    return status;
}
