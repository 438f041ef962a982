#include "weights.h"

uint16_t weight_at(int64_t row, int64_t column, int64_t step)
{
    uint64_t mixed = (uint64_t)(row * COLUMNS + column + 1) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9;
    return (uint16_t)((mixed >> 48) + ((mixed >> 32 & 127) == 0 ? (uint64_t)step : 0));
}

static bool visit(ckpt_checkpoint *state, int64_t step, bool sets)
{
    ckpt_variable *variable = ckpt_checkpoint_find(state, "w");
    bool equal = true;
    for (size_t i = 0; i < ckpt_variable_component_count(variable); i++) {
        ckpt_component part = CKPT_COMPONENT();
        equal &= ckpt_variable_component(variable, i, &part) == CKPT_OK;
        uint16_t *at = part.data;
        for (int64_t row = 0; row < part.shape[0]; row++)
            for (int64_t column = 0; column < part.shape[1]; column++, at++) {
                uint16_t value = weight_at(part.offset[0] + row, part.offset[1] + column, step);
                equal &= *at == value;
                *at = sets ? value : *at;
            }
    }
    return equal;
}

void set_weights(ckpt_checkpoint *state, int64_t step)
{
    visit(state, step, true);
}

bool weights_are(ckpt_checkpoint *state, int64_t step)
{
    return visit(state, step, false);
}

ckpt_checkpoint *new_weights(int64_t step)
{
    ckpt_checkpoint *state = new_state();
    add_variable(state, "w", 1, WEIGHTS_SPEC(.kind = CKPT_PLAIN));
    set_weights(state, step);
    return state;
}

uint64_t save_weights(const char *path, int64_t step, const char *base)
{
    ckpt_checkpoint *state = new_weights(step);
    ckpt_save_stats stats = CKPT_SAVE_STATS();
    CHECK_OK(ckpt_checkpoint_save(
        state, path,
        &CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE, .stats = &stats, .base = base)));
    ckpt_checkpoint_free(state);
    return stats.stored_bytes;
}

bool stored_weights_are(const char *path, int64_t step)
{
    ckpt_checkpoint *state = new_weights(-1);
    ckpt_reader *reader;
    CHECK_OK(ckpt_checkpoint_restore(state, path, NULL, NULL));
    CHECK_OK(ckpt_reader_open(path, 0, &reader));
    CHECK_OK(ckpt_reader_verify(reader, NULL));
    bool equal = weights_are(state, step);
    ckpt_reader_free(reader);
    ckpt_checkpoint_free(state);
    return equal;
}
