#include "managed.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    COUNT = 600001, /* three chunks, which start and end between cache lines */
    BYTES = COUNT * sizeof(float)
};

static ckpt_saver *new_saver(uint64_t flags, uint64_t budget)
{
    ckpt_saver *saver;
    CHECK_OK(ckpt_saver_new(&CKPT_SAVER_OPTIONS(.flags = flags, .snapshot_bytes = budget), &saver));
    return saver;
}

static ckpt_save_stats finish(ckpt_saver *saver)
{
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    CHECK_OK(ckpt_saver_wait(saver));
    CHECK_OK(ckpt_saver_stats(saver, &stats));
    return stats;
}

static int gate_at_once(void *context, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    gate_pass(context);
    return 0;
}

static ckpt_variable *add_copies(ckpt_checkpoint *state, const char *name, size_t copies)
{
    ckpt_variable *variable = add_variable(
        state, name, copies,
        (ckpt_variable_spec){
            .kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE(COUNT)});
    for (size_t i = 0; i < copies; i++)
        fill_vector(ckpt_variable_data(variable, i), COUNT, 1);
    return variable;
}

/* A vector behind a callback, which a gate may hold up. */
struct remote {
    gate gate;
    float first;
    bool broken;
};

static int read_remote(void *context, const int64_t *offset, const int64_t *shape, void *host)
{
    struct remote *remote = context;
    gate_pass(&remote->gate);
    if (remote->broken)
        return ckpt_set_error(CKPT_ERR_IO, "the device is lost");
    fill_vector(host, (size_t)*shape, remote->first + (float)*offset);
    return CKPT_OK;
}

static void add_borrowed(ckpt_checkpoint *state, const char *name, ckpt_component component)
{
    add_variable(state, name, 1,
                 (ckpt_variable_spec){.dtype = CKPT_FLOAT32,
                                      .flags = CKPT_VARIABLE_READ_ONLY,
                                      .rank = 1,
                                      .shape = SHAPE(COUNT),
                                      .components = &component,
                                      .component_count = 1});
}

static ckpt_checkpoint *new_remote_state(struct remote *remote)
{
    ckpt_checkpoint *state = new_state();
    add_borrowed(state, "remote", CKPT_COMPONENT(.read = read_remote, .context = remote));
    return state;
}

TEST(a_snapshot_holds_the_values_at_the_call_whatever_becomes_of_the_state)
{
    static float backwards[COUNT];
    struct remote remote = {.gate = CLOSED_GATE, .first = 5};
    gate held = CLOSED_GATE;
    gate_set(&remote.gate, true);
    ckpt_checkpoint *state = new_remote_state(&remote);
    ckpt_variable *copies = add_copies(state, "copies", 2);
    add_vector(state, "empty", 0);
    for (size_t i = 0; i < COUNT; i++)
        backwards[COUNT - 1 - i] = 3 + (float)i;
    add_borrowed(state, "backwards",
                 CKPT_COMPONENT(.data = &backwards[COUNT - 1], .strides = SHAPE(-4)));
    CHECK_OK(ckpt_checkpoint_set_note(state, CKPT_METADATA, "when", "before"));

    ckpt_saver *saver = new_saver(0, 0);
    ckpt_save_stats reported = CKPT_SAVE_STATS();
    CHECK_OK(ckpt_saver_start(saver, state, "saved",
                              &CKPT_SAVE_OPTIONS(.progress = gate_at_once,
                                                 .progress_context = &held, .stats = &reported)));
    gate_await(&held);
    CHECK(!ckpt_saver_done(saver) && test_count_files("saved/*") == 0);
    remote.broken = true;
    memset(backwards, 0, sizeof backwards);
    memset(ckpt_variable_data(copies, 0), 0, BYTES);
    CHECK_OK(ckpt_checkpoint_set_note(state, CKPT_METADATA, "when", "after"));
    ckpt_checkpoint_free(state);
    gate_set(&held, true);

    ckpt_save_stats stats = finish(saver);
    CHECK(stats.bytes == 3 * BYTES && stats.snapshot_bytes == 3 * BYTES && stats.excess_bytes == 0);
    CHECK(stats.taken_seconds > 0 && stats.taken_seconds <= stats.pause_seconds);
    CHECK(stats.stored_bytes > 0 && reported.stored_bytes == stats.stored_bytes);
    CHECK(stored_vector_is("saved", "remote", COUNT, 5));
    CHECK(stored_vector_is("saved", "copies", COUNT, 1));
    CHECK(stored_vector_is("saved", "backwards", COUNT, 3));
    ckpt_reader *reader;
    CHECK_OK(ckpt_reader_open("saved", 0, &reader));
    CHECK_TEXT(ckpt_reader_note(reader, CKPT_METADATA, "when"), "before");
    ckpt_reader_free(reader);
    CHECK_OK(ckpt_saver_close(saver));
}

TEST(only_mirrored_copies_that_differ_take_room_in_the_snapshot)
{
    ckpt_checkpoint *state = new_state();
    ckpt_variable *copies = add_copies(state, "copies", 4);
    float *odd = ckpt_variable_data(copies, 2), *stored = ckpt_variable_data(copies, 0);
    const uint64_t budgets[] = {0, BYTES};
    for (size_t i = 0; i < 2; i++) {
        ckpt_saver *saver = new_saver(0, budgets[i]);
        odd[COUNT - 1] = -1;
        CHECK_OK(ckpt_saver_start(saver, state, "saved",
                                  &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
        odd[COUNT - 1] = -2;
        ckpt_save_stats stats = finish(saver);
        CHECK(stats.snapshot_bytes == (2 - i) * BYTES && stats.excess_bytes == i * BYTES);
        CHECK_INT(stats.diverged, 1);
        read_stored("saved", "copies@parallel_component_2", stored, BYTES);
        CHECK(vector_is(stored, COUNT - 1, 1) && stored[COUNT - 1] == -1);
        read_stored("saved", "copies@parallel_component_3", stored, BYTES);
        CHECK(vector_is(stored, COUNT, 1));
        CHECK_OK(ckpt_saver_close(saver));
    }
    ckpt_checkpoint_free(state);
}

TEST(the_excess_over_the_budget_is_written_before_the_call_returns)
{
    const char *const names[] = {"a", "b", "c"};
    ckpt_checkpoint *state = new_state();
    float *vectors[3];
    for (size_t i = 0; i < 3; i++)
        vectors[i] = add_vector(state, names[i], COUNT);
    for (uint64_t fit = 0; fit <= 3; fit++) {
        gate held = CLOSED_GATE;
        ckpt_saver *saver = new_saver(0, fit * BYTES + 1000);
        for (size_t i = 0; i < 3; i++)
            fill_vector(vectors[i], COUNT, (float)(fit + i));
        CHECK_OK(ckpt_saver_start(saver, state, "saved",
                                  &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE,
                                                     .progress = gate_at_end,
                                                     .progress_context = &held)));
        for (size_t i = 0; i < 3; i++)
            memset(vectors[i], 0, BYTES);
        CHECK(!ckpt_saver_done(saver));
        gate_set(&held, true);
        ckpt_save_stats stats = finish(saver);
        CHECK(stats.snapshot_bytes == fit * BYTES && stats.excess_bytes == (3 - fit) * BYTES);
        for (size_t i = 0; i < 3; i++)
            CHECK(stored_vector_is("saved", names[i], COUNT, (float)(fit + i)));
        CHECK_OK(ckpt_saver_close(saver));
    }
    ckpt_checkpoint_free(state);
}

TEST(a_live_save_returns_before_it_reads_and_frees_the_values_before_it_commits)
{
    struct remote remote = {.gate = CLOSED_GATE, .first = 5};
    gate held = CLOSED_GATE;
    ckpt_checkpoint *state = new_remote_state(&remote);
    float *copy = ckpt_variable_data(add_copies(state, "copies", 2), 0);
    ckpt_saver *saver = new_saver(CKPT_SAVER_LIVE, 0);
    CHECK_OK(
        ckpt_saver_start(saver, state, "saved",
                         &CKPT_SAVE_OPTIONS(.progress = gate_at_end, .progress_context = &held)));
    gate_await(&remote.gate);
    gate_set(&remote.gate, true);
    ckpt_saver_wait_taken(saver);
    remote.broken = true;
    memset(copy, 0, BYTES);
    CHECK(!ckpt_saver_done(saver) && test_count_files("saved/manifest.json") == 0);
    gate_set(&held, true);
    CHECK_INT(finish(saver).snapshot_bytes, 0);
    CHECK(stored_vector_is("saved", "remote", COUNT, 5));
    CHECK(stored_vector_is("saved", "copies", COUNT, 1));
    CHECK_OK(ckpt_saver_close(saver));
    ckpt_checkpoint_free(state);
}

TEST(a_frozen_variable_is_neither_copied_nor_waited_for)
{
    const struct {
        uint64_t flags, budget, copied, excess;
    } cases[] = {{0, 0, BYTES, 0}, {0, 1000, 0, BYTES}, {CKPT_SAVER_LIVE, 0, 0, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct remote remote = {.gate = CLOSED_GATE, .first = (float)i};
        ckpt_component component = CKPT_COMPONENT(.read = read_remote, .context = &remote);
        ckpt_checkpoint *state = new_state();
        add_variable(state, "backbone", 1,
                     (ckpt_variable_spec){.dtype = CKPT_FLOAT32,
                                          .flags = CKPT_VARIABLE_READ_ONLY | CKPT_VARIABLE_FROZEN,
                                          .rank = 1,
                                          .shape = SHAPE(COUNT),
                                          .components = &component,
                                          .component_count = 1});
        float *head = add_vector(state, "head", COUNT);
        fill_vector(head, COUNT, 7);
        ckpt_saver *saver = new_saver(cases[i].flags, cases[i].budget);
        CHECK_OK(ckpt_saver_start(saver, state, "saved",
                                  &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE)));
        ckpt_saver_wait_taken(saver);
        memset(head, 0, BYTES);
        ckpt_checkpoint_free(state);
        gate_await(&remote.gate);
        CHECK(!ckpt_saver_done(saver));
        gate_set(&remote.gate, true);
        ckpt_save_stats stats = finish(saver);
        CHECK(stats.snapshot_bytes == cases[i].copied && stats.excess_bytes == cases[i].excess);
        CHECK(stored_vector_is("saved", "backbone", COUNT, (float)i));
        CHECK(stored_vector_is("saved", "head", COUNT, 7));
        CHECK_OK(ckpt_saver_close(saver));
    }
}

TEST(a_frozen_variable_is_restored_but_not_trained)
{
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = CKPT_MIRRORED, .dtype = CKPT_FLOAT32,
                           .flags = CKPT_VARIABLE_FROZEN, .rank = 1, .shape = SHAPE(COUNT));
    ckpt_checkpoint *state = new_state();
    ckpt_variable *backbone = add_variable(state, "backbone", 2, spec), *refused;
    for (size_t i = 0; i < 2; i++)
        fill_vector(ckpt_variable_data(backbone, i), COUNT, 3);
    ckpt_saver *saver = new_saver(0, 0);
    CHECK_OK(ckpt_saver_start(saver, state, "saved", NULL));
    CHECK_INT(finish(saver).snapshot_bytes, 0);
    memset(ckpt_variable_data(backbone, 1), 0, BYTES);
    CHECK_OK(ckpt_checkpoint_restore(state, "saved", NULL, NULL));
    CHECK(vector_is(ckpt_variable_data(backbone, 1), COUNT, 3));
    CHECK(!ckpt_variable_is_trainable(backbone));
    spec.flags |= CKPT_VARIABLE_TRAINABLE;
    CHECK_INT(ckpt_variable_new(&spec, &refused), CKPT_ERR_ARGUMENT);
    CHECK(strstr(ckpt_last_error(), "both trainable and frozen"));
    CHECK_OK(ckpt_saver_close(saver));
    ckpt_checkpoint_free(state);
}

TEST(a_failure_frees_the_values_and_is_reported_once_by_the_next_wait_save_or_close)
{
    struct remote remote = {.gate = CLOSED_GATE, .broken = true};
    gate_set(&remote.gate, true);
    ckpt_checkpoint *state = new_remote_state(&remote);
    ckpt_saver *saver = new_saver(CKPT_SAVER_LIVE, 0);
    CHECK_OK(ckpt_saver_start(saver, state, "a", NULL));
    ckpt_saver_wait_taken(saver);
    CHECK_FAILS(ckpt_saver_wait(saver), CKPT_ERR_IO, "remote: the device is lost");
    CHECK_OK(ckpt_saver_wait(saver));
    CHECK_OK(ckpt_saver_start(saver, state, "b", NULL));
    CHECK_FAILS(ckpt_saver_start(saver, state, "c", NULL), CKPT_ERR_IO, "the device is lost");
    CHECK_FAILS(ckpt_saver_start(saver, state, "", NULL), CKPT_ERR_ARGUMENT, "empty");
    CHECK_OK(ckpt_saver_start(saver, state, "d", NULL));
    CHECK_FAILS(ckpt_saver_close(saver), CKPT_ERR_IO, "the device is lost");

    saver = new_saver(0, 0);
    CHECK_FAILS(ckpt_saver_start(saver, state, "e", NULL), CKPT_ERR_IO, "the device is lost");
    CHECK(ckpt_saver_done(saver));
    CHECK_OK(ckpt_saver_close(saver));
    CHECK_INT(test_count_files("*"), 0);
    CHECK_FAILS(ckpt_saver_new(&CKPT_SAVER_OPTIONS(.flags = 2), &saver), CKPT_ERR_ARGUMENT, "flag");
    ckpt_checkpoint_free(state);
}

static int refuse(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    return done == total;
}

TEST(a_save_is_cancelled_by_a_call_or_by_its_callback)
{
    gate held = CLOSED_GATE;
    ckpt_checkpoint *state = new_counter();
    ckpt_saver *saver = new_saver(0, 0);
    CHECK_OK(ckpt_saver_start(
        saver, state, "a", &CKPT_SAVE_OPTIONS(.progress = gate_at_end, .progress_context = &held)));
    ckpt_saver_cancel(saver);
    gate_set(&held, true);
    CHECK_FAILS(ckpt_saver_wait(saver), CKPT_ERR_CANCELLED, "cancelled");
    CHECK_OK(ckpt_saver_start(saver, state, "b", &CKPT_SAVE_OPTIONS(.progress = refuse)));
    CHECK_FAILS(ckpt_saver_wait(saver), CKPT_ERR_CANCELLED, "cancelled");
    CHECK_INT(test_count_files("*"), 0);
    CHECK_OK(ckpt_saver_start(saver, state, "c", NULL));
    CHECK_OK(ckpt_saver_close(saver));
    CHECK(stored_vector_is("c", "step", 1, -1));
    ckpt_checkpoint_free(state);
}

TEST(the_only_kept_step_goes_after_the_next_commits_and_stays_if_that_fails)
{
    gate held = CLOSED_GATE;
    ckpt_checkpoint *state = new_counter();
    ckpt_manager *manager =
        NEW_MANAGER(.flags = CKPT_MANAGER_BACKGROUND, .keep_last = 1, .save_steps = 2,
                    .save = &CKPT_SAVE_OPTIONS(.progress = gate_at_end, .progress_context = &held));
    gate_set(&held, true);
    save_counter(manager, state, 0);
    CHECK_OK(ckpt_manager_wait(manager));

    gate_set(&held, false);
    save_counter(manager, state, 2);
    gate_await(&held);
    CHECK_TEXT(steps_in(manager).text, "0");
    CHECK_INT(resumed_step(), 0);
    ckpt_manager_cancel(manager);
    gate_set(&held, true);
    CHECK_FAILS(ckpt_manager_save(manager, state, 3, NULL, 0), CKPT_ERR_CANCELLED, "cancelled");
    CHECK_TEXT(steps_in(manager).text, "0");
    uint32_t due;
    CHECK_OK(ckpt_manager_should_save(manager, 3, &due));
    CHECK_INT(due, CKPT_DUE_STEPS);

    gate_set(&held, false);
    save_counter(manager, state, 3);
    gate_await(&held);
    CHECK_INT(resumed_step(), 0);
    gate_set(&held, true);
    while (!ckpt_manager_done(manager))
        sched_yield();
    CHECK_TEXT(steps_in(manager).text, "3");
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
size_t __sanitizer_get_current_allocated_bytes(void);
#define heap_bytes __sanitizer_get_current_allocated_bytes
#else
static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}
#endif

/* Large buffers are mapped, so the linker sends those calls through here. */
static _Atomic size_t mapped_bytes;
void *__real_mmap64(void *at, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *mapping, size_t size);
__typeof__(__real_mmap64) __wrap_mmap64;
__typeof__(__real_munmap) __wrap_munmap;

void *__wrap_mmap64(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    mapped_bytes += size;
    return __real_mmap64(at, size, protection, flags, fd, offset);
}

int __wrap_munmap(void *mapping, size_t size)
{
    mapped_bytes -= size;
    return __real_munmap(mapping, size);
}

static size_t allocated_bytes(void)
{
    return heap_bytes() + mapped_bytes;
}

TEST(memory_stays_flat_over_fifty_saves)
{
    ckpt_checkpoint *state = new_counter();
    ckpt_manager *manager = NEW_MANAGER(.flags = CKPT_MANAGER_BACKGROUND, .keep_last = 2);
    float *weights = add_vector(state, "weights", COUNT);
    size_t before = allocated_bytes(), early = 0;
    for (int64_t step = 1; step <= 50; step++) {
        weights[step] = 1;
        save_counter(manager, state, step);
        CHECK_OK(ckpt_manager_wait(manager));
        early = step == 10 ? allocated_bytes() : early;
    }
    CHECK(early >= before + BYTES);
    CHECK(allocated_bytes() < early + (64 << 10));
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

TEST(a_forked_child_does_not_wait_for_a_thread_that_it_lacks)
{
    struct remote remote = {.gate = CLOSED_GATE};
    ckpt_checkpoint *state = new_remote_state(&remote);
    ckpt_manager *manager = NEW_MANAGER(.flags = CKPT_MANAGER_LIVE);
    CHECK_OK(ckpt_manager_save(manager, state, 1, NULL, 0));
    gate_await(&remote.gate);
    pid_t child = fork();
    if (child == 0) {
        ckpt_manager_wait_taken(manager);
        execlp(ckpt_manager_close(manager) == CKPT_ERR_STATE ? "true" : "false", "child", NULL);
        _exit(2);
    }
    int how;
    CHECK(waitpid(child, &how, 0) == child && how == 0);
    gate_set(&remote.gate, true);
    CHECK_OK(ckpt_manager_close(manager));
    CHECK_TEXT(steps_in(NULL).text, "1");
    ckpt_checkpoint_free(state);
}
