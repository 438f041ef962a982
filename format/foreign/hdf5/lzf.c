#include "format/foreign/hdf5/lzf.h"

#include "base/bytes.h"

/* Each control byte starts a run of literals or, with any of its top three bits, a match. */
size_t ckpt__lzf_decode(const void *bytes, size_t size, unsigned char *out, size_t capacity)
{
    ckpt__cursor in = ckpt__cursor_over(bytes, size);
    size_t done = 0;
    while (in.left > 0) {
        unsigned char control, extra = 0, low;
        ckpt__take_into(&in, &control, 1);
        if (control < 32) {
            if (control + 1u > capacity - done)
                return 0;
            ckpt__take_into(&in, out + done, control + 1u);
            done += control + 1u;
            continue;
        }
        if (control >> 5 == 7)
            ckpt__take_into(&in, &extra, 1);
        ckpt__take_into(&in, &low, 1);
        size_t length = (size_t)(control >> 5) + extra + 2;
        size_t distance = ((size_t)(control & 31) << 8 | low) + 1;
        if (distance > done || length > capacity - done)
            return 0;
        for (; length > 0; length--, done++)
            out[done] = out[done - distance];
    }
    return in.overrun ? 0 : done;
}
