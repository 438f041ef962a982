/* The main function of a target in a build without libFuzzer: it runs each file that is named. */
#include "format/storage/file.h"
#include "fuzz.h"

#include <stdio.h>

int main(int count, char **paths)
{
    EXPECT(count > 1);
    for (int i = 1; i < count; i++) {
        ckpt__buffer input = {0};
        fprintf(stderr, "%s\n", paths[i]);
        MUST(ckpt__file_load(paths[i], 1 << 24, &input));
        /* Exactly its size, so that a sanitizer sees a read past the end. */
        unsigned char *bytes;
        MUST(CKPT_ALLOC(bytes, input.count));
        if (input.count > 0)
            memcpy(bytes, input.items, input.count);
        LLVMFuzzerTestOneInput(bytes, input.count);
        free(bytes);
        ckpt__buffer_clear(&input);
    }
    return 0;
}
