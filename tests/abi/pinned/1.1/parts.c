#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_rename_find, const ckpt_rename *(const ckpt_rename *, size_t, const char *));
FUNCTION(ckpt_reader_select, int(ckpt_reader *, const ckpt_selection *, ckpt_reader **));
FUNCTION(ckpt_conversion_cast_floats, int(ckpt_conversion *, ckpt_dtype));
FUNCTION(ckpt_conversion_attach,
         int(ckpt_conversion *, ckpt_attachment_kind, const char *, const void *, size_t));

STRUCT(ckpt_rename, 16);
FIELD(ckpt_rename, 0, from, const char *);
FIELD(ckpt_rename, 8, to, const char *);

STRUCT(ckpt_selection, 56);
FIELD(ckpt_selection, 0, struct_size, uint64_t);
FIELD(ckpt_selection, 8, renames, const ckpt_rename *);
FIELD(ckpt_selection, 16, rename_count, uint64_t);
FIELD(ckpt_selection, 24, only, const char *const *);
FIELD(ckpt_selection, 32, only_count, uint64_t);
FIELD(ckpt_selection, 40, exclude, const char *const *);
FIELD(ckpt_selection, 48, exclude_count, uint64_t);
MAKER(CKPT_SELECTION(.only_count = 0), ckpt_selection);

FIELD(ckpt_restore_options, 48, selection, const ckpt_selection *);
VALUE(CKPT_RESTORE_SKIP_MISMATCHED, 16);
VALUE(CKPT_RESTORE_OVERLAP, 32);
VALUE(CKPT_MISMATCHED, 7);
VALUE(CKPT_CONVERT_TIED_ONCE, 2);
VALUE(CKPT_CONVERT_PUBLISH, 4);
