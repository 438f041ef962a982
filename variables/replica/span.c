/* Joining the devices of all ranks into one list. */
#include "variables/device/device_name.h"
#include "variables/device/devices.h"
#include "variables/group/group.h"
#include "variables/replica/exchange.h"

/* The list travels as a rank and a name for each replica. */
struct spanning {
    ckpt_group *group;
    const ckpt_devices *local;
    ckpt__buffer list;
    ckpt__rank_messages parts;
    ckpt__cursor unread;
    size_t slot;
};

static int describe_mine(struct spanning *spanning)
{
    if (!spanning->local)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "ckpt_devices_span: `local` is NULL");
    if (ckpt__devices_are_spread(spanning->local))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the device list already spans processes");
    uint32_t rank = ckpt_group_rank(spanning->group);
    for (size_t i = 0; i < spanning->local->count; i++) {
        ckpt__device device;
        CKPT_TRY(ckpt__device_parse(spanning->local->replicas[i].name, &device));
        ckpt__device_set_rank(&device, rank, ckpt_group_size(spanning->group));
        ckpt__put_varint(&spanning->list, rank);
        ckpt__put_text(&spanning->list, ckpt__device_text(&device).text);
    }
    return CKPT_OK;
}

static int describe_next(void *context, size_t replica, ckpt__placement *out)
{
    struct spanning *spanning = context;
    out->rank = (uint32_t)ckpt__take_varint(&spanning->unread);
    out->name = ckpt__take_text(&spanning->unread);
    bool is_mine = out->rank == ckpt_group_rank(spanning->group);
    if (out->rank >= ckpt_group_size(spanning->group) ||
        (is_mine && spanning->slot == spanning->local->count))
        return ckpt__fail(CKPT_ERR_CONFLICT, "the ranks disagree on who has replica %zu", replica);
    if (is_mine)
        out->alias = spanning->local->replicas[spanning->slot++].name;
    return CKPT_OK;
}

static int make_list(struct spanning *spanning, ckpt_devices **out)
{
    size_t count = 0;
    spanning->unread = ckpt__cursor_over(spanning->list.items, spanning->list.count);
    for (ckpt__cursor all = spanning->unread; all.left > 0 && !all.overrun; count++) {
        ckpt__take_varint(&all);
        ckpt__take_text(&all);
    }
    CKPT_TRY(ckpt__devices_make(spanning->group, count, describe_next, spanning, out));
    return ckpt__exchange_prepare(*out);
}

static int span(struct spanning *spanning, int status, ckpt_devices **out)
{
    ckpt_group *group = spanning->group;
    status = status == CKPT_OK ? describe_mine(spanning) : status;
    CKPT_TRY(ckpt__group_gather(group, status, &spanning->list, &spanning->parts));
    ckpt__put(&spanning->list, spanning->parts.bytes.items, spanning->parts.bytes.count);
    CKPT_TRY(ckpt__group_broadcast(group, CKPT_OK, &spanning->list));
    return ckpt_group_agree(group, make_list(spanning, out));
}

int ckpt_devices_span(ckpt_group *group, const ckpt_devices *local, ckpt_devices **out)
{
    struct spanning spanning = {.group = group, .local = local};
    ckpt_devices *devices = NULL;
    int status =
        out ? CKPT_OK : ckpt__fail(CKPT_ERR_ARGUMENT, "%s: `out` is NULL", CKPT_FUNCTION_NAME);
    status = span(&spanning, status, &devices);
    ckpt__buffer_clear(&spanning.list);
    ckpt__rank_messages_clear(&spanning.parts);
    if (status != CKPT_OK)
        ckpt_devices_free(devices);
    if (out)
        *out = status == CKPT_OK ? devices : NULL;
    return status;
}
