#include "fuzz.h"

#include "support/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef WITH_LIBFUZZER
static void stop_slow_input(int number)
{
    (void)number;
    abort();
}

/* libFuzzer's own limit is on the wall clock, which a busy machine would set off. */
static void limit_processor_time(time_t seconds)
{
    signal(SIGPROF, stop_slow_input);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}
#else
#define limit_processor_time(seconds)
#endif

int LLVMFuzzerTestOneInput(const unsigned char *bytes, size_t size)
{
    static bool isolated; /* a manifest can name a base in a store */
    if (!isolated)
        EXPECT(isolated = test_isolate_environment());
    limit_processor_time(5);
    fuzz(bytes, size);
    limit_processor_time(0);
    return 0;
}

void fuzz_stop(const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: expected %s\nThe last error was: %s\n", file, line, text,
            ckpt_last_error());
    abort();
}

void fuzz_forget_error(void)
{
    ckpt_set_error(CKPT_OK, "%s", "");
}

bool fuzz_accepted(int status, const char *file, int line)
{
    if (status == CKPT_OK)
        return true;
    if (status != CKPT_ERR_DAMAGED && status != CKPT_ERR_FORMAT && status != CKPT_ERR_LIMIT &&
        status != CKPT_ERR_UNSUPPORTED && ckpt_last_errno() != ENAMETOOLONG) {
        fprintf(stderr, "The call gave %s\n", ckpt_status_name(status));
        fuzz_stop(file, line, "a code that blames the input");
    }
    /* A failure that nobody described has no text after the context that its callers added. */
    const char *message = ckpt_last_error();
    size_t length = strlen(message);
    if (length < 4 || strcmp(message + length - 2, ": ") == 0)
        fuzz_stop(file, line, "a message");
    return false;
}

char *fuzz_copy(const void *bytes, size_t size)
{
    char *copy;
    MUST(CKPT_ALLOC(copy, size + 1));
    return size ? memcpy(copy, bytes, size) : copy;
}

void fuzz_put_pattern(ckpt__buffer *buffer, size_t size)
{
    MUST(CKPT_RESERVE(buffer, size));
    for (size_t end = buffer->count + size; buffer->count < end; buffer->count++)
        buffer->items[buffer->count] = (unsigned char)(buffer->count % 251);
}

ckpt__cursor fuzz_take_part(ckpt__cursor *input)
{
    const unsigned char *mark = memmem(input->at, input->left, "\n--\n", 4);
    ckpt__cursor part = {.at = input->at, .left = mark ? (size_t)(mark - input->at) : input->left};
    ckpt__take(input, part.left + (mark ? 4 : 0));
    return part;
}

static char folder[PATH_MAX / 2];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_path(const char *name)
{
    static char path[PATH_MAX];
    if (!*folder) {
        const char *root = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/ckpt-fuzz-XXXXXX", root ? root : "/tmp");
        EXPECT(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

const char *fuzz_write(const char *name, const void *bytes, size_t size)
{
    const char *path = fuzz_path(name);
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    EXPECT(file >= 0 && (size == 0 || write(file, bytes, size) == (ssize_t)size));
    close(file);
    return path;
}
