/* From a spec to a variable, by way of the scope and the run that the thread is in. */
#include "base/text.h"
#include "base/types.h"
#include "variables/replica/launch.h"
#include "variables/variable/scope.h"
#include "variables/variable/variable.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    TRAINING_FLAGS = CKPT_VARIABLE_TRAINABLE | CKPT_VARIABLE_NOT_TRAINABLE,
    KNOWN_FLAGS = CKPT_VARIABLE_RESIZABLE | CKPT_VARIABLE_READ_ONLY | CKPT_VARIABLE_REUSE |
                  CKPT_VARIABLE_FROZEN | TRAINING_FLAGS
};

struct request {
    ckpt_variable_spec spec;
    ckpt__fill_fn fill;
    ckpt__keep_fn keep;
    void *context;
    bool *filled; /* once the variable is made: for each component, whether a restore gave it a
                     value */
};

static int settle_kind(ckpt_variable_spec *spec)
{
    ckpt_synchronization wish = spec->synchronization;
    if (wish == CKPT_SYNCHRONIZE_AUTO)
        return CKPT_OK;
    if (wish == CKPT_SYNCHRONIZE_NONE)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the synchronization none is refused; for independent "
                                             "components, use the kind per_replica");
    if (wish != CKPT_SYNCHRONIZE_ON_WRITE && wish != CKPT_SYNCHRONIZE_ON_READ)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "unknown synchronization %d", (int)wish);
    ckpt_kind kind = wish == CKPT_SYNCHRONIZE_ON_WRITE ? CKPT_MIRRORED : CKPT_SYNC_ON_READ;
    if (spec->kind != CKPT_PLAIN && spec->kind != kind)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the synchronization means %s, but the kind is %s",
                          ckpt_kind_name(kind), ckpt_kind_name(spec->kind));
    spec->kind = kind;
    return CKPT_OK;
}

static int settle_spec(ckpt_variable_spec *spec)
{
    CKPT_TRY(ckpt__check_types(spec->kind, spec->aggregation, spec->dtype));
    CKPT_TRY(settle_kind(spec));
    CKPT_TRY(ckpt__check_flags(spec->flags, KNOWN_FLAGS, "ckpt_variable_spec"));
    CKPT_TRY(ckpt__check_reserved(spec->reserved, "ckpt_variable_spec"));
    if ((spec->flags & TRAINING_FLAGS) == TRAINING_FLAGS)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it cannot be both trainable and not");
    if (spec->flags & CKPT_VARIABLE_FROZEN && spec->flags & CKPT_VARIABLE_TRAINABLE)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it cannot be both trainable and frozen");
    if (spec->flags & CKPT_VARIABLE_RESIZABLE &&
        (spec->kind == CKPT_SHARDED || spec->kind == CKPT_SYNC_ON_READ))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a %s variable cannot be resizable",
                          ckpt_kind_name(spec->kind));
    return ckpt__shape_check(spec->rank, spec->shape, ckpt_dtype_size(spec->dtype), NULL);
}

static int settle(ckpt_variable_spec *spec, const char *name)
{
    if (!spec->name)
        spec->name = name ? name : "Variable";
    CKPT_TRY(ckpt__check_name(spec->name));
    return ckpt__prefix_error(settle_spec(spec), "%s", spec->name);
}

static int lay_out(ckpt_variable *variable, const ckpt_variable_spec *spec, const char *name)
{
    for (size_t i = 0; i < spec->rank; i++)
        variable->shape[i] = spec->shape[i];
    ckpt__recursive_mutex_init(&variable->turn);
    CKPT_TRY(ckpt__prefix_error(ckpt__copy_text(&variable->name, name), "%s", name));
    return ckpt__prefix_error(ckpt__variable_add_parts(variable, spec), "%s", name);
}

/* Hands over a variable if all went well, and otherwise undoes it. */
static int conclude(int status, ckpt_variable *variable, ckpt_variable **out)
{
    if (status != CKPT_OK)
        ckpt_variable_free(variable);
    *out = status == CKPT_OK ? variable : NULL;
    return status;
}

int ckpt__variable_make(const ckpt_variable_spec *spec, const char *name, ckpt_variable **out)
{
    ckpt_variable *variable = ckpt__calloc(1, sizeof *variable + spec->rank * sizeof(int64_t));
    if (!variable) {
        ckpt__prefix_error(CKPT_ERR_MEMORY, "%s", name);
        return CKPT_ERR_MEMORY;
    }
    *variable = (ckpt_variable){.references = 1,
                                .kind = spec->kind,
                                .aggregation = spec->aggregation,
                                .dtype = spec->dtype,
                                .flags = spec->flags & ~(uint32_t)CKPT_VARIABLE_REUSE,
                                .devices = ckpt__devices_retain(spec->devices),
                                .constraint = spec->constraint,
                                .constraint_context = spec->constraint_context,
                                .rank = spec->rank};
    return conclude(lay_out(variable, spec, name), variable, out);
}

int ckpt__variable_copy_of(const ckpt__value *value, ckpt_devices *devices, const char *name,
                           ckpt_variable **out)
{
    ckpt_variable_spec spec = {.dtype = value->dtype,
                               .flags = CKPT_VARIABLE_NOT_TRAINABLE,
                               .rank = (uint32_t)value->rank,
                               .shape = value->shape,
                               .devices = devices};
    ckpt_variable *copy;
    CKPT_TRY(ckpt__variable_make(&spec, name, &copy));
    return conclude(ckpt__value_update(&copy->parts->value, CKPT__ASSIGN, value), copy, out);
}

static int check_array(const ckpt_tensor *array, size_t size)
{
    uint64_t bytes =
        ckpt__shape_elements(array->rank, array->shape) * ckpt_dtype_size(array->dtype);
    if (bytes != size)
        return ckpt__fail(CKPT_ERR_SHAPE, "%s %s takes %" PRIu64 " bytes, but the array has %zu",
                          ckpt_dtype_name(array->dtype),
                          ckpt__shape_text(array->rank, array->shape).text, bytes, size);
    if (size > 0 && !array->data)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the array's `data` is NULL");
    return CKPT_OK;
}

int ckpt__variable_borrow(const char *name, const ckpt_tensor *array, size_t size,
                          ckpt_variable **out)
{
    ckpt_variable_spec spec = {.dtype = array->dtype,
                               .rank = array->rank,
                               .shape = array->shape,
                               .components = &CKPT_COMPONENT(.data = array->data),
                               .component_count = 1};
    CKPT_TRY(settle(&spec, name));
    CKPT_TRY(ckpt__prefix_error(check_array(array, size), "%s", name));
    return ckpt__variable_make(&spec, name, out);
}

static int give_first_values(ckpt_variable *variable, struct request *request)
{
    CKPT_TRY(ckpt__prefix_error(CKPT_ALLOC(request->filled, variable->part_count), "%s",
                                variable->name));
    if (request->fill)
        CKPT_TRY(request->fill(request->context, variable, request->filled));
    return ckpt__prefix_error(
        ckpt__variable_initialize(variable, request->spec.initializer, request->filled), "%s",
        variable->name);
}

static int make_in(ckpt_scope *scope, const char *path, struct request *request,
                   ckpt_variable **out)
{
    const ckpt__launch *launch = ckpt__here()->launch;
    ckpt_variable_spec spec = request->spec;
    if (!spec.devices)
        spec.devices = ckpt__scope_place(scope, spec.kind);
    if (!spec.devices && launch && spec.kind != CKPT_PLAIN)
        spec.devices = launch->devices;
    ckpt_variable *variable;
    CKPT_TRY(ckpt__variable_make(&spec, path, &variable));
    int status = give_first_values(variable, request);
    if (status == CKPT_OK && scope)
        status = ckpt__scope_add(scope, variable, request->filled);
    return conclude(status, variable, out);
}

struct description {
    char text[sizeof(ckpt__shape_string) + 64];
};

static struct description describe(const ckpt_variable_spec *spec)
{
    struct description out;
    snprintf(out.text, sizeof out.text, "%s %s %s (aggregation %s)", ckpt_kind_name(spec->kind),
             ckpt_dtype_name(spec->dtype), ckpt__shape_text(spec->rank, spec->shape).text,
             ckpt_aggregation_name(spec->aggregation));
    return out;
}

/* Gives out a variable that exists, if it is what was asked for. */
static int share(ckpt_variable *variable, const ckpt_variable_spec *wanted, ckpt_variable **out)
{
    ckpt_variable_spec has = {.kind = variable->kind,
                              .aggregation = variable->aggregation,
                              .dtype = variable->dtype,
                              .rank = (uint32_t)variable->rank,
                              .shape = variable->shape};
    if (has.kind != wanted->kind || has.aggregation != wanted->aggregation ||
        has.dtype != wanted->dtype ||
        !ckpt__shape_equal(has.rank, has.shape, wanted->rank, wanted->shape))
        return ckpt__fail(CKPT_ERR_CONFLICT, "'%s' was asked for as %s, but '%s' was made as %s",
                          wanted->name, describe(wanted).text, variable->name, describe(&has).text);
    *out = ckpt__variable_retain(variable);
    return CKPT_OK;
}

static int get_or_make_in(ckpt_scope *scope, const char *path, struct request *request,
                          ckpt_variable **out)
{
    if (!(request->spec.flags & CKPT_VARIABLE_REUSE))
        return make_in(scope, path, request, out);
    if (!scope)
        return ckpt__fail(CKPT_ERR_STATE, "%s: there is no scope to reuse it from", path);
    ckpt__scope_lock(scope);
    ckpt_variable *found = ckpt_scope_find(scope, path);
    int status = found ? share(found, &request->spec, out) : make_in(scope, path, request, out);
    ckpt__scope_unlock(scope);
    return status;
}

static int make_at_path(ckpt_scope *scope, struct request *request, ckpt_variable **out)
{
    const ckpt__frame *frame = ckpt__here()->frame;
    if (!frame)
        return get_or_make_in(scope, request->spec.name, request, out);
    char *path;
    CKPT_TRY(ckpt__format(&path, "%s%s", frame->path, request->spec.name));
    int status = ckpt__check_name(path);
    if (status == CKPT_OK)
        status = get_or_make_in(scope, path, request, out);
    free(path);
    return status;
}

/* `initializer` comes back as this replica's, at our own size. */
static int describe_creation(const struct request *request, ckpt_initializer *initializer,
                             ckpt__creation *out)
{
    CKPT_TRY(CKPT_IMPORT(ckpt_initializer, initializer, request->spec.initializer));
    bool calls = initializer->kind == CKPT_INIT_CALLBACK;
    *out = (ckpt__creation){.restored = request->filled,
                            .callback = calls ? initializer->callback : NULL,
                            .context = initializer->context};
    return CKPT_OK;
}

/* A replica's component of a new per-replica variable follows the replica's own initializer. */
static int initialize_own_part(const struct request *request, const ckpt__creation *made)
{
    const ckpt_variable *variable = made->variable;
    if (variable->kind != CKPT_PER_REPLICA || !made->restored || !request->spec.initializer ||
        ckpt__current_replica(variable->devices) == CKPT__NONE)
        return CKPT_OK;
    ckpt_initializer initializer;
    ckpt__creation asked;
    ckpt__members own;
    CKPT_TRY(describe_creation(request, &initializer, &asked));
    CKPT_TRY(ckpt__variable_current(variable, &own));
    bool was_called =
        asked.callback && asked.callback == made->callback && asked.context == made->context;
    if (was_called || own.count == 0 || made->restored[own.items - variable->parts])
        return CKPT_OK;
    return ckpt__member_initialize(variable, own.items, &initializer);
}

/* In a replica other than the first of its process. */
static int join_creation(const struct request *request, ckpt_variable **out)
{
    const ckpt__context *here = ckpt__here();
    ckpt__creation made;
    ckpt_variable *variable;
    CKPT_TRY(ckpt__shared_creations_take(here->launch->creations, here->slot, request->spec.name,
                                         &made));
    CKPT_TRY(share(made.variable, &request->spec, &variable));
    int status = ckpt__prefix_error(initialize_own_part(request, &made), "%s", variable->name);
    return conclude(status, variable, out);
}

static int offer(const struct request *request, ckpt_variable *variable)
{
    ckpt_initializer initializer;
    ckpt__creation made;
    CKPT_TRY(describe_creation(request, &initializer, &made));
    made.variable = variable;
    return ckpt__shared_creations_offer(ckpt__here()->launch->creations, request->spec.name, made);
}

static int create(struct request *request, ckpt_variable **out)
{
    const ckpt__context *here = ckpt__here();
    ckpt_scope *scope = here->frame ? here->frame->scope : NULL;
    ckpt_variable *variable;
    if (here->slot > 0)
        return join_creation(request, out);
    if (!scope && here->launch)
        CKPT_TRY(ckpt__shared_creations_scope(here->launch->creations, &scope));
    CKPT_TRY(make_at_path(scope, request, &variable));
    int status = request->keep ? request->keep(request->context, variable) : CKPT_OK;
    if (status == CKPT_OK && here->launch && ckpt_devices_local_count(here->devices) > 1)
        status = ckpt__prefix_error(offer(request, variable), "%s", variable->name);
    return conclude(status, variable, out);
}

int ckpt__variable_create(const ckpt_variable_spec *spec, const char *name, ckpt__fill_fn fill,
                          ckpt__keep_fn keep, void *context, ckpt_variable **out)
{
    struct request request = {.fill = fill, .keep = keep, .context = context};
    *out = NULL;
    CKPT_TRY(ckpt__prefix_error(CKPT_IMPORT(ckpt_variable_spec, &request.spec, spec), "%s",
                                name ? name : "a new variable"));
    CKPT_TRY(settle(&request.spec, name));
    int status = create(&request, out);
    free(request.filled);
    return status;
}

int ckpt_variable_new(const ckpt_variable_spec *spec, ckpt_variable **out)
{
    CKPT_REQUIRE(spec);
    CKPT_REQUIRE(out);
    return ckpt__variable_create(spec, NULL, NULL, NULL, NULL, out);
}

int ckpt__variable_make_own(const ckpt_variable_spec *spec, ckpt__fill_fn fill, void *context,
                            ckpt_variable **out)
{
    struct request request = {.spec = *spec, .fill = fill, .context = context};
    const ckpt__frame *frame = ckpt__here()->frame;
    *out = NULL;
    CKPT_TRY(settle(&request.spec, NULL));
    int status = spec->name ? make_at_path(frame ? frame->scope : NULL, &request, out)
                            : make_in(NULL, request.spec.name, &request, out);
    free(request.filled);
    return status;
}
