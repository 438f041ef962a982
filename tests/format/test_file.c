#include "format/storage/disk/disk.h"
#include "support/harness.h"

#include <signal.h>
#include <sys/resource.h>

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

TEST(reserving_ahead_stays_within_the_limit_on_file_sizes)
{
    struct rlimit before;
    ckpt__file file = {0};
    CHECK_OK(ckpt__file_create(&file, "reserved"));
    CHECK(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, count_signal) != SIG_ERR);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max}) == 0);
    ckpt__disk_reserve(file.state, 4096, 2 << 20);
    CHECK(setrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_DFL) != SIG_ERR);
    ckpt__file_close(&file);
    CHECK_INT(signals, 0);
}
