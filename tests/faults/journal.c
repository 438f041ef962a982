#include "journal.h"

#include "support/harness.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Nothing here allocates, since allocations are counted and made to fail. */
struct journal journal;
static unsigned char written[64 << 20];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "the model of the disk needs %s\n", what);
    abort();
}

/* The newest is right, as the system uses the numbers of removed files again. */
static size_t find_node(ino_t inode)
{
    size_t node = journal.end.nodes;
    while (node > 0 && journal.nodes[node - 1].inode != inode)
        node--;
    return node > 0 ? node - 1 : MAX_NODES;
}

static struct stat examine(const char *path)
{
    struct stat about;
    require(stat(path, &about) == 0, path);
    return about;
}

static const char *last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static size_t folder_of(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", (int)(last_name(path) - path), path);
    return find_node(examine(folder).st_ino);
}

static void copy_name(char *name, const char *path)
{
    require(snprintf(name, MAX_NAME, "%s", path ? last_name(path) : "") < MAX_NAME, "short names");
}

static void add_node(const char *path)
{
    struct stat about = examine(path);
    require(journal.end.nodes < MAX_NODES, "fewer files");
    struct node *node = &journal.nodes[journal.end.nodes++];
    *node = (struct node){.inode = about.st_ino, .is_folder = S_ISDIR(about.st_mode)};
    copy_name(node->first_name, path);
}

static void add_event(struct event event)
{
    require(event.node < MAX_NODES, "every change to be inside " DISK);
    require(journal.end.events < DISK_MAX_EVENTS, "fewer events");
    require(event.size <= sizeof written - journal.end.bytes, "fewer bytes");
    if (event.size > 0)
        event.bytes = memcpy(written + journal.end.bytes, event.bytes, event.size);
    journal.end.bytes += event.size;
    journal.events[journal.end.events++] = event;
}

static void add_naming(const char *old_path, const char *path)
{
    require(path || old_path, "a name");
    struct event event = {.kind = EVENT_NAME, .node = folder_of(path ? path : old_path)};
    require(!old_path || folder_of(old_path) == event.node, "renames to stay in their folder");
    if (path)
        event.target = find_node(examine(path).st_ino);
    copy_name(event.old_name, old_path);
    copy_name(event.name, path);
    add_event(event);
}

static void record_naming(const char *old_path, const char *path, bool is_new)
{
    pthread_mutex_lock(&lock);
    if (journal.recording && is_new)
        add_node(path);
    if (journal.recording)
        add_naming(old_path, path);
    pthread_mutex_unlock(&lock);
}

static void record_on(int fd, struct event event)
{
    struct stat about;
    pthread_mutex_lock(&lock);
    if (journal.recording) {
        require(fstat(fd, &about) == 0, "an open file");
        event.node = find_node(about.st_ino);
        if (event.node < MAX_NODES || event.kind < EVENT_SYNC)
            add_event(event);
    }
    pthread_mutex_unlock(&lock);
}

void disk_created(const char *path)
{
    record_naming(NULL, path, true);
}

void disk_removed(const char *path)
{
    record_naming(path, NULL, false);
}

void disk_named(const char *old_path, const char *path)
{
    record_naming(old_path, path, false);
}

void disk_wrote(int fd, const void *bytes, size_t size, off_t offset)
{
    record_on(fd, (struct event){EVENT_WRITE, .bytes = bytes, .size = size, .offset = offset});
}

void disk_resized(int fd, off_t size)
{
    record_on(fd, (struct event){EVENT_RESIZE, .offset = size});
}

void disk_synced(int fd, bool succeeded)
{
    record_on(fd, (struct event){.kind = succeeded ? EVENT_SYNC : EVENT_FAILED_SYNC});
}

static int capture(const char *path, const struct stat *about, int type, struct FTW *place)
{
    bool is_new = find_node(about->st_ino) == MAX_NODES;
    if (is_new)
        add_node(path);
    if (place->level > 0)
        add_naming(NULL, path);
    if (is_new && type == FTW_F) {
        struct event event = {EVENT_WRITE, .node = find_node(about->st_ino)};
        char *bytes = test_read_file(path, &event.size);
        event.bytes = bytes;
        add_event(event);
        free(bytes);
    }
    return 0;
}

void disk_capture(void)
{
    journal.end = (struct extent){0};
    CHECK_INT(nftw(DISK, capture, 8, FTW_PHYS), 0);
    journal.start = journal.end;
    journal.rebuilt = false;
}

void disk_stop(void)
{
    journal.recording = false;
}
