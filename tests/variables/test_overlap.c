#include "base/array.h"
#include "helpers.h"

static bool shares_a_byte(const int64_t *shape, const int64_t *strides, size_t size)
{
    bool used[1024] = {0};
    for (int64_t n = 0; n < shape[0] * shape[1] * shape[2]; n++) {
        int64_t at = 512 + n % shape[0] * strides[0] + n / shape[0] % shape[1] * strides[1] +
                     n / shape[0] / shape[1] * strides[2];
        for (size_t i = 0; i < size; i++, at++) {
            if (used[at])
                return true;
            used[at] = true;
        }
    }
    return false;
}

TEST(strides_are_refused_exactly_when_elements_share_a_byte)
{
    static const ckpt_dtype dtypes[] = {CKPT_INT8, CKPT_INT16, CKPT_INT32};
    uint64_t seed = 1;
    for (int trial = 0; trial < 20000; trial++) {
        int64_t shape[3], strides[3];
        for (size_t i = 0; i < 3; i++) {
            shape[i] = (int64_t)test_random_below(&seed, 5);
            strides[i] = (int64_t)test_random_below(&seed, 81) - 40;
        }
        ckpt__array array = {NULL, dtypes[trial % 3], strides};
        CHECK_INT(ckpt__array_check_writable(array, 3, shape) != CKPT_OK,
                  shares_a_byte(shape, strides, ckpt_dtype_size(array.dtype)));
    }
    CHECK_FAILS(
        ckpt__array_check_writable((ckpt__array){NULL, CKPT_INT8, SHAPE(INT64_MAX)}, 1, SHAPE(3)),
        CKPT_ERR_ARGUMENT, "too large");
}

TEST(no_call_writes_through_strides_that_count_elements)
{
    float memory[6] = {0}, values[6] = {1, 2, 3, 4, 5, 6};
    ckpt_tensor dense =
        CKPT_TENSOR(.dtype = CKPT_FLOAT32, .rank = 2, .shape = SHAPE(2, 3), .data = values);
    ckpt_tensor wrong = dense;
    wrong.data = memory;
    wrong.strides = SHAPE(3, 1);
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.dtype = CKPT_FLOAT32, .rank = 2, .shape = dense.shape,
                           .component_count = 1,
                           .components = &CKPT_COMPONENT(.data = memory, .strides = wrong.strides));
    VARIABLE borrowing = made(&spec);
    VARIABLE own = made(SPEC(.dtype = CKPT_FLOAT32, .rank = 2, .shape = dense.shape));
    ckpt_variable *refused;
    spec.initializer = &CKPT_CONSTANT(1);
    const char *words = "strides [3, 1] make elements overlap. Strides count bytes";
    CHECK_FAILS(ckpt_variable_new(&spec, &refused), CKPT_ERR_ARGUMENT, words);
    CHECK_FAILS(ckpt_variable_assign(borrowing, &dense), CKPT_ERR_ARGUMENT, words);
    CHECK_FAILS(ckpt_variable_add(borrowing, &dense), CKPT_ERR_ARGUMENT, words);
    CHECK_FAILS(ckpt_variable_read(own, &wrong), CKPT_ERR_ARGUMENT, words);
    CHECK_FAILS(ckpt_tensor_copy(&wrong, &dense), CKPT_ERR_ARGUMENT, words);
    CHECK_FAILS(ckpt_all_reduce(CKPT_AGGREGATE_SUM, &dense, &wrong), CKPT_ERR_ARGUMENT, words);
    for (size_t i = 0; i < 6; i++)
        CHECK(memory[i] == 0);
}
