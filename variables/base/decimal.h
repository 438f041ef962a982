/* Printing a count without printf(), where that is done for every component. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CKPT__DECIMAL_BYTES = 20
};

/* Writes the digits, without a zero byte, and returns how many there are. */
static inline size_t ckpt__decimal(uint64_t number, char *out)
{
    size_t length = 1;
    for (uint64_t rest = number / 10; rest > 0; rest /= 10)
        length++;
    for (size_t i = length; i-- > 0; number /= 10)
        out[i] = (char)('0' + number % 10);
    return length;
}
