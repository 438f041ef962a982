#include "helpers.h"
#include "variables/variable/dlpack_abi.h"

static void count_deletion(struct DLManagedTensorVersioned *self)
{
    ++*(int *)self->manager;
}

static struct DLManagedTensorVersioned floats(float *data, int64_t *shape, int *deletions)
{
    return (struct DLManagedTensorVersioned){.major = 1,
                                             .manager = deletions,
                                             .deleter = count_deletion,
                                             .tensor = {.data = data,
                                                        .device_type = DL_CPU,
                                                        .ndim = 2,
                                                        .code = 2,
                                                        .bits = 32,
                                                        .lanes = 1,
                                                        .shape = shape}};
}

TEST(tensors_become_shards_and_are_deleted_with_the_variable)
{
    DEVICES devices = cpus(2);
    float left[] = {9, 1, 4, 2, 5}, right[] = {3, 6}, whole[6];
    int deletions = 0;
    struct DLManagedTensorVersioned a = floats(left, (int64_t[]){2, 2}, &deletions),
                                    b = floats(right, (int64_t[]){2, 1}, &deletions);
    a.tensor.byte_offset = sizeof(float);
    a.tensor.strides = (int64_t[]){1, 2};
    ckpt_variable *v;
    CHECK_OK(
        ckpt_variable_from_dlpack(SPEC(.kind = CKPT_SHARDED, .shard_axis = 1, .devices = devices),
                                  (struct DLManagedTensorVersioned *[]){&a, &b}, 2, &v));
    CHECK(ckpt_variable_shape(v)[0] == 2 && ckpt_variable_shape(v)[1] == 3);
    CHECK_OK(ckpt_variable_read(v, &CKPT_LIKE(v, whole)));
    for (int i = 0; i < 6; i++)
        CHECK_INT(whole[i], i + 1);
    CHECK_OK(ckpt_variable_add(v, &CKPT_LIKE(v, whole)));
    CHECK(left[0] == 9 && left[2] == 8 && right[1] == 12 && deletions == 0);
    ckpt_variable_free(v);
    CHECK_INT(deletions, 2);
}

TEST(every_dtype_goes_out_and_comes_back_in_the_same_memory)
{
    for (ckpt_dtype dtype = CKPT_BOOL; ckpt_dtype_name(dtype); dtype++) {
        ckpt_variable *original = made(SPEC(.dtype = dtype, .rank = 2, .shape = SHAPE(2, 3),
                                            .initializer = &CKPT_CONSTANT(1)));
        void *memory = ckpt_variable_data(original, 0);
        struct DLManagedTensorVersioned *versioned;
        struct DLManagedTensor *legacy;
        VARIABLE first = NULL;
        VARIABLE second = NULL;
        CHECK_OK(ckpt_variable_to_dlpack(original, 0, &versioned));
        ckpt_variable_free(original);
        CHECK_OK(ckpt_variable_from_dlpack(NULL, &versioned, 1, &first));
        CHECK_OK(ckpt_variable_to_legacy_dlpack(first, 0, &legacy));
        CHECK_OK(ckpt_variable_from_legacy_dlpack(NULL, &legacy, 1, &second));
        CHECK(ckpt_variable_dtype(second) == dtype && ckpt_variable_data(second, 0) == memory);
        CHECK(dtype == CKPT_BOOL || component(second, 0) == 1);
    }
}

TEST(a_tensor_that_is_refused_stays_the_callers)
{
    float data[2] = {0};
    int deletions = 0;
    ckpt_variable *v;
    struct DLManagedTensorVersioned good = floats(data, (int64_t[]){1, 2}, &deletions), bad = good,
                                    *list = &bad;
    bad.tensor.device_type = 10;
    CHECK_FAILS(ckpt_variable_from_dlpack(NULL, &list, 1, &v), CKPT_ERR_UNSUPPORTED,
                "not in host memory");
    bad = good, bad.major = 2;
    CHECK_FAILS(ckpt_variable_from_dlpack(NULL, &list, 1, &v), CKPT_ERR_UNSUPPORTED, "DLPack 2");
    bad = good, bad.tensor.lanes = 4;
    CHECK_FAILS(ckpt_variable_from_dlpack(NULL, &list, 1, &v), CKPT_ERR_DTYPE, "4 lanes");
    bad = good, bad.tensor.ndim = -1;
    CHECK_FAILS(ckpt_variable_from_dlpack(NULL, &list, 1, &v), CKPT_ERR_LIMIT, "axes");
    bad = good;
    CHECK_FAILS(ckpt_variable_from_dlpack(SPEC(.dtype = CKPT_INT32), &list, 1, &v), CKPT_ERR_DTYPE,
                "float32");
    CHECK_INT(deletions, 0);
}

TEST(a_read_only_tensor_stays_read_only)
{
    float data[2] = {0};
    int deletions = 0;
    struct DLManagedTensorVersioned tensor = floats(data, (int64_t[]){1, 2}, &deletions),
                                    *list = &tensor, *out;
    struct DLManagedTensor *legacy;
    VARIABLE v = NULL;
    tensor.flags = DL_READ_ONLY;
    CHECK_OK(ckpt_variable_from_dlpack(NULL, &list, 1, &v));
    CHECK_FAILS(ckpt_variable_add(v, &CKPT_LIKE(v, data)), CKPT_ERR_STATE, "read-only");
    CHECK_FAILS(ckpt_variable_to_legacy_dlpack(v, 0, &legacy), CKPT_ERR_UNSUPPORTED, "read-only");
    CHECK_OK(ckpt_variable_to_dlpack(v, 0, &out));
    CHECK(out->flags == DL_READ_ONLY);
    out->deleter(out);
}
