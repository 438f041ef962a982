/* Each rank tells rank 0 which names it has. Rank 0 joins them, and answers each rank with all the
 * group's names and with the numbers at which that rank's replicas start. */
#include "base/types.h"
#include "format/native/digest.h"
#include "format/native/native.h"
#include "libckpt/checkpoint/message.h"
#include "libckpt/read/selection.h"
#include "libckpt/restore/restore.h"
#include "variables/group/group.h"

/* A name on the wire. Its key is the name after one character that says whether it matched. */
struct call {
    const char *key;
    ckpt__wanted wanted;
    bool spans, mismatched;
    bool shadowed;   /* it only counts replicas; see is_shadowed() */
    size_t holdings; /* the components that the ranks have of it */
    uint32_t rank;   /* the first that has it */
};

struct roll {
    ckpt_restore *restore;
    bool first;
    ckpt__buffer mine, joined;
    ckpt__rank_messages all, numbers, answers;
    CKPT_VECTOR(struct call) calls;
    ckpt__index keys;
};

/* A stored name whose variable this rank fills under another name. Other ranks may not tie the two,
 * so its replicas must still be counted, or theirs would get the wrong numbers. */
static bool is_shadowed(const ckpt_restore *restore, const ckpt__claim *claim)
{
    size_t entry, component;
    return claim->entry == CKPT__NONE && claim->variable &&
           !ckpt__claim_is_unmatched(restore, claim) &&
           ckpt__catalog_find(&restore->source->catalog, claim->name, &entry, &component);
}

static bool is_called(const ckpt_restore *restore, const ckpt__claim *claim)
{
    return !claim->remote &&
           (claim->entry != CKPT__NONE || ckpt__claim_is_unmatched(restore, claim) ||
            is_shadowed(restore, claim));
}

/* All but the key. */
static void put_call(ckpt__buffer *out, const struct call *call)
{
    const uint64_t numbers[] = {call->wanted.kind, call->wanted.aggregation, call->wanted.replicas,
                                call->spans,       call->shadowed,           call->holdings,
                                call->mismatched};
    for (size_t i = 0; i < CKPT_COUNT(numbers); i++)
        ckpt__put_varint(out, numbers[i]);
}

static struct call take_call(ckpt__cursor *cursor)
{
    struct call call = {.key = ckpt__take_text(cursor)};
    call.wanted.kind = (ckpt_kind)ckpt__take_varint(cursor);
    call.wanted.aggregation = (ckpt_aggregation)ckpt__take_varint(cursor);
    call.wanted.replicas = ckpt__take_varint(cursor);
    call.spans = ckpt__take_varint(cursor);
    call.shadowed = ckpt__take_varint(cursor);
    call.holdings = ckpt__take_varint(cursor);
    call.mismatched = ckpt__take_varint(cursor);
    return call;
}

/* The files of a save are named for it, so ranks may open copies of it at different paths. Other
 * formats use the same names for every step, so only the path tells those apart. */
static ckpt__hash identity_of(const ckpt__source *source)
{
    const ckpt__catalog *catalog = &source->catalog;
    ckpt__hash identity = ckpt__hash_of(&catalog->entries.count, sizeof catalog->entries.count);
    for (size_t i = 0; i < catalog->files.count; i++) {
        const ckpt__catalog_file *file = &catalog->files.items[i];
        const char *name = ckpt__native_manifest(source) || !file->path ? file->name : file->path;
        ckpt__digest_add(&identity, ckpt__hash_of(name, strlen(name)));
    }
    return identity;
}

static const char *place_of(const ckpt__source *source)
{
    const ckpt__catalog *catalog = &source->catalog;
    if (!ckpt__native_manifest(source) && catalog->files.count > 0 && catalog->files.items->path)
        return catalog->files.items->path;
    return catalog->folder ? catalog->folder : "";
}

/* What the ranks must agree on beyond the checkpoint: the part of it, and how to treat shapes. */
static ckpt__hash choices_of(const ckpt_restore *restore)
{
    const ckpt__catalog *catalog = &restore->source->catalog;
    uint32_t flags = restore->flags & (CKPT_RESTORE_SKIP_MISMATCHED | CKPT_RESTORE_OVERLAP);
    ckpt__hash choices = ckpt__hash_of(&flags, sizeof flags);
    for (size_t i = 0; i < catalog->entries.count; i++) {
        const char *name = catalog->entries.items[i].name;
        ckpt__digest_add(&choices, ckpt__hash_of(name, strlen(name)));
    }
    return choices;
}

static void put_claims(const ckpt_restore *restore, ckpt__buffer *out)
{
    const ckpt__source *whole = ckpt__source_unselected(restore->source);
    ckpt__hash identity[] = {identity_of(whole), choices_of(restore)};
    ckpt__put(out, identity, sizeof identity);
    ckpt__put_text(out, place_of(whole));
    for (size_t i = 0; i < restore->claims.count; i++) {
        const ckpt__claim *claim = &restore->claims.items[i];
        if (!is_called(restore, claim))
            continue;
        struct call call = {.wanted = claim->wanted,
                            .spans = claim->spans,
                            .mismatched = claim->mismatched,
                            .shadowed = is_shadowed(restore, claim),
                            .holdings = ckpt_variable_component_count(claim->variable)};
        ckpt__put(out, claim->entry == CKPT__NONE && !call.shadowed ? "-" : "+", 1);
        ckpt__put_text(out, claim->name);
        put_call(out, &call);
    }
}

static int check_agreement(const struct call *known, const struct call *call)
{
    const ckpt__wanted *a = &known->wanted, *b = &call->wanted;
    if (ckpt__kind_on_several(a->kind) != ckpt__kind_on_several(b->kind) ||
        a->aggregation != b->aggregation)
        return ckpt__fail(
            CKPT_ERR_CONFLICT,
            "%s: it is %s with aggregation %s on rank %u, but %s with %s on rank %u", call->key + 1,
            ckpt_kind_name(a->kind), ckpt_aggregation_name(a->aggregation), known->rank,
            ckpt_kind_name(b->kind), ckpt_aggregation_name(b->aggregation), call->rank);
    /* Two ranks that each took themselves for one replica would get the same state of its own. */
    bool repeats = (a->kind == CKPT_PER_REPLICA || a->kind == CKPT_SYNC_ON_READ) &&
                   known->holdings + call->holdings > a->replicas;
    if (known->spans != call->spans || (call->spans && (a->replicas != b->replicas || repeats)))
        return ckpt__fail(CKPT_ERR_CONFLICT,
                          "%s: ranks %u and %u have it on different device lists", call->key + 1,
                          known->rank, call->rank);
    return CKPT_OK;
}

/* Joins a rank's name with the others', and notes where that rank's replicas start. */
static int join_call(struct roll *roll, struct call call)
{
    size_t at = ckpt__index_find(&roll->keys, call.key), first_replica = 0;
    if (at == CKPT__NONE) {
        at = roll->calls.count;
        CKPT_TRY(CKPT_PUSH(&roll->calls, call));
        CKPT_TRY(ckpt__index_put(&roll->keys, call.key, at));
    } else if (roll->first) {
        struct call *known = &roll->calls.items[at];
        CKPT_TRY(check_agreement(known, &call));
        known->holdings += call.holdings;
        if (!call.spans) {
            first_replica = known->wanted.replicas;
            known->wanted.replicas += call.wanted.replicas;
            known->wanted.kind = ckpt__kind_on_several(known->wanted.kind);
        }
    }
    roll->calls.items[at].shadowed &= call.shadowed;
    roll->calls.items[at].mismatched |= call.mismatched;
    ckpt__put_varint(&roll->numbers.bytes, at);
    ckpt__put_varint(&roll->numbers.bytes, first_replica);
    return CKPT_OK;
}

static int join_rank(struct roll *roll, uint32_t rank)
{
    ckpt__cursor cursor = ckpt__rank_messages_at(&roll->all, rank),
                 root = ckpt__rank_messages_at(&roll->all, 0);
    ckpt__hash identity[2], expected[2];
    ckpt__take_into(&cursor, identity, sizeof identity);
    ckpt__take_into(&root, expected, sizeof expected);
    const char *folder = ckpt__take_text(&cursor);
    if (!ckpt__hash_equal(identity[0], expected[0]))
        return ckpt__fail(CKPT_ERR_CONFLICT,
                          "the ranks opened different checkpoints: rank 0 at %s, and rank %u at %s",
                          ckpt__take_text(&root), rank, folder);
    if (!ckpt__hash_equal(identity[1], expected[1]))
        return ckpt__fail(
            CKPT_ERR_CONFLICT,
            "ranks 0 and %u select different names, or treat mismatched shapes differently", rank);
    while (cursor.left > 0) {
        struct call call = take_call(&cursor);
        call.rank = rank;
        CKPT_TRY(join_call(roll, call));
    }
    return ckpt__rank_messages_end(&roll->numbers);
}

static int answer(struct roll *roll)
{
    size_t ranks = roll->all.ends.count;
    for (uint32_t rank = 0; rank < ranks; rank++)
        CKPT_TRY(join_rank(roll, rank));
    ckpt__put_varint(&roll->joined, roll->calls.count);
    for (size_t i = 0; i < roll->calls.count; i++) {
        ckpt__put_text(&roll->joined, roll->calls.items[i].key);
        put_call(&roll->joined, &roll->calls.items[i]);
    }
    CKPT_TRY(roll->joined.status);
    for (size_t rank = 0; rank < ranks; rank++) {
        ckpt__cursor numbers = ckpt__rank_messages_at(&roll->numbers, rank);
        ckpt__put(&roll->answers.bytes, roll->joined.items, roll->joined.count);
        ckpt__put(&roll->answers.bytes, numbers.at, numbers.left);
        CKPT_TRY(ckpt__rank_messages_end(&roll->answers));
    }
    return CKPT_OK;
}

static int learn_call(ckpt_restore *restore, struct call call)
{
    ckpt__claim claim = {call.key + 1, .wanted = call.wanted, .entry = CKPT__NONE, .remote = true};
    claim.mismatched = call.mismatched;
    if (call.shadowed)
        claim.name = NULL;
    else if (*call.key == '+' && !ckpt__catalog_find(&restore->source->catalog, claim.name,
                                                     &claim.entry, &claim.component))
        return ckpt__fail(CKPT_ERR_CONFLICT, "the ranks opened different checkpoints");
    CKPT_TRY(ckpt__restore_stage(restore, claim));
    ckpt__restore_settle(restore);
    return CKPT_OK;
}

/* The new remote claims replace those of an earlier call, which are left behind without a name. */
static int learn(struct roll *roll)
{
    ckpt_restore *restore = roll->restore;
    ckpt__cursor cursor = ckpt__cursor_over(roll->mine.items, roll->mine.count);
    size_t own = restore->claims.count, count = ckpt__take_varint(&cursor);
    for (size_t i = 0; i < count; i++) {
        struct call call = take_call(&cursor);
        cursor.overrun |= !*call.key;
        CKPT_TRY(ckpt__check_message(&cursor));
        CKPT_TRY(learn_call(restore, call));
    }
    for (ckpt__claim *claim = restore->claims.items; claim < restore->claims.items + own; claim++) {
        if (claim->remote)
            claim->name = NULL;
        if (!roll->first || !is_called(restore, claim))
            continue;
        size_t at = ckpt__take_varint(&cursor);
        cursor.overrun |= at >= count;
        CKPT_TRY(ckpt__check_message(&cursor));
        claim->wanted = restore->claims.items[own + at].wanted;
        claim->first_replica = ckpt__take_varint(&cursor);
    }
    return ckpt__check_message(&cursor);
}

static int call_roll(struct roll *roll, ckpt_group *group, int status)
{
    if (status == CKPT_OK)
        put_claims(roll->restore, &roll->mine);
    CKPT_TRY(ckpt__group_gather(group, status, &roll->mine, &roll->all));
    status = ckpt_group_rank(group) == 0 ? answer(roll) : CKPT_OK;
    CKPT_TRY(ckpt__group_scatter(group, status, &roll->answers, &roll->mine));
    return ckpt_group_agree(group, learn(roll));
}

static int share_names(ckpt_restore *restore, int status, bool first)
{
    if (ckpt_group_size(restore->group) == 1)
        return status;
    struct roll roll = {.restore = restore, .first = first};
    status = call_roll(&roll, restore->group, status);
    ckpt__buffer_clear(&roll.mine);
    ckpt__buffer_clear(&roll.joined);
    ckpt__rank_messages_clear(&roll.all);
    ckpt__rank_messages_clear(&roll.numbers);
    ckpt__rank_messages_clear(&roll.answers);
    CKPT_CLEAR(&roll.calls);
    ckpt__index_clear(&roll.keys);
    return status;
}

/* Which stored shape a replica meets depends on its number, so mismatches take a second round. */
int ckpt__restore_share_names(ckpt_restore *restore, int status, bool first)
{
    CKPT_TRY(share_names(restore, status, first));
    if (!first || !ckpt__restore_allows_mismatch(restore))
        return CKPT_OK;
    for (size_t i = 0; i < restore->claims.count; i++)
        restore->claims.items[i].mismatched =
            ckpt__claim_mismatches(restore, &restore->claims.items[i]);
    return share_names(restore, CKPT_OK, false);
}

int ckpt_restore_gather(ckpt_restore *restore)
{
    CKPT_REQUIRE(restore);
    return ckpt__restore_share_names(restore, CKPT_OK, false);
}
