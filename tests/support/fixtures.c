#include "support/harness.h"

#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

uint64_t test_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

uint64_t test_random_below(uint64_t *state, uint64_t bound)
{
    return test_random(state) % bound;
}

void test_random_bytes(uint64_t *state, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)test_random(state);
}

char *test_read_file(const char *path, size_t *size)
{
    struct stat about;
    CHECK(stat(path, &about) == 0);
    char *bytes = calloc((size_t)about.st_size + 1, 1);
    FILE *file = fopen(path, "rb");
    CHECK(bytes && file);
    CHECK_INT(fread(bytes, 1, (size_t)about.st_size, file), about.st_size);
    fclose(file);
    if (size)
        *size = (size_t)about.st_size;
    return bytes;
}

void test_write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    CHECK(file);
    CHECK_INT(fwrite(bytes, 1, size, file), size);
    CHECK(fclose(file) == 0);
}

void test_flip_bit(const char *path, uint64_t offset, unsigned bit)
{
    FILE *file = fopen(path, "r+b");
    CHECK(file && fseeko(file, (off_t)offset, SEEK_SET) == 0);
    int byte = fgetc(file);
    CHECK(byte != EOF && fseeko(file, (off_t)offset, SEEK_SET) == 0);
    CHECK(fputc(byte ^ 1 << bit, file) != EOF && fclose(file) == 0);
}

static int remove_one(const char *path, const struct stat *about, int type, struct FTW *walk)
{
    (void)about, (void)type, (void)walk;
    return remove(path);
}

void test_remove_tree(const char *path)
{
    nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

size_t test_count_files(const char *pattern)
{
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

const char *test_find_file(const char *pattern)
{
    static char path[PATH_MAX];
    glob_t found = {0};
    CHECK(glob(pattern, 0, NULL, &found) == 0);
    snprintf(path, sizeof path, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}
