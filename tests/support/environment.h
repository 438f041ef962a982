#pragma once

#include <stdbool.h>

bool test_isolate_environment(void);
