#include "fault.h"
#include "format/json.h"
#include "heap.h"
#include "support/harness.h"

#include <errno.h>
#include <stdio.h>

static void sweep_parse(const char *text)
{
    static const struct fault no_memory = {"no memory", CALL_HEAP, EFFECT_FAIL, ENOMEM};
    ptrdiff_t blocks = heap_blocks();
    for (size_t call = 0;; call++) {
        json_t *root = NULL;
        fault_arm(&no_memory, call, false);
        int status = ckpt__json_parse(text, strlen(text), &root);
        bool struck = fault_disarm();
        json_decref(root);
        CHECK_FAILS(status, struck ? CKPT_ERR_MEMORY : CKPT_OK, struck ? "out of memory" : "");
        CHECK_INT(heap_blocks(), blocks);
        if (!struck)
            return;
    }
}

/* So a buffer has to grow at each byte of a token, its last one too. */
TEST(memory_may_run_out_in_a_token_of_any_length)
{
    char text[256];
    for (int length = 1; length < 70; length++) {
        snprintf(text, sizeof text, "{\"a\":0.%0*d,\"b\":1}", length, 7);
        sweep_parse(text);
        snprintf(text, sizeof text, "{\"%0*d\":[\"%0*d\\u00e9\"],\"b\":1}", length, 7, length, 7);
        sweep_parse(text);
    }
}
