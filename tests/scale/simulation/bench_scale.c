/* The work that grows with the number of ranks, in simulated jobs of two sizes that take turns. */
#include "measure.h"
#include "simulation.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RESTORING_RANKS = 768
};

struct size {
    uint32_t ranks;
    char folder[PATH_MAX + 32];
    simulation *job;
    save_figures figures;
    series planning, commit, save, restore;
};

static void run_round(struct size *size)
{
    double seconds;
    must(simulation_save(size->job, &size->figures));
    series_add(&size->planning, size->figures.planning);
    series_add(&size->commit, size->figures.commit);
    series_add(&size->save, size->figures.planning + size->figures.commit);
    must(simulation_restore(size->job, RESTORING_RANKS, &seconds));
    series_add(&size->restore, seconds);
}

static void print_size(const struct size *size)
{
    const save_figures *figures = &size->figures;
    printf("%u ranks: %llu components, a manifest of %.2f MB; rank 0 gets %.1f MB, sends %.1f MB\n",
           size->ranks, (unsigned long long)figures->components,
           (double)figures->manifest_bytes / 1e6, (double)figures->gathered_bytes / 1e6,
           (double)figures->scattered_bytes / 1e6);
    series_print("  rank 0 plans the save", &size->planning, "s");
    series_print("  rank 0 commits", &size->commit, "s");
    series_print("  both", &size->save, "s");
    series_print("  rank 0 of 768 opens and plans a restore", &size->restore, "s");
}

static void measure(workload work, const char *folder, size_t rounds)
{
    struct size sizes[] = {{.ranks = 100}, {.ranks = 1024}};
    for (struct size *size = sizes; size < sizes + 2; size++) {
        snprintf(size->folder, sizeof size->folder, "%s/%u", folder, size->ranks);
        must(simulation_new(work, size->ranks, size->folder, &size->job));
    }
    for (size_t i = 0; i < 2 * rounds; i++)
        run_round(&sizes[i % 2]);
    printf("\n%s\n", work == MIXED ? "Mixed kinds" : "All sharded by rows");
    for (struct size *size = sizes; size < sizes + 2; size++) {
        print_size(size);
        simulation_free(size->job);
    }
    series save = series_ratio(&sizes[1].save, &sizes[0].save);
    series restore = series_ratio(&sizes[1].restore, &sizes[0].restore);
    printf("The components grow %.2f times\n",
           (double)sizes[1].figures.components / (double)sizes[0].figures.components);
    series_print("  planning and commit grow", &save, "times");
    series_print("  opening and planning grow", &restore, "times");
}

int main(int argc, char **argv)
{
    char parent[PATH_MAX], folder[PATH_MAX + 16];
    size_t rounds = argc > 2 ? strtoul(argv[2], NULL, 10) : 5;
    if (argc < 2 || argc > 3 || rounds == 0) {
        fprintf(stderr, "usage: bench-scale FOLDER [ROUNDS=5]\n");
        return 2;
    }
    if (!realpath(argv[1], parent) ||
        snprintf(folder, sizeof folder, "%s/bench-XXXXXX", parent) < 0 || !mkdtemp(folder))
        must(ckpt_set_error(CKPT_ERR_IO, "%s: %s", argv[1], strerror(errno)));
    printf("%d variables on simulated ranks; median of %zu rounds (lowest to highest)\n",
           SIMULATED_VARIABLES, rounds);
    for (int work = 0; work < WORKLOADS; work++)
        measure((workload)work, folder, rounds);
    return rmdir(folder) != 0;
}
