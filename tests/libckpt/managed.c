#include "managed.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

ckpt_manager *new_manager(const ckpt_manager_options *options)
{
    ckpt_manager *manager;
    CHECK_OK(ckpt_manager_new("run", options, &manager));
    return manager;
}

step_list steps_in(ckpt_manager *manager)
{
    step_list list = {""};
    ckpt_step_info step = CKPT_STEP_INFO();
    ckpt_steps *steps;
    if (manager ? ckpt_manager_steps(manager, &steps) : ckpt_steps_list("run", &steps))
        return (step_list){"(failed)"};
    for (size_t i = 0, at = 0; at < sizeof list.text && i < ckpt_steps_count(steps); i++) {
        ckpt_steps_at(steps, i, &step);
        at += (size_t)snprintf(
            list.text + at, sizeof list.text - at, "%s%" PRId64 "%s%s%s%s", i ? " " : "",
            step.number, step.flags & CKPT_STEP_ABANDONED ? "a" : "",
            step.flags & CKPT_STEP_DAMAGED ? "d" : "", step.flags & CKPT_STEP_UNREADABLE ? "u" : "",
            step.flags & CKPT_STEP_OTHER_RUN ? "o" : "");
    }
    ckpt_steps_free(steps);
    return list;
}

float *add_vector(ckpt_checkpoint *state, const char *name, size_t count)
{
    ckpt_variable_spec spec = {.dtype = CKPT_FLOAT32, .rank = 1, .shape = SHAPE((int64_t)count)};
    return ckpt_variable_data(add_variable(state, name, 1, spec), 0);
}

void fill_vector(float *values, size_t count, float first)
{
    for (size_t i = 0; i < count; i++)
        values[i] = first + (float)i;
}

bool vector_is(const float *values, size_t count, float first)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] != first + (float)i)
            return false;
    return true;
}

bool stored_vector_is(const char *path, const char *name, size_t count, float first)
{
    float *values = calloc(count, sizeof *values);
    CHECK(values);
    read_stored(path, name, values, count * sizeof *values);
    bool equal = vector_is(values, count, first);
    free(values);
    return equal;
}

ckpt_checkpoint *new_counter(void)
{
    ckpt_checkpoint *state = new_state();
    *add_vector(state, "step", 1) = -1;
    return state;
}

float *counter_of(ckpt_checkpoint *state)
{
    return ckpt_variable_data(ckpt_checkpoint_find(state, "step"), 0);
}

void save_counter(ckpt_manager *manager, ckpt_checkpoint *state, int64_t step)
{
    ckpt_manager_wait_taken(manager);
    *counter_of(state) = (float)step;
    CHECK_OK(ckpt_manager_save(manager, state, step, NULL, 0));
}

void save_steps(uint32_t keep, int64_t first, int64_t last)
{
    ckpt_manager *manager = NEW_MANAGER(.keep_last = keep);
    ckpt_checkpoint *state = new_counter();
    for (int64_t step = first; step <= last; step++)
        save_counter(manager, state, step);
    CHECK_OK(ckpt_manager_close(manager));
    ckpt_checkpoint_free(state);
}

bool was_silent(void)
{
    bool silent = true;
    while (ckpt_take_warning(NULL, 0))
        silent = false;
    return silent;
}

void forget_warnings(void)
{
    was_silent();
}

bool was_warned(ckpt_warning_kind kind, const char *words)
{
    char text[1024];
    bool found = ckpt_take_warning(text, sizeof text) == kind && strstr(text, words);
    return was_silent() && found;
}

int64_t resumed_step(void)
{
    ckpt_manager *manager = NEW_MANAGER(.flags = CKPT_MANAGER_READ_ONLY);
    ckpt_checkpoint *state = new_counter();
    ckpt_resumed resumed = CKPT_RESUMED();
    CHECK_OK(ckpt_manager_restore_latest(manager, state, NULL, &resumed, NULL));
    CHECK_INT(*counter_of(state), resumed.step);
    ckpt_checkpoint_free(state);
    CHECK_OK(ckpt_manager_close(manager));
    return resumed.step;
}

static int flip_middle(const char *folder, const char *name)
{
    char path[512];
    struct stat about;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = stat(path, &about) == 0 ? fopen(path, "r+b") : NULL;
    if (!file)
        return ckpt_set_error(CKPT_ERR_IO, "cannot open %s", path);
    fseek(file, about.st_size / 2, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, about.st_size / 2, SEEK_SET);
    fputc(byte ^ 1, file);
    return fclose(file) == 0 ? CKPT_OK : CKPT_ERR_IO;
}

int damage_data(const char *path, const char *name)
{
    ckpt_stored_component stored = CKPT_STORED_COMPONENT();
    ckpt_reader *reader = NULL;
    size_t variable = 0, component = 0;
    int status = ckpt_reader_open(path, 0, &reader);
    if (status == CKPT_OK)
        status = ckpt_reader_find(reader, name, &variable, &component);
    if (status == CKPT_OK)
        status = ckpt_reader_component(reader, variable, component == CKPT_VALUE ? 0 : component,
                                       &stored);
    if (status == CKPT_OK)
        status = flip_middle(path, stored.file);
    ckpt_reader_free(reader);
    return status;
}

void gate_pass(gate *self)
{
    pthread_mutex_lock(&self->lock);
    self->reached = true;
    pthread_cond_broadcast(&self->changed);
    while (!self->open)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

void gate_await(gate *self)
{
    pthread_mutex_lock(&self->lock);
    while (!self->reached)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

void gate_set(gate *self, bool open)
{
    pthread_mutex_lock(&self->lock);
    self->open = open;
    self->reached = false;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

int gate_at_end(void *context, uint64_t done, uint64_t total)
{
    if (done > 0 && done == total)
        gate_pass(context);
    return 0;
}
