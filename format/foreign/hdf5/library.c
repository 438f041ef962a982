#include "format/foreign/hdf5/library.h"

#include "base/error.h"

#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static H5E_auto2_t outer_printer;
static void *outer_printer_data;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* A child must not inherit the library while another thread is in the middle of it. This cannot
 * wait for the first use, as a fork that has begun by then would not run the handlers. */
__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(lock, unlock, unlock);
}

void ckpt__hdf5_enter(void)
{
    lock();
    H5Eget_auto2(H5E_DEFAULT, &outer_printer, &outer_printer_data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

void ckpt__hdf5_leave(void)
{
    H5Eclear2(H5E_DEFAULT);
    H5Eset_auto2(H5E_DEFAULT, outer_printer, outer_printer_data);
    unlock();
}

enum {
    REASON_BYTES = 256
};

static herr_t note_innermost(unsigned depth, const H5E_error2_t *error, void *reason)
{
    if (depth == 0 && error->desc)
        snprintf(reason, REASON_BYTES, "%s", error->desc);
    return 0;
}

int ckpt__hdf5_fail(int status, const char *what)
{
    char reason[REASON_BYTES] = "HDF5 gave no reason";
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_innermost, reason);
    return ckpt__fail(status, "%s: %s", what, reason);
}

void ckpt__hdf5_close(hid_t id)
{
    if (id > 0)
        H5Idec_ref(id);
}

static hid_t keep_if(bool made, hid_t type)
{
    if (made)
        return type;
    ckpt__hdf5_close(type);
    return -1;
}

static hid_t half_type(size_t exponent_bits)
{
    size_t mantissa_bits = 15 - exponent_bits;
    hid_t type = H5Tcopy(H5T_IEEE_F32LE);
    return keep_if(H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits) >= 0 &&
                       H5Tset_precision(type, 16) >= 0 && H5Tset_size(type, 2) >= 0 &&
                       H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1) >= 0,
                   type);
}

static hid_t complex_type(hid_t part, size_t part_size)
{
    hid_t type = H5Tcreate(H5T_COMPOUND, 2 * part_size);
    return keep_if(H5Tinsert(type, "r", 0, part) >= 0 && H5Tinsert(type, "i", part_size, part) >= 0,
                   type);
}

static hid_t bool_type(void)
{
    static const signed char no = 0, yes = 1;
    hid_t type = H5Tenum_create(H5T_STD_I8LE);
    return keep_if(
        H5Tenum_insert(type, "FALSE", &no) >= 0 && H5Tenum_insert(type, "TRUE", &yes) >= 0, type);
}

hid_t ckpt__hdf5_type(ckpt_dtype dtype)
{
    size_t size = ckpt_dtype_size(dtype);
    const hid_t signed_types[] = {H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE};
    const hid_t unsigned_types[] = {H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE};
    switch (ckpt_dtype_classify(dtype)) {
    case CKPT_CLASS_BOOL:
        return bool_type();
    case CKPT_CLASS_SIGNED:
        return H5Tcopy(signed_types[__builtin_ctzl(size)]);
    case CKPT_CLASS_UNSIGNED:
        return H5Tcopy(unsigned_types[__builtin_ctzl(size)]);
    case CKPT_CLASS_COMPLEX:
        return complex_type(size == 8 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE, size / 2);
    default:
        if (size == 2)
            return half_type(dtype == CKPT_FLOAT16 ? 5 : 8);
        return H5Tcopy(size == 1 ? H5T_STD_U8LE : size == 4 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE);
    }
}
