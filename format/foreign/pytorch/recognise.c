#include "format/foreign/pytorch/pytorch.h"

#include "base/text.h"

#include <fnmatch.h>
#include <string.h>

static bool starts_with_pickle(const ckpt__probe *probe)
{
    static const char member[] = "/data.pkl";
    size_t length = sizeof member - 1, name_size = probe->head[26] | (size_t)probe->head[27] << 8;
    return CKPT_PROBE_HAS(probe, 0, "PK\3\4") && name_size >= length &&
           ckpt__probe_has(probe, 30 + name_size - length, member, length);
}

/* The first pickle is one number. From protocol 4 on, a frame comes before it. */
bool ckpt__is_legacy_torch(const void *start, size_t size)
{
    static const char binary[] = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
    const unsigned char *bytes = start;
    size_t at = size > 2 && bytes[2] == 0x95 ? 11 : 2;
    return size >= at + sizeof binary - 1 && bytes[0] == 0x80 &&
           memcmp(bytes + at, binary, sizeof binary - 1) == 0;
}

bool ckpt__is_torch_file(const ckpt__probe *probe)
{
    return starts_with_pickle(probe) || ckpt__is_legacy_torch(probe->head, probe->head_size);
}

bool ckpt__is_torch_index(const ckpt__probe *probe)
{
    return fnmatch("*.bin.index*.json", probe->name, 0) == 0 ||
           ckpt__ends_with(probe->name, ".pt.index.json") ||
           ckpt__ends_with(probe->name, ".pth.index.json");
}

bool ckpt__is_dcp_metadata(const ckpt__probe *probe)
{
    return strcmp(probe->name, CKPT__DCP_METADATA) == 0 ||
           fnmatch(CKPT__DCP_RANK_METADATA, probe->name, 0) == 0;
}

bool ckpt__is_dcp_data(const ckpt__probe *probe)
{
    return ckpt__ends_with(probe->name, ".distcp");
}

int ckpt__dcp_refuse_data(const ckpt__probe *probe, ckpt__source **out)
{
    (void)out;
    return ckpt__fail(CKPT_ERR_FORMAT,
                      "%s is one data file of a PyTorch distributed checkpoint. Open its folder, "
                      "which must also have the hidden file " CKPT__DCP_METADATA,
                      probe->file.path);
}
