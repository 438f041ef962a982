#include "variables/accelerator/bus.h"

#include <pthread.h>

struct ckpt__bus {
    ckpt__port ports[CKPT__MAX_PORTS];
    size_t port_count;

    pthread_mutex_t lock;
    pthread_cond_t given_back;
    ckpt__pinned slots[CKPT__RING_SLOTS];
    ckpt__pinned *free_slots[CKPT__RING_SLOTS]; /* a stack, so that few are ever pinned */
    size_t free_count;
};

int ckpt__accelerator_locate(const ckpt_accelerator *table, const void *data, int32_t *device)
{
    ckpt_accelerator ours;
    CKPT_TRY(CKPT_IMPORT(ckpt_accelerator, &ours, table));
    if (!ours.locate || !ours.allocate || !ours.release || !ours.open || !ours.close ||
        !ours.follow || !ours.copy || !ours.wait)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "its accelerator lacks one of the functions");
    return CKPT_CALLBACK("the accelerator's `locate`", ours.locate(ours.context, data, device));
}

static int make_bus(ckpt__bus **out)
{
    ckpt__bus *bus;
    CKPT_TRY(CKPT_ALLOC(bus, 1));
    pthread_mutex_init(&bus->lock, NULL);
    pthread_cond_init(&bus->given_back, NULL);
    for (; bus->free_count < CKPT__RING_SLOTS; bus->free_count++)
        bus->free_slots[bus->free_count] = &bus->slots[bus->free_count];
    *out = bus;
    return CKPT_OK;
}

static int find_port(ckpt__bus *bus, const ckpt_accelerator *table, int32_t device,
                     ckpt__port **out)
{
    for (*out = bus->ports; *out < bus->ports + bus->port_count; ++*out)
        if ((*out)->table == table && (*out)->device == device)
            return CKPT_OK;
    if (bus->port_count == CKPT__MAX_PORTS)
        return ckpt__fail(CKPT_ERR_LIMIT, "a process may use at most %d devices", CKPT__MAX_PORTS);
    **out = (ckpt__port){.bus = bus, .index = bus->port_count, .table = table, .device = device};
    CKPT_TRY(CKPT_CALLBACK("the accelerator's `open`",
                           table->open(table->context, device, &(*out)->queue)));
    bus->port_count++;
    return CKPT_OK;
}

static int follow(ckpt__port *port, void *stream)
{
    const ckpt_accelerator *table = port->table;
    for (size_t i = 0; i < port->followed.count; i++)
        if (port->followed.items[i] == stream)
            return CKPT_OK;
    CKPT_TRY(CKPT_CALLBACK("the accelerator's `follow`",
                           table->follow(table->context, port->device, port->queue, stream)));
    return CKPT_PUSH(&port->followed, stream);
}

int ckpt__bus_connect(ckpt__bus **bus, const ckpt_accelerator *table, int32_t device, void *stream,
                      ckpt__port **out)
{
    if (!*bus)
        CKPT_TRY(make_bus(bus));
    CKPT_TRY(find_port(*bus, table, device, out));
    return follow(*out, stream);
}

ckpt__port *ckpt__bus_port(ckpt__bus *bus, size_t index)
{
    return &bus->ports[index];
}

/* A table's clean-up may leave a message, and it often runs while a failure is being returned. */
void ckpt__bus_free(ckpt__bus *bus)
{
    if (!bus)
        return;
    ckpt__error before;
    ckpt__enter(&before);
    for (ckpt__port *port = bus->ports; port < bus->ports + bus->port_count; port++) {
        port->table->close(port->table->context, port->device, port->queue);
        CKPT_CLEAR(&port->followed);
    }
    ckpt__leave(&before, CKPT_OK);
    for (size_t i = 0; i < CKPT__RING_SLOTS; i++)
        ckpt__pinned_clear(&bus->slots[i]);
    pthread_mutex_destroy(&bus->lock);
    pthread_cond_destroy(&bus->given_back);
    free(bus);
}

int ckpt__pinned_reserve(ckpt__pinned *pinned, const ckpt__port *port, size_t size)
{
    const ckpt_accelerator *table = port->table;
    void *bytes;
    if (pinned->table == table && pinned->size >= size)
        return CKPT_OK;
    ckpt__pinned_clear(pinned);
    CKPT_TRY(CKPT_CALLBACK("the accelerator's `allocate`",
                           table->allocate(table->context, port->device, size, &bytes)));
    *pinned = (ckpt__pinned){bytes, size, table, port->device};
    return CKPT_OK;
}

void ckpt__pinned_clear(ckpt__pinned *pinned)
{
    if (!pinned->table)
        return;
    ckpt__error before;
    ckpt__enter(&before);
    pinned->table->release(pinned->table->context, pinned->device, pinned->bytes, pinned->size);
    ckpt__leave(&before, CKPT_OK);
    *pinned = (ckpt__pinned){0};
}

/* Those that hold the slots need cores to finish, so a worker gives up its own while it waits. */
ckpt__pinned *ckpt__slot_take(ckpt__bus *bus, ckpt__worker *worker)
{
    pthread_mutex_lock(&bus->lock);
    bool yields = worker && bus->free_count == 0;
    if (yields)
        ckpt__worker_yield(worker);
    while (bus->free_count == 0)
        pthread_cond_wait(&bus->given_back, &bus->lock);
    ckpt__pinned *slot = bus->free_slots[--bus->free_count];
    pthread_mutex_unlock(&bus->lock);
    if (yields)
        ckpt__worker_resume(worker);
    return slot;
}

void ckpt__slot_give_back(ckpt__bus *bus, ckpt__pinned *slot)
{
    pthread_mutex_lock(&bus->lock);
    bus->free_slots[bus->free_count++] = slot;
    pthread_cond_signal(&bus->given_back);
    pthread_mutex_unlock(&bus->lock);
}
