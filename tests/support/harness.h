/* CUnit with less to write: tests register themselves, and each file is a suite.
 *
 * Run a program as `test-LAYER [SUITE [TEST]]`. Every test starts in an empty folder of its own. */
#pragma once

#include <CUnit/CUnit.h>
#include <ckpt/status.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_register(__FILE__, #name, name);                                                      \
    }                                                                                              \
    static void name(void)

/* Each of these ends the test if it does not hold. Use them on the test's own thread only. */
#define CHECK(condition)                                                                           \
    ((condition) ? test_pass() : test_stop(__FILE__, __LINE__, "%s", #condition))
#define CHECK_OK(call) CHECK_FAILS(call, CKPT_OK, "")
#define CHECK_INT(actual, expected)                                                                \
    test_check_int((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK_TEXT(actual, expected) test_check_text(actual, expected, #actual, __FILE__, __LINE__)

/* The call returns `status`, with a message that contains `words`. If it is one public function and
 * succeeds, the thread's message must be as it was. */
#define CHECK_FAILS(call, status, words)                                                           \
    do {                                                                                           \
        uint64_t error_ = test_error_digest();                                                     \
        int status_ = (call);                                                                      \
        if (status_ == CKPT_OK && test_is_public(#call) && error_ != test_error_digest())          \
            test_stop(__FILE__, __LINE__, "%s succeeded, but left: %s", #call, ckpt_last_error()); \
        if (status_ != (status) || !test_error_has(words))                                         \
            test_stop(__FILE__, __LINE__, "%s gave %s: %s", #call, ckpt_status_name(status_),      \
                      status_ ? ckpt_last_error() : "");                                           \
        test_pass();                                                                               \
    } while (0)

#define SHAPE(...) ((const int64_t[]){__VA_ARGS__})

/* A seeded stream of random numbers: set `*state` to the seed. */
uint64_t test_random(uint64_t *state);
uint64_t test_random_below(uint64_t *state, uint64_t bound);
void test_random_bytes(uint64_t *state, void *bytes, size_t size);

/* The caller frees the contents, which are followed by a zero byte. `size` may be NULL. */
char *test_read_file(const char *path, size_t *size);
void test_write_file(const char *path, const void *bytes, size_t size);
void test_flip_bit(const char *path, uint64_t offset, unsigned bit);
void test_remove_tree(const char *path);
size_t test_count_files(const char *pattern);

/* The first match of a shell pattern, valid until the next call. */
const char *test_find_file(const char *pattern);

void test_register(const char *file, const char *name, void (*function)(void));
void test_pass(void);
_Noreturn void test_stop(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool test_error_has(const char *words);
uint64_t test_error_digest(void);
bool test_is_public(const char *call);
void test_check_int(int64_t actual, int64_t expected, const char *text, const char *file, int line);
void test_check_text(const char *actual, const char *expected, const char *text, const char *file,
                     int line);
