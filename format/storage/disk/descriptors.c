/* Keeping the files of a running call from the children of a fork. A child lacks the call's threads
 * and would never close them, so a step that is pruned would go on filling the disk. */
#include "format/storage/disk/disk.h"

#include "format/storage/sys.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    MOST_DESCRIPTORS = 1 << 20 /* Linux's own ceiling, unless it has been raised */
};

/* A bit for each descriptor. */
static _Atomic uint64_t withheld[MOST_DESCRIPTORS / 64];

/* Shared from opening a file to marking it, so that no fork comes between. */
static pthread_rwlock_t forking = PTHREAD_RWLOCK_INITIALIZER;

static uint64_t bit_of(int fd)
{
    return UINT64_C(1) << (unsigned)fd % 64;
}

static bool has_bit(int fd)
{
    return fd >= 0 && fd < MOST_DESCRIPTORS;
}

void ckpt__descriptor_withhold(int fd)
{
    if (has_bit(fd))
        withheld[fd / 64] |= bit_of(fd);
}

bool ckpt__descriptor_is_withheld(int fd)
{
    return has_bit(fd) && withheld[fd / 64] & bit_of(fd);
}

int ckpt__descriptor_open(const char *path, int flags, bool withhold)
{
    if (!withhold)
        return ckpt__sys_open(path, flags);
    pthread_rwlock_rdlock(&forking);
    int fd = ckpt__sys_open(path, flags), error = errno;
    ckpt__descriptor_withhold(fd);
    pthread_rwlock_unlock(&forking);
    errno = error;
    return fd;
}

int ckpt__descriptor_close(int fd)
{
    if (has_bit(fd))
        withheld[fd / 64] &= ~bit_of(fd);
    return ckpt__sys_close(fd);
}

static void before_fork(void)
{
    pthread_rwlock_wrlock(&forking);
}

static void in_parent(void)
{
    pthread_rwlock_unlock(&forking);
}

/* The numbers stay taken, by something that can be neither read nor written. So a child that does
 * go on with the call, from a callback, fails and cannot write to some other file. */
static void in_child(void)
{
    int useless = -1;
    forking = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    for (size_t i = 0; i < CKPT_COUNT(withheld); i++) {
        for (uint64_t bits = withheld[i]; bits; bits &= bits - 1) {
            int fd = (int)i * 64 + __builtin_ctzll(bits);
            useless = useless < 0 ? open("/", O_PATH | O_CLOEXEC) : useless;
            withheld[i] &= ~bit_of(fd);
            if (dup3(useless, fd, O_CLOEXEC) < 0)
                close(fd);
        }
    }
    if (useless >= 0)
        close(useless);
}

/* Before the library's other handlers, so that this lock is taken last: their holders open files.
 */
__attribute__((constructor(101))) static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
