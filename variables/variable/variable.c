#include "variables/variable/variable.h"

#include "variables/group/call_signature.h"
#include "variables/variable/context.h"

void ckpt__recursive_mutex_init(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

ckpt_variable *ckpt__variable_retain(ckpt_variable *variable)
{
    if (variable)
        variable->references++;
    return variable;
}

void ckpt_variable_free(ckpt_variable *variable)
{
    if (!variable || --variable->references > 0)
        return;
    for (size_t i = 0; i < variable->part_count; i++) {
        if (variable->release)
            variable->release(variable->parts[i].lender);
        ckpt__member_clear(&variable->parts[i]);
    }
    free(variable->parts);
    free(variable->name);
    ckpt_devices_free(variable->devices);
    pthread_mutex_destroy(&variable->turn);
    free(variable);
}

uint32_t ckpt__variable_flags(const ckpt_variable *variable)
{
    return variable->flags;
}

const char *ckpt_variable_name(const ckpt_variable *variable)
{
    return variable ? variable->name : NULL;
}

bool ckpt_variable_is_trainable(const ckpt_variable *variable)
{
    if (!variable || variable->flags & (CKPT_VARIABLE_NOT_TRAINABLE | CKPT_VARIABLE_FROZEN))
        return false;
    ckpt_dtype_class class = ckpt_dtype_classify(variable->dtype);
    return variable->flags & CKPT_VARIABLE_TRAINABLE ||
           (variable->kind != CKPT_SYNC_ON_READ &&
            (class == CKPT_CLASS_FLOAT || class == CKPT_CLASS_COMPLEX));
}

ckpt_kind ckpt_variable_kind(const ckpt_variable *variable)
{
    return variable ? variable->kind : CKPT_PLAIN;
}

ckpt_aggregation ckpt_variable_aggregation(const ckpt_variable *variable)
{
    return variable ? variable->aggregation : CKPT_AGGREGATE_NONE;
}

ckpt_dtype ckpt_variable_dtype(const ckpt_variable *variable)
{
    return variable ? variable->dtype : CKPT_DTYPE_NONE;
}

/* A resizable variable has the shape of its first component. */
static bool follows_first_part(const ckpt_variable *variable)
{
    return variable->flags & CKPT_VARIABLE_RESIZABLE && variable->part_count > 0;
}

uint32_t ckpt_variable_rank(const ckpt_variable *variable)
{
    if (!variable)
        return 0;
    return follows_first_part(variable) ? variable->parts->component.rank
                                        : (uint32_t)variable->rank;
}

const int64_t *ckpt_variable_shape(const ckpt_variable *variable)
{
    if (!variable)
        return NULL;
    return follows_first_part(variable) ? variable->parts->component.shape : variable->shape;
}

ckpt_devices *ckpt_variable_devices(const ckpt_variable *variable)
{
    return variable ? variable->devices : NULL;
}

size_t ckpt_variable_component_count(const ckpt_variable *variable)
{
    return variable ? variable->part_count : 0;
}

const ckpt_component *ckpt__variable_component(const ckpt_variable *variable, size_t index)
{
    return &variable->parts[index].component;
}

/* The position of the first component whose replica is not below `replica`. */
static size_t first_from(const ckpt_variable *variable, size_t replica)
{
    size_t low = 0, high = variable->part_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (variable->parts[middle].component.replica < replica)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int ckpt__variable_current(const ckpt_variable *variable, ckpt__members *out)
{
    const char *device = ckpt_current_device();
    if (!device || variable->kind == CKPT_PLAIN) {
        *out = (ckpt__members){variable->parts, 1};
        return variable->part_count
                   ? CKPT_OK
                   : ckpt__fail(CKPT_ERR_NOT_FOUND, "it has no component in this process");
    }
    size_t replica = ckpt__current_replica(variable->devices);
    if (replica == CKPT__NONE)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "it has no component on the current device, %s",
                          device);
    size_t first = first_from(variable, replica);
    *out = (ckpt__members){&variable->parts[first], first_from(variable, replica + 1) - first};
    return CKPT_OK;
}

int ckpt__variable_member(const ckpt_variable *variable, size_t index, ckpt__member **out)
{
    ckpt__members parts = ckpt__all_members(variable);
    if (index == CKPT_CURRENT) {
        CKPT_TRY(
            ckpt__prefix_error(ckpt__variable_current(variable, &parts), "%s", variable->name));
        if (parts.count == 0)
            return ckpt__fail(CKPT_ERR_NOT_FOUND, "%s: it has no shard on the current device",
                              variable->name);
        index = 0;
    }
    if (index >= parts.count)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "%s: there is no component %zu among this process's %zu", variable->name,
                          index, parts.count);
    *out = &parts.items[index];
    return CKPT_OK;
}

int ckpt__variable_lend(const ckpt_variable *variable, size_t index, ckpt__member **out)
{
    if (variable->flags & CKPT_VARIABLE_RESIZABLE)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "%s: it is resizable, so its memory cannot be shared",
                          variable->name);
    return ckpt__variable_member(variable, index, out);
}

int ckpt_variable_component(const ckpt_variable *variable, size_t index, ckpt_component *out)
{
    CKPT_REQUIRE(variable);
    CKPT_REQUIRE(out);
    ckpt__member *part;
    CKPT_TRY(ckpt__variable_member(variable, index, &part));
    return CKPT_EXPORT(ckpt_component, out, &part->component);
}

void *ckpt_variable_data(const ckpt_variable *variable, size_t index)
{
    ckpt__member *part;
    return variable && ckpt__variable_member(variable, index, &part) == CKPT_OK ? part->value.data
                                                                                : NULL;
}

int ckpt_variable_tensor(const ckpt_variable *variable, size_t index, ckpt_tensor *out)
{
    CKPT_REQUIRE(variable);
    CKPT_REQUIRE(out);
    ckpt__member *part;
    CKPT_TRY(ckpt__variable_member(variable, index, &part));
    if (part->value.read)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "%s: it is not in host memory", variable->name);
    ckpt_tensor tensor = ckpt__value_tensor(&part->value);
    return CKPT_EXPORT(ckpt_tensor, out, &tensor);
}

void ckpt__variable_take_turn(ckpt_variable *variable)
{
    if (variable->kind == CKPT_PLAIN)
        pthread_mutex_lock(&variable->turn);
}

void ckpt__variable_end_turn(ckpt_variable *variable)
{
    if (variable->kind == CKPT_PLAIN)
        pthread_mutex_unlock(&variable->turn);
}

int ckpt__variable_check_reach(const ckpt_variable *variable, const ckpt_devices *run)
{
    const ckpt_devices *devices = variable->devices;
    if (devices == run || !ckpt__devices_are_spread(devices))
        return CKPT_OK;
    for (size_t i = 0; i < (variable->kind == CKPT_PLAIN ? 1 : devices->count); i++) {
        const ckpt__placement *place = &devices->replicas[i];
        if (run->group == devices->group ? !run->slot_counts[place->rank]
                                         : !ckpt__replica_is_local(devices, i))
            return ckpt__fail(CKPT_ERR_STATE,
                              "it has a component on %s, whose process has no replica in this run",
                              place->name);
    }
    return CKPT_OK;
}

uint32_t ckpt__variable_digest(const ckpt_variable *variable)
{
    uint32_t digest =
        ckpt__digest_shape(0, ckpt_variable_rank(variable), ckpt_variable_shape(variable));
    for (const char *c = variable->name; *c; c++)
        if (*c != '_' && (*c < '0' || *c > '9'))
            digest = ckpt__digest(digest, (unsigned char)*c);
    return digest;
}
