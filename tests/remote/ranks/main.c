/* Usage: remote-ranks RANKS PATH. Saves from that many threads, each of which writes a file. */
#include "support/job.h"

#include <stdio.h>
#include <stdlib.h>

static int save(job *self, void *path)
{
    char name[16];
    snprintf(name, sizeof name, "v%u", self->rank);
    TRY(job_add_number(self, name, CKPT_PLAIN, self->local, (int32_t)self->rank));
    return ckpt_checkpoint_save(self->state, path, NULL);
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    int status = on_ranks((uint32_t)strtoul(words[1], NULL, 10), save, words[2]);
    if (status != CKPT_OK)
        fprintf(stderr, "%s\n", ckpt_last_error());
    return status;
}
