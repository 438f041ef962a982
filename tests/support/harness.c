#include "support/harness.h"

#include "support/environment.h"

#include <CUnit/Basic.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    char suite[64];
    const char *name;
    void (*function)(void);
} tests[2048];
static size_t test_count;
static char scratch[PATH_MAX];

void test_register(const char *file, const char *name, void (*function)(void))
{
    const char *stem = strrchr(file, '/') + strlen("/test_");
    if (test_count == sizeof tests / sizeof *tests)
        abort();
    snprintf(tests[test_count].suite, sizeof tests->suite, "%.*s", (int)strcspn(stem, "."), stem);
    tests[test_count].name = name;
    tests[test_count++].function = function;
}

void test_pass(void)
{
    CU_PASS("");
}

void test_stop(const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    CU_assertImplementation(CU_FALSE, (unsigned)line, message, file, "", CU_TRUE);
    abort();
}

bool test_error_has(const char *words)
{
    return strstr(ckpt_last_error(), words) != NULL;
}

uint64_t test_error_digest(void)
{
    uint64_t digest = (uint64_t)ckpt_last_errno();
    for (const char *c = ckpt_last_error(); *c; c++)
        digest = digest * 1000003 + (unsigned char)*c;
    return digest;
}

bool test_is_public(const char *call)
{
    return strncmp(call, "ckpt_", 5) == 0 && call[5] != '_';
}

void test_check_int(int64_t actual, int64_t expected, const char *text, const char *file, int line)
{
    if (actual != expected)
        test_stop(file, line, "%s is %" PRId64 ", not %" PRId64, text, actual, expected);
    test_pass();
}

void test_check_text(const char *actual, const char *expected, const char *text, const char *file,
                     int line)
{
    if (!actual || strcmp(actual, expected) != 0)
        test_stop(file, line, "%s is \"%s\", not \"%s\"", text, actual ? actual : "NULL", expected);
    test_pass();
}

static void enter_scratch(void)
{
    const char *root = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/ckpt-test-XXXXXX", root && *root ? root : "/tmp");
    if (!mkdtemp(scratch) || chdir(scratch) != 0)
        abort();
}

static void leave_scratch(void)
{
    if (chdir("/") != 0)
        abort();
    test_remove_tree(scratch);
}

static bool is_chosen(size_t test, int argc, char **argv)
{
    return (argc < 2 || strcmp(argv[1], tests[test].suite) == 0) &&
           (argc < 3 || strcmp(argv[2], tests[test].name) == 0);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    if (!test_isolate_environment() || CU_initialize_registry() != CUE_SUCCESS)
        return 1;
    for (size_t i = 0; i < test_count; i++) {
        if (!is_chosen(i, argc, argv))
            continue;
        CU_pSuite suite = CU_get_suite(tests[i].suite);
        if (!suite)
            suite = CU_add_suite_with_setup_and_teardown(tests[i].suite, NULL, NULL, enter_scratch,
                                                         leave_scratch);
        if (!CU_add_test(suite, tests[i].name, tests[i].function))
            return 1;
    }
    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    bool passed = CU_get_number_of_tests_run() > 0 && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    return passed ? 0 : 1;
}
