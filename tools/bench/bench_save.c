/* Saves and restores through the C API, in rounds that alternate with plain writes and reads of the
 * same bytes. A save ends when all is synced, and a restore when all is in the program's memory. */
#include "measure.h"

#include <ckpt/ckpt.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PLAIN,
    FAST,
    NONE,
    METHODS
};

static const char *const method_names[] = {"plain write and read", "libckpt, default",
                                           "libckpt, uncompressed"};

struct figures {
    series save, cold, warm;
    double size;
};

struct bench {
    char folder[PATH_MAX], plain_file[PATH_MAX + 8], files[PATH_MAX + 8];
    size_t bytes, tensors;
    unsigned char *weights, *restored;
    ckpt_checkpoint *from, *into;
    struct figures figures[METHODS];
};

static void must_work(bool worked, const char *path)
{
    if (!worked)
        must(ckpt_set_error(CKPT_ERR_IO, "%s: %s", path, strerror(errno)));
}

static void transfer_plainly(const struct bench *bench, bool writing)
{
    int fd = open(bench->plain_file, writing ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY, 0666);
    must_work(fd >= 0, bench->plain_file);
    for (size_t at = 0; at < bench->bytes;) {
        size_t size = bench->bytes - at < 8 << 20 ? bench->bytes - at : 8 << 20;
        ssize_t moved =
            writing ? write(fd, bench->weights + at, size) : read(fd, bench->restored + at, size);
        must_work(moved > 0, bench->plain_file);
        at += (size_t)moved;
    }
    must_work((!writing || fsync(fd) == 0) && close(fd) == 0, bench->plain_file);
}

/* Drops the files from the page cache, or else reads them into it. Returns their size. */
static double set_cache(const struct bench *bench, bool warm)
{
    glob_t found;
    double bytes = 0;
    must_work(glob(bench->files, 0, NULL, &found) == 0, bench->files);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int fd = open(found.gl_pathv[i], O_RDONLY);
        must_work(fd >= 0, found.gl_pathv[i]);
        while (warm && read(fd, bench->restored, bench->bytes) > 0)
            continue;
        if (!warm)
            posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        bytes += (double)lseek(fd, 0, SEEK_END);
        close(fd);
    }
    globfree(&found);
    return bytes;
}

static double rate_of_restore(const struct bench *bench, int method)
{
    memset(bench->restored, 0, bench->bytes);
    double start = now();
    if (method == PLAIN)
        transfer_plainly(bench, false);
    else
        must(ckpt_checkpoint_restore(bench->into, bench->folder, NULL, NULL));
    double seconds = now() - start;
    if (memcmp(bench->restored, bench->weights, bench->bytes) != 0)
        must(ckpt_set_error(CKPT_ERR_DAMAGED, "the restored bytes differ"));
    return (double)bench->bytes / seconds / 1e9;
}

/* Waits for the file system to finish with the deleted files, so the next round does not pay. */
static void empty_folder(const struct bench *bench, int method)
{
    if (method == PLAIN)
        must_work(unlink(bench->plain_file) == 0, bench->plain_file);
    else
        must(ckpt_delete(bench->folder));
    must_work(mkdir(bench->folder, 0777) == 0 || errno == EEXIST, bench->folder);
    sync();
}

static void run_round(struct bench *bench, int method)
{
    struct figures *figures = &bench->figures[method];
    int32_t compression = method == NONE ? CKPT_COMPRESS_NONE : CKPT_COMPRESS_FAST;
    double start = now();
    if (method == PLAIN)
        transfer_plainly(bench, true);
    else
        must(ckpt_checkpoint_save(bench->from, bench->folder,
                                  &CKPT_SAVE_OPTIONS(.compression = compression)));
    series_add(&figures->save, (double)bench->bytes / (now() - start) / 1e9);
    figures->size = set_cache(bench, false) / (double)bench->bytes;
    series_add(&figures->cold, rate_of_restore(bench, method));
    set_cache(bench, true);
    series_add(&figures->warm, rate_of_restore(bench, method));
    empty_folder(bench, method);
}

static void print_rate(const char *label, const series *rate, const series *plain)
{
    series ratio = series_ratio(rate, plain);
    series_print(label, rate, "GB/s");
    if (rate != plain)
        series_print("    as a multiple of plain", &ratio, "");
}

int main(int argc, char **argv)
{
    size_t mib = argc > 2 ? strtoul(argv[2], NULL, 10) : 1024;
    size_t rounds = argc > 3 ? strtoul(argv[3], NULL, 10) : 7;
    static struct bench bench;
    bench.tensors = argc > 4 ? strtoul(argv[4], NULL, 10) : 128;
    if (argc < 2 || argc > 5 || rounds == 0 || bench.tensors == 0 || mib * 512 < bench.tensors) {
        fprintf(stderr, "usage: bench-save FOLDER [MIB=1024 [ROUNDS=7 [TENSORS=128]]]\n");
        return 2;
    }
    snprintf(bench.folder, sizeof bench.folder, "%s/bench-XXXXXX", argv[1]);
    must_work(mkdtemp(bench.folder), argv[1]);
    snprintf(bench.plain_file, sizeof bench.plain_file, "%s/plain", bench.folder);
    snprintf(bench.files, sizeof bench.files, "%s/*", bench.folder);
    bench.bytes = mib * 512 / bench.tensors * 2048 * bench.tensors;
    bench.weights = must_allocate(bench.bytes);
    bench.restored = must_allocate(bench.bytes);
    fill_weights((uint16_t *)bench.weights, bench.bytes / 2, 1);
    bench.from = borrow_weights(bench.weights, bench.bytes, bench.tensors);
    bench.into = borrow_weights(bench.restored, bench.bytes, bench.tensors);
    for (size_t i = 0; i < rounds * METHODS; i++)
        run_round(&bench, (int)((i + i / METHODS) % METHODS));
    printf("%zu bytes of bfloat16 in %zu tensors; median of %zu rounds (lowest to highest)\n",
           bench.bytes, bench.tensors, rounds);
    for (int method = 0; method < METHODS; method++) {
        const struct figures *figures = &bench.figures[method], *plain = &bench.figures[PLAIN];
        printf("\n%s: size %.4f\n", method_names[method], figures->size);
        print_rate("  save", &figures->save, &plain->save);
        print_rate("  cold restore", &figures->cold, &plain->cold);
        print_rate("  warm restore", &figures->warm, &plain->warm);
    }
    ckpt_checkpoint_free(bench.from);
    ckpt_checkpoint_free(bench.into);
    free(bench.weights);
    free(bench.restored);
    return rmdir(bench.folder) != 0;
}
