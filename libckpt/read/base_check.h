/* What a restore of a delta does before it changes anything. */
#pragma once

#include "format/source/source.h"

/* Sets `holds_base` on each chunk whose target has the base's values already. If any other chunk
 * needs the base, this opens it and shows that it is the right one. It writes to no target. */
int ckpt__base_check(ckpt__source *delta, ckpt__chunk_refs *refs, ckpt__job *job);
