/* From any file of a TensorFlow checkpoint to its index. These files have no signature. */
#include "format/foreign/tensorflow/tensorflow.h"

#include "base/text.h"
#include "format/storage/folder.h"

#include <fnmatch.h>

#define DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define LATEST "model_checkpoint_path:"

enum {
    MAX_STATE_BYTES = 16 << 20
};

static bool is_data_file(const ckpt__probe *probe)
{
    return fnmatch("*.data-" DIGITS "-of-" DIGITS, probe->name, 0) == 0;
}

static bool is_saved_model(const ckpt__probe *probe)
{
    static const char *const names[] = {"saved_model.pb", "saved_model.pbtxt", "fingerprint.pb",
                                        "keras_metadata.pb"};
    for (size_t i = 0; i < CKPT_COUNT(names); i++)
        if (strcmp(probe->name, names[i]) == 0)
            return true;
    return false;
}

static bool is_state_file(const ckpt__probe *probe)
{
    return CKPT_PROBE_HAS(probe, 0, LATEST) || CKPT_PROBE_HAS(probe, 0, "\xef\xbb\xbf" LATEST);
}

/* A MetaGraphDef starts with its first or second field. */
static bool is_meta_graph(const ckpt__probe *probe)
{
    return ckpt__ends_with(probe->name, ".meta") &&
           (CKPT_PROBE_HAS(probe, 0, "\x0a") || CKPT_PROBE_HAS(probe, 0, "\x12"));
}

bool ckpt__is_bundle_companion(const ckpt__probe *probe)
{
    return is_data_file(probe) || is_saved_model(probe) || is_state_file(probe) ||
           is_meta_graph(probe);
}

/* Takes one character of a string in protobuf's text format. */
static char take_character(const char **text)
{
    if (**text != '\\' || !(*text)[1])
        return *(*text)++;
    unsigned value = 0;
    const char *start = ++*text;
    while (*text < start + 3 && **text >= '0' && **text <= '7')
        value = value * 8 + (unsigned)(*(*text)++ - '0');
    return (char)(*text > start ? value : (unsigned char)*(*text)++);
}

/* The state file often holds the path on the machine that trained, so only its last part counts. */
static int put_latest(const char *state, ckpt__buffer *path)
{
    const char *text = strchr(state, '"');
    size_t folder_size = path->count;
    for (text = text ? text + 1 : ""; *text && *text != '"';) {
        char character = take_character(&text);
        if (character == '/' || character == '\\')
            path->count = folder_size;
        else
            ckpt__put(path, &character, 1);
    }
    return *text ? path->status : ckpt__fail(CKPT_ERR_DAMAGED, "it names no checkpoint");
}

struct search {
    ckpt__buffer path, state;
    ckpt__probe index;
};

static int find_index(const ckpt__probe *probe, struct search *search)
{
    const char *own = probe->file.path;
    ckpt__buffer *path = &search->path;
    ckpt__put(path, own, (size_t)(probe->name - own));
    if (is_data_file(probe) || is_meta_graph(probe)) {
        ckpt__put(path, probe->name, (size_t)(strrchr(probe->name, '.') - probe->name));
    } else if (is_saved_model(probe)) {
        ckpt__put_format(path, "variables/variables");
    } else {
        CKPT_TRY(ckpt__file_load(own, MAX_STATE_BYTES, &search->state));
        CKPT_TRY(
            ckpt__prefix_error(put_latest((const char *)search->state.items, path), "%s", own));
    }
    ckpt__put_format(path, ".index");
    return path->status;
}

/* A graph without variables is saved without an index. One that has lost its index still has nodes
 * that make variables: the name of the operation is their second field. */
static int lacks_variables(const ckpt__probe *probe, ckpt__buffer *graph, bool *out)
{
    static const char *const operations[] = {"\x12\x0bVarHandleOp", "\x12\x0aVariableV2",
                                             "\x12\x08Variable",    "op: \"VarHandleOp\"",
                                             "op: \"VariableV2\"",  "op: \"Variable\""};
    *out = ckpt__starts_with(probe->name, "saved_model.pb") &&
           (CKPT_PROBE_HAS(probe, 0, "\x08\x01\x12") ||
            CKPT_PROBE_HAS(probe, 0, "saved_model_schema_version"));
    if (*out)
        CKPT_TRY(ckpt__file_load(probe->file.path, INT32_MAX, graph));
    for (size_t i = 0; *out && i < CKPT_COUNT(operations); i++)
        *out = !memmem(graph->items, graph->count, operations[i], strlen(operations[i]));
    return CKPT_OK;
}

static int open_through(const ckpt__probe *probe, struct search *search, ckpt__source **out)
{
    CKPT_TRY(find_index(probe, search));
    const char *path = (const char *)search->path.items;
    int status = ckpt__probe_open(&search->index, path, probe->raw_names);
    bool empty = false;
    if (status == CKPT_ERR_NOT_FOUND)
        CKPT_TRY(lacks_variables(probe, &search->state, &empty));
    if (empty)
        return ckpt__bundle_open_empty(probe, out);
    if (status == CKPT_ERR_NOT_FOUND)
        return ckpt__fail(status, "%s belongs to a TensorFlow checkpoint whose index %s is missing",
                          probe->file.path, path);
    CKPT_TRY(status);
    if (ckpt__probe_is_known_foreign(&search->index))
        return ckpt__probe_refuse(&search->index);
    return ckpt__bundle_open(&search->index, out);
}

int ckpt__bundle_open_companion(const ckpt__probe *probe, ckpt__source **out)
{
    struct search search = {0};
    int status = open_through(probe, &search, out);
    ckpt__buffer_clear(&search.path);
    ckpt__buffer_clear(&search.state);
    ckpt__file_close(&search.index.file);
    return status;
}
