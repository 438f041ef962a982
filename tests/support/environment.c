/* Gives every C test the environment of environment.txt. */
#include "support/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_users_own(const char *setting)
{
    static const char *const starts[] = {"AWS_",     "GS_",        "GOOGLE_",
                                         "CKPT_GS_", "CKPT_HTTP_", "CKPT_REMOTE_"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncmp(setting, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

bool test_isolate_environment(void)
{
    char line[256], name[256], value[256];
    for (size_t i = 0; environ[i]; i++)
        if (is_users_own(environ[i]) && sscanf(environ[i], "%255[^=]", name) == 1 && getenv(name) &&
            unsetenv(name) == 0)
            i = (size_t)-1;
    FILE *file = fopen(TEST_DATA "/../support/environment.txt", "r");
    if (!file)
        return false;
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "%255[A-Z0-9_]=%255[^\n]", name, value) == 2)
            setenv(name, value, 1);
    return fclose(file) == 0 && setenv("no_proxy", "*", 1) == 0;
}
