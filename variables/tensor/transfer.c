#include "variables/tensor/transfer.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/types.h"

#include <string.h>

/* Points `*out` at the elements, where they are or in `buffer`. */
static int fetch(const ckpt__value *value, uint64_t start, size_t count, char *buffer, char **out)
{
    if ((*out = ckpt__value_at(value, start)))
        return CKPT_OK;
    *out = buffer;
    return ckpt__value_get(value, start, count, buffer);
}

static int apply_block(const ckpt__transfer *transfer, uint64_t start, size_t count,
                       const char *operand)
{
    _Alignas(64) char buffer[CKPT__BLOCK_BYTES];
    for (size_t i = 0; i < transfer->targets.count; i++) {
        const ckpt__value *target = ckpt__values_at(transfer->targets, i);
        if (target->dtype == CKPT_DTYPE_NONE)
            continue;
        char *changed = NULL;
        if (transfer->operation != CKPT__ASSIGN) {
            CKPT_TRY(fetch(target, start, count, buffer, &changed));
            (transfer->operation == CKPT__ADD ? ckpt__add : ckpt__subtract)(
                transfer->dtype, changed, changed, operand, count);
        }
        CKPT_TRY(ckpt__value_put(target, start, count, changed ? changed : operand));
    }
    return CKPT_OK;
}

static size_t block_length(const ckpt__transfer *transfer, uint64_t left)
{
    return CKPT_MIN(left, CKPT__BLOCK_BYTES / ckpt_dtype_size(transfer->dtype));
}

int ckpt__transfer_apply(const ckpt__transfer *transfer, uint64_t start, uint64_t count,
                         const char *aggregate)
{
    size_t size = ckpt_dtype_size(transfer->dtype);
    for (uint64_t at = 0; at < count; at += block_length(transfer, count - at))
        CKPT_TRY(apply_block(transfer, start + at, block_length(transfer, count - at),
                             aggregate + at * size));
    return CKPT_OK;
}

static size_t addends(const ckpt__transfer *transfer)
{
    bool adds =
        transfer->aggregation == CKPT_AGGREGATE_SUM || transfer->aggregation == CKPT_AGGREGATE_MEAN;
    return adds ? transfer->sources.count : 1;
}

static int transfer_block(const ckpt__transfer *transfer, uint64_t start, size_t count)
{
    _Alignas(64) char total[CKPT__BLOCK_BYTES], spare[CKPT__BLOCK_BYTES];
    char *aggregate, *next;
    CKPT_TRY(fetch(transfer->sources.first, start, count, total, &aggregate));
    for (size_t i = 1; i < addends(transfer); i++) {
        CKPT_TRY(fetch(ckpt__values_at(transfer->sources, i), start, count, spare, &next));
        ckpt__add(transfer->dtype, total, aggregate, next, count);
        aggregate = total;
    }
    if (transfer->aggregation == CKPT_AGGREGATE_MEAN && transfer->sources.count > 1)
        ckpt__divide(transfer->dtype, total, transfer->sources.count, count);
    /* The source may be one of the targets, and the others need it as it was. */
    if (aggregate != total && transfer->targets.count > 1 && transfer->operation != CKPT__ASSIGN)
        aggregate = memcpy(total, aggregate, count * ckpt_dtype_size(transfer->dtype));
    return apply_block(transfer, start, count, aggregate);
}

int ckpt__transfer_range(const ckpt__transfer *transfer, uint64_t start, uint64_t end)
{
    const ckpt__value *source = transfer->sources.first, *target = transfer->targets.first;
    if (start == end)
        return CKPT_OK;
    if (transfer->operation == CKPT__ASSIGN && addends(transfer) == 1 &&
        transfer->targets.count == 1 && target->dtype != CKPT_DTYPE_NONE) {
        if (ckpt__value_at(source, start))
            return ckpt__value_put(target, start, end - start, ckpt__value_at(source, start));
        if (ckpt__value_at(target, start))
            return ckpt__value_get(source, start, end - start, ckpt__value_at(target, start));
    }
    for (uint64_t at = start; at < end; at += block_length(transfer, end - at))
        CKPT_TRY(transfer_block(transfer, at, block_length(transfer, end - at)));
    return CKPT_OK;
}

int ckpt__value_update(const ckpt__value *target, ckpt__operation operation,
                       const ckpt__value *source)
{
    ckpt__transfer transfer = {.dtype = target->dtype,
                               .count = target->count,
                               .sources = ckpt__one_value(source),
                               .targets = ckpt__one_value(target),
                               .operation = operation};
    return ckpt__transfer_range(&transfer, 0, transfer.count);
}

int ckpt__check_reduction(ckpt_aggregation aggregation, ckpt_dtype dtype)
{
    if (aggregation == CKPT_AGGREGATE_NONE)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "values cannot be reduced with the aggregation none");
    return ckpt__check_types(CKPT_SYNC_ON_READ, aggregation, dtype);
}
