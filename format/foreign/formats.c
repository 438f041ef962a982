#include "format/foreign/formats.h"

#include "base/text.h"
#include "format/foreign/finding.h"
#include "format/foreign/hdf5/plain.h"
#include "format/foreign/numpy/numpy.h"
#include "format/foreign/onnx/onnx.h"
#include "format/foreign/pytorch/pytorch.h"
#include "format/foreign/safetensors/safetensors.h"
#include "format/foreign/tensorflow/tensorflow.h"
#include "format/native/native.h"

#include <errno.h>

#include <fnmatch.h>

static bool is_manifest(const ckpt__probe *probe)
{
    return strcmp(probe->name, CKPT__MANIFEST_NAME) == 0;
}

static int open_manifest(const ckpt__probe *probe, ckpt__source **out)
{
    char *folder;
    CKPT_TRY(ckpt__path_parent(probe->file.path, &folder));
    int status = ckpt__native_open(folder, out);
    free(folder);
    return status;
}

static int refuse(const ckpt__probe *probe, ckpt__source **out)
{
    (void)out;
    return ckpt__probe_refuse(probe);
}

static int open_zip(const ckpt__probe *probe, ckpt__source **out)
{
    bool is_torch;
    CKPT_TRY(ckpt__is_torch_archive(probe, &is_torch));
    return (is_torch ? ckpt__torch_open : ckpt__zip_open)(probe, out);
}

/* A format may have several rows, one for each kind of file that leads to it. */
static const struct format {
    /* Tried in order, so the surest signs come first. */
    bool (*recognise)(const ckpt__probe *probe);
    /* `*out` is released if it fails. */
    int (*open)(const ckpt__probe *probe, ckpt__source **out);

    const char *ending; /* of the paths that it is written to; NULL: it is not written */
    int (*write)(ckpt__source *source, ckpt__staging *staging);
    bool holds_functions;
} formats[] = {
    /* A TensorFlow data file holds bare tensors, which may look like anything. */
    {ckpt__is_bundle_companion, ckpt__bundle_open_companion, NULL, NULL, false},
    {ckpt__is_dcp_data, ckpt__dcp_refuse_data, NULL, NULL, false},
    {ckpt__is_dcp_metadata, ckpt__dcp_open, NULL, NULL, false},
    {ckpt__is_torch_file, ckpt__torch_open, NULL, NULL, false},
    {ckpt__probe_is_known_foreign, refuse, NULL, NULL, false},
    {ckpt__is_hdf5, ckpt__hdf5_open, ".h5", ckpt__hdf5_write, false},
    {ckpt__is_npy, ckpt__npy_open, NULL, NULL, false},
    {ckpt__is_safetensors, ckpt__safetensors_open, ".safetensors", ckpt__safetensors_write, false},
    {ckpt__is_zip, open_zip, ".npz", ckpt__npz_write, false},
    {is_manifest, open_manifest, NULL, NULL, false},
    {ckpt__is_onnx, ckpt__onnx_open, ".onnx", ckpt__onnx_write, true},
    {ckpt__is_bundle_index, ckpt__bundle_open, NULL, NULL, false},
    {ckpt__is_hdf5_after_user_block, ckpt__hdf5_open, NULL, NULL, false},
    {ckpt__is_torch_index, ckpt__torch_open_index, NULL, NULL, false},
    {ckpt__is_safetensors_index, ckpt__safetensors_open_index, NULL, NULL, false},
};

/* By itself, a shard of DCP is an ordinary safetensors file. Found in a folder, it stands for all.
 */
static int open_recognised(const ckpt__probe *probe, bool found, ckpt__source **out)
{
    if (found && fnmatch(CKPT__DCP_SHARD, probe->name, 0) == 0)
        return ckpt__dcp_open_shards(probe, out);
    for (size_t i = 0; i < CKPT_COUNT(formats); i++)
        if (formats[i].recognise(probe))
            return formats[i].open(probe, out);
    return ckpt__probe_refuse(probe);
}

static int open_probed(const char *path, bool found, bool raw_names, ckpt__source **out)
{
    ckpt__probe probe = {0};
    ckpt__source *source = NULL;
    int status = ckpt__probe_open(&probe, path, raw_names);
    if (status == CKPT_OK)
        status = open_recognised(&probe, found, &source);
    if (status == CKPT_OK)
        *out = source;
    else
        ckpt__source_release(source);
    ckpt__file_close(&probe.file);
    return status;
}

static int open_file(const char *path, bool raw_names, ckpt__source **out)
{
    return open_probed(path, false, raw_names, out);
}

static int open_found(int (*find)(const char *path, char **out), const char *path, bool raw_names,
                      ckpt__source **out)
{
    char *found;
    CKPT_TRY(find(path, &found));
    int status = open_probed(found, true, raw_names, out);
    free(found);
    return status;
}

static int open_folder(const char *path, bool raw_names, ckpt__source **out)
{
    int status = ckpt__native_open(path, out);
    if (status == CKPT_ERR_NOT_FOUND)
        return open_found(ckpt__find_in_folder, path, raw_names, out);
    if (status != CKPT_ERR_FORMAT)
        return status;
    /* Other programs have files named manifest.json too, and a model may lie beside one. */
    ckpt__error foreign = {0};
    ckpt__error_keep(&foreign, status);
    status = open_found(ckpt__find_in_folder, path, raw_names, out);
    return status == CKPT_ERR_NOT_FOUND ? ckpt__error_raise(&foreign) : status;
}

static int open_path(const char *path, bool raw_names, ckpt__source **out)
{
    ckpt__facts facts;
    /* A name without an ending is most likely a checkpoint, and asking costs two round trips. */
    if (ckpt__is_remote(path) && !strchr(ckpt__path_name(path), '.')) {
        int guess = ckpt__native_open(path, out);
        if (guess == CKPT_OK || guess == CKPT_ERR_CANCELLED ||
            (guess == CKPT_ERR_IO && ckpt_last_errno() != EACCES))
            return guess;
    }
    int status = ckpt__examine(path, &facts);
    if (status == CKPT_ERR_NOT_FOUND)
        return open_found(ckpt__find_by_prefix, path, raw_names, out);
    CKPT_TRY(status);
    return (facts.kind == CKPT__IS_FOLDER ? open_folder : open_file)(path, raw_names, out);
}

int ckpt__source_open(const char *path, bool raw_names, ckpt__source **out)
{
    char *accepted;
    *out = NULL;
    if (!*path)
        return ckpt__fail(CKPT_ERR_NOT_FOUND, "the path is empty");
    CKPT_TRY(ckpt__path_accept(path, &accepted));
    int status = open_path(accepted, raw_names, out);
    free(accepted);
    return status;
}

static const struct format *format_written_to(const char *path)
{
    for (size_t i = 0; i < CKPT_COUNT(formats); i++)
        if (formats[i].ending && ckpt__ends_with(path, formats[i].ending))
            return &formats[i];
    return NULL;
}

bool ckpt__is_export_path(const char *path)
{
    return format_written_to(path) != NULL;
}

static int warn_of_losses(const ckpt__catalog *catalog, const struct format *format,
                          ckpt__catalog *warnings)
{
    for (size_t i = 0; i < catalog->attachments.count; i++) {
        const ckpt__attachment *attachment = &catalog->attachments.items[i];
        bool function = attachment->kind == CKPT__FUNCTION;
        if (!function || !format->holds_functions)
            CKPT_TRY(ckpt__catalog_warn(warnings, "the %s '%s' is left out: %s files hold none",
                                        function ? "function" : "asset", attachment->name,
                                        format->ending));
    }
    for (size_t i = 0; i < catalog->annotations.pairs.count; i++)
        CKPT_TRY(ckpt__catalog_warn(warnings, "the annotation '%s' is left out: %s files hold none",
                                    catalog->annotations.pairs.items[i].key, format->ending));
    return CKPT_OK;
}

static int write_export(ckpt__source *source, ckpt__export *request, ckpt__staging *staging)
{
    const struct format *format = format_written_to(request->path);
    if (!format)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the ending of %s names no format", request->path);
    CKPT_TRY(ckpt__staging_begin(staging, request));
    CKPT_TRY(warn_of_losses(&source->catalog, format, request->warnings));
    CKPT_TRY(ckpt__prefix_error(format->write(source, staging), "%s", request->path));
    return ckpt__staging_commit(staging);
}

int ckpt__export_source(ckpt__source *source, ckpt__export *request)
{
    ckpt__staging staging = {0};
    int status = write_export(source, request, &staging);
    ckpt__staging_clear(&staging);
    return status;
}
