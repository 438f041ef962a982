#pragma once

#include "libckpt/convert/conversion.h"

/* If the input was named as a folder, warns of the checkpoint files in it that no input reads. */
int ckpt__draft_warn_of_unread(ckpt__draft *draft, const ckpt__input *input);

/* For publishing: warns if the folder holds a checkpoint that is not an input. That one stays, and
 * is what libckpt reads there. */
int ckpt__draft_warn_if_hidden(ckpt__draft *draft);
