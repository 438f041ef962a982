#include "versions.h"

#include "managed.h"
#include "support/job.h"

#include <stdio.h>

/* Enough for several workers. */
enum {
    VECTORS = 3,
    COUNT = 200000
};

static const char *const names[VECTORS] = {"a", "b", "c"};

static float *vector_of(ckpt_checkpoint *state, size_t number)
{
    return ckpt_variable_data(ckpt_checkpoint_find(state, names[number]), 0);
}

ckpt_checkpoint *new_versioned(void)
{
    ckpt_checkpoint *state = new_state();
    for (size_t i = 0; i < VECTORS; i++)
        add_vector(state, names[i], COUNT);
    return state;
}

void set_version(ckpt_checkpoint *state, int version)
{
    for (size_t i = 0; i < VECTORS; i++)
        fill_vector(vector_of(state, i), COUNT, (float)version);
}

int version_of(ckpt_checkpoint *state)
{
    float version = *vector_of(state, 0);
    for (size_t i = 0; i < VECTORS; i++)
        if (!vector_is(vector_of(state, i), COUNT, version))
            return -1;
    return (int)version;
}

int stored_version(const char *path)
{
    ckpt_checkpoint *state = new_versioned();
    CHECK_OK(ckpt_checkpoint_restore(state, path, NULL, NULL));
    int version = version_of(state);
    ckpt_checkpoint_free(state);
    return version;
}

int save_version(ckpt_checkpoint *state, const char *path, int version,
                 const ckpt_save_options *options)
{
    set_version(state, version);
    return ckpt_checkpoint_save(state, path, options);
}

static int save_as_step(ckpt_checkpoint *state, const char *folder)
{
    ckpt_manager *manager;
    TRY(ckpt_manager_new(folder, &CKPT_MANAGER_OPTIONS(.flags = CKPT_MANAGER_BACKGROUND),
                         &manager));
    int status = ckpt_manager_save(manager, state, 1, NULL, 0);
    int closed = ckpt_manager_close(manager);
    return status != CKPT_OK ? status : closed;
}

static int convert(const char *from, const char *to)
{
    ckpt_reader *reader;
    ckpt_conversion *conversion = NULL;
    TRY(ckpt_reader_open(from, 0, &reader));
    int status = ckpt_conversion_new(&reader, NULL, 1, &conversion);
    if (status == CKPT_OK)
        status = ckpt_conversion_write(conversion, to, NULL);
    ckpt_conversion_free(conversion);
    ckpt_reader_free(reader);
    return status;
}

int use_each_handle(ckpt_checkpoint *state, int version)
{
    char folder[32], step[48], export[48];
    snprintf(folder, sizeof folder, "run-%d", version);
    snprintf(step, sizeof step, "%s/step-1", folder);
    snprintf(export, sizeof export, "%s.h5", folder);
    set_version(state, version);
    TRY(save_as_step(state, folder));
    TRY(convert(step, export));
    set_version(state, 0);
    TRY(ckpt_checkpoint_restore(state, export, NULL, NULL));
    EXPECT(version_of(state) == version);
    EXPECT_FAILS(ckpt_checkpoint_save(state, step, NULL), CKPT_ERR_EXISTS, step);
    EXPECT(remove(export) == 0);
    return ckpt_delete(step);
}
