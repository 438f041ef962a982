#include "ranks.h"

#include "base/clock.h"
#include "format/native/commit.h"
#include "format/native/file_names.h"
#include "format/native/manifest/dataset_paths.h"
#include "format/native/manifest/table.h"
#include "format/source/stream.h"
#include "libckpt/save/declaration.h"
#include "libckpt/save/orders.h"

struct simulation {
    workload work;
    uint32_t ranks;
    const char *folder;
    ckpt__rank_messages declarations, receipts;
};

/* What a rank has while it is its turn. */
struct turn {
    ckpt_checkpoint *state;
    ckpt__inventory *inventory;
    ckpt__job job;
    ckpt__writing writing;
    ckpt__table table;
    ckpt__buffer table_bytes;
    ckpt__file file;
};

static int begin_turn(const simulation *job, uint32_t rank, struct turn *turn)
{
    *turn = (struct turn){.job.threads = 1, .writing = {.folder = job->folder, .rank = rank}};
    CKPT_TRY(simulated_rank_new(job->work, rank, job->ranks, &turn->state));
    return ckpt__inventory_take(turn->state, job->folder, &turn->inventory);
}

static int end_turn(struct turn *turn, int status)
{
    ckpt__file_close(&turn->file);
    ckpt__buffer_clear(&turn->table_bytes);
    ckpt__table_clear(&turn->table);
    ckpt__writing_clear(&turn->writing);
    if (turn->inventory)
        ckpt__source_release(&turn->inventory->source);
    ckpt_checkpoint_free(turn->state);
    return status;
}

static int declare(simulation *job, uint32_t rank, struct turn *turn)
{
    CKPT_TRY(begin_turn(job, rank, turn));
    CKPT_TRY(ckpt__declare(turn->inventory, job->folder, turn->state->group, &turn->job,
                           &job->declarations.bytes));
    return ckpt__rank_messages_end(&job->declarations);
}

int simulation_new(workload work, uint32_t ranks, const char *folder, simulation **out)
{
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    **out = (simulation){.work = work, .ranks = ranks, .folder = folder};
    for (uint32_t rank = 0; rank < ranks; rank++) {
        struct turn turn;
        CKPT_TRY(end_turn(&turn, declare(*out, rank, &turn)));
    }
    return CKPT_OK;
}

void simulation_free(simulation *job)
{
    ckpt_delete(job->folder);
    ckpt__rank_messages_clear(&job->declarations);
    ckpt__rank_messages_clear(&job->receipts);
    free(job);
}

static int list_dataset(ckpt__table *table, const ckpt__order *order, uint64_t *end)
{
    ckpt__chunking chunking;
    CKPT_TRY(ckpt__part_prepare(order->part, &chunking));
    ckpt__dataset dataset = {.path = order->dataset,
                             .rows = (uint64_t)chunking.rows,
                             .axis = (uint32_t)chunking.axis,
                             .chunk_count = chunking.count};
    for (uint64_t i = 0, start, size; i < chunking.count; i++) {
        ckpt__chunk_run(&chunking, i, &start, &size);
        CKPT_TRY(CKPT_PUSH(&table->chunks, (ckpt__chunk){*end, .stored_size = (uint32_t)size}));
        dataset.bytes += size;
        *end += size;
    }
    return CKPT_PUSH(&table->datasets, dataset);
}

static int write_hollow_file(struct turn *turn)
{
    ckpt__writing *writing = &turn->writing;
    const ckpt__buffer *bytes = &turn->table_bytes;
    ckpt__written file = {0};
    const char *path;
    for (size_t i = 0; i < writing->orders.count; i++)
        CKPT_TRY(list_dataset(&turn->table, &writing->orders.items[i], &file.seal.table_offset));
    ckpt__table_print(&turn->table, &turn->table_bytes);
    CKPT_TRY(bytes->status);
    file.seal.table_size = bytes->count;
    file.seal.table_hash = ckpt__hash_of(bytes->items, bytes->count);
    file.size = file.seal.table_offset + bytes->count;
    CKPT_TRY(ckpt__arena_text(
        &writing->arena, ckpt__data_file_name(writing->id, writing->rank, 0).text, &file.name));
    CKPT_TRY(ckpt__arena_format(&writing->arena, &path, "%s/%s", writing->folder, file.name));
    CKPT_TRY(ckpt__file_create(&turn->file, path));
    CKPT_TRY(ckpt__file_write(&turn->file, bytes->items, bytes->count, file.seal.table_offset));
    CKPT_TRY(ckpt__file_finish(&turn->file));
    return CKPT_PUSH(&writing->files, file);
}

static int obey(simulation *job, uint32_t rank, const ckpt__rank_messages *orders,
                struct turn *turn)
{
    ckpt__cursor mine = ckpt__rank_messages_at(orders, rank);
    ckpt__buffer message = {(unsigned char *)mine.at, .count = mine.left};
    CKPT_TRY(begin_turn(job, rank, turn));
    CKPT_TRY(ckpt__take_orders(&message, turn->inventory, &turn->job, &turn->writing,
                               &CKPT_SAVE_STATS()));
    CKPT_TRY(write_hollow_file(turn));
    ckpt__put_receipt(&turn->writing, &job->receipts.bytes);
    return ckpt__rank_messages_end(&job->receipts);
}

struct leading {
    struct turn turn;
    ckpt__assignment assignment;
    ckpt__commit commit;
    ckpt__rank_messages orders;
};

static int lead(simulation *job, struct leading *leading, save_figures *out)
{
    ckpt__assignment *assignment = &leading->assignment;
    ckpt__discard(job->folder, CKPT__MANIFEST_NAME);
    CKPT_TRY(begin_turn(job, 0, &leading->turn));
    double start = ckpt__seconds();
    CKPT_TRY(ckpt__assignment_join(assignment, &job->declarations, leading->turn.inventory));
    CKPT_TRY(ckpt__assignment_balance(assignment));
    CKPT_TRY(ckpt__name_datasets(&assignment->catalog));
    CKPT_TRY(ckpt__commit_begin(&leading->commit));
    CKPT_TRY(ckpt__put_orders(assignment, leading->commit.id, &leading->orders));
    *out = (save_figures){.planning = ckpt__seconds() - start,
                          .components = assignment->tasks.count,
                          .scattered_bytes = leading->orders.bytes.count};
    for (uint32_t rank = (uint32_t)job->receipts.ends.count; rank < job->ranks; rank++) {
        struct turn turn;
        CKPT_TRY(end_turn(&turn, obey(job, rank, &leading->orders, &turn)));
    }
    out->gathered_bytes = job->declarations.bytes.count + job->receipts.bytes.count;
    start = ckpt__seconds();
    CKPT_TRY(ckpt__take_receipts(assignment, &job->receipts));
    CKPT_TRY(ckpt__commit_finish(&leading->commit, &assignment->catalog, &assignment->manifest,
                                 &out->manifest_bytes));
    out->commit = ckpt__seconds() - start;
    return CKPT_OK;
}

int simulation_save(simulation *job, save_figures *out)
{
    struct leading leading = {.commit.folder = job->folder};
    int status = lead(job, &leading, out);
    ckpt__assignment_clear(&leading.assignment);
    ckpt__rank_messages_clear(&leading.orders);
    return end_turn(&leading.turn, status);
}

/* The restore gives a report once it has checked and planned everything. It then stops at the first
 * chunk, since a hole does not match a checksum. */
int simulation_restore(const simulation *job, uint32_t ranks, double *seconds)
{
    ckpt_checkpoint *state;
    ckpt_restore *report;
    CKPT_TRY(simulated_rank_new(job->work, 0, ranks, &state));
    double start = ckpt__seconds();
    int status = ckpt_checkpoint_restore(
        state, job->folder, &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT, .threads = 1),
        &report);
    *seconds = ckpt__seconds() - start;
    if (report && status == CKPT_ERR_DAMAGED)
        status = CKPT_OK;
    ckpt_restore_free(report);
    ckpt_checkpoint_free(state);
    return status;
}
