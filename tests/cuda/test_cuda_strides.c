/* Random strides, against the same array in host memory. */
#include "gpu_state.h"

#include <stdlib.h>
#include <string.h>

struct form {
    ckpt_dtype dtype;
    uint32_t rank;
    int64_t shape[4], strides[4];
    size_t size, first;
};

/* The axes come in any order, with gaps and in either direction. If it is only to be read, an axis
 * may repeat elements. */
static struct form random_form(uint64_t *seed, bool may_overlap, int64_t longest)
{
    static const ckpt_dtype dtypes[] = {CKPT_UINT8, CKPT_BFLOAT16, CKPT_INT32, CKPT_COMPLEX128};
    struct form form = {dtypes[test_random_below(seed, 4)], (uint32_t)test_random_below(seed, 5)};
    int64_t element = (int64_t)ckpt_dtype_size(form.dtype), step = element;
    size_t order[4] = {0};
    for (size_t i = 0; i < form.rank; i++) {
        size_t other = test_random_below(seed, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    form.size = (size_t)element;
    for (size_t i = 0; i < form.rank; i++) {
        int64_t extent = 1 + (int64_t)test_random_below(seed, (uint64_t)longest);
        int64_t stride = step += test_random_below(seed, 3) ? 0 : element;
        if (may_overlap && !test_random_below(seed, 3))
            stride = element * (int64_t)test_random_below(seed, 3);
        bool backwards = !test_random_below(seed, 4);
        form.shape[order[i]] = extent;
        form.strides[order[i]] = backwards ? -stride : stride;
        form.first += backwards ? (size_t)((extent - 1) * stride) : 0;
        form.size += (size_t)((extent - 1) * stride);
        step *= extent;
    }
    return form;
}

static ckpt_checkpoint *track(const struct form *form, char *memory, bool on_device)
{
    ckpt_checkpoint *state;
    ckpt_component part = CKPT_COMPONENT(.data = memory + form->first, .strides = form->strides,
                                         .accelerator = on_device ? ckpt_cuda() : NULL);
    CHECK_OK(ckpt_checkpoint_new(&state));
    CHECK_OK(ckpt_checkpoint_create(state, "w",
                                    &CKPT_VARIABLE_SPEC(.dtype = form->dtype, .rank = form->rank,
                                                        .shape = form->shape, .components = &part,
                                                        .component_count = 1),
                                    NULL));
    return state;
}

/* The elements in C order, gathered one by one. */
static char *gather(const struct form *form, const char *memory, size_t *size)
{
    size_t element = ckpt_dtype_size(form->dtype), count = 1;
    for (size_t i = 0; i < form->rank; i++)
        count *= (size_t)form->shape[i];
    char *dense = malloc(*size = count * element);
    for (size_t at = 0; at < count; at++) {
        const char *from = memory + form->first;
        for (size_t i = form->rank, rest = at; i-- > 0; rest /= (size_t)form->shape[i])
            from += (int64_t)(rest % (size_t)form->shape[i]) * form->strides[i];
        memcpy(dense + at * element, from, element);
    }
    return dense;
}

static void check_stored(const struct form *form, const char *memory)
{
    ckpt_reader *reader;
    size_t size, variable, component;
    char *expected = gather(form, memory, &size), *stored = malloc(size);
    CHECK_OK(ckpt_reader_open("c", 0, &reader));
    CHECK_OK(ckpt_reader_find(reader, "w", &variable, &component));
    CHECK_OK(ckpt_reader_read(reader, variable, component, NULL, stored, size));
    CHECK(memcmp(stored, expected, size) == 0);
    ckpt_reader_free(reader);
    free(expected);
    free(stored);
}

/* The gaps between the elements must stay as they are too. */
static void check_restore(const struct form *form)
{
    char *device = sim_allocate(0, form->size),
         *host = memset(malloc(form->size), 0xEE, form->size);
    ckpt_checkpoint *on_device = track(form, device, true), *on_host = track(form, host, false);
    CHECK_OK(ckpt_checkpoint_restore(on_device, "c", NULL, NULL));
    CHECK_OK(ckpt_checkpoint_restore(on_host, "c", NULL, NULL));
    CHECK(memcmp(sim_peek(device), host, form->size) == 0);
    ckpt_checkpoint_free(on_device);
    ckpt_checkpoint_free(on_host);
    free(host);
}

TEST(any_strides_are_saved_and_restored)
{
    ckpt_save_options options = CKPT_SAVE_OPTIONS(.flags = CKPT_SAVE_OVERWRITE);
    ckpt_saver *saver;
    gpu_begin();
    CHECK_OK(ckpt_saver_new(NULL, &saver));
    for (uint64_t trial = 0, seed = 17; trial < 120; trial++) {
        bool may_overlap = trial % 3 == 0;
        struct form form = random_form(&seed, may_overlap, trial % 5 ? 6 : 36);
        char *device = sim_allocate(0, form.size);
        test_random_bytes(&seed, sim_peek(device), form.size);
        ckpt_checkpoint *state = track(&form, device, true);
        CHECK_OK(trial % 2 ? ckpt_checkpoint_save(state, "c", &options)
                           : ckpt_saver_start(saver, state, "c", &options));
        CHECK_OK(ckpt_saver_wait(saver));
        check_stored(&form, sim_peek(device));
        if (!may_overlap)
            check_restore(&form);
        ckpt_checkpoint_free(state);
    }
    CHECK_OK(ckpt_saver_close(saver));
    gpu_end();
}
