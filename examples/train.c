/* Trains a small network, and picks up where it left off, on however many devices it is given:
 *
 *     train-example --dir run --devices 4 --steps 200
 *     train-example --dir run --devices 3 --steps 400
 *
 * The job is in training/. Read state.c for what is saved, job.c for how it is saved and resumed,
 * and step.c for what each device does. */
#include "training/job.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    struct options options;
    int exit_status;
    if (!options_parse(argc, argv, &options, &exit_status))
        return exit_status;
    if (train(NULL, &options) != CKPT_OK) {
        fprintf(stderr, "train-example: %s\n", ckpt_last_error());
        return 1;
    }
    return 0;
}
