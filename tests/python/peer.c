/* Restores what Python saved onto three devices, changes it, and saves it for Python to read. */
#include <ckpt/ckpt.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int status)
{
    if (status != CKPT_OK) {
        fprintf(stderr, "python-peer: %s\n", ckpt_last_error());
        exit(1);
    }
}

static void double_each_shard(ckpt_variable *table)
{
    for (size_t i = 0; i < ckpt_variable_component_count(table); i++) {
        ckpt_component shard = CKPT_COMPONENT(.replica = 0);
        check(ckpt_variable_component(table, i, &shard));
        for (int64_t at = 0; at < shard.shape[0] * shard.shape[1]; at++)
            ((float *)shard.data)[at] *= 2;
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: python-peer SOURCE DEST\n", stderr);
        return 2;
    }
    ckpt_devices *devices;
    ckpt_checkpoint *state;
    ckpt_variable *table, *step;
    check(ckpt_devices_cpu(3, &devices));
    check(ckpt_checkpoint_new(&state));
    check(ckpt_checkpoint_create(state, "embed/table",
                                 &CKPT_VARIABLE_SPEC(.kind = CKPT_SHARDED, .dtype = CKPT_FLOAT32,
                                                     .rank = 2, .shape = (int64_t[]){5, 2},
                                                     .devices = devices),
                                 &table));
    check(ckpt_checkpoint_create(state, "step", &CKPT_VARIABLE_SPEC(.dtype = CKPT_INT64), &step));
    check(ckpt_checkpoint_restore(state, argv[1],
                                  &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL));
    double_each_shard(table);
    ++*(int64_t *)ckpt_variable_data(step, 0);
    check(ckpt_checkpoint_save(state, argv[2], NULL));
    ckpt_checkpoint_free(state);
    ckpt_devices_free(devices);
    return 0;
}
