/* The reports. Each prints text, or adds to the JSON report, and says whether all was well. */
#pragma once

#include "inspect/subject.h"

#include <ckpt/steps.h>
#include <jansson.h>

void print_listing(const subject *stored);

/* `extend` may add to the description of each variable, and of each component. It may be NULL. */
void put_listing(const subject *stored,
                 void (*extend)(void *context, size_t variable, size_t component, json_t *into),
                 void *context);

/* Assets and functions. */
void print_attachments(const subject *stored);
void put_attachments(const subject *stored);

bool report_steps(const request *asked, const ckpt_steps *steps);
bool report_stats(const subject *stored);
bool report_damage(const subject *stored);
bool report_differences(const subject *stored, const subject *other);
void show_values(const subject *stored);
void write_raw(const subject *stored);
