/* Builds jansson's values without its parser. That one drops a byte of the text when an allocation
 * fails and goes on, so a lack of memory becomes a wrong value, false damage or a crash. */
#include "format/json.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

struct parser {
    const char *start, *at, *end;
    size_t depth;
    ckpt__buffer stack; /* the keys of the open objects, and then the token at hand */
};

static int invalid(const struct parser *parser, const char *problem)
{
    size_t line = 1, column = 1;
    for (const char *at = parser->start; at < parser->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
    }
    return ckpt__fail(CKPT_ERR_DAMAGED, "invalid JSON at line %zu, column %zu: %s", line, column,
                      parser->at == parser->end ? "the text ends too soon" : problem);
}

static int require_memory(bool allocated)
{
    return allocated ? CKPT_OK : ckpt__fail(CKPT_ERR_MEMORY, "out of memory while reading JSON");
}

/* Zero at the end, which no rule accepts. */
static unsigned char peek(const struct parser *parser)
{
    return parser->at < parser->end ? (unsigned char)*parser->at : 0;
}

static bool take(struct parser *parser, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(parser->end - parser->at) < length || memcmp(parser->at, word, length) != 0)
        return false;
    parser->at += length;
    return true;
}

static void skip_space(struct parser *parser)
{
    for (int c; (c = peek(parser)) == ' ' || c == '\n' || c == '\t' || c == '\r';)
        parser->at++;
}

static bool take_token(struct parser *parser, const char *word)
{
    skip_space(parser);
    return take(parser, word);
}

/* The value of \uXXXX, or 0 if that is not next. */
static uint32_t take_code_unit(struct parser *parser)
{
    uint32_t unit = 0;
    if (!take(parser, "\\u"))
        return 0;
    for (int i = 0; i < 4; i++, parser->at++) {
        int c = peek(parser);
        if (!isxdigit(c))
            return 0;
        unit = 16 * unit + (uint32_t)(isdigit(c) ? c - '0' : (c | 0x20) - 'a' + 10);
    }
    return unit;
}

static void put_utf8(ckpt__buffer *out, uint32_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned char bytes[4];
    size_t last = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = last; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = leads[last] | code;
    ckpt__put(out, bytes, last + 1);
}

static int push_escape(struct parser *parser)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter =
        parser->end - parser->at > 1 ? memchr(letters, parser->at[1], sizeof letters - 1) : NULL;
    if (letter) {
        parser->at += 2;
        ckpt__put(&parser->stack, &meanings[letter - letters], 1);
        return CKPT_OK;
    }
    uint32_t code = take_code_unit(parser);
    if ((code & 0xfc00) == 0xd800) {
        uint32_t low = take_code_unit(parser);
        code = (low & 0xfc00) == 0xdc00 ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : 0;
    } else if ((code & 0xfc00) == 0xdc00) {
        code = 0;
    }
    if (code == 0)
        return invalid(parser, "an escape is malformed, or stands for a zero byte");
    put_utf8(&parser->stack, code);
    return CKPT_OK;
}

/* Takes the rest of a string after its opening quote, and pushes it with a zero byte. */
static int push_string(struct parser *parser)
{
    for (;;) {
        const char *run = parser->at;
        int seen = 0, c;
        for (; (c = peek(parser)) >= ' ' && c != '"' && c != '\\'; parser->at++)
            seen |= c;
        if (seen >= 0x80 && !ckpt__utf8_valid(run, (size_t)(parser->at - run)))
            return invalid(parser, "a string is not UTF-8");
        ckpt__put(&parser->stack, run, (size_t)(parser->at - run));
        if (take(parser, "\""))
            break;
        CKPT_TRY(c == '\\' ? push_escape(parser)
                           : invalid(parser, "a string holds a control character"));
    }
    ckpt__put(&parser->stack, "", 1);
    return parser->stack.status;
}

static const char *stack_at(const struct parser *parser, size_t place)
{
    return (const char *)parser->stack.items + place;
}

/* Returns how many there were. `*value` stops at UINT64_MAX. */
static size_t take_digits(struct parser *parser, uint64_t *value)
{
    const char *first = parser->at;
    for (*value = 0; isdigit(peek(parser)); parser->at++)
        *value = *value < UINT64_MAX / 10 ? 10 * *value + (peek(parser) - '0') : UINT64_MAX;
    return (size_t)(parser->at - first);
}

/* strtod() is given the digits without their point, which would depend on the locale. */
static int parse_real(struct parser *parser, const char *first, json_t **out)
{
    size_t place = parser->stack.count, decimals = 0;
    uint64_t digits, exponent = 0;
    bool small = false;
    ckpt__put(&parser->stack, first, (size_t)(parser->at - first));
    if (take(parser, ".") && (decimals = take_digits(parser, &digits)) == 0)
        return invalid(parser, "a number lacks digits");
    ckpt__put(&parser->stack, parser->at - decimals, decimals);
    if (take(parser, "e") || take(parser, "E")) {
        small = !take(parser, "+") && take(parser, "-");
        if (take_digits(parser, &exponent) == 0)
            return invalid(parser, "a number lacks digits");
    }
    int64_t power = (int64_t)CKPT_MIN(exponent, INT32_MAX) * (small ? -1 : 1) - (int64_t)decimals;
    ckpt__put_format(&parser->stack, "e%" PRId64, power);
    CKPT_TRY(parser->stack.status);
    double value = strtod(stack_at(parser, place), NULL);
    return isinf(value) ? invalid(parser, "a number is too large")
                        : require_memory((*out = json_real(value)));
}

static int parse_number(struct parser *parser, json_t **out)
{
    const char *first = parser->at;
    bool negative = take(parser, "-");
    uint64_t size = 0;
    if (!take(parser, "0") && take_digits(parser, &size) == 0)
        return invalid(parser, "a value is expected");
    if (peek(parser) == '.' || peek(parser) == 'e' || peek(parser) == 'E')
        return parse_real(parser, first, out);
    if (size > (uint64_t)INT64_MAX + negative)
        return invalid(parser, "an integer is too large");
    return require_memory((*out = json_integer((json_int_t)(negative ? 0 - size : size))));
}

/* The caller releases `*out`, also after a failure. */
static int parse_value(struct parser *parser, json_t **out);

static int parse_element(struct parser *parser, json_t *array, json_t **value)
{
    CKPT_TRY(parse_value(parser, value));
    return require_memory(json_array_append(array, *value) == 0);
}

static int parse_member(struct parser *parser, json_t *object, json_t **value)
{
    size_t key = parser->stack.count;
    CKPT_TRY(take_token(parser, "\"") ? push_string(parser) : invalid(parser, "a key is expected"));
    if (json_object_get(object, stack_at(parser, key)))
        return ckpt__blame(invalid(parser, "duplicate key"), "'%s'", stack_at(parser, key));
    if (!take_token(parser, ":"))
        return invalid(parser, "':' is expected");
    CKPT_TRY(parse_value(parser, value));
    return require_memory(json_object_set_nocheck(object, stack_at(parser, key), *value) == 0);
}

static int parse_items(struct parser *parser, json_t *container, const char *closing,
                       int (*parse)(struct parser *parser, json_t *container, json_t **value))
{
    CKPT_TRY(require_memory(container));
    if (parser->depth > CKPT_MAX_JSON_DEPTH)
        return ckpt__fail(CKPT_ERR_LIMIT, "the JSON is nested deeper than the limit of %d",
                          CKPT_MAX_JSON_DEPTH);
    if (take_token(parser, closing))
        return CKPT_OK;
    size_t height = parser->stack.count;
    do {
        json_t *value = NULL;
        int status = parse(parser, container, &value);
        json_decref(value);
        parser->stack.count = height;
        CKPT_TRY(status);
    } while (take_token(parser, ","));
    return take(parser, closing) ? CKPT_OK
                                 : invalid(parser, "',' or a closing bracket is expected");
}

static int parse_scalar(struct parser *parser, json_t **out)
{
    size_t place = parser->stack.count;
    if (take(parser, "\"")) {
        CKPT_TRY(push_string(parser));
        *out = json_stringn_nocheck(stack_at(parser, place), parser->stack.count - place - 1);
    } else if (take(parser, "true")) {
        *out = json_true();
    } else if (take(parser, "false")) {
        *out = json_false();
    } else if (take(parser, "null")) {
        *out = json_null();
    } else {
        return parse_number(parser, out);
    }
    return require_memory(*out);
}

static int parse_value(struct parser *parser, json_t **out)
{
    int status;
    parser->depth++;
    if (take_token(parser, "{"))
        status = parse_items(parser, *out = json_object(), "}", parse_member);
    else if (take(parser, "["))
        status = parse_items(parser, *out = json_array(), "]", parse_element);
    else
        status = parse_scalar(parser, out);
    parser->depth--;
    return status;
}

static int parse_document(struct parser *parser, json_t **out)
{
    take(parser, "\xef\xbb\xbf");
    CKPT_TRY(parse_value(parser, out));
    skip_space(parser);
    if (parser->at != parser->end)
        return invalid(parser, "text follows the value");
    return json_is_object(*out) ? CKPT_OK
                                : ckpt__fail(CKPT_ERR_DAMAGED, "the JSON is not an object");
}

int ckpt__json_parse(const char *text, size_t size, json_t **out)
{
    if (size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the JSON has %zu bytes; the limit is %d", size,
                          CKPT_MAX_HEADER_BYTES);
    text = size ? text : "";
    struct parser parser = {.start = text, .at = text, .end = text + size};
    json_t *root = NULL;
    int status = parse_document(&parser, &root);
    ckpt__buffer_clear(&parser.stack);
    if (status == CKPT_OK)
        *out = root;
    else
        json_decref(root);
    return status;
}
