/* Usage: remote-ranks RANKS PATH plain|sum. Saves from that many threads, each of which writes a
 * file. With `sum`, each also has a component of one sync-on-read variable. */
#include "support/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int save(job *self, void *context)
{
    char name[16], **words = context;
    snprintf(name, sizeof name, "v%u", self->rank);
    TRY(job_add_number(self, name, CKPT_PLAIN, self->local, (int32_t)self->rank));
    if (strcmp(words[3], "sum") == 0) {
        TRY(job_add_number(self, "sum", CKPT_SYNC_ON_READ, self->devices, 0));
        *job_number(self, "sum") = (int32_t)self->rank;
    }
    return ckpt_checkpoint_save(self->state, words[2], NULL);
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    int status = on_ranks((uint32_t)strtoul(words[1], NULL, 10), save, words);
    if (status != CKPT_OK)
        fprintf(stderr, "%s\n", ckpt_last_error());
    return status;
}
