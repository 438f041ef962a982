/* A .keras file holds its weights as an HDF5 file, beside its architecture. */
#include "format/foreign/zip/readers.h"

#include "format/foreign/hdf5/plain.h"

int ckpt__keras_open(const ckpt__probe *probe, ckpt__archive *archive, uint64_t index,
                     ckpt__source **out)
{
    zip_stat_t member;
    uint64_t offset;
    CKPT_TRY(ckpt__archive_describe(archive, index, &member));
    CKPT_TRY(ckpt__archive_locate(archive, &member, &offset));
    if (member.comp_method != ZIP_CM_STORE)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is compressed; unzip it and open that file");
    CKPT_TRY(ckpt__hdf5_open_within(probe, offset, member.size, out));
    for (int64_t i = 0; i < zip_get_num_entries(archive->zip, 0); i++) {
        CKPT_TRY(ckpt__archive_describe(archive, (uint64_t)i, &member));
        ckpt_set_error(CKPT_OK, "only the weights of a Keras model are read");
        if (member.index != index && member.size > 0)
            CKPT_TRY(ckpt__catalog_leave_out(&(*out)->catalog, member.name));
    }
    return CKPT_OK;
}
