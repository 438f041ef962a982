#include "../pins.h"

#include <ckpt/ckpt.h>

FUNCTION(ckpt_glob_matches, bool(const char *, const char *));

/* C cannot compare text as it compiles. The golden files hold these to their letters. */
#define LENGTH(name, length) _Static_assert(sizeof(name) == (length) + 1, #name)
LENGTH(CKPT_SHARD_MARK, 7);
LENGTH(CKPT_REPLICA_MARK, 20);
