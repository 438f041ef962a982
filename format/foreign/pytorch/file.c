/* A file of torch.save(), and an index of several. */
#include "format/foreign/pytorch/pytorch.h"

#include "format/foreign/pytorch/objects.h"
#include "format/foreign/pytorch/saved.h"
#include "format/foreign/pytorch/tree.h"
#include "format/foreign/safetensors/shards.h"

#define FORMAT "pytorch"

struct opening {
    ckpt__torch_source *torch;
    ckpt__pickles pickles;
    bool unchecked; /* one of the files has no checksums */

    /* For an index. */
    ckpt__index shard_of; /* each name that was found, to its file */
    ckpt__pickled *tensors;
};

/* Reads the catalog's last file. */
static int read_file(struct opening *opening, const ckpt__probe *probe, ckpt__pickled **out)
{
    ckpt__torch_source *torch = opening->torch;
    ckpt__torch_saved saved = {.torch = torch,
                               .pickles = &opening->pickles,
                               .file = &probe->file,
                               .range = {.file = (uint32_t)torch->source.catalog.files.count - 1,
                                         .size = probe->file.size}};
    int status = ckpt__is_legacy_torch(probe->head, probe->head_size)
                     ? ckpt__torch_read_legacy(&saved)
                     : ckpt__torch_read_archive(&saved);
    opening->unchecked |= !saved.checksummed;
    torch->type.checksummed = !opening->unchecked;
    torch->type.sequential |= saved.packed;
    *out = saved.root;
    return ckpt__prefix_error(status, "%s", probe->file.path);
}

static int add_tensors(struct opening *opening, ckpt__pickled *root, const char *path)
{
    size_t file = opening->torch->source.catalog.files.count - 1;
    ckpt__object_contents contents = {.value = root};
    if (root->kind == CKPT__PICKLED_OBJECT)
        CKPT_TRY(ckpt__object_contents_of(&opening->pickles, root, &contents));
    if (contents.unknown || !ckpt__pickled_is(contents.value, CKPT__PICKLED_DICT))
        return ckpt__fail(CKPT_ERR_DAMAGED, "the shard %s holds no dict of tensors", path);
    for (size_t i = 0; i < contents.value->count; i += 2) {
        ckpt__pickled **pair = &contents.value->items[i];
        const char *name;
        CKPT_TRY(ckpt__pickled_text(&opening->pickles, pair[0], &name));
        if (!name || ckpt__index_find(&opening->shard_of, name) != CKPT__NONE)
            return ckpt__fail(CKPT_ERR_DAMAGED, "the shard %s has an invalid or repeated name: %s",
                              path, name ? name : "");
        CKPT_TRY(ckpt__index_put(&opening->shard_of, name, file));
        CKPT_TRY(ckpt__pickled_append(&opening->pickles, opening->tensors, pair[0]));
        CKPT_TRY(ckpt__pickled_append(&opening->pickles, opening->tensors, pair[1]));
    }
    return CKPT_OK;
}

static int add_shard(void *context, const ckpt__probe *probe)
{
    ckpt__pickled *root;
    CKPT_TRY(read_file(context, probe, &root));
    return add_tensors(context, root, probe->file.path);
}

static size_t holder_of(void *opening, const char *name)
{
    return ckpt__index_find(&((struct opening *)opening)->shard_of, name);
}

static int open_shards(struct opening *opening, const ckpt__probe *probe, ckpt__pickled **root)
{
    CKPT_TRY(
        ckpt__pickled_new(&opening->pickles, (ckpt__pickled){.kind = CKPT__PICKLED_DICT}, root));
    opening->tensors = *root;
    ckpt__shard_reader reader = {ckpt__is_torch_file, "PyTorch", add_shard, holder_of, opening};
    return ckpt__read_shards(probe, &opening->torch->source.catalog, &reader);
}

static int open_with(int (*read)(struct opening *, const ckpt__probe *, ckpt__pickled **),
                     const ckpt__probe *probe, ckpt__source **out)
{
    CKPT_TRY(ckpt__torch_source_new(probe, FORMAT, out));
    struct opening opening = {.torch = (ckpt__torch_source *)*out};
    ckpt__pickled *root;
    int status = read(&opening, probe, &root);
    if (status == CKPT_OK)
        status = ckpt__prefix_error(ckpt__torch_add_tree(opening.torch, &opening.pickles, root),
                                    "%s", probe->file.path);
    ckpt__index_clear(&opening.shard_of);
    ckpt__pickles_clear(&opening.pickles);
    return status;
}

int ckpt__torch_open(const ckpt__probe *probe, ckpt__source **out)
{
    return open_with(read_file, probe, out);
}

int ckpt__torch_open_index(const ckpt__probe *probe, ckpt__source **out)
{
    return open_with(open_shards, probe, out);
}
