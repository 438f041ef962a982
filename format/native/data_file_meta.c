#include "format/native/data_file_meta.h"

#include "format/native/hdf5_meta/dataset.h"
#include "format/native/hdf5_meta/groups.h"

#define SIGNATURE                                                                                  \
    {                                                                                              \
        '\x89', 'H', 'D', 'F', '\r', '\n', '\x1a', '\n'                                            \
    }

struct builder {
    const ckpt__data_file *file;
    ckpt__tail *tail;
    ckpt__hdf5_meta_groups groups;
    ckpt__hdf5_meta_members attributes;
};

/* As it lies in the file. */
struct superblock {
    char signature[8];
    uint8_t version, address_width, length_width, flags;
    uint64_t base, extension, end, root;
    uint32_t checksum;
} __attribute__((packed));

static int add_dataset(struct builder *builder, ckpt__hdf5_meta_dataset *dataset,
                       const ckpt__piece *piece)
{
    uint64_t address;
    dataset->level = (unsigned)CKPT_MAX(builder->file->compression, 1);
    dataset->paths = 1 + piece->alias_count;
    CKPT_TRY(ckpt__hdf5_meta_dataset_write(builder->tail, dataset, &builder->attributes, &address));
    for (size_t i = 0; i < dataset->paths; i++)
        CKPT_TRY(ckpt__hdf5_meta_groups_link(&builder->groups,
                                             i ? piece->aliases[i - 1] : piece->dataset, address));
    return CKPT_OK;
}

static int add_piece(struct builder *builder, const ckpt__table *table, size_t index)
{
    const ckpt__piece *piece = &builder->file->pieces[index];
    const ckpt__entry *entry = ckpt__part_entry(piece->part);
    const ckpt__dataset *stored = &table->datasets.items[index];
    ckpt__box box;
    ckpt__entry_box(entry, piece->part.component, &box);
    ckpt__hdf5_meta_dataset dataset = {.dtype = entry->dtype,
                                       .box = &box,
                                       .stored = stored,
                                       .chunks = &table->chunks.items[stored->first_chunk]};
    return add_dataset(builder, &dataset, piece);
}

static int add_table(struct builder *builder)
{
    const ckpt__seal *seal = &builder->file->seal;
    ckpt__hdf5_meta_dataset dataset = {
        .dtype = CKPT_UINT8,
        .box = &(ckpt__box){.rank = 1, .shape = {(int64_t)seal->table_size}},
        .stored = &(ckpt__dataset){.bytes = seal->table_size},
        .chunks = &(ckpt__chunk){.offset = seal->table_offset}};
    return add_dataset(builder, &dataset, &(ckpt__piece){.dataset = CKPT__TABLE_DATASET});
}

static int build(struct builder *builder, const ckpt__table *table, uint64_t *root)
{
    const ckpt__data_file *file = builder->file;
    for (size_t i = 0; i < table->datasets.count; i++)
        CKPT_TRY(add_piece(builder, table, i));
    if (!file->without_table)
        CKPT_TRY(add_table(builder));
    for (size_t i = 0; file->attributes && i < file->attributes->pairs.count; i++) {
        const ckpt__pair *pair = &file->attributes->pairs.items[i];
        CKPT_TRY(ckpt__hdf5_meta_members_add_attribute(&builder->attributes, builder->tail,
                                                       pair->key, pair->value));
    }
    return ckpt__hdf5_meta_groups_write(&builder->groups, builder->tail, &builder->attributes,
                                        root);
}

static void write_superblock(ckpt__data_file_meta *image, uint64_t root)
{
    struct superblock block = {.signature = SIGNATURE,
                               .version = 3,
                               .address_width = 8,
                               .length_width = 8,
                               .extension = CKPT__NO_ADDRESS,
                               .end = ckpt__tail_end(&image->tail),
                               .root = root};
    block.checksum = ckpt__lookup3(&block, offsetof(struct superblock, checksum));
    memcpy(image->head, &block, sizeof block);
}

int ckpt__data_file_meta_build(const ckpt__data_file *file, const ckpt__table *table,
                               ckpt__data_file_meta *image)
{
    struct builder builder = {.file = file, .tail = &image->tail};
    uint64_t root = 0;
    int status = build(&builder, table, &root);
    write_superblock(image, root);
    ckpt__hdf5_meta_groups_clear(&builder.groups);
    ckpt__hdf5_meta_members_clear(&builder.attributes);
    return ckpt__prefix_error(status, "%s", file->path);
}

/* The HDF5 library puts the root group right behind the superblock. Ours follows the data. */
ckpt__head_writer ckpt__head_writer_of(const unsigned char *head, size_t size)
{
    static const char signature[] = SIGNATURE;
    struct superblock block;
    if (size < sizeof block)
        return CKPT__HEAD_UNKNOWN;
    memcpy(&block, head, sizeof block);
    if (memcmp(block.signature, signature, sizeof signature) == 0)
        return block.version == 3 && block.root >= CKPT__HEAD_BYTES ? CKPT__HEAD_OURS
                                                                    : CKPT__HEAD_FOREIGN;
    bool blank = size == CKPT__HEAD_BYTES && head[0] == 0 && memcmp(head, head + 1, size - 1) == 0;
    return blank ? CKPT__HEAD_OURS : CKPT__HEAD_UNKNOWN;
}
