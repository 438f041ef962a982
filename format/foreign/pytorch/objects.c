#include "format/foreign/pytorch/objects.h"

#include "format/foreign/pytorch/plain.h"

#include <inttypes.h>
#include <string.h>

static int put_all(ckpt__pickles *pickles, ckpt__pickled *dict, const ckpt__pickled *from)
{
    for (size_t i = 0; ckpt__pickled_is(from, CKPT__PICKLED_DICT) && i < from->count; i++)
        CKPT_TRY(ckpt__pickled_append(pickles, dict, from->items[i]));
    return CKPT_OK;
}

static int put(ckpt__pickles *pickles, ckpt__pickled *dict, const char *key, ckpt__pickled *value)
{
    ckpt__pickled text = {.kind = CKPT__PICKLED_TEXT, .count = (uint32_t)strlen(key), .bytes = key};
    ckpt__pickled *made;
    CKPT_TRY(ckpt__pickled_new(pickles, text, &made));
    CKPT_TRY(ckpt__pickled_append(pickles, dict, made));
    return ckpt__pickled_append(pickles, dict, value);
}

/* A Counter is made from a dict, and Python 2's OrderedDict from a list of pairs. */
static int known_dict(ckpt__pickles *pickles, const ckpt__pickled *object,
                      ckpt__object_contents *out)
{
    ckpt__pickled *dict = out->value;
    const ckpt__pickled *first = ckpt__pickled_argument(object, 0);
    CKPT_TRY(put_all(pickles, dict, first));
    for (size_t i = 0; i < ckpt__pickled_length(first); i++) {
        const ckpt__pickled *pair = ckpt__pickled_at(first, i);
        if (ckpt__pickled_length(pair) != 2)
            return ckpt__fail(CKPT_ERR_DAMAGED, "an item of a dict is not a pair");
        CKPT_TRY(ckpt__pickled_append(pickles, dict, ckpt__pickled_at(pair, 0)));
        CKPT_TRY(ckpt__pickled_append(pickles, dict, ckpt__pickled_at(pair, 1)));
    }
    return put_all(pickles, dict, object->object->dict);
}

static bool is_attributes(const ckpt__pickled *state)
{
    return ckpt__pickled_is(state, CKPT__PICKLED_DICT) ||
           ckpt__pickled_is(state, CKPT__PICKLED_NONE);
}

/* A class with slots has a pair of dicts for its state. */
static int put_state(ckpt__pickles *pickles, ckpt__pickled *dict, ckpt__pickled *state)
{
    if (!state || is_attributes(state))
        return put_all(pickles, dict, state);
    if (ckpt__pickled_length(state) != 2 || !is_attributes(ckpt__pickled_at(state, 0)) ||
        !is_attributes(ckpt__pickled_at(state, 1)))
        return put(pickles, dict, "__state__", state);
    CKPT_TRY(put_all(pickles, dict, ckpt__pickled_at(state, 0)));
    return put_all(pickles, dict, ckpt__pickled_at(state, 1));
}

/* Takes the class from among the arguments, where a general function would make the object. */
static void find_class(const ckpt__pickled *object, ckpt__object_contents *out,
                       ckpt__pickled **arguments)
{
    *arguments = object->object->arguments->count ? object->object->arguments : NULL;
    out->unknown = ckpt__pickled_maker(object);
    if (strcmp(out->unknown, "copyreg._reconstructor") == 0) {
        ckpt__pickled *base = ckpt__pickled_argument(object, 2);
        out->unknown = ckpt__pickled_name(ckpt__pickled_argument(object, 0));
        *arguments = ckpt__pickled_is(base, CKPT__PICKLED_NONE) ? NULL : base;
    } else if (strcmp(out->unknown, "torch._tensor._rebuild_from_type_v2") == 0) {
        out->unknown = ckpt__pickled_name(ckpt__pickled_argument(object, 1));
        *arguments = ckpt__pickled_argument(object, 3);
    } else if (strcmp(out->unknown, "builtins.getattr") == 0 &&
               *ckpt__pickled_name(ckpt__pickled_argument(object, 0))) {
        /* Some versions of Python store an enum by its name. */
        out->unknown = ckpt__pickled_name(ckpt__pickled_argument(object, 0));
        *arguments = ckpt__pickled_argument(object, 1);
    }
    if (!*out->unknown)
        out->unknown = "an unnamed class";
}

/* An object with one part, such as an enum's value or a named tuple's items, is that part. */
static int unknown_object(ckpt__pickles *pickles, const ckpt__pickled *object,
                          ckpt__object_contents *out)
{
    const ckpt__pickled_object *parts = object->object;
    ckpt__pickled *dict = out->value, *arguments;
    find_class(object, out, &arguments);
    if (ckpt__pickled_length(arguments) == 1 &&
        ckpt__pickled_at(arguments, 0)->kind <= CKPT__PICKLED_BYTES)
        arguments = ckpt__pickled_at(arguments, 0);
    CKPT_TRY(put_all(pickles, dict, parts->dict));
    CKPT_TRY(put_all(pickles, dict, parts->keywords));
    CKPT_TRY(put_state(pickles, dict, parts->state));
    if (dict->count == 0 && !(arguments && parts->list)) {
        out->value = arguments ? arguments : parts->list;
        return CKPT_OK;
    }
    if (arguments)
        CKPT_TRY(put(pickles, dict, "__args__", arguments));
    return parts->list ? put(pickles, dict, "__items__", parts->list) : CKPT_OK;
}

static int put_versions(ckpt__pickles *pickles, const ckpt__pickled *metadata, ckpt__buffer *facts)
{
    const ckpt__pickled *dict =
        metadata->kind == CKPT__PICKLED_OBJECT ? metadata->object->dict : metadata;
    bool plain = ckpt__pickled_is(dict, CKPT__PICKLED_DICT);
    if (plain)
        CKPT_TRY(ckpt__plain_check(pickles, dict, &plain));
    ckpt__put_format(facts, "{\"metadata\":{");
    for (size_t i = 0; plain && i < dict->count && dict->items[i]->kind == CKPT__PICKLED_TEXT;
         i += 2) {
        ckpt__put_format(facts, "%s", i ? "," : "");
        CKPT_TRY(ckpt__plain_put_json(pickles, dict->items[i], facts));
        ckpt__put_format(facts, ":");
        CKPT_TRY(ckpt__plain_put_json(pickles, dict->items[i + 1], facts));
    }
    ckpt__put_format(facts, "}}");
    return facts->status;
}

/* A state dict has the versions of its modules, without which they take it for their oldest. */
static int ordered_dict(ckpt__pickles *pickles, const ckpt__pickled *object,
                        ckpt__object_contents *out)
{
    const ckpt__pickled *metadata = ckpt__pickled_get(object, "_metadata");
    ckpt__buffer facts = {0};
    int status = metadata ? put_versions(pickles, metadata, &facts) : CKPT_OK;
    if (status == CKPT_OK)
        status = ckpt__arena_text(&pickles->arena, (const char *)facts.items, &out->facts);
    ckpt__buffer_clear(&facts);
    return status == CKPT_OK ? known_dict(pickles, object, out) : status;
}

static int default_dict(ckpt__pickles *pickles, const ckpt__pickled *object,
                        ckpt__object_contents *out)
{
    static const char *const factories[] = {"int", "float", "list", "set", "dict"};
    const char *name = strrchr(ckpt__pickled_name(ckpt__pickled_argument(object, 0)), '.');
    const char *factory = "a function";
    for (size_t i = 0; name && i < CKPT_COUNT(factories); i++)
        if (strcmp(name + 1, factories[i]) == 0 || (i == 0 && strcmp(name, ".long") == 0))
            factory = factories[i];
    if (ckpt__pickled_argument(object, 0))
        CKPT_TRY(ckpt__arena_format(&pickles->arena, &out->facts,
                                    "{\"as\":\"defaultdict\",\"factory\":\"%s\"}", factory));
    return known_dict(pickles, object, out);
}

static int name_space(ckpt__pickles *pickles, const ckpt__pickled *object,
                      ckpt__object_contents *out)
{
    return put_state(pickles, out->value, object->object->state);
}

static int sequence(ckpt__pickles *pickles, const ckpt__pickled *object, ckpt__object_contents *out)
{
    const ckpt__pickled *parts[] = {ckpt__pickled_argument(object, 0), object->object->list};
    int64_t most;
    out->value->kind = CKPT__PICKLED_LIST;
    for (size_t part = 0; part < CKPT_COUNT(parts); part++)
        for (size_t i = 0; i < ckpt__pickled_length(parts[part]); i++)
            CKPT_TRY(ckpt__pickled_append(pickles, out->value, ckpt__pickled_at(parts[part], i)));
    if (!ckpt__pickled_count(ckpt__pickled_argument(object, 1), &most))
        return CKPT_OK;
    return ckpt__arena_format(&pickles->arena, &out->facts, "{\"maxlen\":%" PRId64 "}", most);
}

static const struct container {
    const char *maker, *type, *facts;
    int (*fill)(ckpt__pickles *pickles, const ckpt__pickled *object, ckpt__object_contents *out);
} containers[] = {
    {"collections.OrderedDict", "OrderedDict", NULL, ordered_dict},
    {"collections.Counter", "Counter", NULL, known_dict},
    {"collections.defaultdict", "dict", "{\"as\":\"defaultdict\",\"factory\":null}", default_dict},
    {"collections.deque", "deque", NULL, sequence},
    {"torch.Size", "tuple", "{\"as\":\"Size\"}", sequence},
    {"argparse.Namespace", "dict", "{\"as\":\"Namespace\"}", name_space},
    {"types.SimpleNamespace", "dict", "{\"as\":\"SimpleNamespace\"}", name_space},
};

int ckpt__object_contents_of(ckpt__pickles *pickles, const ckpt__pickled *object,
                             ckpt__object_contents *out)
{
    *out = (ckpt__object_contents){0};
    CKPT_TRY(ckpt__pickled_new(pickles, (ckpt__pickled){.kind = CKPT__PICKLED_DICT}, &out->value));
    for (size_t i = 0; i < CKPT_COUNT(containers); i++) {
        if (strcmp(ckpt__pickled_maker(object), containers[i].maker) == 0) {
            out->type = containers[i].type;
            out->facts = containers[i].facts;
            return containers[i].fill(pickles, object, out);
        }
    }
    return unknown_object(pickles, object, out);
}

int ckpt__object_with_attributes(ckpt__pickles *pickles, ckpt__pickled *data, ckpt__pickled *state,
                                 ckpt__pickled **out)
{
    CKPT_TRY(ckpt__pickled_new(pickles, (ckpt__pickled){.kind = CKPT__PICKLED_DICT}, out));
    CKPT_TRY(put(pickles, *out, "data", data));
    return put_state(pickles, *out, state);
}
