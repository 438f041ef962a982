/* An open checkpoint, and the values in it. */
#pragma once

#include "inspect/request.h"

#include <ckpt/reader.h>

typedef struct listed {
    const char *name;
    size_t variable;
} listed;

typedef struct subject {
    const request *asked;
    char *path;
    ckpt_reader *reader;
    ckpt_reader_info info;
    LIST(listed) variables; /* those that --only lets through, in natural order */
} subject;

/* A manager's folder stands for its latest step. */
void subject_open(subject *out, const request *asked, const char *path);
void subject_close(subject *stored);

/* Says what the files hold that is not offered as a variable. */
void subject_warn(const subject *stored);

/* Whether --only lets a name through. */
bool is_wanted(const request *asked, const char *name);

/* Fails if a glob of --only matches no name in either. `other` may be NULL. */
void check_only(const subject *stored, const subject *other);

ckpt_stored_variable variable_at(const subject *stored, size_t variable);
ckpt_stored_component component_at(const subject *stored, size_t variable, size_t component);

/* The caller frees it. */
char *component_name(const subject *stored, size_t variable, size_t component);

/* Whether it has several components, each state of its own, so that no one value stands for all. */
bool is_per_component(const ckpt_stored_variable *variable);

/* A variable's value, or one of its components. */
typedef struct value {
    const subject *stored;
    size_t variable, component;
    ckpt_dtype dtype;
    size_t rank;
    int64_t shape[CKPT_MAX_RANK];
    uint64_t elements, bytes;
} value;

value value_at(const subject *stored, size_t variable, size_t component);

/* Fails, with a suggestion, if nothing has the name. */
value value_named(const subject *stored, const char *name);

uint64_t count_elements(size_t rank, const int64_t *shape);

/* By how much its files are smaller than all its values, from 0 to 1. */
double subject_share_saved(const subject *stored);

/* What unfinished saves left in the checkpoint's folder; nothing if that cannot be listed. */
typedef struct leftovers {
    uint64_t files, bytes;
} leftovers;

leftovers subject_leftovers(const subject *stored);
