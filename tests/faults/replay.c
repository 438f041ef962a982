#include "journal.h"
#include "support/harness.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static struct event *event_at(size_t event)
{
    return &journal.events[journal.start.events + event];
}

size_t disk_event_count(void)
{
    return journal.end.events - journal.start.events;
}

bool disk_is_sync(size_t event)
{
    return event_at(event)->kind >= EVENT_SYNC;
}

void disk_omit_sync(size_t event, bool omit)
{
    event_at(event)->omitted = omit;
}

const char *disk_describe(size_t number)
{
    static const char *const verbs[] = {"write to", "resize", "in", "sync", "fail to sync"};
    static char text[4 * MAX_NAME];
    const struct event *event = event_at(number);
    snprintf(text, sizeof text, "%s %s%s%s%s%s", verbs[event->kind],
             journal.nodes[event->node].first_name, *event->old_name ? " remove " : "",
             event->old_name, *event->name ? " add " : "", event->name);
    return text;
}

static bool is_safe(size_t change, size_t count)
{
    size_t node = event_at(change)->node;
    for (size_t i = change + 1; i < count; i++) {
        const struct event *event = event_at(i);
        if (event->node != node || event->omitted)
            continue;
        if (event->kind == EVENT_SYNC)
            return true;
        if (event->kind == EVENT_FAILED_SYNC && !journal.nodes[node].is_folder)
            return false;
    }
    return false;
}

size_t disk_unsafe(size_t count, size_t *events)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (!disk_is_sync(i) && !is_safe(i, count))
            events[found++] = i;
    return found;
}

/* The events that count, from the start's first. */
struct history {
    const struct event *events[DISK_MAX_EVENTS];
    size_t count;
};

static void select_events(struct history *history, size_t count, const bool *lost)
{
    size_t start = journal.start.events;
    history->count = 0;
    for (size_t i = 0; i < start + count; i++)
        if (i < start || !lost || !lost[i - start])
            history->events[history->count++] = &journal.events[i];
}

/* Whether an event gave a name that no later one took away. */
static bool gives_lasting_name(const struct history *history, size_t at)
{
    const struct event *event = history->events[at];
    for (size_t i = at + 1; *event->name && i < history->count; i++) {
        const struct event *later = history->events[i];
        if (later->node == event->node &&
            (strcmp(later->name, event->name) == 0 || strcmp(later->old_name, event->name) == 0))
            return false;
    }
    return *event->name;
}

static void build_file(const struct history *history, size_t node, const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    bool built = fd >= 0;
    for (size_t i = 0; built && i < history->count; i++) {
        const struct event *event = history->events[i];
        if (event->node == node && event->kind == EVENT_WRITE && event->size > 0)
            built = pwrite(fd, event->bytes, event->size, event->offset) == (ssize_t)event->size;
        if (event->node == node && event->kind == EVENT_RESIZE)
            built = ftruncate(fd, event->offset) == 0;
    }
    CHECK(built && close(fd) == 0);
}

/* Where each node was first built, for its further names to link to. */
typedef char place[4 * MAX_NAME];

/* A manager would take a folder that is made anew for a copy of its own, so a rewind keeps it. */
#define MANAGED DISK "/run"
#define SET_ASIDE "emptied"

static void set_managed_folder_aside(void)
{
    glob_t found = {0};
    test_remove_tree(SET_ASIDE);
    if (rename(MANAGED, SET_ASIDE) == 0)
        glob(SET_ASIDE "/{*,.[!.]*}", GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        test_remove_tree(found.gl_pathv[i]);
    globfree(&found);
}

static void make_folder(const char *path)
{
    if (strcmp(path, MANAGED) != 0 || rename(SET_ASIDE, path) != 0)
        CHECK_INT(mkdir(path, 0777), 0);
}

static void build(const struct history *history, size_t node, const char *path, place *places)
{
    if (*places[node]) {
        CHECK_INT(link(places[node], path), 0);
        return;
    }
    snprintf(places[node], sizeof(place), "%s", path);
    if (journal.nodes[node].is_folder)
        make_folder(path);
    else
        build_file(history, node, path);
    for (size_t i = 0; i < history->count; i++) {
        char child[PATH_MAX];
        if (history->events[i]->node != node || !gives_lasting_name(history, i))
            continue;
        snprintf(child, sizeof child, "%s/%s", path, history->events[i]->name);
        build(history, history->events[i]->target, child, places);
    }
}

static place *rebuild(const char *folder, size_t count, const bool *lost)
{
    static place places[MAX_NODES];
    struct history history;
    for (size_t i = 0; i < MAX_NODES; i++)
        *places[i] = '\0';
    select_events(&history, count, lost);
    test_remove_tree(folder);
    build(&history, ROOT, folder, places);
    return places;
}

void disk_replay(const char *folder, size_t count, const bool *lost)
{
    rebuild(folder, count, lost);
}

/* At that age, the library may take any file that no manifest names for a leftover. */
void disk_rewind(void)
{
    struct timespec yesterday = {.tv_sec = time(NULL) - 24 * 3600};
    journal.recording = true;
    if (journal.rebuilt && disk_event_count() == 0)
        return;
    journal.rebuilt = true;
    journal.end = journal.start;
    set_managed_folder_aside();
    place *places = rebuild(DISK, 0, NULL);
    for (size_t i = 0; i < journal.end.nodes; i++) {
        struct stat about;
        CHECK_INT(utimensat(AT_FDCWD, places[i], (struct timespec[]){yesterday, yesterday}, 0), 0);
        CHECK_INT(stat(places[i], &about), 0);
        journal.nodes[i].inode = about.st_ino;
    }
}

uint64_t disk_outline(void)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < disk_event_count(); i++) {
        const struct event *event = event_at(i);
        hash += (event->kind * MAX_NODES + event->node) * MAX_NODES + event->target;
        hash = test_random(&hash);
    }
    return hash;
}

/* The note beside a base outlasts a save that fails, since another save may rely on it by then. Its
 * draft, which has a shorter name, does not. */
static bool names_note_of_deltas(const struct event *event)
{
    const char *folder = ".libckpt-deltas";
    return strcmp(event->name, folder) == 0 ||
           (strcmp(journal.nodes[event->node].first_name, folder) == 0 &&
            strlen(event->name) == 32);
}

bool disk_has_same_names(void)
{
    struct history history;
    select_events(&history, disk_event_count(), NULL);
    for (size_t i = 0; i < history.count; i++)
        if (*history.events[i]->name &&
            !(i >= journal.start.events && names_note_of_deltas(history.events[i])) &&
            gives_lasting_name(&history, i) != (i < journal.start.events))
            return false;
    return true;
}
