/* The small parsers. The input's first byte says which one gets the rest. */
#include "base/box.h"
#include "cli/slices.h"
#include "format/foreign/hdf5/lzf.h"
#include "format/graph/graph.h"
#include "format/native/manifest/dataset_paths.h"
#include "fuzz.h"
#include "variables/device/device_name.h"

/* These parse arguments, so their codes are not those for files. */
static bool accepts_argument(int status)
{
    EXPECT(status == CKPT_OK || (status != CKPT_ERR_MEMORY && *ckpt_last_error()));
    return status == CKPT_OK;
}

static void check_device(const char *text)
{
    ckpt__device device, again;
    if (!accepts_argument(ckpt__device_parse(text, &device)))
        return;
    MUST(ckpt__device_parse(ckpt__device_text(&device).text, &again));
    EXPECT(strcmp(device.job, again.job) == 0 && strcmp(device.type, again.type) == 0);
    EXPECT(device.replica == again.replica && device.task == again.task &&
           device.index == again.index);
}

static void check_slices(const char *text, size_t rank)
{
    static const int64_t shape[CKPT_MAX_RANK] = {7, 1, INT64_MAX, 1000, 0, 2};
    slice slices[CKPT_MAX_RANK];
    if (!accepts_argument(parse_slices(text, rank, shape, slices)))
        return;
    for (size_t axis = 0; axis < rank; axis++) {
        slice each = slices[axis];
        EXPECT(each.step != 0 && each.count >= 0 && each.count <= shape[axis]);
        EXPECT(!each.is_index || each.count == 1);
        int64_t last = each.count ? each.start + (each.count - 1) * each.step : 0;
        EXPECT(each.count == 0 ||
               (CKPT_MIN(each.start, last) >= 0 && CKPT_MAX(each.start, last) < shape[axis]));
    }
}

static void check_type(const char *text)
{
    ckpt__arena arena = {0};
    ckpt__port port = {0}, again = {0};
    ckpt__buffer printed = {0};
    if (accepts_argument(ckpt__port_parse_type(&arena, text, &port))) {
        ckpt__put_port_type(&printed, &port);
        MUST(ckpt__port_parse_type(&arena, (const char *)printed.items, &again));
        EXPECT(port.dtype == again.dtype && port.ranked == again.ranked);
        EXPECT(ckpt__shape_equal(port.rank, port.shape, again.rank, again.shape));
    }
    ckpt__buffer_clear(&printed);
    ckpt__arena_clear(&arena);
}

/* A name comes back from its HDF5 path, and any path stands for some name. */
static void check_dataset_path(const char *text)
{
    ckpt__catalog catalog = {0};
    const char *name;
    MUST(ckpt__name_of_dataset(&catalog.arena, text, &name));
    if (accepts_argument(ckpt__catalog_add_tensor(&catalog, text, CKPT_BOOL, 0, NULL, 0, NULL))) {
        MUST(ckpt__name_datasets(&catalog));
        MUST(ckpt__name_of_dataset(&catalog.arena, catalog.entries.items->dataset + 1, &name));
        EXPECT(strcmp(name, text) == 0);
    }
    ckpt__catalog_clear(&catalog);
}

/* What decodes needs exactly as much room as it says. */
static void check_lzf(const unsigned char *bytes, size_t size)
{
    static unsigned char roomy[1 << 14];
    unsigned char *exact;
    size_t length = ckpt__lzf_decode(bytes, size, roomy, sizeof roomy);
    if (length == 0)
        return;
    MUST(CKPT_ALLOC(exact, length));
    EXPECT(ckpt__lzf_decode(bytes, size, exact + 1, length - 1) == 0);
    EXPECT(ckpt__lzf_decode(bytes, size, exact, length) == length);
    EXPECT(memcmp(exact, roomy, length) == 0);
    free(exact);
}

void fuzz(const unsigned char *bytes, size_t size)
{
    if (size == 0)
        return;
    char *text = fuzz_copy(bytes + 1, size - 1);
    if (*bytes == 'd')
        check_device(text);
    else if (*bytes == 't')
        check_type(text);
    else if (*bytes == 'p')
        check_dataset_path(text);
    else if (*bytes == 'z')
        check_lzf(bytes + 1, size - 1);
    else if (*bytes >= '0' && *bytes <= '0' + CKPT_MAX_RANK)
        check_slices(text, *bytes - '0');
    free(text);
}
