/* Notes and attachments as the public calls take them, for checkpoint objects and conversions. */
#pragma once

#include "format/source/catalog.h"

#include <ckpt/checkpoint.h>

/* NULL for a number that is no set of notes. */
ckpt__dictionary *ckpt__extras_notes(ckpt__catalog *catalog, ckpt_notes notes);

int ckpt__extras_set_note(ckpt__catalog *catalog, ckpt_notes notes, const char *key,
                          const char *value);

/* The file is read later, wherever the working folder is by then. */
int ckpt__extras_attach_file(ckpt__catalog *catalog, ckpt_attachment_kind kind, const char *name,
                             const char *path);
