/* A JSON report on standard output. It is written as it is made, so it needs no memory that grows,
 * and it is valid JSON even if the command fails midway. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Opens the outermost object. */
void report_begin(void);

/* Adds a value, and releases it. `key` is NULL inside an array. */
void report_put(const char *key, json_t *value);

/* Opens an array, with its items on one line or on a line each. */
void report_open_array(const char *key, bool one_line);
void report_close(void);

/* Closes all that is open, after an "error" member unless `error` is NULL. Does nothing if no
 * report is under way. */
void report_end(const char *error);

/* A string, in which malformed bytes become U+FFFD; null for NULL. */
json_t *text_json(const char *text);

/* A number; or a string where JSON's readers would not agree on one: "nan", "inf", "-inf", and the
 * digits of an integer above INT64_MAX. */
json_t *real_json(double value);
json_t *unsigned_json(uint64_t value);

json_t *shape_json(size_t rank, const int64_t *shape);

/* These release `value`, and fail if memory ran out while it was made. */
void set_member(json_t *object, const char *key, json_t *value);
void add_item(json_t *array, json_t *value);
