#include "format/native/base_reading.h"

#include "base/cache.h"

int ckpt__base_reading_run(ckpt__base_reading *reading, ckpt__worker *worker)
{
    ckpt__chunk_ref *refs = reading->refs.items;
    size_t count = reading->refs.count, size = 0;
    for (size_t i = 0; i < count; i++)
        size += refs[i].target ? 0 : ckpt__round_up(refs[i].size, CKPT__CACHE_LINE);
    if (size > 0)
        CKPT_TRY(ckpt__scratch_reserve(&reading->memory, size));
    for (size_t i = 0, at = 0; i < count; i++) {
        if (refs[i].target)
            continue;
        refs[i].target = reading->memory.bytes + at;
        at += ckpt__round_up(refs[i].size, CKPT__CACHE_LINE);
    }
    reading->stream.worker = worker;
    return ckpt__stream_read(&reading->stream, refs, count, ckpt__sink_to_target, NULL);
}

void ckpt__base_reading_clear(ckpt__base_reading *reading)
{
    CKPT_CLEAR(&reading->refs);
    ckpt__stream_clear(&reading->stream);
    ckpt__scratch_clear(&reading->memory);
}
