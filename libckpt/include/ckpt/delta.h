/* Reading deltas.
 *
 * A delta is a checkpoint that was saved with a `base` in its ckpt_save_options, or by a manager
 * with `full_every`. It is read and restored like any other, and finds its base by itself. A base
 * that is missing, or has other values, gives CKPT_ERR_DAMAGED with a message that names it.
 *
 * A restore checks the base before it changes any variable. It does not open the base at all if the
 * variables hold the base's values already. */
#ifndef CKPT_DELTA_H
#define CKPT_DELTA_H

#include <ckpt/reader.h>

CKPT_BEGIN_DECLS

/* The absolute path of the base, or NULL if the reader is not of a delta. It lasts until
 * ckpt_reader_set_base() is called. */
CKPT_API const char *ckpt_reader_base(const ckpt_reader *reader);

/* Makes the reader look for its base at `path`, which may hold the base's values in any format and
 * layout. Call it before anything else uses the reader. It does nothing unless that is of a delta.
 */
CKPT_API int ckpt_reader_set_base(ckpt_reader *reader, const char *path);

CKPT_END_DECLS

#endif
