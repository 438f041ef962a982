#include "format/foreign/hdf5/values.h"

#include "base/text.h"
#include "format/native/hdf5_meta/dataset.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static ckpt_dtype integer_dtype(hid_t type)
{
    ckpt_dtype dtype = H5Tget_sign(type) == H5T_SGN_2 ? CKPT_INT8 : CKPT_UINT8;
    size_t size = H5Tget_size(type);
    if (size > sizeof(int64_t))
        return CKPT_DTYPE_NONE;
    while (ckpt_dtype_size(dtype) < size)
        dtype++;
    return dtype;
}

/* The narrowest that has as many bytes, bits of exponent and bits of mantissa. */
static ckpt_dtype float_dtype(hid_t type)
{
    static const struct {
        ckpt_dtype dtype;
        size_t exponent, mantissa;
    } floats[] = {{CKPT_FLOAT16, 5, 10},
                  {CKPT_BFLOAT16, 8, 7},
                  {CKPT_FLOAT32, 8, 23},
                  {CKPT_FLOAT64, 11, 52}};
    size_t exponent, mantissa;
    if (H5Tget_fields(type, NULL, NULL, &exponent, NULL, &mantissa) < 0)
        return CKPT_DTYPE_NONE;
    /* HDF5 would convert the large values of 8-bit floats to infinity. */
    for (size_t i = 0; H5Tget_size(type) > 1 && i < CKPT_COUNT(floats); i++)
        if (H5Tget_size(type) <= ckpt_dtype_size(floats[i].dtype) &&
            exponent <= floats[i].exponent && mantissa <= floats[i].mantissa)
            return floats[i].dtype;
    return CKPT_DTYPE_NONE;
}

static ckpt_dtype complex_of(hid_t part)
{
    ckpt_dtype dtype = H5Tget_class(part) == H5T_FLOAT ? float_dtype(part) : CKPT_DTYPE_NONE;
    ckpt__hdf5_close(part);
    return dtype == CKPT_FLOAT32   ? CKPT_COMPLEX64
           : dtype == CKPT_FLOAT64 ? CKPT_COMPLEX128
                                   : CKPT_DTYPE_NONE;
}

static bool member_is(hid_t type, unsigned member, const char *name)
{
    char *own = H5Tget_member_name(type, member);
    bool same = own && strcasecmp(own, name) == 0;
    H5free_memory(own);
    return same;
}

/* As h5py, MATLAB and others name the two parts. */
static ckpt_dtype compound_dtype(hid_t type)
{
    static const char *const names[][2] = {{"r", "i"}, {"re", "im"}, {"real", "imag"}};
    for (size_t i = 0; H5Tget_nmembers(type) == 2 && i < CKPT_COUNT(names); i++) {
        if (!member_is(type, 0, names[i][0]) || !member_is(type, 1, names[i][1]))
            continue;
        ckpt_dtype dtype = complex_of(H5Tget_member_type(type, 0));
        return dtype == complex_of(H5Tget_member_type(type, 1)) ? dtype : CKPT_DTYPE_NONE;
    }
    return CKPT_DTYPE_NONE;
}

/* h5py's bool is an enumeration; any other is read as its numbers. */
static ckpt_dtype enum_dtype(hid_t type)
{
    hid_t base = H5Tget_super(type), boolean = ckpt__hdf5_type(CKPT_BOOL);
    ckpt_dtype dtype = H5Tequal(type, boolean) > 0 ? CKPT_BOOL : integer_dtype(base);
    ckpt__hdf5_close(base);
    ckpt__hdf5_close(boolean);
    return dtype;
}

/* Keras stores bfloat16 as raw bytes, and we store 8-bit floats as uint8. */
static ckpt_dtype labelled_dtype(hid_t dataset, hid_t type, ckpt_dtype otherwise)
{
    ckpt__buffer label = {0};
    ckpt_dtype dtype;
    if (H5Aexists(dataset, CKPT__DTYPE_ATTRIBUTE) <= 0 ||
        ckpt__hdf5_attribute_text(dataset, CKPT__DTYPE_ATTRIBUTE, &label) != CKPT_OK ||
        ckpt_dtype_parse((const char *)label.items, &dtype) != CKPT_OK ||
        ckpt_dtype_classify(dtype) != CKPT_CLASS_FLOAT ||
        ckpt_dtype_size(dtype) != H5Tget_size(type))
        dtype = otherwise;
    ckpt__buffer_clear(&label);
    return dtype;
}

/* `*what` says what the type is, for when there is no dtype. */
static ckpt_dtype classify(hid_t dataset, hid_t type, const char **what)
{
    ckpt_dtype dtype;
    *what = "numbers of a type that libckpt lacks";
    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
        dtype = integer_dtype(type);
        return dtype == CKPT_UINT8 ? labelled_dtype(dataset, type, dtype) : dtype;
    case H5T_FLOAT:
        return float_dtype(type);
    case H5T_ENUM:
        return enum_dtype(type);
#if H5_VERS_MAJOR >= 2
    case H5T_COMPLEX:
        return complex_of(H5Tget_super(type));
#endif
    case H5T_COMPOUND:
        *what = "records, of a compound type";
        return compound_dtype(type);
    case H5T_OPAQUE:
        *what = "raw bytes of no stated dtype";
        return labelled_dtype(dataset, type, CKPT_DTYPE_NONE);
    case H5T_STRING:
        *what = "text";
        return CKPT_DTYPE_NONE;
    default:
        *what = "references, sequences or other elements that are not numbers";
        return CKPT_DTYPE_NONE;
    }
}

int ckpt__hdf5_dtype(hid_t dataset, hid_t type, ckpt_dtype *out)
{
    const char *what;
    *out = classify(dataset, type, &what);
    return *out ? CKPT_OK : ckpt__fail(CKPT_ERR_UNSUPPORTED, "it holds %s", what);
}

/* HDF5 matches the members of compound types by name. */
static hid_t complex_like(hid_t stored, ckpt_dtype dtype)
{
    size_t size = ckpt_dtype_size(dtype);
    hid_t type = H5Tcreate(H5T_COMPOUND, size);
    bool made = type >= 0;
    for (unsigned i = 0; made && i < 2; i++) {
        char *name = H5Tget_member_name(stored, i);
        made = name && H5Tinsert(type, name, i * size / 2,
                                 dtype == CKPT_COMPLEX64 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE) >= 0;
        H5free_memory(name);
    }
    if (!made)
        ckpt__hdf5_close(type);
    return made ? type : H5I_INVALID_HID;
}

hid_t ckpt__hdf5_memory_type(hid_t stored, ckpt_dtype dtype)
{
    switch (H5Tget_class(stored)) {
    case H5T_OPAQUE:
        return H5Tcopy(stored);
    case H5T_COMPOUND:
        return complex_like(stored, dtype);
#if H5_VERS_MAJOR >= 2
    case H5T_COMPLEX:
        return H5Tcopy(dtype == CKPT_COMPLEX64 ? H5T_COMPLEX_IEEE_F32LE : H5T_COMPLEX_IEEE_F64LE);
#endif
    default:
        return ckpt__hdf5_type(dtype);
    }
}

static int unreadable(void)
{
    return ckpt__hdf5_fail(CKPT_ERR_DAMAGED, "cannot read an attribute");
}

static int read_string(hid_t attribute, hid_t type, ckpt__buffer *out)
{
    size_t size = H5Tget_size(type);
    if (H5Tis_variable_str(type) > 0) {
        char *text = NULL;
        if (H5Aread(attribute, type, &text) < 0)
            return unreadable();
        ckpt__put_format(out, "%s", text ? text : "");
        H5free_memory(text);
        return out->status;
    }
    if (size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is too long");
    CKPT_TRY(CKPT_RESERVE(out, size + 1));
    if (H5Aread(attribute, type, out->items) < 0)
        return unreadable();
    out->count = strnlen((const char *)out->items, size);
    out->items[out->count] = '\0';
    return CKPT_OK;
}

/* The fewest digits that read back as the same number, with a point whatever the locale. */
static void put_real(ckpt__buffer *out, double value, bool single)
{
    char text[40];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (single ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value)
            break;
    }
    char *comma = strchr(text, ',');
    if (comma)
        *comma = '.';
    ckpt__put_format(out, "%s", text);
}

static int read_number(hid_t attribute, hid_t type, ckpt__buffer *out)
{
    bool real = H5Tget_class(type) == H5T_FLOAT, natural = !real && H5Tget_sign(type) != H5T_SGN_2;
    union {
        double real;
        uint64_t natural;
        int64_t whole;
    } value;
    if (H5Aread(attribute,
                real      ? H5T_NATIVE_DOUBLE
                : natural ? H5T_NATIVE_UINT64
                          : H5T_NATIVE_INT64,
                &value) < 0)
        return unreadable();
    if (real)
        put_real(out, value.real, H5Tget_size(type) <= sizeof(float));
    else if (natural)
        ckpt__put_format(out, "%" PRIu64, value.natural);
    else
        ckpt__put_format(out, "%" PRId64, value.whole);
    return out->status;
}

static int read_attribute(hid_t attribute, hid_t type, hid_t space, ckpt__buffer *out)
{
    if (attribute < 0 || type < 0 || space < 0)
        return ckpt__fail(CKPT_ERR_DAMAGED, "cannot open an attribute");
    H5T_class_t class = H5Tget_class(type);
    if (H5Sget_simple_extent_npoints(space) != 1 ||
        (class != H5T_STRING && class != H5T_INTEGER && class != H5T_FLOAT && class != H5T_ENUM))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "it is not one string or number");
    out->count = 0;
    CKPT_TRY((class == H5T_STRING ? read_string : read_number)(attribute, type, out));
    if (!ckpt__utf8_valid((const char *)out->items, out->count))
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its text is not UTF-8");
    return CKPT_OK;
}

int ckpt__hdf5_attribute_text(hid_t object, const char *name, ckpt__buffer *out)
{
    hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    int status = read_attribute(attribute, type, space, out);
    ckpt__hdf5_close(space);
    ckpt__hdf5_close(type);
    ckpt__hdf5_close(attribute);
    return status;
}
