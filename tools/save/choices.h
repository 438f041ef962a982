#pragma once

#include "save/request.h"

typedef LIST(char *) note_list;

/* Tells the conversion what the request's globs and prefixes mean for each name. Adds to `notes`
 * what the user may not expect; the caller frees them. */
void make_choices(const request *asked, ckpt_conversion *conversion, note_list *notes);
