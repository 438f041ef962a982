#include "libckpt/background/headroom.h"

#include "base/error.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef char line[PATH_MAX];

/* What follows `key` on the first line of a file that starts with it. */
static bool find_line(const char *folder, const char *name, const char *key, line out)
{
    line text;
    if (snprintf(text, sizeof text, "%s/%s", folder, name) >= (int)sizeof text)
        return false;
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    bool found = false;
    while (!found && fgets(text, sizeof text, file))
        found = ckpt__starts_with(text, key);
    fclose(file);
    if (found)
        snprintf(out, sizeof(line), "%.*s", (int)strcspn(text + strlen(key), "\n"),
                 text + strlen(key));
    return found;
}

static bool find_number(const char *folder, const char *name, const char *key, uint64_t *out)
{
    line text;
    char *end = text;
    if (find_line(folder, name, key, text))
        *out = strtoull(text, &end, 10);
    return end != text;
}

/* The page cache counts towards a group's use but can be dropped, so only the rest is taken off. */
static uint64_t room_in_group(const char *folder)
{
    uint64_t limit = 0, used = 0;
    if (!find_number(folder, "memory.max", "", &limit))
        return UINT64_MAX;
    find_number(folder, "memory.stat", "anon ", &used);
    return limit - CKPT_MIN(used, limit);
}

static uint64_t room_in_groups(void)
{
    line group;
    char folder[sizeof group + 16];
    uint64_t least = UINT64_MAX;
    if (!find_line("/proc/self", "cgroup", "0::", group))
        return least;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        snprintf(folder, sizeof folder, "/sys/fs/cgroup%s", group);
        uint64_t room = room_in_group(folder);
        least = CKPT_MIN(least, room);
    }
    return least;
}

uint64_t ckpt__memory_headroom(void)
{
    uint64_t kib, in_groups = room_in_groups();
    if (!find_number("/proc", "meminfo", "MemAvailable:", &kib))
        kib = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2048;
    return CKPT_MIN(kib * 1024, in_groups);
}
