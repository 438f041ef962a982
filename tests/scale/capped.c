#include "capped.h"

#include "format/native/manifest/manifest.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct outcome {
    int status;
    char message[1024];
};

static rlim_t address_space(void)
{
    char pages[64];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(pages, sizeof pages, file) && fclose(file) == 0);
    return strtoul(pages, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE);
}

int run_capped(caps most, int (*function)(void *context), void *context)
{
    struct outcome *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(outcome != MAP_FAILED);
    rlim_t bytes = address_space() + (most.mebibytes << 20);
    pid_t child = fork();
    if (child == 0) {
        if (setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) != 0 ||
            setrlimit(RLIMIT_CPU, &(struct rlimit){most.seconds, most.seconds}) != 0)
            _exit(1);
        outcome->status = function(context);
        snprintf(outcome->message, sizeof outcome->message, "%s", ckpt_last_error());
        _exit(0);
    }
    int ending;
    struct rusage usage;
    CHECK(child > 0 && wait4(child, &ending, 0, &usage) == child);
    printf("%.2f s and %ld MiB, ",
           (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
               (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6,
           usage.ru_maxrss >> 10);
    CHECK_INT(ending, 0);
    int status = outcome->status;
    if (status != CKPT_OK)
        ckpt_set_error(status, "%s", outcome->message);
    munmap(outcome, sizeof *outcome);
    return status;
}

static int open_path(void *path)
{
    ckpt_reader *reader = NULL;
    int status = ckpt_reader_open(path, 0, &reader);
    ckpt_reader_free(reader);
    return status;
}

int open_capped(caps most, const char *path)
{
    return run_capped(most, open_path, (void *)path);
}

/* Each thread takes address space, so their number must not follow the machine's cores. */
static int save_state(void *state)
{
    return ckpt_checkpoint_save(state, "saved", &CKPT_SAVE_OPTIONS(.threads = 2));
}

int save_capped(caps most, ckpt_checkpoint *state)
{
    return run_capped(most, save_state, state);
}

char *repeated(const char *text, size_t count)
{
    char *all = calloc(strlen(text) * count + 1, 1), *end = all;
    CHECK(all);
    while (count-- > 0)
        end = stpcpy(end, text);
    return all;
}

void edit_manifest(const char *old, const char *format, ...)
{
    char *before = test_read_file("saved/manifest.json", NULL), *at = strstr(before, old);
    char *new, *after;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&new, format, arguments);
    va_end(arguments);
    CHECK(at && length >= 0);
    length = asprintf(&after, "%.*s%s%s", (int)(at - before), before, new, at + strlen(old));
    CHECK(length > 0);
    ckpt__hash hash;
    CHECK_OK(ckpt__manifest_checksum(after, (size_t)length, &hash));
    char *digits = strchr(strstr(after, "\"checksum\":") + strlen("\"checksum\":"), '"') + 1;
    memcpy(digits, ckpt__hash_text(hash).text, 2 * sizeof hash);
    test_write_file("saved/manifest.json", after, (size_t)length);
    free(before);
    free(new);
    free(after);
}
