/* The models here are put together byte by byte, so that they can be odd in ways that no writer is.
 * tests/run checks real ones against the onnx package. */
#include "foreign.h"

#include "format/foreign/onnx/onnx.h"

#include <sys/stat.h>
#include <unistd.h>

static void put_bytes(ckpt__buffer *to, unsigned field, const void *bytes, size_t size)
{
    ckpt__put_varint(to, field << 3 | 2);
    ckpt__put_varint(to, size);
    ckpt__put(to, bytes, size);
}

static void put_text(ckpt__buffer *to, unsigned field, const char *text)
{
    put_bytes(to, field, text, strlen(text));
}

static void put_number(ckpt__buffer *to, unsigned field, uint64_t number)
{
    ckpt__put_varint(to, field << 3);
    ckpt__put_varint(to, number);
}

/* Consumes `message`. */
static void put_message(ckpt__buffer *to, unsigned field, ckpt__buffer message)
{
    put_bytes(to, field, message.items, message.count);
    ckpt__buffer_clear(&message);
}

static ckpt__buffer holding(unsigned field, ckpt__buffer message)
{
    ckpt__buffer outer = {0};
    put_message(&outer, field, message);
    return outer;
}

enum {
    FLOAT = 1,
    INT16 = 5,
    INITIALIZER = 5,
    RAW = 9
};

static ckpt__buffer vector(const char *name, unsigned type, uint64_t length)
{
    ckpt__buffer tensor = {0};
    put_number(&tensor, 1, length);
    put_number(&tensor, 2, type);
    put_text(&tensor, 8, name);
    return tensor;
}

static void write_model(const char *path, ckpt__buffer graph)
{
    ckpt__buffer model = {0}, opset = {0};
    put_number(&model, 1, 8);
    put_message(&model, 7, graph);
    put_number(&opset, 2, 17);
    put_text(&model, 999, "a field of the future");
    put_message(&model, 8, opset);
    test_write_file(path, model.items, model.count);
    ckpt__buffer_clear(&model);
}

static const float three[] = {1.5F, -2, 3};

static ckpt__buffer small_graph(void)
{
    ckpt__buffer tensor = vector("w", FLOAT, 3);
    put_bytes(&tensor, RAW, three, sizeof three);
    return holding(INITIALIZER, tensor);
}

#ifndef CKPT_WITH_ONNX

TEST(a_build_without_onnx_says_so)
{
    write_model("m.onnx", small_graph());
    CHECK_FAILS(foreign_try_open("m.onnx"), CKPT_ERR_UNSUPPORTED, "built without ONNX");
}

#else

static void put_pair(ckpt__buffer *tensor, const char *key, const char *value)
{
    ckpt__buffer pair = {0};
    put_text(&pair, 1, key);
    put_text(&pair, 2, value);
    put_message(tensor, 13, pair);
}

static void write_external(const char *path, const char *location, const char *offset)
{
    ckpt__buffer tensor = vector("w", FLOAT, 2);
    put_pair(&tensor, "location", location);
    put_pair(&tensor, "offset", offset);
    put_number(&tensor, 14, 1);
    write_model(path, holding(INITIALIZER, tensor));
}

static void check_variable(const char *path, const void *bytes, size_t size)
{
    ckpt__source *source = foreign_open(path);
    foreign_check_bytes(source, "w", bytes, size);
    ckpt__source_release(source);
}

static bool file_has(const char *path, const char *text)
{
    size_t size;
    char *bytes = test_read_file(path, &size);
    bool found = memmem(bytes, size, text, strlen(text)) != NULL;
    free(bytes);
    return found;
}

TEST(an_initializer_is_a_variable_and_the_function_only_names_it)
{
    write_model("no-ending", small_graph());
    ckpt__source *source = foreign_open("no-ending");
    ckpt__graph graph = {0};
    CHECK_TEXT(source->type->format, "onnx");
    foreign_check_bytes(source, "w", three, sizeof three);
    const ckpt__attachment *function = source->catalog.attachments.items;
    CHECK_TEXT(function->name, "main");
    CHECK(!memmem(function->bytes, function->size, three, sizeof three));
    CHECK_OK(ckpt__onnx_decode(function->bytes, function->size, &graph));
    CHECK_INT(graph.weights.count, 1);
    CHECK_TEXT(graph.weights.items->variable, "w");
    test_write_file("function.onnx", function->bytes, function->size);
    CHECK_FAILS(foreign_try_open("function.onnx"), CKPT_ERR_FORMAT, "open the model's folder");
    ckpt__graph_clear(&graph);
    ckpt__source_release(source);
}

TEST(a_tensor_far_larger_than_memory_opens_and_is_read_in_place)
{
    const uint64_t size = (uint64_t)1 << 40;
    ckpt__buffer tensor = vector("w", FLOAT, size / 4), graph = {0}, model = {0};
    ckpt__put_varint(&tensor, RAW << 3 | 2);
    ckpt__put_varint(&tensor, size);
    ckpt__put_varint(&graph, INITIALIZER << 3 | 2);
    ckpt__put_varint(&graph, tensor.count + size);
    ckpt__put(&graph, tensor.items, tensor.count);
    put_number(&model, 1, 8);
    put_bytes(&model, 8, "\x10\x11", 2);
    ckpt__put_varint(&model, 7 << 3 | 2);
    ckpt__put_varint(&model, graph.count + size);
    ckpt__put(&model, graph.items, graph.count);
    test_write_file("m.onnx", model.items, model.count);
    CHECK_INT(truncate("m.onnx", (off_t)(model.count + size)), 0);

    ckpt__source *source = foreign_open("m.onnx");
    uint64_t offset;
    CHECK_OK(source->type->locate((ckpt__part){source, 0, 0}, &offset));
    CHECK_INT(offset, model.count);
    ckpt__source_release(source);
    ckpt__buffer_clear(&tensor);
    ckpt__buffer_clear(&graph);
    ckpt__buffer_clear(&model);
}

TEST(numbers_are_read_however_their_fields_are_packed)
{
    enum {
        COUNT = 700000
    };
    static int16_t expected[COUNT];
    ckpt__buffer tensor = vector("w", INT16, COUNT);
    uint64_t seed = 1;
    test_random_bytes(&seed, expected, sizeof expected);
    for (size_t at = 0; at < COUNT;) {
        ckpt__buffer packed = {0};
        put_number(&tensor, 5, (uint64_t)(int64_t)expected[at++]);
        put_text(&tensor, 12, "between");
        for (uint64_t left = test_random_below(&seed, 40000); left > 0 && at < COUNT; left--)
            ckpt__put_varint(&packed, (uint64_t)(int64_t)expected[at++]);
        put_message(&tensor, 5, packed);
    }
    write_model("m.onnx", holding(INITIALIZER, tensor));
    check_variable("m.onnx", expected, sizeof expected);

    tensor = vector("w", FLOAT, 3);
    put_bytes(&tensor, 4, three, 8);
    ckpt__put_varint(&tensor, 4 << 3 | 5);
    ckpt__put(&tensor, three + 2, 4);
    write_model("m.onnx", holding(INITIALIZER, tensor));
    check_variable("m.onnx", three, sizeof three);
}

TEST(data_that_does_not_fit_its_shape_is_damage)
{
    for (unsigned field = 4; field <= RAW; field += RAW - 4) {
        ckpt__buffer tensor = vector("w", FLOAT, 4);
        put_bytes(&tensor, field, three, sizeof three);
        write_model("m.onnx", holding(INITIALIZER, tensor));
        CHECK_FAILS(foreign_try_open("m.onnx"), CKPT_ERR_DAMAGED,
                    "initializer 'w': it has 12 bytes of data, but float32[4] needs 16");
    }
    write_model("m.onnx", holding(INITIALIZER, vector("w", INT16, 1)));
    CHECK_FAILS(foreign_try_open("m.onnx"), CKPT_ERR_DAMAGED, "it has 0 bytes");
    write_model("m.onnx", holding(INITIALIZER, vector("w", FLOAT, UINT64_MAX)));
    CHECK_FAILS(foreign_try_open("m.onnx"), CKPT_ERR_DAMAGED, "initializer 'w'");
}

TEST(external_data_comes_only_from_within_the_models_folder)
{
    CHECK(mkdir("in", 0777) == 0 && mkdir("in/sub", 0777) == 0 && mkdir("inner", 0777) == 0);
    test_write_file("in/sub/data", three, sizeof three);
    test_write_file("inner/data", three, sizeof three);
    CHECK(symlink("../inner/data", "in/out") == 0 && symlink("sub/data", "in/near") == 0);
    CHECK(symlink("../inner", "in/door") == 0 && mkfifo("in/pipe", 0666) == 0);
    char *absolute = realpath("inner/data", NULL);
    const char *outside[] = {"../inner/data", "sub/../../inner/data", absolute, "out", "door/data"};
    for (size_t i = 0; i < CKPT_COUNT(outside); i++) {
        write_external("in/m.onnx", outside[i], "0");
        CHECK_FAILS(foreign_try_open("in/m.onnx"), CKPT_ERR_DAMAGED, "outside the model's folder");
    }
    free(absolute);
    const char *inside[] = {"sub/data", "./sub/data", "near"};
    for (size_t i = 0; i < CKPT_COUNT(inside); i++) {
        write_external("in/m.onnx", inside[i], "4");
        check_variable("in/m.onnx", three + 1, 8);
    }
    const char *wrong[][3] = {{"absent", "0", "absent is missing"},
                              {"pipe", "0", "not a regular file"},
                              {"near", "8", "near is cut short"},
                              {"near", "-4", "the offset of its data is '-4'"},
                              {"", "0", "names no file"}};
    for (size_t i = 0; i < CKPT_COUNT(wrong); i++) {
        write_external("in/m.onnx", wrong[i][0], wrong[i][1]);
        CHECK_FAILS(foreign_try_open("in/m.onnx"), CKPT_ERR_DAMAGED, wrong[i][2]);
    }
}

TEST(a_model_and_its_data_may_be_links_into_one_cache)
{
    CHECK(mkdir("blobs", 0777) == 0 && mkdir("snapshot", 0777) == 0);
    write_external("blobs/1", "m.onnx_data", "0");
    test_write_file("blobs/2", three, sizeof three);
    CHECK(symlink("../blobs/1", "snapshot/m.onnx") == 0);
    CHECK(symlink("../blobs/2", "snapshot/m.onnx_data") == 0);
    check_variable("snapshot/m.onnx", three, 8);
}

TEST(what_protobuf_c_would_mishandle_is_refused_first)
{
    ckpt__buffer graph = {0};
    for (int depth = 0; depth < 3000; depth++)
        graph = holding(1, holding(5, holding(6, graph)));
    write_model("m.onnx", graph);
    CHECK_FAILS(foreign_try_open("m.onnx"), CKPT_ERR_LIMIT, "nested more than 100 deep");

    ckpt__buffer node = {0};
    for (int i = 0; i < 4000000; i++)
        put_bytes(&node, 5, "", 0);
    write_model("m.onnx", holding(1, node));
    CHECK_FAILS(foreign_try_open("m.onnx"), CKPT_ERR_LIMIT, "would unpack to more than");

    node = (ckpt__buffer){0};
    put_bytes(&node, 4, "Add\0Evil", 8);
    write_model("m.onnx", holding(1, node));
    CHECK_FAILS(foreign_try_open("m.onnx"), CKPT_ERR_DAMAGED, "zero byte");

    ckpt__buffer attribute = holding(6, small_graph());
    put_message(&attribute, 6, small_graph());
    write_model("m.onnx", holding(1, holding(5, attribute)));
    CHECK_FAILS(foreign_try_open("m.onnx"), CKPT_ERR_DAMAGED, "repeats a field");
}

TEST(damage_anywhere_gives_a_message_and_no_crash)
{
    ckpt__buffer graph = small_graph(), tensor = vector("n", INT16, 2);
    put_bytes(&tensor, 5, "\x81\x01\x02", 3);
    put_message(&graph, INITIALIZER, tensor);
    put_message(&graph, 1, holding(5, holding(6, small_graph())));
    write_model("m.onnx", graph);
    foreign_damage_sweep("m.onnx", "m.onnx", false);
}

TEST(an_export_keeps_fields_that_it_does_not_know)
{
    ckpt__buffer graph = small_graph();
    put_text(&graph, 77, "of the graph");
    write_model("m.onnx", graph);
    ckpt__source *source = foreign_open("m.onnx");
    CHECK_OK(foreign_export(source, (ckpt__export){.path = "out.onnx"}));
    check_variable("out.onnx", three, sizeof three);
    CHECK(file_has("out.onnx", "of the graph") && file_has("out.onnx", "a field of the future"));
    CHECK(!file_has("out.onnx", "ckpt.variable"));
    ckpt__source_release(source);
}

/* Adds a function whose weights are all the source's variables. */
static void add_function(ckpt__source *source, const char *name)
{
    ckpt__graph graph = {.opset = 17};
    ckpt__buffer bytes = {0};
    for (size_t i = 0; i < source->catalog.entries.count; i++) {
        const ckpt__entry *entry = &source->catalog.entries.items[i];
        CHECK_OK(CKPT_PUSH(&graph.weights, (ckpt__port){.name = entry->name,
                                                        .variable = entry->name,
                                                        .dtype = entry->dtype,
                                                        .rank = entry->layout.rank,
                                                        .shape = entry->layout.shape}));
    }
    CHECK_OK(ckpt__onnx_encode(&graph, &bytes));
    ckpt__attachment function = {
        .kind = CKPT__FUNCTION, .name = name, .size = bytes.count, .bytes = bytes.items};
    CHECK_OK(ckpt__catalog_attach(&source->catalog, &function));
    ckpt__buffer_clear(&bytes);
    ckpt__graph_clear(&graph);
}

static ckpt__source *every_dtype(void)
{
    ckpt__source *source = foreign_memory();
    for (ckpt_dtype dtype = CKPT_BOOL; ckpt_dtype_name(dtype); dtype++)
        foreign_add(source, ckpt_dtype_name(dtype), dtype, 2, SHAPE(17, 11));
    foreign_add(source, "large", CKPT_FLOAT32, 2, SHAPE(1001, 701));
    foreign_add(source, "scalar", CKPT_INT8, 0, NULL);
    foreign_add(source, "empty", CKPT_INT8, 2, SHAPE(0, 4));
    add_function(source, "f");
    return source;
}

TEST(a_large_export_has_external_data_and_never_rewrites_the_old_file)
{
    ckpt__source *source = every_dtype();
    ckpt__export large = {.path = "m.onnx", .max_shard_bytes = 1 << 20, .overwrite = true};
    CHECK_OK(foreign_export(source, large));
    foreign_check_copy(source, "m.onnx");
    CHECK_INT(test_count_files("m.onnx.data"), 1);

    CHECK_OK(foreign_export(source, large));
    foreign_check_copy(source, "m.onnx");
    CHECK_INT(test_count_files("m.onnx.*.data"), 1);
    CHECK_INT(test_count_files("*"), 2);

    CHECK_OK(foreign_export(source, (ckpt__export){.path = "m.onnx", .overwrite = true}));
    foreign_check_copy(source, "m.onnx");
    CHECK_INT(test_count_files("*"), 1);
    ckpt__source_release(source);
}

TEST(replacing_a_model_leaves_data_that_is_not_named_after_it)
{
    ckpt__source *source = every_dtype();
    test_write_file("shared.bin", three, sizeof three);
    write_external("m.onnx", "shared.bin", "0");
    CHECK_OK(foreign_export(source, (ckpt__export){.path = "m.onnx", .overwrite = true}));
    CHECK_INT(test_count_files("shared.bin"), 1);
    ckpt__source_release(source);
}

TEST(an_export_takes_one_function_and_names_what_it_leaves_out)
{
    ckpt__source *source = every_dtype();
    ckpt__catalog warnings = {0};
    foreign_add_unreadable(source, "later");
    add_function(source, "g");
    CHECK_FAILS(foreign_export(source, (ckpt__export){.path = "m.onnx"}), CKPT_ERR_ARGUMENT,
                "choose among 'f', 'g'");
    CHECK_FAILS(foreign_export(source, (ckpt__export){.path = "m.onnx", .function = "h"}),
                CKPT_ERR_NOT_FOUND, "no function 'h'");
    CHECK_FAILS(
        foreign_export(source,
                       (ckpt__export){.path = "m.onnx", .function = "g", .max_shard_bytes = 1}),
        CKPT_ERR_IO, "on fire");
    CHECK_INT(test_count_files("*") + test_count_files(".ckpt*"), 0);
    CHECK_OK(foreign_export(
        source, (ckpt__export){.path = "m.onnx", .function = "f", .warnings = &warnings}));
    CHECK(foreign_warns(&warnings, "'later' is left out"));
    ckpt__catalog_clear(&warnings);
    ckpt__source_release(source);
}

#endif
