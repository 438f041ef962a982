#include "format/foreign/tensorflow/names.h"

#include "base/index.h"
#include "format/foreign/tensorflow/messages.h"

#include <string.h>

enum {
    PATHS_PER_OBJECT = 4
};

int ckpt__name_of_key(const char *key, ckpt__buffer *out)
{
    const char *attribute = strstr(key, "/.ATTRIBUTES/");
    bool variable = attribute && attribute > key && strcmp(attribute, CKPT__VARIABLE_SUFFIX) == 0;
    out->count = 0;
    while (attribute && key < attribute) {
        bool escape = key[0] == '.' && (key[1] == '.' || key[1] == 'S');
        ckpt__put(out, escape && key[1] == 'S' ? "/" : key, 1);
        key += escape ? 2 : 1;
    }
    ckpt__put_format(out, "%s", variable ? "" : key);
    return out->status;
}

struct node {
    ckpt__cursor message;
    ckpt__cursor key; /* of its value, if it is a variable */
    size_t paths;
};

/* One path from the root: that of `parent`, and a step more. */
struct path {
    size_t node, parent;
    ckpt__cursor step;
    size_t length; /* of its text */
    bool first;    /* to its node */
};

struct walk {
    CKPT_VECTOR(struct node) nodes;
    CKPT_VECTOR(struct path) paths; /* in the order that they are found, breadth first */
    uint64_t text_bytes;
    ckpt__path_fn visit;
    void *context;
};

static int malformed(void)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "the object graph is malformed");
}

static int add_node(struct walk *walk, ckpt__cursor message)
{
    static const char value[] = "VARIABLE_VALUE";
    struct node node = {.message = message};
    for (ckpt__tf_field field; ckpt__next_tf_field(&message, &field);) {
        ckpt__cursor name = ckpt__tf_field_of(field.bytes, 1).bytes;
        if (field.number == 2 && name.left == sizeof value - 1 &&
            memcmp(name.at, value, name.left) == 0)
            node.key = ckpt__tf_field_of(field.bytes, 3).bytes;
    }
    if (walk->nodes.count * sizeof node > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the object graph's nodes exceed the limit of %d bytes",
                          CKPT_MAX_HEADER_BYTES);
    return message.overrun ? malformed() : CKPT_PUSH(&walk->nodes, node);
}

static bool passes_through(const struct walk *walk, size_t path, size_t node)
{
    for (; path != CKPT__NONE; path = walk->paths.items[path].parent)
        if (walk->paths.items[path].node == node)
            return true;
    return false;
}

static int visit_path(const struct walk *walk, const struct path *path)
{
    const ckpt__cursor *key = &walk->nodes.items[path->node].key;
    char text[CKPT_MAX_NAME_BYTES + 1];
    text[path->length] = '\0';
    for (; path->parent != CKPT__NONE; path = &walk->paths.items[path->parent]) {
        size_t start = path->length - path->step.left;
        memcpy(text + start, path->step.at, path->step.left);
        if (start > 0)
            text[start - 1] = '/';
    }
    return walk->visit(walk->context, key->at, key->left, text);
}

static int follow(struct walk *walk, size_t from, ckpt__cursor reference)
{
    const struct path *parent = &walk->paths.items[from];
    struct path path = {.node = ckpt__tf_field_of(reference, 1).value,
                        .parent = from,
                        .step = ckpt__tf_field_of(reference, 2).bytes};
    if (path.node >= walk->nodes.count)
        return malformed();
    struct node *node = &walk->nodes.items[path.node];
    bool wanted = node->paths < PATHS_PER_OBJECT || (node->key.left > 0 && parent->first);
    path.length = parent->length + (parent->length > 0) + path.step.left;
    path.first = node->paths == 0;
    if (!wanted || path.step.left == 0 || path.length > CKPT_MAX_NAME_BYTES ||
        memchr(path.step.at, 0, path.step.left))
        return CKPT_OK;
    if ((walk->text_bytes += path.length) > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the object graph's paths exceed the limit of %d bytes",
                          CKPT_MAX_HEADER_BYTES);
    if (passes_through(walk, from, path.node))
        return CKPT_OK;
    /* What a variable refers to, such as its copy on each device, is reached by a few paths too. */
    if (node->paths++ < PATHS_PER_OBJECT)
        CKPT_TRY(CKPT_PUSH(&walk->paths, path));
    return node->key.left > 0 ? visit_path(walk, &path) : CKPT_OK;
}

static int walk_graph(struct walk *walk, ckpt__cursor graph)
{
    for (ckpt__tf_field field; ckpt__next_tf_field(&graph, &field);)
        if (field.number == 1)
            CKPT_TRY(add_node(walk, field.bytes));
    if (graph.overrun)
        return malformed();
    if (walk->nodes.count > 0)
        CKPT_TRY(CKPT_PUSH(&walk->paths, (struct path){.parent = CKPT__NONE, .first = true}));
    for (size_t at = 0; at < walk->paths.count; at++) {
        ckpt__cursor message = walk->nodes.items[walk->paths.items[at].node].message;
        for (ckpt__tf_field field; ckpt__next_tf_field(&message, &field);)
            if (field.number == 1)
                CKPT_TRY(follow(walk, at, field.bytes));
    }
    return CKPT_OK;
}

int ckpt__object_paths(const void *graph, size_t size, ckpt__path_fn visit, void *context)
{
    struct walk walk = {.visit = visit, .context = context};
    int status = walk_graph(&walk, ckpt__cursor_over(graph, size));
    CKPT_CLEAR(&walk.nodes);
    CKPT_CLEAR(&walk.paths);
    return status;
}
