#include "cli/progress.h"

#include "cli/memory.h"
#include "cli/terminal.h"
#include "cli/text.h"

#include <signal.h>
#include <time.h>

enum {
    BAR_CELLS = 20
};

static const double redraw_seconds = 0.1;

static struct {
    const char *action; /* NULL: no bar */
    double started, drawn;
    size_t width; /* of what is on the line */
} bar;

static volatile sig_atomic_t caught;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void progress_start(const char *action)
{
    bar.action = terminal_columns(stderr) ? action : NULL;
    bar.started = now();
    bar.drawn = bar.started - redraw_seconds;
}

/* Adds a field if the line has room. One that wrapped could not be drawn over. */
static void add_field(char *field, size_t columns)
{
    size_t width = escaped_width(field);
    if (bar.width + width < columns) {
        fputs(field, stderr);
        bar.width += width;
    }
    free(field);
}

static char *gauge(double fraction)
{
    const char *full = terminal_has_unicode() ? "\u2588" : "#";
    const char *empty = terminal_has_unicode() ? "\u2591" : ".";
    char cells[3 * BAR_CELLS + 1];
    for (int i = 0, at = 0; i < BAR_CELLS; i++)
        at += snprintf(cells + at, sizeof cells - (size_t)at, "%s",
                       i + 0.5 < fraction * BAR_CELLS ? full : empty);
    return formatted(" %s", cells);
}

static void draw(uint64_t done, uint64_t total)
{
    size_t columns = terminal_columns(stderr), before = bar.width;
    double fraction = done < total ? (double)done / (double)total : 1;
    double seconds = bar.drawn - bar.started;
    fputc('\r', stderr);
    bar.width = 0;
    add_field(formatted("%s %3d%%", bar.action, (int)(100 * fraction)), columns);
    add_field(gauge(fraction), columns);
    add_field(formatted(" %s of %s", size_text(done).text, size_text(total).text), columns);
    if (seconds >= 0.5 && done > 0) {
        add_field(formatted(", %s/s", size_text((uint64_t)((double)done / seconds)).text), columns);
        add_field(formatted(", %s left", duration_text(seconds / fraction - seconds).text),
                  columns);
    }
    fprintf(stderr, "%*s", before > bar.width ? (int)(before - bar.width) : 0, "");
    fflush(stderr);
}

int progress_update(void *context, uint64_t done, uint64_t total)
{
    (void)context;
    if (bar.action && total > 0 && now() - bar.drawn >= redraw_seconds) {
        bar.drawn = now();
        draw(done, total);
    }
    return caught;
}

void progress_erase(void)
{
    if (bar.width == 0)
        return;
    /* The terminal may have echoed ^C after the bar. */
    fprintf(stderr, "\r%*s\r", (int)bar.width + (caught ? 2 : 0), "");
    fflush(stderr);
    bar.width = 0;
}

static void on_signal(int number)
{
    caught = number;
}

static int is_interrupted(void *context)
{
    (void)context;
    return caught;
}

void catch_interrupts(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, before;
    sigemptyset(&action.sa_mask);
    ckpt_set_cancel_check(is_interrupted, NULL);
    /* What nohup or a shell's background job ignores stays ignored. */
    for (size_t i = 0; i < COUNT(signals); i++)
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
}

void resume_interrupt(void)
{
    if (!caught)
        return;
    signal(caught, SIG_DFL);
    raise(caught);
}
