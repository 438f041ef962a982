#include "format/native/hdf5_meta/groups.h"

#include <string.h>

struct ckpt__hdf5_meta_link {
    const char *name;
    size_t size;
    uint64_t address;
    size_t earlier; /* in the same group, or CKPT__NONE */
};

struct ckpt__hdf5_meta_group {
    size_t last_link;
    size_t own_link; /* in its parent */
};

static int add_root(ckpt__hdf5_meta_groups *groups)
{
    if (groups->groups.count > 0)
        return CKPT_OK;
    return CKPT_PUSH(&groups->groups, (struct ckpt__hdf5_meta_group){CKPT__NONE, CKPT__NONE});
}

static int add_link(ckpt__hdf5_meta_groups *groups, size_t group, const char *name, size_t size,
                    uint64_t address)
{
    size_t *last = &groups->groups.items[group].last_link;
    CKPT_TRY(CKPT_PUSH(&groups->links, (struct ckpt__hdf5_meta_link){name, size, address, *last}));
    *last = groups->links.count - 1;
    return CKPT_OK;
}

/* The deepest group on the path that exists, and the slash that follows its name. */
static size_t find_ancestor(const ckpt__hdf5_meta_groups *groups, const char *path,
                            const char **slash)
{
    for (*slash = strrchr(path, '/'); *slash > path; --*slash) {
        size_t group = **slash == '/'
                           ? ckpt__index_find_bytes(&groups->paths, path, (size_t)(*slash - path))
                           : CKPT__NONE;
        if (group != CKPT__NONE)
            return group;
    }
    return 0;
}

int ckpt__hdf5_meta_groups_link(ckpt__hdf5_meta_groups *groups, const char *path, uint64_t address)
{
    CKPT_TRY(add_root(groups));
    const char *slash;
    size_t group = find_ancestor(groups, path, &slash);
    for (const char *next; (next = strchr(slash + 1, '/')); slash = next) {
        CKPT_TRY(add_link(groups, group, slash + 1, (size_t)(next - slash - 1), CKPT__NO_ADDRESS));
        group = groups->groups.count;
        CKPT_TRY(CKPT_PUSH(&groups->groups,
                           (struct ckpt__hdf5_meta_group){CKPT__NONE, groups->links.count - 1}));
        CKPT_TRY(ckpt__index_put_bytes(&groups->paths, path, (size_t)(next - path), group));
    }
    return add_link(groups, group, slash + 1, strlen(slash + 1), address);
}

static int write_group(ckpt__hdf5_meta_groups *groups, size_t group, ckpt__tail *tail,
                       ckpt__hdf5_meta_members *attributes, uint64_t *address)
{
    for (size_t at = groups->groups.items[group].last_link; at != CKPT__NONE;) {
        const struct ckpt__hdf5_meta_link *link = &groups->links.items[at];
        CKPT_TRY(ckpt__hdf5_meta_members_add_link(&groups->members, link->name, link->size,
                                                  link->address));
        at = link->earlier;
    }
    CKPT_TRY(ckpt__hdf5_meta_members_store(&groups->members, tail));
    CKPT_TRY(ckpt__hdf5_meta_members_store(attributes, tail));
    ckpt__header header = ckpt__header_begin(tail);
    ckpt__header_links(&header, &groups->members);
    ckpt__header_attributes(&header, attributes);
    *address = ckpt__header_end(&header);
    return tail->bytes.status;
}

int ckpt__hdf5_meta_groups_write(ckpt__hdf5_meta_groups *groups, ckpt__tail *tail,
                                 ckpt__hdf5_meta_members *attributes, uint64_t *root)
{
    ckpt__hdf5_meta_members none = {0};
    CKPT_TRY(add_root(groups));
    for (size_t group = groups->groups.count - 1; group > 0; group--)
        CKPT_TRY(write_group(groups, group, tail, &none,
                             &groups->links.items[groups->groups.items[group].own_link].address));
    return write_group(groups, 0, tail, attributes, root);
}

void ckpt__hdf5_meta_groups_clear(ckpt__hdf5_meta_groups *groups)
{
    CKPT_CLEAR(&groups->links);
    CKPT_CLEAR(&groups->groups);
    ckpt__index_clear(&groups->paths);
    ckpt__hdf5_meta_members_clear(&groups->members);
}
