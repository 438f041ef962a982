/* The library in the child of a fork. */
#include "managed.h"
#include "support/job.h"
#include "versions.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* A child that fails says why, and one that hangs is killed. */
static pid_t begin_child(void)
{
    pid_t child = fork();
    if (child == 0)
        alarm(300);
    return child;
}

_Noreturn static void end_child(int status)
{
    if (status != CKPT_OK)
        fprintf(stderr, "in the child: %s\n", ckpt_last_error());
    _exit(status);
}

static bool succeeds(pid_t child)
{
    int outcome;
    return child > 0 && waitpid(child, &outcome, 0) == child && outcome == 0;
}

static int use_inherited(ckpt_checkpoint *state, ckpt_reader *reader)
{
    set_version(state, 0);
    TRY(ckpt_checkpoint_restore_from(state, reader, NULL, NULL));
    EXPECT(version_of(state) == 1);
    TRY(use_each_handle(state, 2));
    return save_version(state, "child", 3, NULL);
}

TEST(a_child_uses_the_handles_that_it_inherits_and_new_ones)
{
    ckpt_checkpoint *state = new_versioned();
    ckpt_reader *reader;
    CHECK_OK(save_version(state, "parent", 1, NULL));
    CHECK_OK(ckpt_reader_open("parent", 0, &reader));
    CHECK_OK(ckpt_reader_verify(reader, NULL));
    pid_t child = begin_child();
    if (child == 0)
        end_child(use_inherited(state, reader));
    CHECK(succeeds(child));
    CHECK_INT(stored_version("child"), 3);
    CHECK_OK(ckpt_reader_verify(reader, NULL));
    ckpt_reader_free(reader);
    ckpt_checkpoint_free(state);
}

/* The sanitizers' own allocators may stay locked in such a child. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
struct neighbour {
    ckpt_checkpoint *state;
    atomic_bool stop;
    int status;
};

static void *keep_busy(void *argument)
{
    struct neighbour *self = argument;
    while (!self->stop && self->status == CKPT_OK)
        self->status = use_each_handle(self->state, 1);
    return NULL;
}

TEST(a_child_works_whatever_another_thread_was_doing_at_the_fork)
{
    struct neighbour neighbour = {.state = new_versioned()};
    ckpt_checkpoint *state = new_versioned();
    pthread_t thread;
    bool all_worked = true;
    /* Many datasets keep that thread inside HDF5 for most of its time. */
    for (int i = 0; i < 2000; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        add_vector(neighbour.state, name, 1);
    }
    CHECK(pthread_create(&thread, NULL, keep_busy, &neighbour) == 0);
    for (int version = 2; all_worked && version < 14; version++) {
        pid_t child = begin_child();
        if (child == 0)
            end_child(use_each_handle(state, version));
        all_worked = succeeds(child);
    }
    neighbour.stop = true;
    pthread_join(thread, NULL);
    CHECK(all_worked);
    CHECK_INT(neighbour.status, CKPT_OK);
    ckpt_checkpoint_free(neighbour.state);
    ckpt_checkpoint_free(state);
}
#endif
