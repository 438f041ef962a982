/* The linker sends the allocations of the library and the tests here, and jansson sends its own. */
#pragma once

#include <stddef.h>

/* Blocks allocated, less blocks freed. */
ptrdiff_t heap_blocks(void);
