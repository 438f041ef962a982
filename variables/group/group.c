/* Making groups, and how their ranks agree on a status. */
#include "variables/group/group_inside.h"

#include <string.h>

enum {
    DEFAULT_TIMEOUT = 600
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
    free(group->bulk);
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

int ckpt__group_transported(ckpt_group *group, int status)
{
    if (status == CKPT_OK)
        return status;
    group->broken = true;
    return ckpt__prefix_error(CKPT_ERR_OUTCOME_UNKNOWN,
                              "communication failed on rank %u, so the outcome is unknown",
                              group->spec.rank);
}

int ckpt__group_swap(ckpt_group *group, const void *part, void *parts, size_t size)
{
    const ckpt_group_spec *spec = &group->spec;
    return ckpt__group_transported(
        group, CKPT_CALLBACK("the transport",
                             spec->all_gather(spec->context, part, parts, size, spec->timeout)));
}

/* `error` comes in as this rank's own. */
static int share_error(ckpt_group *group, uint32_t failed, ckpt__error *error)
{
    struct mailbox *mail = group->mail;
    size_t size = CKPT_MIN(mail->greetings[failed].size, sizeof *error);
    for (size_t at = 0; at < size; at += sizeof(letter)) {
        size_t length = CKPT_MIN(size - at, sizeof(letter));
        memcpy(mail->outgoing, (char *)error + at, length);
        CKPT_TRY(ckpt__group_swap(group, mail->outgoing, mail->letters, sizeof(letter)));
        memcpy((char *)error + at, mail->letters[failed], length);
    }
    error->message[sizeof error->message - 1] = '\0';
    return ckpt__prefix_error(ckpt__error_raise(error), "rank %u", failed);
}

/* Every rank reads the same greetings, and so comes to the same result. */
static int read_greetings(ckpt_group *group, ckpt__error *error, ckpt__call_signature *signature)
{
    const struct greeting *greetings = group->mail->greetings;
    uint32_t lead = 0;
    for (uint32_t rank = 0; rank < group->spec.size; rank++) {
        if (greetings[rank].status != CKPT_OK)
            return share_error(group, rank, error);
        group->mail->sizes[rank] = greetings[rank].size;
        lead = greetings[lead].signature.call == CKPT__CALL_IDLE ? rank : lead;
    }
    *signature = greetings[lead].signature;
    if (signature->call == CKPT__CALL_IDLE)
        return ckpt__fail(CKPT_ERR_CONFLICT, "no rank has a replica: their device lists differ");
    for (uint32_t rank = 0; rank < group->spec.size; rank++)
        CKPT_TRY(
            ckpt__call_signatures_check("rank", lead, signature, rank, &greetings[rank].signature));
    return CKPT_OK;
}

static bool ends_run(const ckpt_group *group)
{
    bool all_idle = true;
    for (uint32_t rank = 0; rank < group->spec.size; rank++) {
        if (group->mail->greetings[rank].signature.call == CKPT__CALL_FINISH)
            return true;
        all_idle &= group->mail->greetings[rank].signature.call == CKPT__CALL_IDLE;
    }
    return all_idle;
}

static int meet(ckpt_group *group, int status, uint64_t size, ckpt__call_signature *signature)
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
    mail->greeting = (struct greeting){status, size, *signature};
    CKPT_TRY(ckpt__group_swap(group, &mail->greeting, mail->greetings, sizeof mail->greeting));
    status = read_greetings(group, &error, signature);
    if (group->in_run && !group->broken && ends_run(group)) {
        group->run_is_over = true;
        ckpt__error_keep(&group->run_error, status);
    }
    return status;
}

int ckpt__group_greet(ckpt_group *group, enum ckpt__sequel sequel, int status, uint64_t size)
{
    return meet(group, status, size,
                &(ckpt__call_signature){.call = CKPT__CALL_OTHER, .detail = sequel});
}

int ckpt__group_meet(ckpt_group *group, int status, ckpt__call_signature *signature)
{
    return ckpt__group_is_alone(group) ? status : meet(group, status, 0, signature);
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

int ckpt__group_reserve_bulk(ckpt_group *group, size_t size)
{
    if (group->bulk && group->bulk->size >= size)
        return CKPT_OK;
    size_t head = sizeof(ckpt__bulk_buffers) + group->spec.size * sizeof(uint64_t);
    ckpt__bulk_buffers *bulk = ckpt__calloc(1, head + 2 * size);
    if (!bulk)
        return CKPT_ERR_MEMORY;
    bulk->size = size;
    bulk->sent = (char *)bulk + head;
    bulk->received = bulk->sent + size;
    free(group->bulk);
    group->bulk = bulk;
    return CKPT_OK;
}

ckpt__bulk_buffers *ckpt__group_bulk(const ckpt_group *group)
{
    return group->bulk;
}

const ckpt_group_spec *ckpt__group_transport(const ckpt_group *group)
{
    return &group->spec;
}

int ckpt_group_agree(ckpt_group *group, int status)
{
    status = ckpt__take_status(status);
    return ckpt__group_is_alone(group) ? status
                                       : ckpt__group_greet(group, CKPT__THEN_NOTHING, status, 0);
}

int ckpt_group_agree_on(ckpt_group *group, int status, const char *subject)
{
    ckpt__call_signature signature = {.call = CKPT__CALL_OTHER, .detail = CKPT__THEN_NOTHING};
    if (!subject && status == CKPT_OK)
        status = ckpt__fail(CKPT_ERR_ARGUMENT, "the subject is NULL");
    for (signature.count = 1; subject && *subject; subject++, signature.count++)
        signature.list = ckpt__digest(signature.list, (unsigned char)*subject);
    return ckpt__group_meet(group, ckpt__take_status(status), &signature);
}

int ckpt__group_background(ckpt_group *group, ckpt_group **out)
{
    *out = group ? group->background : NULL;
    if (ckpt__group_is_alone(group) || group->background)
        return CKPT_OK;
    ckpt_group_spec spec = group->spec;
    if (!spec.duplicate)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "this group cannot be used for background saves");
    ckpt_group *background = NULL;
    int status = ckpt_group_agree(group, make_group(&spec, &background));
    if (status == CKPT_OK && background) {
        status = CKPT_CALLBACK(
            "the transport", spec.duplicate(spec.context, &background->spec.context, spec.timeout));
        if (status != CKPT_ERR_UNSUPPORTED)
            status = ckpt__group_transported(group, status);
    }
    if (status != CKPT_OK && background) {
        background->spec.release = NULL;
        ckpt_group_free(background);
    }
    *out = group->background = status == CKPT_OK ? background : NULL;
    return status;
}
