#include "launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

/* Other MPIs ignore Open MPI's settings. It leaks by design, and so does a group that has failed.
 */
static const char settings[] =
    "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm=isolated "
    "OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe "
    "OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_odls_base_sigkill_timeout=0 "
    "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm OMPI_MCA_oob_tcp_if_include=lo "
    "ASAN_OPTIONS=detect_leaks=0";

int launch(int ranks, const char *command)
{
    char line[8192];
    snprintf(line, sizeof line, "%s timeout --foreground 300 '%s' -n %d %s </dev/null >output 2>&1",
             settings, LAUNCHER, ranks, command);
    int status = system(line);
    CHECK(WIFEXITED(status));
    return WEXITSTATUS(status);
}

const char *launch_output(void)
{
    static char text[8192];
    char *output = test_read_file("output", NULL);
    snprintf(text, sizeof text, "%s", output);
    free(output);
    return text;
}

int64_t latest_step(const char *folder)
{
    ckpt_steps *steps;
    CHECK_OK(ckpt_steps_list(folder, &steps));
    int64_t latest = ckpt_steps_latest(steps);
    ckpt_steps_free(steps);
    return latest;
}
