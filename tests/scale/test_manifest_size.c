#include "simulation/simulation.h"
#include "support/state.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

TEST(a_thousand_variables_on_1024_ranks_have_a_manifest_of_at_most_20_mb)
{
    char here[PATH_MAX], folder[PATH_MAX + 8];
    simulation *job;
    save_figures figures;
    struct stat manifest;
    double seconds;
    CHECK(getcwd(here, sizeof here));
    snprintf(folder, sizeof folder, "%s/saved", here);
    CHECK_OK(simulation_new(MIXED, 1024, folder, &job));
    CHECK_OK(simulation_save(job, &figures));
    CHECK(stat("saved/manifest.json", &manifest) == 0 && manifest.st_size <= 20000000);
    CHECK_INT(figures.components, 770 * 1024 + 130 * 256 + 100);
    CHECK_INT(stored_variable("saved", "model/layers/0/attention/weight_0").component_count, 1024);
    CHECK_OK(simulation_restore(job, 768, &seconds));
    simulation_free(job);
}
