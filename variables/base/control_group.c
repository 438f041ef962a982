#include "base/control_group.h"

#include "base/error.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef char line[PATH_MAX];

static FILE *open_in(const char *folder, const char *name)
{
    line path;
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    return fits ? fopen(path, "re") : NULL;
}

/* What follows `key` on the first line of a file that starts with it; or else "". */
static void find_line(const char *folder, const char *name, const char *key, line out)
{
    FILE *file = open_in(folder, name);
    bool found = false;
    while (file && !found && fgets(out, sizeof(line), file))
        found = ckpt__starts_with(out, key);
    if (file)
        fclose(file);
    const char *rest = found ? out + strlen(key) : "";
    memmove(out, rest, strlen(rest) + 1);
}

/* "max" and -1 mean no limit, and so give `otherwise`, as a missing file does. */
static uint64_t find_number(const char *folder, const char *name, const char *key,
                            uint64_t otherwise)
{
    line text;
    char *end;
    find_line(folder, name, key, text);
    long long number = strtoll(text, &end, 10);
    return end == text || number < 0 ? otherwise : (uint64_t)number;
}

/* `list` has commas between its items. */
static bool has_item(const char *list, const char *item)
{
    size_t length = strlen(item);
    for (const char *at = list; (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0'))
            return true;
    return false;
}

/* The process's group: under a controller of version 1, or for NULL in version 2's one tree. */
static bool find_group(const char *root, const char *controller, line out)
{
    FILE *file = open_in(root, "proc/self/cgroup");
    bool found = false;
    for (line text; file && !found && fgets(text, sizeof text, file);) {
        char *list = strchr(text, ':'), *path = list ? strchr(++list, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        found = controller ? has_item(list, controller) : *list == '\0';
        snprintf(out, sizeof(line), "%.*s", (int)strcspn(path, "\n"), path);
    }
    if (file)
        fclose(file);
    return found;
}

/* The group's folder, if a line of mountinfo shows it. A container's mount may show only a part of
 * the tree. Returns the length of the mount point's path, or else 0. */
static size_t folder_under(const char *mount, const char *root, const char *controller,
                           const char *group, line out)
{
    char top[1024], point[1024], type[16], options[256];
    const char *dash = strstr(mount, " - ");
    if (!dash || sscanf(mount, "%*s %*s %*s %1023s %1023s", top, point) != 2 ||
        sscanf(dash, " - %15s %*s %255s", type, options) != 2)
        return 0;
    if (controller ? strcmp(type, "cgroup") != 0 || !has_item(options, controller)
                   : strcmp(type, "cgroup2") != 0)
        return 0;
    size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, hidden) != 0 || (group[hidden] != '/' && group[hidden] != '\0'))
        return 0;
    int length = snprintf(out, sizeof(line), "%s%s%s", root, point, group + hidden);
    return length < (int)sizeof(line) ? strlen(root) + strlen(point) : 0;
}

/* The least that the process's group and those above it allow. */
static uint64_t least_allowed(const char *root, const char *controller,
                              uint64_t (*allowed)(const char *folder))
{
    line group, folder;
    size_t top = 0;
    FILE *file = find_group(root, controller, group) ? open_in(root, "proc/self/mountinfo") : NULL;
    for (line mount; file && !top && fgets(mount, sizeof mount, file);)
        top = folder_under(mount, root, controller, group, folder);
    if (file)
        fclose(file);
    uint64_t least = UINT64_MAX;
    for (char *end = top ? strchr(folder, '\0') : NULL; end && end >= folder + top;
         end = strrchr(folder, '/')) {
        *end = '\0';
        uint64_t here = allowed(folder);
        least = CKPT_MIN(least, here);
    }
    return least;
}

static uint64_t statistic(const char *folder, const char *key)
{
    return find_number(folder, "memory.stat", key, 0);
}

/* All that a group is charged for counts, shared and pinned memory too, but for the caches that the
 * kernel can drop. Shared memory is not on the lists of file pages. */
static uint64_t room_left(uint64_t limit, uint64_t charged, uint64_t caches)
{
    uint64_t used = charged - CKPT_MIN(caches, charged);
    return limit == UINT64_MAX ? limit : limit - CKPT_MIN(used, limit);
}

static uint64_t room_in_version_1(const char *folder)
{
    return room_left(find_number(folder, "memory.limit_in_bytes", "", UINT64_MAX),
                     find_number(folder, "memory.usage_in_bytes", "", 0),
                     statistic(folder, "total_active_file ") +
                         statistic(folder, "total_inactive_file "));
}

static uint64_t room_in_version_2(const char *folder)
{
    uint64_t killed = find_number(folder, "memory.max", "", UINT64_MAX);
    uint64_t throttled = find_number(folder, "memory.high", "", UINT64_MAX);
    return room_left(CKPT_MIN(killed, throttled), find_number(folder, "memory.current", "", 0),
                     statistic(folder, "active_file ") + statistic(folder, "inactive_file ") +
                         statistic(folder, "slab_reclaimable "));
}

uint64_t ckpt__memory_headroom(const char *root)
{
    uint64_t half = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
    uint64_t system = find_number(root, "proc/meminfo", "MemAvailable:", half / 1024) * 1024;
    uint64_t first = least_allowed(root, "memory", room_in_version_1);
    uint64_t second = least_allowed(root, NULL, room_in_version_2);
    return CKPT_MIN(system, CKPT_MIN(first, second));
}

static uint64_t cores_for(uint64_t quota, uint64_t period)
{
    return quota == 0 || period == 0 ? UINT64_MAX : (quota - 1) / period + 1;
}

static uint64_t cores_in_version_1(const char *folder)
{
    return cores_for(find_number(folder, "cpu.cfs_quota_us", "", 0),
                     find_number(folder, "cpu.cfs_period_us", "", 0));
}

static uint64_t cores_in_version_2(const char *folder)
{
    line text;
    char *period;
    find_line(folder, "cpu.max", "", text);
    uint64_t quota = strtoull(text, &period, 10);
    return cores_for(quota, strtoull(period, NULL, 10));
}

uint64_t ckpt__cpu_quota(const char *root)
{
    uint64_t first = least_allowed(root, "cpu", cores_in_version_1);
    uint64_t second = least_allowed(root, NULL, cores_in_version_2);
    return CKPT_MIN(first, second);
}
