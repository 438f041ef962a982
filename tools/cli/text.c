#include "cli/text.h"

#include "cli/messages.h"

#include <inttypes.h>
#include <string.h>
#include <wchar.h>

char *formatted_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        fail("out of memory");
    return text;
}

char *formatted(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = formatted_list(format, arguments);
    va_end(arguments);
    return text;
}

size_t decode_character(const char *text, uint32_t *code)
{
    const unsigned char *bytes = (const unsigned char *)text;
    *code = *bytes;
    if (*bytes < 0x80)
        return 1;
    if (*bytes < 0xc2 || *bytes > 0xf4)
        return 0;
    size_t length = 2 + (size_t)(*bytes >= 0xe0) + (size_t)(*bytes >= 0xf0);
    *code &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if (bytes[i] >> 6 != 2)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool overlong = *code < (length == 4 ? 0x10000U : length == 3 ? 0x800U : 0x80U);
    return overlong || *code > 0x10ffff || *code >> 11 == 0xd800 >> 11 ? 0 : length;
}

static bool steers_terminal(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* One character as it is shown. */
struct glyph {
    size_t length, width;
    char escape[12]; /* empty if it stands for itself */
};

static struct glyph next_glyph(const char *text)
{
    uint32_t code;
    struct glyph glyph = {.length = decode_character(text, &code)};
    if (glyph.length > 0 && !steers_terminal(code)) {
        int width = code < 0x80 ? 1 : wcwidth((wchar_t)code);
        glyph.width = width < 0 ? 1 : (size_t)width;
        return glyph;
    }
    if (glyph.length > 1)
        snprintf(glyph.escape, sizeof glyph.escape, "\\u%04" PRIx32, code);
    else if (*text == '\n' || *text == '\r' || *text == '\t')
        snprintf(glyph.escape, sizeof glyph.escape, "\\%c", "tn..r"[*text - '\t']);
    else
        snprintf(glyph.escape, sizeof glyph.escape, "\\x%02x", (unsigned char)*text);
    glyph.length += glyph.length == 0;
    glyph.width = strlen(glyph.escape);
    return glyph;
}

void put_escaped(FILE *stream, const char *text)
{
    const char *unwritten = text;
    for (struct glyph glyph; *text; text += glyph.length) {
        glyph = next_glyph(text);
        if (!*glyph.escape)
            continue;
        fwrite(unwritten, 1, (size_t)(text - unwritten), stream);
        fputs(glyph.escape, stream);
        unwritten = text + glyph.length;
    }
    fputs(unwritten, stream);
}

size_t escaped_width(const char *text)
{
    size_t width = 0;
    for (struct glyph glyph; *text; text += glyph.length) {
        glyph = next_glyph(text);
        width += glyph.width;
    }
    return width;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Compares two runs of digits by value, however long they are, and steps past them. */
static int compare_numbers(const char **a, const char **b)
{
    *a += strspn(*a, "0");
    *b += strspn(*b, "0");
    size_t a_digits = strspn(*a, "0123456789"), b_digits = strspn(*b, "0123456789");
    int order = a_digits == b_digits ? memcmp(*a, *b, a_digits) : a_digits < b_digits ? -1 : 1;
    *a += a_digits;
    *b += b_digits;
    return order;
}

int compare_naturally(const char *a, const char *b)
{
    const char *x = a, *y = b;
    int order = 0;
    while (order == 0 && (*x || *y))
        order = is_digit(*x) && is_digit(*y) ? compare_numbers(&x, &y)
                                             : (unsigned char)*x++ - (unsigned char)*y++;
    return order ? order : strcmp(a, b);
}

short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1023.5; unit++)
        amount /= 1024;
    int decimals = unit == 0 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
    short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, amount, units[unit]);
    return out;
}

short_text count_text(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    short_text out = {""};
    char *to = out.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *to++ = ',';
        *to++ = digits[i];
    }
    return out;
}

short_text counted(uint64_t count, const char *noun)
{
    short_text out = count_text(count);
    size_t length = strlen(out.text);
    snprintf(out.text + length, sizeof out.text - length, " %s%s", noun, count == 1 ? "" : "s");
    return out;
}

short_text duration_text(double seconds)
{
    short_text out;
    long whole = (long)(seconds + 0.5);
    if (whole < 60)
        snprintf(out.text, sizeof out.text, "%.*f s", whole < 10 ? 2 : 0, seconds);
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%ld min %ld s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%ld h %ld min", whole / 3600, whole / 60 % 60);
    return out;
}

shape_string shape_text(size_t rank, const int64_t *shape)
{
    shape_string out = {"["};
    size_t length = 1;
    for (size_t i = 0; i < rank; i++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                                   i ? ", " : "", shape[i]);
    out.text[length] = ']';
    return out;
}
