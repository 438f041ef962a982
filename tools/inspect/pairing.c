#include "inspect/pairing.h"

#include "cli/text.h"

#include <string.h>

struct item {
    char *name;
    size_t side;
    place at;
};

typedef LIST(struct item) item_list;

static void add_name(item_list *items, const subject *stored, size_t side, size_t at,
                     const char *name)
{
    ckpt_stored_variable variable = variable_at(stored, at);
    if (!is_wanted(stored->asked, name))
        return;
    APPEND(items, (struct item){formatted("%s", name), side, {at, CKPT_VALUE, true}});
    for (size_t i = 1; is_per_component(&variable) && i < variable.component_count; i++)
        APPEND(items, (struct item){formatted("%s%s", name, component_at(stored, at, i).suffix),
                                    side,
                                    {at, i, true}});
}

static void add_side(item_list *items, const subject *stored, size_t side)
{
    for (size_t i = 0; i < stored->variables.count; i++) {
        size_t at = stored->variables.items[i].variable;
        ckpt_stored_variable variable = variable_at(stored, at);
        add_name(items, stored, side, at, variable.name);
        for (size_t alias = 0; alias < variable.alias_count; alias++)
            add_name(items, stored, side, at, variable.aliases[alias]);
    }
}

/* Where a variable bears a component's name, the two variables meet, and the two components. */
static int by_name(const void *first, const void *second)
{
    const struct item *a = first, *b = second;
    int order = compare_naturally(a->name, b->name);
    if (order == 0)
        order = (a->at.component != CKPT_VALUE) - (b->at.component != CKPT_VALUE);
    return order ? order : (int)a->side - (int)b->side;
}

pair_list pair_values(const subject *first, const subject *second)
{
    const subject *subjects[] = {first, second};
    item_list items = {0};
    pair_list pairs = {0};
    add_side(&items, first, 0);
    add_side(&items, second, 1);
    sort(items.items, items.count, sizeof *items.items, by_name);
    for (size_t i = 0; i < items.count; i++) {
        const struct item *item = &items.items[i], *next = item + 1;
        pair both = {.name = item->name};
        place *other = &both.sides[!item->side];
        both.sides[item->side] = item->at;
        if (i + 1 < items.count && next->side != item->side &&
            strcmp(next->name, item->name) == 0) {
            *other = next->at;
            free(items.items[++i].name);
        } else {
            /* Each copy of a mirrored variable answers to a component's name. */
            other->found = ckpt_reader_find(subjects[!item->side]->reader, item->name,
                                            &other->variable, &other->component) == CKPT_OK;
        }
        APPEND(&pairs, both);
    }
    free(items.items);
    return pairs;
}
