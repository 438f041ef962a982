/* --raw: a value's bytes. */
#include "inspect/reports.h"

#include "cli/messages.h"
#include "cli/terminal.h"
#include "inspect/slabs.h"

static void write_slab(void *context, const char *bytes, size_t elements)
{
    fwrite(bytes, ckpt_dtype_size(((const value *)context)->dtype), elements, stdout);
    check_output();
}

void write_raw(const subject *stored)
{
    if (terminal_columns(stdout))
        fail_usage("--raw would write bytes to the terminal; redirect them, or use --show");
    value wanted = value_named(stored, stored->asked->raw);
    /* A short read into a pipe is over before a bar could help, and the reader may be printing. */
    if (wanted.bytes > SLAB_BYTES)
        start_reading("Reading", wanted.bytes);
    must(read_slabs(&wanted, write_slab, &wanted));
}
