#include "variables/group.h"

#include <stdatomic.h>
#include <string.h>

enum {
    DEFAULT_TIMEOUT = 600
};

/* What each rank says ahead of a transfer. */
struct greeting {
    int64_t status;
    uint64_t size; /* of its part, or of its message if it failed */
    ckpt__intent intent;
};

/* A failure's message travels in pieces of this size. */
typedef char letter[256];

/* Made with the group, so that a rank without memory can still say that it failed. */
struct mailbox {
    struct greeting greeting;
    letter outgoing, *letters;
    uint64_t size, *sizes;
    struct greeting greetings[];
};

struct ckpt_group {
    ckpt_group_spec spec;
    atomic_size_t references;
    bool broken;
    ckpt_group *background;
    struct mailbox *mail;
    ckpt__freight *freight;
    bool in_run, run_is_over;
    ckpt__error run_error;
    void *abandoned[2]; /* the buffers of the collective that broke it */
    ckpt_group *next_wreck;
};

/* Broken groups are never freed. They are listed so that leak checkers can tell that it is meant.
 */
static _Atomic(ckpt_group *) wrecks;

static int make_group(const ckpt_group_spec *spec, ckpt_group **out)
{
    size_t each = sizeof(struct greeting) + sizeof(uint64_t) + sizeof(letter);
    ckpt_group *group = ckpt__calloc(1, sizeof *group);
    struct mailbox *mail = group ? ckpt__calloc(1, sizeof *mail + spec->size * each) : NULL;
    if (!mail) {
        free(group);
        return CKPT_ERR_MEMORY;
    }
    mail->sizes = (uint64_t *)&mail->greetings[spec->size];
    mail->letters = (letter *)&mail->sizes[spec->size];
    *group = (ckpt_group){.spec = *spec, .references = 1, .mail = mail};
    *out = group;
    return CKPT_OK;
}

int ckpt_group_new(const ckpt_group_spec *spec, ckpt_group **out)
{
    CKPT_REQUIRE(out);
    ckpt_group_spec ours;
    CKPT_TRY(CKPT_IMPORT(ckpt_group_spec, &ours, spec));
    if (ours.rank >= ours.size)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a group of %u has no rank %u", ours.size, ours.rank);
    if (!ours.all_gather || !ours.gather || !ours.scatter)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a group needs all_gather, gather and scatter");
    if (!(ours.timeout >= 0))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a group's timeout cannot be %g", ours.timeout);
    ours.timeout = ours.timeout > 0 ? ours.timeout : DEFAULT_TIMEOUT;
    return make_group(&ours, out);
}

ckpt_group *ckpt__group_retain(ckpt_group *group)
{
    if (group)
        group->references++;
    return group;
}

void ckpt_group_free(ckpt_group *group)
{
    if (!group || --group->references > 0)
        return;
    ckpt_group_free(group->background);
    if (group->spec.release)
        group->spec.release(group->spec.context, group->broken);
    if (group->broken) {
        group->next_wreck = atomic_exchange(&wrecks, group);
        return;
    }
    free(group->mail);
    free(group->freight);
    free(group);
}

uint32_t ckpt_group_rank(const ckpt_group *group)
{
    return group ? group->spec.rank : 0;
}

uint32_t ckpt_group_size(const ckpt_group *group)
{
    return group ? group->spec.size : 1;
}

static bool is_alone(const ckpt_group *group)
{
    return ckpt_group_size(group) == 1;
}

int ckpt__group_transported(ckpt_group *group, int status)
{
    if (status == CKPT_OK)
        return status;
    group->broken = true;
    return ckpt__blame(CKPT_ERR_OUTCOME_UNKNOWN,
                       "communication failed on rank %u, so the outcome is unknown",
                       group->spec.rank);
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

static int all_gather(ckpt_group *group, const void *part, void *parts, size_t size)
{
    const ckpt_group_spec *spec = &group->spec;
    return ckpt__group_transported(
        group, spec->all_gather(spec->context, part, parts, size, spec->timeout));
}

/* `error` comes in as this rank's own. */
static int share_error(ckpt_group *group, uint32_t failed, ckpt__error *error)
{
    struct mailbox *mail = group->mail;
    size_t size = CKPT_MIN(mail->greetings[failed].size, sizeof *error);
    for (size_t at = 0; at < size; at += sizeof(letter)) {
        size_t length = CKPT_MIN(size - at, sizeof(letter));
        memcpy(mail->outgoing, (char *)error + at, length);
        CKPT_TRY(all_gather(group, mail->outgoing, mail->letters, sizeof(letter)));
        memcpy((char *)error + at, mail->letters[failed], length);
    }
    error->message[sizeof error->message - 1] = '\0';
    return ckpt__blame(ckpt__error_raise(error), "rank %u", failed);
}

/* Every rank reads the same greetings, and so comes to the same result. */
static int read_greetings(ckpt_group *group, ckpt__error *error, ckpt__intent *intent)
{
    const struct greeting *greetings = group->mail->greetings;
    uint32_t lead = 0;
    for (uint32_t rank = 0; rank < group->spec.size; rank++) {
        if (greetings[rank].status != CKPT_OK)
            return share_error(group, rank, error);
        group->mail->sizes[rank] = greetings[rank].size;
        lead = greetings[lead].intent.call == CKPT__CALL_IDLE ? rank : lead;
    }
    *intent = greetings[lead].intent;
    if (intent->call == CKPT__CALL_IDLE)
        return ckpt__fail(CKPT_ERR_CONFLICT, "no rank has a replica: their device lists differ");
    for (uint32_t rank = 0; rank < group->spec.size; rank++)
        CKPT_TRY(ckpt__intents_check("rank", lead, intent, rank, &greetings[rank].intent));
    return CKPT_OK;
}

static bool ends_run(const ckpt_group *group)
{
    bool all_idle = true;
    for (uint32_t rank = 0; rank < group->spec.size; rank++) {
        if (group->mail->greetings[rank].intent.call == CKPT__CALL_FINISH)
            return true;
        all_idle &= group->mail->greetings[rank].intent.call == CKPT__CALL_IDLE;
    }
    return all_idle;
}

static int meet(ckpt_group *group, int status, uint64_t size, ckpt__intent *intent)
{
    if (group->run_is_over)
        return ckpt__error_raise(&group->run_error);
    if (group->broken)
        return ckpt__fail(CKPT_ERR_OUTCOME_UNKNOWN,
                          "the group is unusable, since its communication failed earlier");
    struct mailbox *mail = group->mail;
    ckpt__error error = {0};
    ckpt__error_keep(&error, status);
    if (status != CKPT_OK)
        size = offsetof(ckpt__error, message) + strlen(error.message) + 1;
    mail->greeting = (struct greeting){status, size, *intent};
    CKPT_TRY(all_gather(group, &mail->greeting, mail->greetings, sizeof mail->greeting));
    status = read_greetings(group, &error, intent);
    if (group->in_run && !group->broken && ends_run(group)) {
        group->run_is_over = true;
        ckpt__error_keep(&group->run_error, status);
    }
    return status;
}

/* What follows a greeting. Ranks that would go on to different transfers stop at it instead. */
enum sequel {
    NOTHING,
    ALL_GATHER,
    GATHER,
    SCATTER
};

/* Agrees on a status. On success, the mailbox has each rank's `size`. */
static int greet(ckpt_group *group, enum sequel sequel, int status, uint64_t size)
{
    return meet(group, status, size, &(ckpt__intent){.call = CKPT__CALL_OTHER, .detail = sequel});
}

int ckpt__group_meet(ckpt_group *group, int status, ckpt__intent *intent)
{
    return is_alone(group) ? status : meet(group, status, 0, intent);
}

void ckpt__group_begin_run(ckpt_group *group)
{
    group->in_run = true;
    group->run_error.status = CKPT_OK;
}

bool ckpt__group_run_is_over(const ckpt_group *group)
{
    return group->run_is_over || group->broken;
}

void ckpt__group_end_run(ckpt_group *group)
{
    group->in_run = group->run_is_over = false;
}

int ckpt__group_reserve_freight(ckpt_group *group, size_t size)
{
    if (group->freight && group->freight->size >= size)
        return CKPT_OK;
    size_t head = sizeof(ckpt__freight) + group->spec.size * sizeof(uint64_t);
    ckpt__freight *freight = ckpt__calloc(1, head + 2 * size);
    if (!freight)
        return CKPT_ERR_MEMORY;
    freight->size = size;
    freight->sent = (char *)freight + head;
    freight->received = freight->sent + size;
    free(group->freight);
    group->freight = freight;
    return CKPT_OK;
}

ckpt__freight *ckpt__group_freight(const ckpt_group *group)
{
    return group->freight;
}

const ckpt_group_spec *ckpt__group_transport(const ckpt_group *group)
{
    return &group->spec;
}

int ckpt_group_agree(ckpt_group *group, int status)
{
    return is_alone(group) ? status : greet(group, NOTHING, status, 0);
}

int ckpt__group_background(ckpt_group *group, ckpt_group **out)
{
    *out = group ? group->background : NULL;
    if (is_alone(group) || group->background)
        return CKPT_OK;
    ckpt_group_spec spec = group->spec;
    if (!spec.duplicate)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "this group cannot be used for background saves");
    ckpt_group *twin = NULL;
    int status = ckpt_group_agree(group, make_group(&spec, &twin));
    if (status == CKPT_OK && twin) {
        status = spec.duplicate(spec.context, &twin->spec.context, spec.timeout);
        if (status != CKPT_ERR_UNSUPPORTED)
            status = ckpt__group_transported(group, status);
    }
    if (status != CKPT_OK && twin) {
        twin->spec.release = NULL;
        ckpt_group_free(twin);
    }
    *out = group->background = status == CKPT_OK ? twin : NULL;
    return status;
}

int ckpt__parts_end(ckpt__parts *parts)
{
    CKPT_TRY(parts->bytes.status);
    return CKPT_PUSH(&parts->ends, parts->bytes.count);
}

ckpt__cursor ckpt__parts_at(const ckpt__parts *parts, size_t rank)
{
    uint64_t start = rank ? parts->ends.items[rank - 1] : 0, size = parts->ends.items[rank] - start;
    return ckpt__cursor_over(size ? parts->bytes.items + start : NULL, size);
}

void ckpt__parts_clear(ckpt__parts *parts)
{
    ckpt__buffer_clear(&parts->bytes);
    CKPT_CLEAR(&parts->ends);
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
    if (is_alone(group)) {
        if (status == CKPT_OK)
            memcpy(all, mine, size);
        return status;
    }
    ckpt__buffer copy = {0};
    size_t total = size * group->spec.size;
    status =
        greet(group, ALL_GATHER, status == CKPT_OK ? make_room(&copy, total + size) : status, size);
    if (status == CKPT_OK && copy.items) {
        memcpy(copy.items + total, mine, size);
        status = abandon_if_failed(group, all_gather(group, copy.items + total, copy.items, size),
                                   &copy, &copy);
        if (status == CKPT_OK)
            memcpy(all, copy.items, total);
    }
    ckpt__buffer_clear(&copy);
    return status;
}

static int make_room_for_parts(const ckpt_group *group, ckpt__parts *all)
{
    uint64_t total = 0;
    for (uint32_t rank = 0; rank < group->spec.size; rank++)
        CKPT_TRY(CKPT_PUSH(&all->ends, total += group->mail->sizes[rank]));
    return make_room(&all->bytes, total);
}

static void note_sizes(ckpt_group *group, const ckpt__parts *all)
{
    for (size_t rank = 0; rank < all->ends.count; rank++)
        group->mail->sizes[rank] = ckpt__parts_at(all, rank).left;
}

static int gather(ckpt_group *group, int status, ckpt__buffer *mine, ckpt__parts *all)
{
    const ckpt_group_spec *spec = &group->spec;
    CKPT_TRY(greet(group, GATHER, status, mine->count));
    CKPT_TRY(greet(group, GATHER, spec->rank == 0 ? make_room_for_parts(group, all) : CKPT_OK, 0));
    note_sizes(group, all);
    status = spec->gather(spec->context, mine->items, mine->count, all->bytes.items,
                          spec->rank == 0 ? group->mail->sizes : NULL, spec->timeout);
    return abandon_if_failed(group, ckpt__group_transported(group, status), mine, &all->bytes);
}

int ckpt__group_gather(ckpt_group *group, int status, ckpt__buffer *mine, ckpt__parts *all)
{
    ckpt__parts_clear(all);
    status = status == CKPT_OK ? mine->status : status;
    if (!is_alone(group)) {
        status = gather(group, status, mine, all);
    } else if (status == CKPT_OK) {
        move_buffer(&all->bytes, mine);
        status = ckpt__parts_end(all);
    }
    ckpt__buffer_clear(mine);
    return status;
}

static int scatter(ckpt_group *group, int status, ckpt__parts *all, ckpt__buffer *mine)
{
    const ckpt_group_spec *spec = &group->spec;
    struct mailbox *mail = group->mail;
    const uint64_t *sizes = spec->rank == 0 ? mail->sizes : NULL;
    CKPT_TRY(greet(group, SCATTER, status, sizeof mail->size));
    /* First each rank learns the size of its part. The letters have room for the list. */
    for (size_t rank = 0; rank < all->ends.count; rank++) {
        uint64_t size = ckpt__parts_at(all, rank).left;
        memcpy(*mail->letters + rank * sizeof size, &size, sizeof size);
    }
    CKPT_TRY(ckpt__group_transported(
        group, spec->scatter(spec->context, sizes ? mail->letters : NULL, sizes, &mail->size,
                             sizeof mail->size, spec->timeout)));
    CKPT_TRY(greet(group, SCATTER, make_room(mine, mail->size), mail->size));
    status = spec->scatter(spec->context, all->bytes.items, sizes, mine->items, mine->count,
                           spec->timeout);
    return abandon_if_failed(group, ckpt__group_transported(group, status), mine, &all->bytes);
}

int ckpt__group_scatter(ckpt_group *group, int status, ckpt__parts *all, ckpt__buffer *mine)
{
    status = status == CKPT_OK ? all->bytes.status : status;
    if (!is_alone(group))
        status = scatter(group, status, all, mine);
    else if (status == CKPT_OK)
        move_buffer(mine, &all->bytes);
    ckpt__parts_clear(all);
    return status;
}

int ckpt__group_broadcast(ckpt_group *group, int status, ckpt__buffer *message)
{
    status = status == CKPT_OK ? message->status : status;
    if (is_alone(group))
        return status;
    ckpt__parts all = {0};
    for (uint32_t i = 0; group->spec.rank == 0 && status == CKPT_OK && i < group->spec.size; i++) {
        ckpt__put(&all.bytes, message->items, message->count);
        status = ckpt__parts_end(&all);
    }
    return ckpt__group_scatter(group, status, &all, message);
}
