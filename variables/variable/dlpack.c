#include "variables/variable/dlpack_abi.h"
#include "variables/variable/variable.h"

#include <ckpt/dlpack.h>
#include <inttypes.h>

static const uint8_t codes[] = {
    [CKPT_INT8] = 0,
    [CKPT_INT16] = 0,
    [CKPT_INT32] = 0,
    [CKPT_INT64] = 0,
    [CKPT_UINT8] = 1,
    [CKPT_UINT16] = 1,
    [CKPT_UINT32] = 1,
    [CKPT_UINT64] = 1,
    [CKPT_FLOAT16] = 2,
    [CKPT_FLOAT32] = 2,
    [CKPT_FLOAT64] = 2,
    [CKPT_BFLOAT16] = 4,
    [CKPT_COMPLEX64] = 5,
    [CKPT_COMPLEX128] = 5,
    [CKPT_BOOL] = 6,
    [CKPT_FLOAT8_E4M3FN] = 10,
    [CKPT_FLOAT8_E4M3FNUZ] = 11,
    [CKPT_FLOAT8_E5M2] = 12,
    [CKPT_FLOAT8_E5M2FNUZ] = 13,
    [CKPT_FLOAT8_E8M0FNU] = 14,
};

/* One tensor on its way in. */
struct arrival {
    void *managed;
    const struct DLTensor *tensor;
    int64_t offset[CKPT_MAX_RANK], strides[CKPT_MAX_RANK];
};

struct import {
    ckpt_variable_spec spec;
    size_t count;
    struct arrival *arrivals;
    ckpt_component *components;
    int64_t shape[CKPT_MAX_RANK];
};

static int find_dtype(const struct DLTensor *tensor, ckpt_dtype *out)
{
    for (ckpt_dtype dtype = CKPT_BOOL; dtype < CKPT_COUNT(codes); dtype++) {
        if (codes[dtype] != tensor->code || 8 * ckpt_dtype_size(dtype) != tensor->bits ||
            tensor->lanes != 1)
            continue;
        if (*out != CKPT_DTYPE_NONE && *out != dtype)
            return ckpt__fail(CKPT_ERR_DTYPE, "it is of %s, unlike the variable",
                              ckpt_dtype_name(dtype));
        *out = dtype;
        return CKPT_OK;
    }
    return ckpt__fail(CKPT_ERR_DTYPE, "no dtype has the DLPack code %u with %u bits and %u lanes",
                      tensor->code, tensor->bits, tensor->lanes);
}

static int describe(struct arrival *arrival, ckpt_dtype *dtype, ckpt_component *out)
{
    const struct DLTensor *tensor = arrival->tensor;
    if (tensor->device_type == DL_CUDA || tensor->device_type == DL_CUDA_MANAGED)
        out->accelerator = ckpt_cuda();
    if (!out->accelerator && tensor->device_type != DL_CPU && tensor->device_type != DL_CUDA_HOST &&
        tensor->device_type != DL_ROCM_HOST)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED,
                          "it is on a DLPack device of type %" PRId32 ", not in host "
                          "memory or CUDA's; give the component an accelerator or callbacks",
                          tensor->device_type);
    CKPT_TRY(find_dtype(tensor, dtype));
    uint64_t bytes;
    out->rank = (uint32_t)tensor->ndim;
    CKPT_TRY(ckpt__shape_check(out->rank, tensor->shape, ckpt_dtype_size(*dtype), &bytes));
    if (!tensor->data && bytes > 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "its data is NULL");
    for (size_t i = 0; tensor->strides && i < out->rank; i++)
        if (__builtin_mul_overflow(tensor->strides[i], ckpt_dtype_size(*dtype),
                                   &arrival->strides[i]))
            return ckpt__fail(CKPT_ERR_SHAPE, "its strides are too large");
    out->shape = tensor->shape ? tensor->shape : arrival->offset;
    out->data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    out->strides = tensor->strides ? arrival->strides : NULL;
    return CKPT_OK;
}

static int lay_end_to_end(struct import *import)
{
    size_t axis = import->spec.shard_axis;
    if (import->spec.devices && ckpt__devices_are_spread(import->spec.devices))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "shards that span processes need `components` and `shape`");
    if (axis >= import->components->rank)
        return ckpt__fail(CKPT_ERR_SHAPE, "the tensors have no axis %zu to be joined on", axis);
    import->shape[axis] = 0;
    for (size_t i = 0; i < import->count; i++) {
        ckpt_component *shard = &import->components[i];
        import->arrivals[i].offset[axis] = import->shape[axis];
        shard->offset = import->arrivals[i].offset;
        bool fits = shard->rank == import->components->rank;
        for (size_t other = 0; fits && other < shard->rank; other++)
            fits = other == axis || shard->shape[other] == import->shape[other];
        if (!fits ||
            __builtin_add_overflow(import->shape[axis], shard->shape[axis], &import->shape[axis]))
            return ckpt__fail(CKPT_ERR_SHAPE,
                              "tensor %zu, of shape %s, cannot be joined to the others on axis %zu",
                              i, ckpt__shape_text(shard->rank, shard->shape).text, axis);
    }
    return CKPT_OK;
}

static int place(const struct import *import, size_t index, ckpt_component *out)
{
    const ckpt_variable_spec *spec = &import->spec;
    *out =
        CKPT_COMPONENT(.replica = spec->devices ? ckpt_devices_local_replica(spec->devices, index)
                                                : index);
    if (!spec->components)
        return CKPT_OK;
    if (spec->component_count != import->count)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "there are %zu tensors, but %" PRIu64 " components",
                          import->count, spec->component_count);
    const void *theirs = (const char *)spec->components + index * spec->components->struct_size;
    return CKPT_IMPORT(ckpt_component, out, theirs);
}

static int make_variable(struct import *import, ckpt_variable **out)
{
    ckpt_variable_spec *spec = &import->spec;
    for (size_t i = 0; i < import->count; i++) {
        CKPT_TRY(place(import, i, &import->components[i]));
        CKPT_TRY(ckpt__prefix_error(
            describe(&import->arrivals[i], &spec->dtype, &import->components[i]), "tensor %zu", i));
    }
    for (size_t i = 0; i < import->components->rank; i++)
        import->shape[i] = import->components->shape[i];
    if (spec->kind == CKPT_SHARDED && !spec->components)
        CKPT_TRY(lay_end_to_end(import));
    if (!spec->shape) {
        spec->rank = import->components->rank;
        spec->shape = import->shape;
    }
    spec->components = import->components;
    spec->component_count = import->count;
    return ckpt__variable_make_own(spec, NULL, NULL, out);
}

static int begin_import(struct import *import, const ckpt_variable_spec *spec, size_t count)
{
    *import = (struct import){.count = count};
    CKPT_TRY(CKPT_IMPORT(ckpt_variable_spec, &import->spec, spec));
    if (count == 0 || import->spec.flags & CKPT_VARIABLE_REUSE)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "a variable from DLPack needs a tensor, and cannot be reused");
    CKPT_TRY(CKPT_ALLOC(import->arrivals, count));
    return CKPT_ALLOC(import->components, count);
}

/* The variable takes the tensors over only once nothing can fail. Each component lets one go, and
 * it does not matter which. */
static int end_import(struct import *import, int status, void (*release)(void *),
                      ckpt_variable **out)
{
    if (status == CKPT_OK)
        status = make_variable(import, out);
    for (size_t i = 0; status == CKPT_OK && i < import->count; i++) {
        (*out)->parts[i].lender = import->arrivals[i].managed;
        (*out)->release = release;
    }
    free(import->arrivals);
    free(import->components);
    return status;
}

static void release_versioned(void *lender)
{
    struct DLManagedTensorVersioned *managed = lender;
    if (managed->deleter)
        managed->deleter(managed);
}

static void release_legacy(void *lender)
{
    struct DLManagedTensor *managed = lender;
    if (managed->deleter)
        managed->deleter(managed);
}

static int admit_versioned(struct import *import, size_t index,
                           struct DLManagedTensorVersioned *managed)
{
    if (managed->major != DL_MAJOR)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "tensor %zu is of DLPack %" PRIu32 ", not %d",
                          index, managed->major, DL_MAJOR);
    import->arrivals[index].managed = managed;
    import->arrivals[index].tensor = &managed->tensor;
    if (managed->flags & DL_READ_ONLY)
        import->spec.flags |= CKPT_VARIABLE_READ_ONLY;
    return CKPT_OK;
}

int ckpt_variable_from_dlpack(const ckpt_variable_spec *spec,
                              struct DLManagedTensorVersioned *const *tensors, size_t count,
                              ckpt_variable **out)
{
    CKPT_REQUIRE(tensors);
    CKPT_REQUIRE(out);
    for (size_t i = 0; i < count; i++)
        CKPT_REQUIRE(tensors[i]);
    struct import import;
    int status = begin_import(&import, spec, count);
    for (size_t i = 0; status == CKPT_OK && i < count; i++)
        status = admit_versioned(&import, i, tensors[i]);
    return end_import(&import, status, release_versioned, out);
}

int ckpt_variable_from_legacy_dlpack(const ckpt_variable_spec *spec,
                                     struct DLManagedTensor *const *tensors, size_t count,
                                     ckpt_variable **out)
{
    CKPT_REQUIRE(tensors);
    CKPT_REQUIRE(out);
    for (size_t i = 0; i < count; i++)
        CKPT_REQUIRE(tensors[i]);
    struct import import;
    int status = begin_import(&import, spec, count);
    for (size_t i = 0; status == CKPT_OK && i < count; i++)
        import.arrivals[i] = (struct arrival){.managed = tensors[i], .tensor = &tensors[i]->tensor};
    return end_import(&import, status, release_legacy, out);
}

/* One component on its way out, in both forms. */
struct departure {
    struct DLManagedTensorVersioned versioned;
    struct DLManagedTensor legacy;
    ckpt_variable *variable;
    int64_t shape[CKPT_MAX_RANK], strides[CKPT_MAX_RANK];
};

static void delete_departure(struct departure *departure)
{
    ckpt_variable_free(departure->variable);
    free(departure);
}

static void delete_versioned(struct DLManagedTensorVersioned *self)
{
    delete_departure(self->manager);
}

static void delete_legacy(struct DLManagedTensor *self)
{
    delete_departure(self->manager);
}

static int check_exportable(const ckpt_variable *variable, const ckpt_component *component)
{
    if (component->read || component->accelerator)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s: it is not in host memory", variable->name);
    for (size_t i = 0; i < component->rank; i++)
        if (component->shape[i] > 1 &&
            component->strides[i] % (int64_t)ckpt_dtype_size(variable->dtype) != 0)
            return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s: DLPack needs strides of whole elements",
                              variable->name);
    return CKPT_OK;
}

static int depart(ckpt_variable *variable, size_t index, struct departure **out)
{
    ckpt__member *part;
    struct departure *departure;
    CKPT_TRY(ckpt__variable_lend(variable, index, &part));
    const ckpt_component *component = &part->component;
    CKPT_TRY(check_exportable(variable, component));
    CKPT_TRY(CKPT_ALLOC(departure, 1));
    int64_t size = (int64_t)ckpt_dtype_size(variable->dtype);
    for (size_t i = 0; i < component->rank; i++) {
        departure->shape[i] = component->shape[i];
        departure->strides[i] = component->strides[i] / size;
    }
    struct DLTensor tensor = {.data = component->data,
                              .device_type = DL_CPU,
                              .ndim = (int32_t)component->rank,
                              .code = codes[variable->dtype],
                              .bits = (uint8_t)(8 * size),
                              .lanes = 1,
                              .shape = departure->shape,
                              .strides = departure->strides};
    uint64_t flags = variable->flags & CKPT_VARIABLE_READ_ONLY ? DL_READ_ONLY : 0;
    departure->versioned = (struct DLManagedTensorVersioned){DL_MAJOR,         DL_MINOR, departure,
                                                             delete_versioned, flags,    tensor};
    departure->legacy = (struct DLManagedTensor){tensor, departure, delete_legacy};
    departure->variable = ckpt__variable_retain(variable);
    *out = departure;
    return CKPT_OK;
}

int ckpt_variable_to_dlpack(ckpt_variable *variable, size_t index,
                            struct DLManagedTensorVersioned **out)
{
    CKPT_REQUIRE(variable);
    CKPT_REQUIRE(out);
    struct departure *departure;
    CKPT_TRY(depart(variable, index, &departure));
    *out = &departure->versioned;
    return CKPT_OK;
}

int ckpt_variable_to_legacy_dlpack(ckpt_variable *variable, size_t index,
                                   struct DLManagedTensor **out)
{
    CKPT_REQUIRE(variable);
    CKPT_REQUIRE(out);
    if (variable->flags & CKPT_VARIABLE_READ_ONLY)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s: legacy DLPack cannot say that it is read-only",
                          variable->name);
    struct departure *departure;
    CKPT_TRY(depart(variable, index, &departure));
    *out = &departure->legacy;
    return CKPT_OK;
}
