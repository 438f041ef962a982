/* The limits of control groups, read from made-up trees of the system's files. */
#include "base/control_group.h"
#include "support/harness.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static void put(const char *path, const char *text)
{
    for (const char *end = path; (end = strchr(end + 1, '/'));) {
        char folder[256];
        snprintf(folder, sizeof folder, "%.*s", (int)(end - path), path);
        mkdir(folder, 0777);
    }
    test_write_file(path, text, strlen(text));
}

static void put_system(const char *groups, const char *mounts)
{
    put("proc/meminfo", "MemTotal: 2000 kB\nMemAvailable: 1000 kB\n");
    put("proc/self/cgroup", groups);
    put("proc/self/mountinfo", mounts);
}

TEST(without_groups_only_the_system_limits)
{
    put_system("", "");
    CHECK_INT(ckpt__memory_headroom("."), 1024000);
    CHECK(ckpt__cpu_quota(".") == UINT64_MAX);
}

TEST(version_2_counts_all_but_caches_and_the_tightest_group_wins)
{
    put_system("0::/job/task\n", "1 0 8:1 / / rw - ext4 /dev/a rw\n"
                                 "2 1 0:2 / /groups rw shared:4 - cgroup2 cgroup2 rw\n");
    put("groups/job/task/memory.max", "max\n");
    put("groups/job/task/cpu.max", "max 100000\n");
    CHECK_INT(ckpt__memory_headroom("."), 1024000);
    CHECK(ckpt__cpu_quota(".") == UINT64_MAX);

    /* Of 7000, 1000 are anonymous, 3000 shared, 1000 pinned by a driver, and 2000 caches. */
    put("groups/job/memory.max", "9000\n");
    put("groups/job/memory.current", "7000\n");
    put("groups/job/memory.stat", "anon 1000\nfile 4900\nshmem 3000\ninactive_file 1500\n"
                                  "active_file 400\nslab_reclaimable 100\n");
    put("groups/job/cpu.max", "250000 100000\n");
    CHECK_INT(ckpt__memory_headroom("."), 4000);
    CHECK_INT(ckpt__cpu_quota("."), 3);

    put("groups/job/memory.high", "4500\n");
    put("groups/job/task/cpu.max", "1000 100000\n");
    CHECK_INT(ckpt__memory_headroom("."), 0);
    CHECK_INT(ckpt__cpu_quota("."), 1);
}

TEST(version_1_is_found_where_a_container_sees_only_its_own_group)
{
    put_system("5:cpuset:/other\n4:cpu,cpuacct:/box/1\n3:memory:/box/1/task\n0::/\n",
               "2 1 0:2 / /groups/cpuset rw - cgroup cgroup rw,cpuset\n"
               "3 1 0:3 /box/1 /groups/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
               "4 1 0:4 /box/1 /groups/memory rw - cgroup cgroup rw,memory\n");
    put("groups/memory/task/memory.limit_in_bytes", "9223372036854771712\n");
    put("groups/memory/memory.limit_in_bytes", "9000\n");
    put("groups/memory/memory.usage_in_bytes", "7000\n");
    put("groups/memory/memory.stat", "active_file 1\ntotal_cache 5000\ntotal_shmem 3000\n"
                                     "total_inactive_file 1500\ntotal_active_file 500\n");
    put("groups/cpu/cpu.cfs_period_us", "50000\n");
    put("groups/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK_INT(ckpt__memory_headroom("."), 4000);
    CHECK(ckpt__cpu_quota(".") == UINT64_MAX);
    put("groups/cpu/cpu.cfs_quota_us", "200000\n");
    CHECK_INT(ckpt__cpu_quota("."), 4);
}
