#include "variables/replica/exchange.h"

#include "base/arithmetic.h"
#include "variables/group/group.h"

#include <string.h>

enum {
    USUAL_FREIGHT = 2 << 20,
    SMALLEST_SLICE = 4096,
    SMALL_SUM = 64 << 10 /* up to this many bytes from all ranks, one collective beats two */
};

struct exchange {
    const ckpt_devices *devices;
    const ckpt_group_spec *transport;
    ckpt__bulk_buffers *bulk;
    const ckpt__transfer *transfer;
    size_t element;     /* its size */
    ckpt__error *error; /* a callback's failure, which must not keep this rank from the others */
};

int ckpt__exchange_prepare(const ckpt_devices *devices)
{
    if (!ckpt__devices_are_spread(devices))
        return CKPT_OK;
    size_t size = ckpt_group_size(devices->group) * devices->most_slots * SMALLEST_SLICE;
    return ckpt__group_reserve_bulk(devices->group, CKPT_MAX(size, USUAL_FREIGHT));
}

static int all_gather(const struct exchange *exchange, size_t size)
{
    const ckpt_group_spec *transport = exchange->transport;
    return ckpt__group_transported(
        exchange->devices->group,
        CKPT_CALLBACK("the transport",
                      transport->all_gather(transport->context, exchange->bulk->sent,
                                            exchange->bulk->received, size, transport->timeout)));
}

static int all_to_all(const struct exchange *exchange, size_t size)
{
    const ckpt_group_spec *transport = exchange->transport;
    return ckpt__group_transported(
        exchange->devices->group,
        CKPT_CALLBACK("the transport",
                      transport->all_to_all(transport->context, exchange->bulk->sent,
                                            exchange->bulk->received, size, transport->timeout)));
}

/* The bytes go to rank 0, which deals out slices for all to gather. So no rank moves them more than
 * three times, however many ranks there are. */
static int broadcast_by_slices(const struct exchange *exchange, uint32_t root, size_t size)
{
    const ckpt_group_spec *transport = exchange->transport;
    ckpt__bulk_buffers *bulk = exchange->bulk;
    ckpt_group *group = exchange->devices->group;
    char *parts = transport->rank == 0 ? bulk->received : NULL;
    const uint64_t *sizes = parts ? bulk->sizes : NULL;
    for (uint32_t rank = 0; rank < transport->size; rank++)
        bulk->sizes[rank] = rank == root ? size : 0;
    CKPT_TRY(ckpt__group_transported(
        group, CKPT_CALLBACK("the transport", transport->gather(transport->context, bulk->sent,
                                                                bulk->sizes[transport->rank], parts,
                                                                sizes, transport->timeout))));
    size_t slice = (size + transport->size - 1) / transport->size;
    for (uint32_t rank = 0; rank < transport->size; rank++)
        bulk->sizes[rank] = slice;
    CKPT_TRY(ckpt__group_transported(
        group,
        CKPT_CALLBACK("the transport", transport->scatter(transport->context, parts, sizes,
                                                          bulk->sent, slice, transport->timeout))));
    return all_gather(exchange, slice);
}

static void get(const struct exchange *exchange, size_t source, uint64_t start, size_t count,
                char *to)
{
    const ckpt__value *value = ckpt__values_at(exchange->transfer->sources, source);
    ckpt__error_keep(exchange->error, ckpt__value_get(value, start, count, to));
}

static void apply(const struct exchange *exchange, uint64_t start, size_t count, const char *from)
{
    ckpt__error_keep(exchange->error, ckpt__transfer_apply(exchange->transfer, start, count, from));
}

static int broadcast(const struct exchange *exchange, uint32_t root)
{
    const ckpt_group_spec *transport = exchange->transport;
    ckpt__bulk_buffers *bulk = exchange->bulk;
    size_t most = bulk->size / transport->size / exchange->element * transport->size;
    for (uint64_t at = 0; at < exchange->transfer->count; at += most) {
        size_t count = CKPT_MIN(exchange->transfer->count - at, most),
               size = count * exchange->element;
        if (transport->rank == root)
            get(exchange, 0, at, count, bulk->sent);
        if (transport->broadcast)
            CKPT_TRY(ckpt__group_transported(
                exchange->devices->group,
                CKPT_CALLBACK("the transport",
                              transport->broadcast(transport->context, bulk->sent, size, root,
                                                   transport->timeout))));
        else
            CKPT_TRY(broadcast_by_slices(exchange, root, size));
        apply(exchange, at, count, transport->broadcast ? bulk->sent : bulk->received);
    }
    return CKPT_OK;
}

/* What one rank sends another is a parcel: for each slot, a slice of `length` elements. */
static size_t parcel_size(const struct exchange *exchange, size_t length)
{
    return exchange->devices->most_slots * length * exchange->element;
}

/* Slices at the end are short or empty. */
static size_t slice_count(const struct exchange *exchange, uint64_t start, size_t length)
{
    uint64_t total = exchange->transfer->count;
    return start < total ? CKPT_MIN(total - start, length) : 0;
}

static void pack_parcel(const struct exchange *exchange, uint64_t start, size_t length,
                        size_t number)
{
    char *parcel = exchange->bulk->sent + number * parcel_size(exchange, length);
    for (size_t slot = 0; slot < exchange->transfer->sources.count; slot++)
        get(exchange, slot, start, slice_count(exchange, start, length),
            parcel + slot * length * exchange->element);
}

/* Adds up the parcels that were received, in replica order, into what is sent next. */
static void add_parcels(const struct exchange *exchange, size_t length, size_t count)
{
    const ckpt_devices *devices = exchange->devices;
    ckpt_dtype dtype = exchange->transfer->dtype;
    char *total = exchange->bulk->sent;
    const char *so_far = NULL;
    for (size_t replica = 0; replica < devices->count; replica++) {
        const ckpt__placement *place = &devices->replicas[replica];
        const char *slice = exchange->bulk->received + place->rank * parcel_size(exchange, length) +
                            place->slot * length * exchange->element;
        if (so_far)
            ckpt__add(dtype, total, so_far, slice, count);
        else if (devices->count == 1)
            memcpy(total, slice, count * exchange->element);
        so_far = so_far ? total : slice;
    }
    if (exchange->transfer->aggregation == CKPT_AGGREGATE_MEAN)
        ckpt__divide(dtype, total, devices->count, count);
}

/* Every rank gets all the values, and adds them up. */
static int sum_everywhere(const struct exchange *exchange, size_t longest)
{
    for (uint64_t at = 0; at < exchange->transfer->count; at += longest) {
        size_t length = slice_count(exchange, at, longest);
        pack_parcel(exchange, at, length, 0);
        CKPT_TRY(all_gather(exchange, parcel_size(exchange, length)));
        add_parcels(exchange, length, length);
        apply(exchange, at, length, exchange->bulk->sent);
    }
    return CKPT_OK;
}

/* Each rank adds up one slice of all the values, and then they gather the slices. */
static int sum_by_slices(const struct exchange *exchange, size_t longest)
{
    size_t ranks = exchange->transport->size, mine = exchange->transport->rank;
    for (uint64_t at = 0; at < exchange->transfer->count; at += ranks * longest) {
        size_t count = slice_count(exchange, at, ranks * longest),
               length = (count + ranks - 1) / ranks;
        for (size_t rank = 0; rank < ranks; rank++)
            pack_parcel(exchange, at + rank * length, length, rank);
        CKPT_TRY(all_to_all(exchange, parcel_size(exchange, length)));
        add_parcels(exchange, length, slice_count(exchange, at + mine * length, length));
        CKPT_TRY(all_gather(exchange, length * exchange->element));
        apply(exchange, at, count, exchange->bulk->received);
    }
    return CKPT_OK;
}

static int sum(const struct exchange *exchange)
{
    size_t each = exchange->transport->size * parcel_size(exchange, 1);
    size_t longest = exchange->bulk->size / each;
    if (exchange->transport->all_to_all && exchange->transfer->count > SMALL_SUM / each)
        return sum_by_slices(exchange, longest);
    return sum_everywhere(exchange, longest);
}

static int carry_out(const ckpt_devices *devices, const ckpt__call_signature *signature,
                     const ckpt__transfer *transfer)
{
    ckpt__error error;
    error.status = CKPT_OK;
    struct exchange exchange = {
        devices,  ckpt__group_transport(devices->group), ckpt__group_bulk(devices->group),
        transfer, ckpt_dtype_size(transfer->dtype),      &error};
    if (signature->aggregation == CKPT_AGGREGATE_FIRST)
        CKPT_TRY(broadcast(&exchange, signature->root));
    else if (signature->aggregation != CKPT_AGGREGATE_NONE)
        CKPT_TRY(sum(&exchange));
    return ckpt__error_raise(&error);
}

static int begin(const ckpt_devices *devices, int status, ckpt__call_signature *signature,
                 const ckpt__transfer *transfer)
{
    signature->dtype = (uint8_t)transfer->dtype;
    signature->aggregation = (uint8_t)transfer->aggregation;
    signature->count = transfer->count;
    signature->list = devices->digest;
    return ckpt__group_meet(devices->group, status, signature);
}

int ckpt__exchange(const ckpt_devices *devices, ckpt__call_signature signature,
                   const ckpt__transfer *transfer)
{
    CKPT_TRY(begin(devices, CKPT_OK, &signature, transfer));
    return carry_out(devices, &signature, transfer);
}

int ckpt__exchange_confirmed(const ckpt_devices *devices, int status,
                             ckpt__call_signature signature, const ckpt__transfer *transfer)
{
    CKPT_TRY(begin(devices, status, &signature, transfer));
    status = carry_out(devices, &signature, transfer);
    if (status == CKPT_ERR_OUTCOME_UNKNOWN && ckpt__group_run_is_over(devices->group))
        return status;
    return ckpt__group_meet(devices->group, status,
                            &(ckpt__call_signature){.call = signature.call});
}

int ckpt__exchange_follow(const ckpt_devices *devices)
{
    int status = CKPT_OK;
    /* A merge function may get over a failure, so only the end of the run ends this. */
    do {
        ckpt__call_signature signature = {.call = CKPT__CALL_IDLE, .list = devices->digest};
        status = ckpt__group_meet(devices->group, CKPT_OK, &signature);
        ckpt__transfer nothing = {.dtype = signature.dtype,
                                  .count = signature.count,
                                  .aggregation = signature.aggregation};
        if (status == CKPT_OK)
            status = carry_out(devices, &signature, &nothing);
    } while (!ckpt__group_run_is_over(devices->group));
    return status;
}
