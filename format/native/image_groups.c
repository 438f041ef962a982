#include "format/native/image_groups.h"

#include "format/native/dataset_paths.h"

struct ckpt__open_group {
    hid_t id;
    size_t length; /* of its path, with the slash that follows */
};

static struct ckpt__open_group innermost(const ckpt__image_groups *groups)
{
    if (groups->open.count == 0)
        return (struct ckpt__open_group){groups->file, 1};
    return groups->open.items[groups->open.count - 1];
}

static void close_longer_than(ckpt__image_groups *groups, size_t length)
{
    while (groups->open.count > 0 && innermost(groups).length > length)
        ckpt__hdf5_close(groups->open.items[--groups->open.count].id);
}

static int open_next(ckpt__image_groups *groups, size_t name_length)
{
    struct ckpt__open_group parent = innermost(groups);
    char name[CKPT__DATASET_PATH_BYTES];
    memcpy(name, groups->path + parent.length, name_length);
    name[name_length] = '\0';
    CKPT_TRY(CKPT_RESERVE(&groups->open, 1));
    hid_t id =
        H5Gcreate2(parent.id, name, groups->link_properties, groups->properties, H5P_DEFAULT);
    if (id < 0)
        return ckpt__hdf5_fail(CKPT_ERR_IO, "HDF5 cannot make a group");
    groups->open.items[groups->open.count++] =
        (struct ckpt__open_group){id, parent.length + name_length + 1};
    return CKPT_OK;
}

int ckpt__image_groups_enter(ckpt__image_groups *groups, const char *path, hid_t *parent,
                             const char **name)
{
    size_t shared = 0;
    while (groups->path && path[shared] && path[shared] == groups->path[shared])
        shared++;
    close_longer_than(groups, shared);
    groups->path = path;
    for (const char *slash; (slash = strchr(*name = path + innermost(groups).length, '/'));)
        CKPT_TRY(open_next(groups, (size_t)(slash - *name)));
    *parent = innermost(groups).id;
    return CKPT_OK;
}

void ckpt__image_groups_clear(ckpt__image_groups *groups)
{
    close_longer_than(groups, 0);
    CKPT_CLEAR(&groups->open);
    groups->path = NULL;
}
