/* stack-replicas KIND SOURCE DEST LEVEL: saves row i of each tensor in SOURCE as replica i of a
 * variable. No command can make mirrored copies that differ, or sync-on-read state, out of nothing.
 */
#include <ckpt/ckpt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void must(int status)
{
    if (status == CKPT_OK)
        return;
    fprintf(stderr, "%s\n", ckpt_last_error());
    exit(EXIT_FAILURE);
}

static void add_variable(ckpt_checkpoint *state, ckpt_kind kind, ckpt_reader *reader, size_t at)
{
    ckpt_stored_variable stored = {.struct_size = sizeof stored};
    must(ckpt_reader_variable(reader, at, &stored));
    size_t replicas = (size_t)stored.shape[0];
    ckpt_variable *variable;
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = kind, .dtype = stored.dtype, .rank = stored.rank - 1,
                           .shape = stored.shape + 1);
    spec.aggregation = kind == CKPT_SYNC_ON_READ ? CKPT_AGGREGATE_FIRST : CKPT_AGGREGATE_NONE;
    must(ckpt_devices_cpu(replicas, &spec.devices));
    must(ckpt_checkpoint_create(state, stored.name, &spec, &variable));
    ckpt_devices_free(spec.devices);
    int64_t offset[CKPT_MAX_RANK] = {0}, row[CKPT_MAX_RANK] = {1};
    memcpy(row + 1, spec.shape, spec.rank * sizeof *row);
    for (size_t i = 0; i < replicas; i++, offset[0]++)
        must(ckpt_reader_read(reader, at, CKPT_VALUE,
                              &CKPT_READ_OPTIONS(.offset = offset, .shape = row),
                              ckpt_variable_data(variable, i), stored.bytes / replicas));
}

int main(int argc, char **argv)
{
    ckpt_reader *reader;
    ckpt_checkpoint *state;
    ckpt_reader_info info = {.struct_size = sizeof info};
    if (argc != 5)
        return EXIT_FAILURE;
    ckpt_kind kind = strcmp(argv[1], "mirrored") == 0 ? CKPT_MIRRORED : CKPT_SYNC_ON_READ;
    must(ckpt_reader_open(argv[2], 0, &reader));
    must(ckpt_reader_describe(reader, &info));
    must(ckpt_checkpoint_new(&state));
    for (size_t at = 0; at < info.variable_count; at++)
        add_variable(state, kind, reader, at);
    must(ckpt_checkpoint_save(
        state, argv[3], &CKPT_SAVE_OPTIONS(.compression = (int32_t)strtol(argv[4], NULL, 10))));
    ckpt_checkpoint_free(state);
    ckpt_reader_free(reader);
    return EXIT_SUCCESS;
}
