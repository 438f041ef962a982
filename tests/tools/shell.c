#include "shell.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

static outcome last;

static pid_t spawn(const char *line, const char *out, const char *err)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0)
        return child;
    char *path;
    if (asprintf(&path, COMMANDS ":%s", getenv("PATH")) < 0 || !freopen("/dev/null", "r", stdin) ||
        !freopen(out, "w", stdout) || !freopen(err, "w", stderr))
        _exit(127);
    setenv("PATH", path, 1);
    setenv("LC_ALL", "C.UTF-8", 1);
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    signal(SIGINT, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    execlp("bash", "bash", "-o", "pipefail", "-c", line, (char *)NULL);
    _exit(127);
}

pid_t start(const char *line)
{
    return spawn(line, ".out", ".err");
}

const outcome *finish(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    free(last.out);
    free(last.err);
    last = (outcome){.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)};
    last.out = test_read_file(".out", &last.out_size);
    last.err = test_read_file(".err", NULL);
    return &last;
}

const outcome *run(const char *line)
{
    return finish(start(line));
}

const outcome *run_on_terminal(const char *line, unsigned short columns)
{
    static char seen[1 << 16];
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    CHECK(ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = 24, .ws_col = columns}) == 0);
    /* The child inherits this, so the terminal stays open from now until the child ends. */
    int held = open(ptsname(terminal), O_RDWR | O_NOCTTY);
    pid_t child = spawn(line, ptsname(terminal), ptsname(terminal));
    close(held);
    size_t size = 0;
    for (ssize_t got; (got = read(terminal, seen + size, sizeof seen - size)) > 0;)
        size += (size_t)got;
    close(terminal);
    test_write_file(".out", seen, size);
    test_write_file(".err", "", 0);
    return finish(child);
}

json_t *run_json(const char *line, int status)
{
    static json_t *report;
    json_error_t error;
    json_decref(report);
    report = NULL;
    check_status(run(line), status, line, 0);
    report = json_loadb(last.out, last.out_size, JSON_REJECT_DUPLICATES, &error);
    if (!report)
        test_stop(line, error.line, "%s in: %s", error.text, last.out);
    return report;
}

const char *json_at(json_t *root, const char *path)
{
    static char text[4096];
    char *rest = strcpy(text, path); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
    for (const char *step; root && (step = strsep(&rest, "/"));)
        root = json_is_array(root) ? json_array_get(root, strtoul(step, NULL, 10))
                                   : json_object_get(root, step);
    if (!root)
        return "absent";
    size_t size = json_dumpb(root, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_COMPACT);
    CHECK(size < sizeof text);
    text[size] = '\0';
    return text;
}

void check_has(const char *text, const char *words, bool wanted, const char *file, int line)
{
    if ((strstr(text, words) != NULL) != wanted)
        test_stop(file, line, "\"%s\" is %s in: %s", words, wanted ? "not" : "unwanted", text);
    test_pass();
}

const outcome *check_status(const outcome *ended, int status, const char *file, int line)
{
    if (ended->status != status)
        test_stop(file, line, "the status is %d, not %d: %s%s", ended->status, status, ended->err,
                  ended->out);
    test_pass();
    return ended;
}

const outcome *check_refusal(const outcome *ended, int status, const char *words, const char *file,
                             int line)
{
    check_status(ended, status, file, line);
    check_has(ended->err, words, true, file, line);
    if (strcspn(ended->err, "\n") + 1 != strlen(ended->err))
        test_stop(file, line, "this is not one line: %s", ended->err);
    return ended;
}

void check_bytes(const outcome *ended, const void *bytes, size_t size, const char *file, int line)
{
    if (ended->out_size != size || memcmp(ended->out, bytes, size) != 0)
        test_stop(file, line, "the %zu bytes are not the %zu expected", ended->out_size, size);
    test_pass();
}
