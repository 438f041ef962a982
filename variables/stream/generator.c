#include "variables/stream/state.h"
#include "variables/tensor/random.h"

#include <ckpt/generator.h>

enum {
    COUNTS_PER_ELEMENT = 256 /* as in TensorFlow, so that the same seed gives the same streams */
};

struct ckpt_generator {
    ckpt_variable *state;
};

int ckpt_generator_new(const ckpt_generator_spec *spec, ckpt_generator **out)
{
    CKPT_REQUIRE(out);
    ckpt_generator_spec ours;
    CKPT_TRY(CKPT_IMPORT(ckpt_generator_spec, &ours, spec));
    CKPT_TRY(ckpt__check_flags(ours.flags, CKPT_GENERATOR_SAME, "ckpt_generator_spec"));
    CKPT_TRY(ckpt__check_reserved(ours.reserved, "ckpt_generator_spec"));
    CKPT_TRY(CKPT_ALLOC(*out, 1));
    ckpt__philox first = {.low = ours.seed, .key = ours.key};
    int status = ckpt__state_new(
        ours.devices, ours.flags & CKPT_GENERATOR_SAME ? CKPT_MIRRORED : CKPT_PER_REPLICA,
        ours.name ? ours.name : "generator", &first, sizeof first, &(*out)->state);
    if (status != CKPT_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

void ckpt_generator_free(ckpt_generator *generator)
{
    if (generator)
        ckpt_variable_free(generator->state);
    free(generator);
}

ckpt_variable *ckpt_generator_state(const ckpt_generator *generator)
{
    return generator ? generator->state : NULL;
}

static void advance(ckpt__philox *stream, uint64_t elements)
{
    uint64_t low = stream->low + elements * COUNTS_PER_ELEMENT;
    stream->high += (low < stream->low) + (elements >> 56);
    stream->low = low;
}

static int draw(ckpt_generator *generator, const ckpt__distribution *distribution,
                const ckpt__value *out)
{
    ckpt_variable *state = generator->state;
    ckpt__members parts;
    CKPT_TRY(ckpt__state_select(state, &parts));
    ckpt__variable_take_turn(state);
    ckpt__philox stream = *(const ckpt__philox *)parts.items->component.data;
    for (size_t i = 0; i < parts.count; i++)
        advance(parts.items[i].component.data, out->count);
    ckpt__variable_end_turn(state);
    /* The replica's key is not stored, so streams stay apart even if a restore repeats a state. */
    if (state->kind == CKPT_PER_REPLICA && ckpt_current_device())
        stream.key = ckpt__philox_derive(stream.key, parts.items->component.replica);
    return ckpt__distribution_draw(distribution, stream, 0, out, 0, out->count);
}

int ckpt_generator_bits(ckpt_generator *generator, const ckpt_tensor *out)
{
    CKPT_REQUIRE(generator);
    ckpt__value value;
    ckpt__distribution bits;
    CKPT_TRY(ckpt__value_import(out, true, &value));
    CKPT_TRY(ckpt__distribution_bits(value.dtype, &bits));
    return draw(generator, &bits, &value);
}

int ckpt_generator_uniform(ckpt_generator *generator, double low, double high,
                           const ckpt_tensor *out)
{
    CKPT_REQUIRE(generator);
    ckpt__value value;
    ckpt__distribution uniform;
    CKPT_TRY(ckpt__value_import(out, true, &value));
    CKPT_TRY(ckpt__distribution_uniform(value.dtype, low, high, &uniform));
    return draw(generator, &uniform, &value);
}

int ckpt_generator_normal(ckpt_generator *generator, double mean, double deviation,
                          const ckpt_tensor *out)
{
    CKPT_REQUIRE(generator);
    ckpt__value value;
    ckpt__distribution normal;
    CKPT_TRY(ckpt__value_import(out, true, &value));
    CKPT_TRY(ckpt__distribution_normal(value.dtype, mean, deviation, &normal));
    return draw(generator, &normal, &value);
}
