#include "support/harness.h"

#include "format/storage/disk/disk.h"

/* Syncing it fails, which shows that a sync was tried. */
static const ckpt__file closed = {.path = (char[]){"closed"},
                                  .state = &(ckpt__disk_file){.fd = -1}};

static int write_alone(ckpt__early_sync *sync, size_t size)
{
    ckpt__early_sync_begin_write(sync);
    return ckpt__early_sync_end_write(sync, &closed, size);
}

TEST(a_sync_comes_each_time_that_enough_was_written)
{
    ckpt__early_sync sync = {0};
    for (int round = 0; round < 3; round++) {
        CHECK_OK(write_alone(&sync, CKPT__EARLY_SYNC_BYTES - 1));
        CHECK_FAILS(write_alone(&sync, 1), CKPT_ERR_IO, "cannot sync closed");
    }
}

TEST(no_sync_comes_while_another_write_is_under_way)
{
    ckpt__early_sync sync = {0};
    ckpt__early_sync_begin_write(&sync);
    for (int round = 0; round < 3; round++)
        CHECK_OK(write_alone(&sync, CKPT__EARLY_SYNC_BYTES));
    CHECK_FAILS(ckpt__early_sync_end_write(&sync, &closed, 0), CKPT_ERR_IO, "cannot sync closed");
}
