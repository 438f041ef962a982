/* Sharing files with the previous checkpoint. Nothing is remembered between saves: the tables of
 * that checkpoint's files say what they hold. */
#pragma once

#include "libckpt/save/writing.h"

/* Marks the orders whose values are the same in the writing's `previous`, and hard-links each file
 * there that holds only such orders, which gives them their `file`. If that checkpoint cannot be
 * read or a link is refused, the orders are left to be written. */
int ckpt__link_unchanged(ckpt__writing *writing, ckpt__job *job);
