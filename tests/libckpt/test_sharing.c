/* Readers and writers that meet at one path, and threads that each have handles of their own. */
#include "managed.h"
#include "support/job.h"
#include "versions.h"

#include <stdio.h>

#define OVERWRITE (&CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE))

static int replace(void *writer)
{
    return save_version(writer, "saved", 2, OVERWRITE);
}

static int remove_it(void *writer)
{
    (void)writer;
    return ckpt_delete("saved");
}

TEST(a_reader_that_a_writer_overtakes_is_told_so_and_sees_no_damage)
{
    ckpt_checkpoint *writer = new_versioned(), *state = new_versioned();
    for (int way = 0; way < 4; way++) {
        ckpt_reader *reader;
        CHECK_OK(save_version(writer, "saved", 1, OVERWRITE));
        CHECK_OK(ckpt_reader_open("saved", 0, &reader));
        /* After one restore the reader has the table of chunks, and fails later. */
        if (way / 2)
            CHECK_OK(ckpt_checkpoint_restore_from(state, reader, NULL, NULL));
        CHECK_OK((way % 2 ? replace : remove_it)(writer));
        set_version(state, 0);
        CHECK_FAILS(ckpt_checkpoint_restore_from(state, reader, NULL, NULL), CKPT_ERR_NOT_FOUND,
                    "saved has been replaced or deleted since it was opened");
        CHECK_INT(version_of(state), 0);
        CHECK_FAILS(ckpt_reader_verify(reader, NULL), CKPT_ERR_NOT_FOUND, "replaced or deleted");
        ckpt_reader_free(reader);
    }
    ckpt_checkpoint_free(writer);
    ckpt_checkpoint_free(state);
}

/* A thread with a state of its own. */
struct party {
    pthread_t thread;
    int (*play)(struct party *self);
    ckpt_checkpoint *state;
    const void *context;
    int number, status;
    char message[1024];
};

static void *play(void *argument)
{
    struct party *self = argument;
    self->status = self->play(self);
    snprintf(self->message, sizeof self->message, "%s", ckpt_last_error());
    return NULL;
}

static void play_together(struct party *parties, int count, int (*part)(struct party *self),
                          const void *context)
{
    for (int i = 0; i < count; i++)
        parties[i] = (struct party){
            .play = part, .state = new_versioned(), .number = i + 1, .context = context};
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&parties[i].thread, NULL, play, &parties[i]) == 0);
    for (int i = 0; i < count; i++) {
        pthread_join(parties[i].thread, NULL);
        ckpt_checkpoint_free(parties[i].state);
    }
}

static void check_success(const struct party *parties, int count)
{
    for (int i = 0; i < count; i++)
        CHECK_TEXT(parties[i].status == CKPT_OK ? "" : parties[i].message, "");
}

enum {
    LAST_VERSION = 30
};

static atomic_bool writer_is_done;

static int write_versions(struct party *self)
{
    for (int version = 1; version <= LAST_VERSION; version++) {
        if (version % 5 == 0)
            TRY(ckpt_delete("saved"));
        TRY(save_version(self->state, "saved", version, OVERWRITE));
    }
    return CKPT_OK;
}

static int read_versions(struct party *self)
{
    int newest = 0;
    for (bool last = false; !last;) {
        last = writer_is_done;
        set_version(self->state, 0);
        int status = ckpt_checkpoint_restore(self->state, "saved", NULL, NULL);
        if (status == CKPT_ERR_NOT_FOUND)
            continue;
        TRY(status);
        EXPECT(version_of(self->state) > 0 && version_of(self->state) >= newest);
        newest = version_of(self->state);
    }
    EXPECT(newest == LAST_VERSION);
    return CKPT_OK;
}

static int write_or_read(struct party *self)
{
    if (self->number > 1)
        return read_versions(self);
    int status = write_versions(self);
    writer_is_done = true;
    return status;
}

TEST(readers_get_one_whole_version_or_none_while_a_writer_replaces_and_deletes)
{
    struct party parties[3];
    play_together(parties, 3, write_or_read, NULL);
    check_success(parties, 3);
}

static int save_own_number(struct party *self)
{
    return save_version(self->state, "saved", self->number, self->context);
}

TEST(of_writers_that_race_for_one_path_exactly_one_wins)
{
    for (int round = 0; round < 10; round++) {
        struct party racers[3];
        play_together(racers, 3, save_own_number, NULL);
        int winner = stored_version("saved");
        CHECK(winner >= 1 && winner <= 3);
        for (int i = 0; i < 3; i++)
            CHECK_INT(racers[i].status, racers[i].number == winner ? CKPT_OK : CKPT_ERR_EXISTS);
        CHECK_INT(test_count_files("saved/*"), 2);
        CHECK_OK(ckpt_delete("saved"));
    }
}

TEST(writers_that_race_to_replace_a_checkpoint_leave_one_of_theirs_whole)
{
    ckpt_checkpoint *old = new_versioned();
    for (int round = 0; round < 10; round++) {
        struct party racers[3];
        if (round % 2)
            CHECK_OK(save_version(old, "saved", 9, NULL));
        play_together(racers, 3, save_own_number, OVERWRITE);
        check_success(racers, 3);
        int winner = stored_version("saved");
        CHECK(winner >= 1 && winner <= 3);
        CHECK_OK(ckpt_delete("saved"));
        CHECK_INT(test_count_files("*"), 0);
    }
    ckpt_checkpoint_free(old);
}

static int use_own_handles(struct party *self)
{
    for (int round = 0; round < 3; round++)
        TRY(use_each_handle(self->state, 10 * self->number + round));
    return CKPT_OK;
}

TEST(threads_use_separate_handles_at_once)
{
    struct party parties[4];
    play_together(parties, 4, use_own_handles, NULL);
    check_success(parties, 4);
}
