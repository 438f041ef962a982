/* PyTorch's own checkpoints, read as data: the files of torch.save(), and the folders of
 * torch.distributed.checkpoint (DCP). A build without libzip gives CKPT_ERR_UNSUPPORTED. */
#pragma once

#include "format/foreign/common/probe.h"

/* The files that mark a DCP folder: of the whole save, of a rank that saved without the others, and
 * of a rank of Hugging Face's variant. */
#define CKPT__DCP_METADATA ".metadata"
#define CKPT__DCP_RANK_METADATA "__[0-9]*.metadata"
#define CKPT__DCP_SHARD "shard-[0-9]*-model-[0-9]*-of-[0-9]*.safetensors"

/* A zip archive that starts with its pickle, or a file in the format from before PyTorch 1.6. */
bool ckpt__is_torch_file(const ckpt__probe *probe);
bool ckpt__is_legacy_torch(const void *start, size_t size);
int ckpt__torch_open(const ckpt__probe *probe, ckpt__source **out);

/* Whether a zip archive has the pickle anywhere, as one that was packed again may. */
int ckpt__is_torch_archive(const ckpt__probe *probe, bool *out);

/* Such as pytorch_model.bin.index.json. */
bool ckpt__is_torch_index(const ckpt__probe *probe);
int ckpt__torch_open_index(const ckpt__probe *probe, ckpt__source **out);

/* Either kind of metadata. Each of these opens all of the probed file's folder. */
bool ckpt__is_dcp_metadata(const ckpt__probe *probe);
int ckpt__dcp_open(const ckpt__probe *probe, ckpt__source **out);
int ckpt__dcp_open_shards(const ckpt__probe *probe, ckpt__source **out);

/* Refuses a DCP data file, which means nothing without its metadata. */
bool ckpt__is_dcp_data(const ckpt__probe *probe);
int ckpt__dcp_refuse_data(const ckpt__probe *probe, ckpt__source **out);
