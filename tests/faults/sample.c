#include "sample.h"

#include <stdio.h>
#include <string.h>

#define FROZEN "backbone/frozen"

enum {
    FEW = 24
};

static void add_vector(ckpt_checkpoint *state, const char *name, ckpt_kind kind, size_t length)
{
    add_variable(state, name, kind == CKPT_PLAIN ? 1 : 2,
                 (ckpt_variable_spec){.kind = kind,
                                      .dtype = CKPT_INT32,
                                      .rank = 1,
                                      .shape = SHAPE(length ? (int64_t)length : FEW)});
}

ckpt_checkpoint *sample_new(struct sample sample, int version)
{
    ckpt_checkpoint *state = new_state();
    add_vector(state, "version", CKPT_PLAIN, 1);
    add_vector(state, "head/weights", sample.plain ? CKPT_PLAIN : CKPT_SHARDED, sample.weights);
    add_vector(state, FROZEN, sample.plain ? CKPT_PLAIN : CKPT_MIRRORED, sample.frozen);
    for (size_t i = 0; i < sample.extras; i++) {
        char name[32];
        snprintf(name, sizeof name, "extra%zu", i);
        add_vector(state, name, CKPT_PLAIN, 1);
    }
    CHECK_OK(ckpt_checkpoint_set_note(state, CKPT_METADATA, "job", "a \"sample\""));
    if (!sample.plain) {
        add_vector(state, "streams", CKPT_PER_REPLICA, 2);
        CHECK_OK(ckpt_checkpoint_attach(state, CKPT_ASSET, "words.txt", "one\ntwo\n", 8));
    }
    sample_set(state, version);
    return state;
}

/* Sets the variables to a version, or only compares them with it. */
static bool visit(ckpt_checkpoint *state, int version, bool set)
{
    uint32_t difference = 0;
    for (size_t i = 0; i < ckpt_checkpoint_count(state); i++) {
        const char *name = ckpt_checkpoint_name(state, i);
        ckpt_variable *variable = ckpt_checkpoint_find(state, name);
        bool frozen = strcmp(name, FROZEN) == 0 && version != UNRESTORED;
        for (size_t k = 0; k < ckpt_variable_component_count(variable); k++) {
            ckpt_tensor tensor = CKPT_TENSOR();
            CHECK_OK(ckpt_variable_tensor(variable, k, &tensor));
            uint32_t *values = tensor.data;
            uint32_t first = frozen ? 7 : (uint32_t)version + (uint32_t)(1000 * i + 100 * k);
            for (uint32_t at = 0, count = (uint32_t)*tensor.shape; at < count; at++) {
                if (set)
                    values[at] = first + at * 40503;
                difference |= values[at] ^ (first + at * 40503);
            }
        }
    }
    return difference == 0;
}

void sample_set(ckpt_checkpoint *state, int version)
{
    visit(state, version, true);
}

int sample_version(ckpt_checkpoint *state)
{
    int version = *(int32_t *)ckpt_variable_data(ckpt_checkpoint_find(state, "version"), 0);
    return visit(state, version, false) ? version : BROKEN;
}

int sample_stored_version(struct sample sample, const char *path)
{
    ckpt_reader *reader;
    int status = ckpt_reader_open(path, 0, &reader);
    if (status != CKPT_OK)
        return status == CKPT_ERR_NOT_FOUND ? ABSENT : BROKEN;
    ckpt_checkpoint *state = sample_new(sample, UNRESTORED);
    status = ckpt_reader_verify(reader, NULL);
    if (status == CKPT_OK)
        status = ckpt_checkpoint_restore_from(
            state, reader, &CKPT_RESTORE_OPTIONS(.flags = CKPT_RESTORE_STRICT), NULL);
    int version = status == CKPT_OK ? sample_version(state) : BROKEN;
    ckpt_checkpoint_free(state);
    ckpt_reader_free(reader);
    return version;
}
