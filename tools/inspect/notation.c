#include "inspect/notation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ARRAY_DIGITS = 8, /* the most after the point */
    ALL_DIGITS = 24
};

/* The narrow floats that NumPy lacks are shown as float32, which is close to their exact value. */
static bool reads_back(ckpt_dtype dtype, const char *text, double x)
{
    double read = strtod(text, NULL);
    uint16_t half;
    if (dtype == CKPT_FLOAT16) {
        ckpt_cast(&half, dtype, &read, CKPT_FLOAT64, 1);
        ckpt_cast(&read, CKPT_FLOAT64, &half, dtype, 1);
    }
    return (dtype == CKPT_FLOAT64 || dtype == CKPT_COMPLEX128 ? read : (float)read) == x;
}

static element_text with_digits(double x, bool scientific, int digits, bool plus)
{
    element_text out;
    const char *sign = plus && !signbit(x) ? "+" : "";
    snprintf(out.text, sizeof out.text, scientific ? "%s%#.*e" : "%s%#.*f", sign, digits, x);
    return out;
}

/* How many digits `x` needs after the point, up to `most`. */
static int digits_needed(ckpt_dtype dtype, double x, bool scientific, int most)
{
    int digits = 0;
    while (digits < most && !reads_back(dtype, with_digits(x, scientific, digits, false).text, x))
        digits++;
    element_text shown = with_digits(x, scientific, digits, false);
    while (digits > 0 && strchr(shown.text, '.')[digits] == '0')
        digits--;
    return digits;
}

static const char *special_text(long double x, bool plus)
{
    const char *text = isnan(x) ? "+nan" : x > 0 ? "+inf" : "-inf";
    return text + (*text == '+' && !plus);
}

static void widen(int *width, size_t least)
{
    *width = (int)least > *width ? (int)least : *width;
}

static void learn_part(part_notation *part, ckpt_dtype dtype, long double x, bool plus)
{
    if (!isfinite(x)) {
        widen(&part->special, strlen(special_text(x, plus)));
        return;
    }
    part->largest = fmaxl(part->largest, fabsl(x));
    if (x != 0)
        part->smallest = part->smallest == 0 ? fabsl(x) : fminl(part->smallest, fabsl(x));
    for (int scientific = fabsl(x) >= 1e8; scientific < 2; scientific++) {
        int digits = digits_needed(dtype, (double)x, scientific, ARRAY_DIGITS);
        element_text shown = with_digits((double)x, scientific, digits, plus);
        widen(&part->before[scientific], strcspn(shown.text, "."));
        widen(&part->after[scientific], (size_t)digits);
        if (scientific)
            widen(&part->exponent, strlen(strchr(shown.text, 'e') + 2));
    }
}

static element_text write_part(const part_notation *part, ckpt_dtype dtype, long double x,
                               bool plus)
{
    bool scientific =
        part->largest >= 1e8 ||
        (part->smallest > 0 && (part->smallest < 1e-4 || part->largest > 1000 * part->smallest));
    int after = part->after[scientific];
    int tail = 1 + after + (scientific ? 2 + part->exponent : 0);
    int before = part->before[scientific];
    before = part->special - tail > before ? part->special - tail : before;
    element_text out;
    if (!isfinite(x)) {
        snprintf(out.text, sizeof out.text, "%*s", before + tail, special_text(x, plus));
        return out;
    }
    int digits = scientific ? after : digits_needed(dtype, (double)x, false, ARRAY_DIGITS);
    element_text shown = with_digits((double)x, scientific, digits, plus);
    int length =
        snprintf(out.text, sizeof out.text, "%*s%.*s", before - (int)strcspn(shown.text, "."), "",
                 (int)strcspn(shown.text, "e"), shown.text);
    if (scientific)
        snprintf(out.text + length, sizeof out.text - (size_t)length, "e%+0*ld", part->exponent + 1,
                 strtol(strchr(shown.text, 'e') + 1, NULL, 10));
    else
        snprintf(out.text + length, sizeof out.text - (size_t)length, "%*s", after - digits, "");
    return out;
}

static element_text integer_text(ckpt_dtype dtype, long double x, int width)
{
    element_text out;
    if (dtype == CKPT_BOOL)
        snprintf(out.text, sizeof out.text, "%*s", width, x != 0 ? "True" : "False");
    else
        snprintf(out.text, sizeof out.text, "%*.0Lf", width, x);
    return out;
}

void notation_learn(notation *style, number element)
{
    if (is_integer(style->dtype))
        widen(
            style->parts->before,
            strlen(
                integer_text(style->dtype, style->dtype == CKPT_BOOL ? 0 : element.real, 0).text));
    else
        learn_part(&style->parts[0], style->dtype, element.real, false);
    if (is_complex(style->dtype))
        learn_part(&style->parts[1], style->dtype, element.imaginary, true);
}

element_text notation_write(const notation *style, number element)
{
    if (is_integer(style->dtype))
        return integer_text(style->dtype, element.real, *style->parts->before);
    element_text out = write_part(&style->parts[0], style->dtype, element.real, false);
    if (!is_complex(style->dtype))
        return out;
    element_text imaginary = write_part(&style->parts[1], style->dtype, element.imaginary, true);
    size_t length = strlen(out.text), end = strlen(imaginary.text);
    while (imaginary.text[end - 1] == ' ')
        end--;
    snprintf(out.text + length, sizeof out.text - length, "%.*sj%s", (int)end, imaginary.text,
             imaginary.text + end);
    return out;
}

static void append_alone(element_text *out, ckpt_dtype dtype, long double x, bool plus)
{
    size_t length = strlen(out->text), room = sizeof out->text - length;
    if (!isfinite(x)) {
        snprintf(out->text + length, room, "%s", special_text(x, plus));
        return;
    }
    bool scientific = x != 0 && (fabsl(x) < 1e-4 || fabsl(x) >= 1e16);
    int digits = digits_needed(dtype, (double)x, scientific, ALL_DIGITS);
    snprintf(out->text + length, room, scientific ? "%s%.*Le" : "%s%.*Lf",
             plus && !signbit(x) ? "+" : "", digits || scientific ? digits : 1, x);
}

element_text scalar_text(ckpt_dtype dtype, number element)
{
    if (is_integer(dtype))
        return integer_text(dtype, element.real, 0);
    element_text out = {""};
    append_alone(&out, dtype, element.real, false);
    if (is_complex(dtype)) {
        append_alone(&out, dtype, element.imaginary, true);
        out.text[strlen(out.text)] = 'j';
    }
    return out;
}
