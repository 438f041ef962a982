/* Moving byte strings between the ranks of a group. */
#include "variables/group/group_inside.h"

#include <string.h>

int ckpt__rank_messages_end(ckpt__rank_messages *parts)
{
    CKPT_TRY(parts->bytes.status);
    return CKPT_PUSH(&parts->ends, parts->bytes.count);
}

ckpt__cursor ckpt__rank_messages_at(const ckpt__rank_messages *parts, size_t rank)
{
    uint64_t start = rank ? parts->ends.items[rank - 1] : 0, size = parts->ends.items[rank] - start;
    return ckpt__cursor_over(size ? parts->bytes.items + start : NULL, size);
}

void ckpt__rank_messages_clear(ckpt__rank_messages *parts)
{
    ckpt__buffer_clear(&parts->bytes);
    CKPT_CLEAR(&parts->ends);
}

/* Gives up memory that a transport which failed may still be using. */
static int abandon_if_failed(ckpt_group *group, int status, ckpt__buffer *a, ckpt__buffer *b)
{
    if (status != CKPT_OK) {
        group->abandoned[0] = a->items;
        group->abandoned[1] = b->items;
        *a = *b = (ckpt__buffer){0};
    }
    return status;
}

static int make_room(ckpt__buffer *buffer, uint64_t size)
{
    ckpt__buffer_clear(buffer);
    CKPT_TRY(CKPT_RESERVE(buffer, size));
    buffer->count = size;
    return CKPT_OK;
}

static void move_buffer(ckpt__buffer *to, ckpt__buffer *from)
{
    ckpt__buffer_clear(to);
    *to = *from;
    *from = (ckpt__buffer){0};
}

int ckpt__group_all_gather(ckpt_group *group, int status, const void *mine, void *all, size_t size)
{
    if (ckpt__group_is_alone(group)) {
        if (status == CKPT_OK)
            memcpy(all, mine, size);
        return status;
    }
    ckpt__buffer copy = {0};
    size_t total = size * group->spec.size;
    status = ckpt__group_greet(group, CKPT__THEN_ALL_GATHER,
                               status == CKPT_OK ? make_room(&copy, total + size) : status, size);
    if (status == CKPT_OK && copy.items) {
        memcpy(copy.items + total, mine, size);
        status = abandon_if_failed(
            group, ckpt__group_swap(group, copy.items + total, copy.items, size), &copy, &copy);
        if (status == CKPT_OK)
            memcpy(all, copy.items, total);
    }
    ckpt__buffer_clear(&copy);
    return status;
}

static int make_room_for_parts(const ckpt_group *group, ckpt__rank_messages *all)
{
    uint64_t total = 0;
    for (uint32_t rank = 0; rank < group->spec.size; rank++)
        CKPT_TRY(CKPT_PUSH(&all->ends, total += group->mail->sizes[rank]));
    return make_room(&all->bytes, total);
}

static void note_sizes(ckpt_group *group, const ckpt__rank_messages *all)
{
    for (size_t rank = 0; rank < all->ends.count; rank++)
        group->mail->sizes[rank] = ckpt__rank_messages_at(all, rank).left;
}

static int gather(ckpt_group *group, int status, ckpt__buffer *mine, ckpt__rank_messages *all)
{
    const ckpt_group_spec *spec = &group->spec;
    CKPT_TRY(ckpt__group_greet(group, CKPT__THEN_GATHER, status, mine->count));
    CKPT_TRY(ckpt__group_greet(group, CKPT__THEN_GATHER,
                               spec->rank == 0 ? make_room_for_parts(group, all) : CKPT_OK, 0));
    note_sizes(group, all);
    status = CKPT_CALLBACK(
        "the transport", spec->gather(spec->context, mine->items, mine->count, all->bytes.items,
                                      spec->rank == 0 ? group->mail->sizes : NULL, spec->timeout));
    return abandon_if_failed(group, ckpt__group_transported(group, status), mine, &all->bytes);
}

int ckpt__group_gather(ckpt_group *group, int status, ckpt__buffer *mine, ckpt__rank_messages *all)
{
    ckpt__rank_messages_clear(all);
    status = status == CKPT_OK ? mine->status : status;
    if (!ckpt__group_is_alone(group)) {
        status = gather(group, status, mine, all);
    } else if (status == CKPT_OK) {
        move_buffer(&all->bytes, mine);
        status = ckpt__rank_messages_end(all);
    }
    ckpt__buffer_clear(mine);
    return status;
}

static int scatter(ckpt_group *group, int status, ckpt__rank_messages *all, ckpt__buffer *mine)
{
    const ckpt_group_spec *spec = &group->spec;
    struct mailbox *mail = group->mail;
    const uint64_t *sizes = spec->rank == 0 ? mail->sizes : NULL;
    CKPT_TRY(ckpt__group_greet(group, CKPT__THEN_SCATTER, status, sizeof mail->size));
    /* First each rank learns the size of its part. The letters have room for the list. */
    for (size_t rank = 0; rank < all->ends.count; rank++) {
        uint64_t size = ckpt__rank_messages_at(all, rank).left;
        memcpy(*mail->letters + rank * sizeof size, &size, sizeof size);
    }
    CKPT_TRY(ckpt__group_transported(
        group, CKPT_CALLBACK("the transport",
                             spec->scatter(spec->context, sizes ? mail->letters : NULL, sizes,
                                           &mail->size, sizeof mail->size, spec->timeout))));
    CKPT_TRY(ckpt__group_greet(group, CKPT__THEN_SCATTER, make_room(mine, mail->size), mail->size));
    status = CKPT_CALLBACK("the transport", spec->scatter(spec->context, all->bytes.items, sizes,
                                                          mine->items, mine->count, spec->timeout));
    return abandon_if_failed(group, ckpt__group_transported(group, status), mine, &all->bytes);
}

int ckpt__group_scatter(ckpt_group *group, int status, ckpt__rank_messages *all, ckpt__buffer *mine)
{
    status = status == CKPT_OK ? all->bytes.status : status;
    if (!ckpt__group_is_alone(group))
        status = scatter(group, status, all, mine);
    else if (status == CKPT_OK)
        move_buffer(mine, &all->bytes);
    ckpt__rank_messages_clear(all);
    return status;
}

int ckpt__group_broadcast(ckpt_group *group, int status, ckpt__buffer *message)
{
    status = status == CKPT_OK ? message->status : status;
    if (ckpt__group_is_alone(group))
        return status;
    ckpt__rank_messages all = {0};
    for (uint32_t i = 0; group->spec.rank == 0 && status == CKPT_OK && i < group->spec.size; i++) {
        ckpt__put(&all.bytes, message->items, message->count);
        status = ckpt__rank_messages_end(&all);
    }
    return ckpt__group_scatter(group, status, &all, message);
}
