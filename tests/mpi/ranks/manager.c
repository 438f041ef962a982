/* Managers and background saves. */
#include "cases.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static ckpt_manager *manager;

static int open_manager(job *self, const char *folder, ckpt_manager_options options)
{
    options.group = self->group;
    TRY(job_add_all_kinds(self, 0));
    return ckpt_manager_new(folder, &options, &manager);
}

static int save_step(job *self, int32_t step)
{
    job_set_step(self, step);
    return ckpt_manager_save(manager, self->state, step, NULL, 0);
}

static int resume_at(job *self, int32_t step, uint32_t saved_ranks, uint64_t skipped)
{
    ckpt_resumed resumed = CKPT_RESUMED();
    TRY(ckpt_manager_restore_latest(manager, self->state, NULL, &resumed, NULL));
    EXPECT(resumed.step == step && resumed.skipped == skipped);
    return job_expect_step(self, step, job_replicas_of(saved_ranks));
}

static void request_save(int signal)
{
    (void)signal;
    ckpt_manager_request_save(manager); /* NOLINT(bugprone-signal-handler): it is safe */
}

static int run_until_preempted(job *self, void *unused)
{
    (void)unused;
    uint32_t due = 0;
    int32_t step = 0;
    TRY(open_manager(self, "preempted",
                     CKPT_MANAGER_OPTIONS(.flags = CKPT_MANAGER_BACKGROUND, .save_steps = 100)));
    EXPECT(signal(SIGUSR1, request_save) != SIG_ERR);
    while (!due) {
        if (++step == 7 && self->rank == 2)
            EXPECT(raise(SIGUSR1) == 0);
        TRY(ckpt_manager_should_save(manager, step, &due));
    }
    EXPECT(step == 7 && due == CKPT_DUE_REQUESTED);
    TRY(save_step(self, step));
    EXPECT(access("preempted/step-7/manifest.json", F_OK) == 0);
    TRY(resume_at(self, 7, self->size, 0));
    return ckpt_manager_close(manager);
}

CASE(preemption)
{
    return on_first(world, 3, true, run_until_preempted, NULL);
}

/* Talks on MPI_COMM_WORLD, and on the group itself, until all ranks' saves have ended. */
static int talk_during_save(job *self, int32_t step)
{
    for (int all_done = 0; !all_done;) {
        int done = ckpt_manager_done(manager), heard, said = step + (int)self->rank;
        int size = (int)self->size, before = ((int)self->rank + size - 1) % size;
        MPI_Sendrecv(&said, 1, MPI_INT, ((int)self->rank + 1) % size, 0, &heard, 1, MPI_INT,
                     MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(heard == step + before);
        job_set_step(self, 99);
        TRY(job_expect_step(self, 99, job_replicas_of(self->size)));
        MPI_Allreduce(&done, &all_done, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    return CKPT_OK;
}

static int save_while_talking(job *self, void *unused)
{
    (void)unused;
    TRY(open_manager(self, "background",
                     CKPT_MANAGER_OPTIONS(.flags = CKPT_MANAGER_BACKGROUND, .keep_last = 2)));
    TRY(add_ballast(self, 2));
    for (int32_t step = 1; step <= 5; step++) {
        TRY(save_step(self, step));
        TRY(talk_during_save(self, step));
    }
    TRY(resume_at(self, 5, self->size, 0));
    return ckpt_manager_close(manager);
}

CASE(background)
{
    return on_first(world, 3, true, save_while_talking, NULL);
}

static int damage_component(const char *path, const char *name)
{
    ckpt_reader *reader;
    size_t variable, component;
    const char *file;
    uint64_t offset;
    TRY(ckpt_reader_open(path, 0, &reader));
    TRY(ckpt_reader_find(reader, name, &variable, &component));
    TRY(ckpt_reader_locate(reader, variable, component, &file, &offset));
    int fd = open(file, O_WRONLY);
    EXPECT(fd >= 0 && pwrite(fd, "oops", 4, (off_t)offset) == 4 && close(fd) == 0);
    ckpt_reader_free(reader);
    return CKPT_OK;
}

/* Only the last rank reads the component that is damaged. */
static int fall_back(job *self, void *unused)
{
    (void)unused;
    TRY(open_manager(
        self, "damaged",
        CKPT_MANAGER_OPTIONS(.save = &CKPT_SAVE_OPTIONS(.compression = CKPT_COMPRESS_NONE))));
    TRY(save_step(self, 1));
    TRY(save_step(self, 2));
    if (self->rank == 0)
        TRY(damage_component("damaged/step-2", "stream@parallel_component_3"));
    TRY(ckpt_group_agree(self->group, CKPT_OK));
    TRY(resume_at(self, 1, self->size, 1));
    TRY(save_step(self, 2));
    TRY(resume_at(self, 2, self->size, 0));
    return ckpt_manager_close(manager);
}

CASE(damage_on_one_rank)
{
    return on_first(world, 3, true, fall_back, NULL);
}

static int die_partway(void *doomed, uint64_t done, uint64_t total)
{
    if (*(bool *)doomed && done > 0 && done < total)
        raise(SIGKILL);
    return 0;
}

static int die_in_step_2(job *self, void *victim)
{
    bool doomed = false;
    ckpt_save_options options =
        CKPT_SAVE_OPTIONS(.threads = 1, .progress = die_partway, .progress_context = &doomed);
    TRY(open_manager(self, "killed", CKPT_MANAGER_OPTIONS(.keep_last = 1, .save = &options)));
    TRY(save_step(self, 1));
    doomed = self->rank == *(uint32_t *)victim;
    TRY(add_ballast(self, doomed ? 64 : 1));
    return save_step(self, 2);
}

CASE(kill_first_rank)
{
    return on_first(world, 3, true, die_in_step_2, &(uint32_t){0});
}

CASE(kill_last_rank)
{
    return on_first(world, 3, true, die_in_step_2, &(uint32_t){2});
}

static int resume_and_go_on(job *self, void *unused)
{
    (void)unused;
    TRY(open_manager(self, "killed", CKPT_MANAGER_OPTIONS(.keep_last = 1)));
    TRY(resume_at(self, 1, 3, 0));
    TRY(save_step(self, 2));
    return ckpt_manager_close(manager);
}

CASE(resume_after_kill)
{
    return on_first(world, 2, true, resume_and_go_on, NULL);
}
