#include "base/watch.h"
#include "format/storage/credentials/providers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SPACES " \t\r\n"

enum {
    LARGEST_OUTPUT = 1 << 20,
    LONGEST_WAIT_SECONDS = 300 /* a person may have to touch a key */
};

struct command {
    CKPT_VECTOR(char *) words;
    ckpt__arena arena;
    int pipe[2];
    pid_t child;
};

/* wordexp() would also expand variables and patterns, which the AWS tools do not. */
static int split_words(struct command *command, const char *text)
{
    char *to;
    CKPT_TRY(CKPT_ARENA_ALLOC(&command->arena, to, strlen(text) + 1));
    for (char quote = 0; *(text += strspn(text, SPACES)); to++) {
        CKPT_TRY(CKPT_PUSH(&command->words, to));
        for (; *text && (quote || !strchr(SPACES, *text)); text++) {
            if (*text == '\\' && text[1] && (!quote || (quote == '"' && strchr("\"\\", text[1]))))
                *to++ = *++text;
            else if (quote ? *text == quote : *text == '"' || *text == '\'')
                quote = (char)(quote ? 0 : *text);
            else
                *to++ = *text;
        }
        if (quote)
            return ckpt__fail(CKPT_ERR_ARGUMENT, "the command lacks a closing quote");
    }
    if (command->words.count == 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the command is empty");
    return CKPT_PUSH(&command->words, NULL);
}

/* Workers block all signals, and the command must not inherit that. */
static int start(struct command *command)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    char **words = command->words.items;
    if (pipe2(command->pipe, O_CLOEXEC) != 0)
        return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot run %s", *words);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, command->pipe[1], STDOUT_FILENO);
    if (!error)
        error = posix_spawnp(&command->child, *words, &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(command->pipe[1]);
    if (error)
        close(command->pipe[0]);
    return error ? ckpt__fail_errno(CKPT_ERR_IO, error, "cannot run %s", *words) : CKPT_OK;
}

static int take_output(const struct command *command, ckpt__buffer *out)
{
    const char *program = *command->words.items;
    struct pollfd output = {command->pipe[0], POLLIN, 0};
    for (time_t end = time(NULL) + LONGEST_WAIT_SECONDS; time(NULL) < end;) {
        char bytes[4096];
        if (poll(&output, 1, CKPT__WATCH_MILLISECONDS) <= 0) {
            CKPT_TRY(ckpt__watch_check());
            continue;
        }
        ssize_t size = read(output.fd, bytes, sizeof bytes);
        if (size < 0)
            return ckpt__fail_errno(CKPT_ERR_IO, errno, "cannot read from %s", program);
        ckpt__put_format(out, "%.*s", (int)size, bytes);
        if (size == 0 || out->status != CKPT_OK)
            return out->status;
        if (out->count > LARGEST_OUTPUT)
            return ckpt__fail(CKPT_ERR_IO, "%s printed more than 1 MiB", program);
    }
    return ckpt__fail(CKPT_ERR_IO, "%s did not end in %d seconds", program, LONGEST_WAIT_SECONDS);
}

/* If the application reaps all children itself, the output alone must decide. */
static int finish(const struct command *command, ckpt__buffer *out)
{
    int status = take_output(command, out), outcome = 0;
    close(command->pipe[0]);
    if (status != CKPT_OK)
        kill(command->child, SIGKILL);
    while (waitpid(command->child, &outcome, 0) < 0 && errno == EINTR)
        continue;
    if (status != CKPT_OK || outcome == 0)
        return status;
    return ckpt__fail(CKPT_ERR_IO, "%s ended with %s %d", *command->words.items,
                      WIFEXITED(outcome) ? "the status" : "the signal",
                      WIFEXITED(outcome) ? WEXITSTATUS(outcome) : WTERMSIG(outcome));
}

int ckpt__run_command(const char *text, ckpt__buffer *out)
{
    struct command command = {0};
    int status = split_words(&command, text);
    if (status == CKPT_OK)
        status = start(&command);
    if (status == CKPT_OK)
        status = finish(&command, out);
    CKPT_CLEAR(&command.words);
    ckpt__arena_clear(&command.arena);
    return status;
}
