#include "golden/recipe.h"

#include "support/job.h"

#include <string.h>

#define BOXES(...) ((const golden_box[GOLDEN_REPLICAS]){__VA_ARGS__})

/* A variable of one axis, whose first shard has all of it. */
#define ONE_SHARD(length)                                                                          \
    CKPT_SHARDED, .boxes = BOXES({{0}, {length}}, {{length}, {0}}, {{length}, {0}}, {{length}, {0}})

static const golden_variable kinds[] = {
    {"plain", CKPT_FLOAT32, 2, {2, 3}, .alias = "tied/plain"},
    {"mirrored/equal",
     CKPT_FLOAT32,
     2,
     {2, 3},
     .pattern = COUNTING,
     CKPT_MIRRORED,
     CKPT_AGGREGATE_MEAN},
    {"mirrored/diverged",
     CKPT_FLOAT32,
     1,
     {3},
     .pattern = COUNTING,
     CKPT_MIRRORED,
     .diverged = true},
    {"mirrored/tiled",
     CKPT_FLOAT32,
     2,
     {200, 251},
     .pattern = PERIODIC,
     CKPT_MIRRORED,
     .tiled = true},
    {"sync/sum", CKPT_FLOAT32, 1, {3}, .pattern = COUNTING, CKPT_SYNC_ON_READ, CKPT_AGGREGATE_SUM},
    {"sync/mean",
     CKPT_FLOAT32,
     1,
     {3},
     .pattern = COUNTING,
     CKPT_SYNC_ON_READ,
     CKPT_AGGREGATE_MEAN},
    {"sync/first",
     CKPT_FLOAT32,
     1,
     {3},
     .pattern = COUNTING,
     CKPT_SYNC_ON_READ,
     CKPT_AGGREGATE_FIRST},
    {"sync/none", CKPT_FLOAT32, 1, {3}, .pattern = COUNTING, CKPT_SYNC_ON_READ},
    {"replicas/alike", CKPT_FLOAT32, 1, {3}, .pattern = COUNTING, CKPT_PER_REPLICA},
    {"replicas/ragged",
     CKPT_FLOAT32,
     1,
     {3},
     .pattern = COUNTING,
     CKPT_PER_REPLICA,
     .boxes = BOXES({{0}, {3}}, {{0}, {1}}, {{0}, {0}}, {{0}, {5}})},
    {"shards/rows",
     CKPT_FLOAT32,
     2,
     {10, 2},
     .pattern = COUNTING,
     CKPT_SHARDED,
     .boxes = BOXES({{0, 0}, {3, 2}}, {{3, 0}, {3, 2}}, {{6, 0}, {2, 2}}, {{8, 0}, {2, 2}})},
    {"shards/grid",
     CKPT_FLOAT32,
     2,
     {3, 5},
     .pattern = COUNTING,
     CKPT_SHARDED,
     .boxes = BOXES({{0, 0}, {2, 3}}, {{0, 3}, {2, 2}}, {{2, 0}, {1, 3}}, {{2, 3}, {1, 2}})},
    {"shards/bricks",
     CKPT_FLOAT32,
     2,
     {2, 5},
     .pattern = COUNTING,
     CKPT_SHARDED,
     .boxes = BOXES({{0, 0}, {1, 1}}, {{0, 1}, {1, 4}}, {{1, 0}, {1, 3}}, {{1, 3}, {1, 2}})},
    {"shards/copies",
     CKPT_FLOAT32,
     1,
     {5},
     .pattern = COUNTING,
     CKPT_SHARDED,
     .boxes = BOXES({{0}, {3}}, {{3}, {2}}, {{0}, {3}}, {{3}, {2}})},
    {"shards/empty",
     CKPT_FLOAT32,
     1,
     {3},
     .pattern = COUNTING,
     CKPT_SHARDED,
     .boxes = BOXES({{0}, {1}}, {{1}, {1}}, {{2}, {1}}, {{3}, {0}})},
    {"shapes/scalar", CKPT_FLOAT32, .rank = 0},
    {"shapes/one", CKPT_FLOAT32, 1, .shape = {1}},
    {"shapes/none", CKPT_FLOAT32, 2, .shape = {0, 64}},
    {"shapes", CKPT_FLOAT32, .rank = 0}, /* these names cannot be HDF5's paths */
    {"./a//100%", CKPT_FLOAT32, .rank = 0},
    {"b@c", CKPT_FLOAT32, 1, {2}, .pattern = COUNTING, CKPT_PER_REPLICA},
    {"\"caf\xc3\xa9\" \\ \xf0\x9f\x99\x82\n", CKPT_FLOAT32, .rank = 0},
    {0}};

#define SMALL(name, dtype)                                                                         \
    {                                                                                              \
        name, dtype, 2, {2, 3}, .pattern = NOISE                                                   \
    }

static const golden_variable uncompressed[] = {
    SMALL("bool", CKPT_BOOL),
    SMALL("int8", CKPT_INT8),
    SMALL("int16", CKPT_INT16),
    SMALL("int32", CKPT_INT32),
    SMALL("int64", CKPT_INT64),
    SMALL("uint8", CKPT_UINT8),
    SMALL("uint16", CKPT_UINT16),
    SMALL("uint32", CKPT_UINT32),
    SMALL("uint64", CKPT_UINT64),
    SMALL("float16", CKPT_FLOAT16),
    SMALL("bfloat16", CKPT_BFLOAT16),
    SMALL("float32", CKPT_FLOAT32),
    SMALL("float64", CKPT_FLOAT64),
    SMALL("complex64", CKPT_COMPLEX64),
    SMALL("complex128", CKPT_COMPLEX128),
    SMALL("float8_e4m3fn", CKPT_FLOAT8_E4M3FN),
    SMALL("float8_e4m3fnuz", CKPT_FLOAT8_E4M3FNUZ),
    SMALL("float8_e5m2", CKPT_FLOAT8_E5M2),
    SMALL("float8_e5m2fnuz", CKPT_FLOAT8_E5M2FNUZ),
    SMALL("float8_e8m0fnu", CKPT_FLOAT8_E8M0FNU),
    {"two chunks", CKPT_UINT8, 1, {65537}, .pattern = PERIODIC, ONE_SHARD(65537)},
    {0}};

/* Each is named for the maker of its zstd frames, and what they have. */
static const golden_variable fast[] = {
    {"ours/raw, repeated and coded planes", CKPT_FLOAT32, 2, {128, 256}, .pattern = WEIGHTS},
    {"ours/two blocks with one tree", CKPT_UINT8, 1, {131201}, .pattern = WEIGHTS},
    {"ours/padding", CKPT_UINT8, 1, {65537}, .pattern = WEIGHTS, ONE_SHARD(65537)},
    {"libzstd/literals", CKPT_BFLOAT16, 2, {64, 128}, .pattern = WEIGHTS},
    {"libzstd/matches, padding and cut rows", CKPT_FLOAT32, 2, {2, 300001}, .pattern = PERIODIC},
    {"no frame", CKPT_UINT8, 1, {16384}, .pattern = NOISE},
    {0}};

/* One for each size of element, which is all that the shuffle knows of a dtype. */
static const golden_variable leveled[] = {{"1", CKPT_BOOL, 1, {16387}, .pattern = PERIODIC},
                                          {"2", CKPT_FLOAT16, 1, {8195}, .pattern = WEIGHTS},
                                          {"4", CKPT_INT32, 1, {12003}, .pattern = PERIODIC},
                                          {"8", CKPT_COMPLEX64, 1, {12003}, .pattern = PERIODIC},
                                          {"16", CKPT_COMPLEX128, 1, {12003}, .pattern = PERIODIC},
                                          {0}};

const golden_checkpoint golden_checkpoints[] = {{"kinds", 3, CKPT_COMPRESS_FAST, kinds},
                                                {"none", 1, CKPT_COMPRESS_NONE, uncompressed},
                                                {"fast", 1, CKPT_COMPRESS_FAST, fast},
                                                {"level-19", 1, 19, leveled},
                                                {0}};

bool golden_is_per_replica(const golden_variable *variable)
{
    return variable->diverged || variable->kind == CKPT_SYNC_ON_READ ||
           variable->kind == CKPT_PER_REPLICA;
}

golden_box golden_box_of(const golden_variable *variable, size_t replica)
{
    if (variable->boxes && replica != CKPT_VALUE)
        return variable->boxes[replica];
    return (golden_box){.shape = {variable->shape[0], variable->shape[1]}};
}

static int64_t extent(const golden_variable *variable, const int64_t *shape, size_t axis)
{
    return axis < variable->rank ? shape[axis] : 1;
}

size_t golden_size(const golden_variable *variable, golden_box box)
{
    return (size_t)(extent(variable, box.shape, 0) * extent(variable, box.shape, 1)) *
           ckpt_dtype_size(variable->dtype);
}

/* Not the tests' shared stream, which is free to change. */
static uint64_t mix(uint64_t seed, uint64_t number)
{
    uint64_t mixed = (seed ^ number) * 6364136223846793005U + 1442695040888963407U;
    mixed = (mixed ^ mixed >> 32) * 6364136223846793005U;
    return mixed ^ mixed >> 32;
}

static unsigned char byte_at(golden_pattern pattern, uint64_t seed, uint64_t place, size_t byte,
                             size_t size)
{
    if (pattern == PERIODIC)
        place = place / 10007 * 8 + place % 8;
    uint64_t random = mix(seed, place * size + byte);
    if (pattern == WEIGHTS && byte == size - 1)
        return (unsigned char)(0x3e - __builtin_ctzll(random | 1 << 12));
    return pattern == WEIGHTS && byte > 0 ? 0x55 : (unsigned char)random;
}

/* Replica r has 1000 r more than replica 0, so the four have 6000 more than four times that. */
static float count_at(const golden_variable *variable, uint64_t seed, size_t replica,
                      uint64_t place)
{
    float first = (float)(seed % 100 * 10000 + place);
    if (!golden_is_per_replica(variable))
        return first;
    if (replica != CKPT_VALUE)
        return first + 1000 * (float)replica;
    if (variable->aggregation == CKPT_AGGREGATE_SUM)
        return 4 * first + 6000;
    return variable->aggregation == CKPT_AGGREGATE_MEAN ? first + 1500 : first;
}

void golden_fill(const golden_variable *variable, size_t replica, golden_box box, void *out)
{
    uint64_t seed = 0;
    for (const char *letter = variable->name; *letter; letter++)
        seed = mix(seed, (unsigned char)*letter);
    size_t size = ckpt_dtype_size(variable->dtype);
    unsigned char *element = out, mask = variable->dtype == CKPT_BOOL ? 1 : 255;
    for (int64_t row = 0; row < extent(variable, box.shape, 0); row++)
        for (int64_t column = 0; column < extent(variable, box.shape, 1); column++) {
            int64_t start = (box.offset[0] + row) * extent(variable, variable->shape, 1);
            uint64_t place = (uint64_t)(start + box.offset[1] + column);
            if (variable->pattern == COUNTING)
                memcpy(element, &(float){count_at(variable, seed, replica, place)}, size);
            for (size_t byte = 0; variable->pattern != COUNTING && byte < size; byte++)
                element[byte] = byte_at(variable->pattern, seed, place, byte, size) & mask;
            element += size;
        }
}

int golden_create(const golden_variable *variable, ckpt_checkpoint *state, ckpt_devices *devices)
{
    ckpt_component parts[GOLDEN_REPLICAS];
    size_t count = variable->boxes ? ckpt_devices_local_count(devices) : 0;
    if (count > GOLDEN_REPLICAS)
        return ckpt_set_error(CKPT_ERR_ARGUMENT, "a recipe has only %d replicas", GOLDEN_REPLICAS);
    for (size_t i = 0; i < count; i++) {
        size_t replica = ckpt_devices_local_replica(devices, i);
        const golden_box *box = &variable->boxes[replica];
        parts[i] = CKPT_COMPONENT(.replica = replica, .rank = variable->rank, .shape = box->shape,
                                  .offset = variable->kind == CKPT_SHARDED ? box->offset : NULL);
    }
    ckpt_variable_spec spec =
        CKPT_VARIABLE_SPEC(.kind = variable->kind, .aggregation = variable->aggregation,
                           .dtype = variable->dtype, .rank = variable->rank,
                           .shape = variable->shape, .devices = devices,
                           .components = count ? parts : NULL, .component_count = count);
    ckpt_variable *made;
    TRY(ckpt_checkpoint_create(state, variable->name, &spec, &made));
    return variable->alias ? ckpt_checkpoint_track(state, variable->alias, made) : CKPT_OK;
}

int golden_job_begin(golden_job *self, uint64_t seed)
{
    TRY(ckpt_checkpoint_new(&self->state));
    ckpt_variable_spec spec = CKPT_VARIABLE_SPEC(.dtype = CKPT_INT64);
    TRY(ckpt_checkpoint_create(self->state, "weight", &spec, &self->weight));
    spec = CKPT_VARIABLE_SPEC(.dtype = CKPT_INT32, .rank = 1,
                              .shape = (const int64_t[]){GOLDEN_FROZEN_COUNT});
    TRY(ckpt_checkpoint_create(self->state, "frozen", &spec, &self->frozen));
    TRY(ckpt_cursor_new(&CKPT_CURSOR_SPEC(.sample_count = 1000, .batch_size = 4, .seed = seed,
                                          .flags = CKPT_CURSOR_SHUFFLE),
                        &self->cursor));
    TRY(ckpt_generator_new(&CKPT_GENERATOR_SPEC(.seed = seed, .key = seed), &self->generator));
    TRY(ckpt_checkpoint_track(self->state, "cursor", ckpt_cursor_state(self->cursor)));
    return ckpt_checkpoint_track(self->state, "generator", ckpt_generator_state(self->generator));
}

int golden_job_draw(golden_job *self)
{
    TRY(ckpt_cursor_next(self->cursor, self->samples, 4, &CKPT_BATCH()));
    return ckpt_generator_bits(self->generator, &CKPT_ARRAY(CKPT_UINT32, self->numbers, 2));
}

void golden_job_end(golden_job *self)
{
    ckpt_generator_free(self->generator);
    ckpt_cursor_free(self->cursor);
    ckpt_checkpoint_free(self->state);
}
