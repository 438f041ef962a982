/* Reading every byte, and listing all that is damaged. */
#pragma once

#include "inspect/subject.h"

#include <jansson.h>

typedef struct damage {
    char *name; /* of the component; NULL outside any */
    char *message;
} damage;

typedef LIST(damage) damage_list;

/* Appends what it finds, in natural order. */
void find_damage(const subject *stored, damage_list *found);
void add_damage(damage_list *found, const char *name, const char *message);

void print_damage(const damage_list *found);
json_t *damage_json(const damage_list *found);
void clear_damage(damage_list *found);
