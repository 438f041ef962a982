#include "fault.h"
#include "format/json/json_parse.h"
#include "heap.h"
#include "support/harness.h"

#include <errno.h>
#include <stdio.h>

/* The list of keys has to grow several times. */
TEST(memory_may_run_out_at_any_key)
{
    static const struct fault no_memory = {"no memory", CALL_HEAP, EFFECT_FAIL, ENOMEM};
    char text[1024] = "{\"a\":{\"b\":1";
    for (int key = 0; key < 70; key++)
        snprintf(text + strlen(text), 24, ",\"%d\":[]%s", key, key == 69 ? "}}" : "");
    ptrdiff_t blocks = heap_blocks();
    for (size_t call = 0;; call++) {
        ckpt__json root;
        fault_arm(&no_memory, call, false);
        int status = ckpt__json_parse(text, strlen(text), &root);
        bool struck = fault_disarm();
        CHECK_FAILS(status, struck ? CKPT_ERR_MEMORY : CKPT_OK, struck ? "out of memory" : "");
        CHECK_INT(heap_blocks(), blocks);
        if (!struck) {
            CHECK(call > 2);
            return;
        }
    }
}
