/* Writing the elements of an array as NumPy does: with the fewest digits that tell each from its
 * neighbours in the dtype, in one notation, and aligned on the point. */
#pragma once

#include "inspect/numbers.h"

/* What the real parts, or the imaginary ones, have in common. Each pair of widths is for fixed and
 * for scientific notation. */
typedef struct part_notation {
    long double smallest, largest; /* magnitudes, leaving out zero and what is not finite */
    int before[2], after[2];       /* characters before the point, and digits after it */
    int exponent;                  /* its digits */
    int special;                   /* the width of nan or inf */
} part_notation;

/* Set the dtype, zero the rest, and show it every element before writing any. */
typedef struct notation {
    ckpt_dtype dtype;
    part_notation parts[2];
} notation;

typedef struct element_text {
    char text[96];
} element_text;

void notation_learn(notation *style, number element);
element_text notation_write(const notation *style, number element);

/* For a number that stands alone, with all the digits that it needs. */
element_text scalar_text(ckpt_dtype dtype, number element);
