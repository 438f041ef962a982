#include "format/native/commit.h"
#include "format/native/manifest/dataset_paths.h"
#include "libckpt/read/reader.h"
#include "libckpt/save/writing.h"
#include "support/state.h"

#include <sys/resource.h>

enum {
    FILES = 2000,
    ROW = 8192 /* so that a restore has work for many threads */
};

static int32_t table[FILES][ROW];

static ckpt_checkpoint *new_table(size_t devices)
{
    static ckpt_component rows[FILES];
    static int64_t offsets[FILES][2];
    int64_t shape[] = {FILES / (int64_t)devices, ROW};
    for (size_t i = 0; i < devices; i++) {
        offsets[i][0] = (int64_t)i;
        rows[i] = CKPT_COMPONENT(.replica = i, .rank = 2, .shape = shape, .offset = offsets[i],
                                 .data = table[i]);
    }
    ckpt_checkpoint *state = new_state();
    add_variable(state, "table", devices,
                 (ckpt_variable_spec){.kind = CKPT_SHARDED,
                                      .dtype = CKPT_INT32,
                                      .rank = 2,
                                      .shape = SHAPE(FILES, ROW),
                                      .components = rows,
                                      .component_count = devices});
    return state;
}

/* Writes each shard as its own rank would. */
static void write_shard(ckpt__part part, const ckpt__commit *commit, ckpt__catalog *catalog,
                        ckpt__manifest *manifest)
{
    char dataset[CKPT__DATASET_PATH_BYTES];
    ckpt__writing writing = {commit->folder, commit->id, .rank = (uint32_t)part.component};
    ckpt__dataset_path(catalog->entries.items, part.component, dataset);
    CHECK_OK(CKPT_PUSH(&writing.orders,
                       (ckpt__order){part, "table", part.component, .dataset = dataset}));
    CHECK_OK(ckpt__writing_run(&writing, &(ckpt__job){.threads = 1, .buffered_io = true}));
    CHECK_OK(ckpt__record_file(catalog, manifest, writing.files.items));
    ckpt__writing_clear(&writing);
}

static void spread_over_files(const char *from, const char *to)
{
    static uint32_t files[FILES];
    ckpt_reader *reader;
    ckpt__catalog catalog = {0};
    ckpt__manifest manifest = {0};
    ckpt__commit commit = {.folder = to};
    CHECK_OK(ckpt_reader_open(from, 0, &reader));
    ckpt__source *source = ckpt__reader_source(reader);
    CHECK_OK(ckpt__catalog_add_like(&catalog, source->catalog.entries.items));
    CHECK_OK(ckpt__name_datasets(&catalog));
    CHECK_OK(ckpt__commit_begin(&commit));
    catalog.entries.items->files = files;
    for (uint32_t i = 0; i < FILES; i++)
        write_shard((ckpt__part){source, 0, files[i] = i}, &commit, &catalog, &manifest);
    CHECK_OK(ckpt__commit_finish(&commit, &catalog, &manifest, &(uint64_t){0}));
    ckpt__catalog_clear(&catalog);
    ckpt__manifest_clear(&manifest);
    ckpt_reader_free(reader);
}

TEST(two_thousand_data_files_need_no_more_than_256_descriptors_on_any_number_of_threads)
{
    struct rlimit before;
    CHECK(getrlimit(RLIMIT_NOFILE, &before) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, before.rlim_max}) == 0);
    for (int32_t i = 0; i < FILES; i++)
        table[i][0] = table[i][ROW - 1] = i + 1;
    ckpt_checkpoint *state = new_table(FILES);
    CHECK_OK(ckpt_checkpoint_save(state, "together", NULL));
    ckpt_checkpoint_free(state);
    spread_over_files("together", "apart");
    CHECK_INT(test_count_files("apart/data-*"), FILES);

    memset(table, 0, sizeof table);
    state = new_table(1);
    CHECK_OK(ckpt_checkpoint_restore(state, "apart", &CKPT_RESTORE_OPTIONS(.threads = 1000), NULL));
    for (int32_t i = 0; i < FILES; i++)
        CHECK(table[i][0] == i + 1 && table[i][ROW - 1] == i + 1);
    ckpt_checkpoint_free(state);
    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_open("apart", 0, &reader));
    CHECK_OK(ckpt_reader_verify(reader, &CKPT_VERIFY_OPTIONS(.threads = 1000)));
    ckpt_reader_free(reader);
    CHECK_OK(ckpt_delete("apart"));
    CHECK(setrlimit(RLIMIT_NOFILE, &before) == 0);
}
