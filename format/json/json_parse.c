#include "format/json/json_parse.h"

#include "base/text.h"

#include <string.h>

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Strings. */

/* The value of \uXXXX, or 0 if that is not next. It stops at the first byte that does not fit, and
 * a checked text ends with such a one. */
static uint32_t take_code_unit(const char **at)
{
    uint32_t unit = 0;
    if ((*at)[0] != '\\' || (*at)[1] != 'u')
        return 0;
    *at += 2;
    for (int i = 0; i < 4; i++, ++*at) {
        char c = **at, letter = (char)(c | 0x20);
        if (!is_digit(c) && (letter < 'a' || letter > 'f'))
            return 0;
        unit = 16 * unit + (uint32_t)(is_digit(c) ? c - '0' : letter - 'a' + 10);
    }
    return unit;
}

/* The character that an escape stands for, or 0 if it is malformed. */
static uint32_t take_escape(const char **at)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = memchr(letters, (*at)[1], sizeof letters - 1);
    if (letter) {
        *at += 2;
        return (unsigned char)meanings[letter - letters];
    }
    uint32_t code = take_code_unit(at);
    if ((code & 0xfc00) != 0xd800)
        return (code & 0xfc00) == 0xdc00 ? 0 : code;
    uint32_t low = take_code_unit(at);
    return (low & 0xfc00) == 0xdc00 ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : 0;
}

/* With its first byte lowest. */
static uint32_t as_utf8(uint32_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t last = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint32_t bytes = 0;
    for (size_t i = 0; i < last; i++, code >>= 6)
        bytes = (bytes | 0x80 | (code & 0x3f)) << 8;
    return bytes | leads[last] | code;
}

/* A place within a checked string. */
struct spelling {
    const char *at;
    uint32_t pending; /* the rest of an escaped character */
};

/* Zero at the end of the string. */
static inline unsigned char take_byte(struct spelling *spelling)
{
    if (!spelling->pending && *spelling->at != '\\')
        return *spelling->at == '"' ? 0 : (unsigned char)*spelling->at++;
    uint32_t bytes = spelling->pending ? spelling->pending : as_utf8(take_escape(&spelling->at));
    spelling->pending = bytes >> 8;
    return (unsigned char)bytes;
}

static struct spelling spell(const void *quote)
{
    return (struct spelling){.at = (const char *)quote + 1};
}

static int compare_keys(const void *left, const void *right)
{
    struct spelling a = spell(*(const char *const *)left), b = spell(*(const char *const *)right);
    for (;;) {
        int byte = take_byte(&a), difference = byte - take_byte(&b);
        if (difference != 0 || byte == 0)
            return difference;
    }
}

/* The next quote or backslash. */
static const char *end_of_plain_text(const char *at)
{
    while (*at != '"' && *at != '\\')
        at++;
    return at;
}

/* The byte after the string, from a place in it that is not inside an escape. */
static const char *rest_of_string(const char *at)
{
    while (*(at = end_of_plain_text(at)) != '"')
        at += 2;
    return at + 1;
}

const char *ckpt__json_string_end(const char *quote)
{
    return rest_of_string(quote + 1);
}

bool ckpt__json_equals(ckpt__json value, const char *text)
{
    if (!ckpt__json_is(value, CKPT__JSON_STRING))
        return false;
    for (struct spelling spelling = spell(value); take_byte(&spelling) == (unsigned char)*text;)
        if (*text++ == '\0')
            return true;
    return false;
}

int ckpt__json_text(ckpt__json value, ckpt__arena *arena, const char **out)
{
    const char *quote = (const char *)value;
    unsigned char *to;
    *out = NULL;
    if (!ckpt__json_is(value, CKPT__JSON_STRING))
        return CKPT_OK;
    struct spelling rest = {.at = end_of_plain_text(quote + 1)};
    size_t plain = (size_t)(rest.at - quote) - 1;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, to, (size_t)(rest_of_string(rest.at) - quote) - 1));
    *out = memcpy(to, quote + 1, plain);
    for (to += plain; (*to = take_byte(&rest));)
        to++;
    return CKPT_OK;
}

/* Checking a text. */

enum {
    MOST_KEYS_UNSORTED = 12
};

struct parser {
    const char *start, *at, *end;
    CKPT_VECTOR(const char *) keys; /* of the open objects */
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

/* Zero at the end, which no rule accepts. */
static char peek(const struct parser *parser)
{
    return (char)(parser->at < parser->end ? *parser->at : 0);
}

static inline bool take(struct parser *parser, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(parser->end - parser->at) < length || memcmp(parser->at, word, length) != 0)
        return false;
    parser->at += length;
    return true;
}

static char peek_token(struct parser *parser)
{
    while (is_space(peek(parser)))
        parser->at++;
    return peek(parser);
}

static bool take_token(struct parser *parser, char token)
{
    if (peek_token(parser) != token)
        return false;
    parser->at++;
    return true;
}

static int check_escape(struct parser *parser)
{
    char copy[sizeof "\\ud800\\udc00"] = "";
    const char *at = copy;
    memcpy(copy, parser->at, CKPT_MIN((size_t)(parser->end - parser->at), sizeof copy - 1));
    uint32_t code = take_escape(&at);
    parser->at += at - copy;
    return code ? CKPT_OK : invalid(parser, "an escape is malformed, or stands for a zero byte");
}

/* From after its opening quote. */
static int check_string(struct parser *parser)
{
    for (;;) {
        const char *run = parser->at, *at = run;
        unsigned seen = 0, c;
        for (; at < parser->end && (c = (unsigned char)*at) >= ' ' && c != '"' && c != '\\'; at++)
            seen |= c;
        parser->at = at;
        if (seen >= 0x80 && !ckpt__utf8_valid(run, (size_t)(at - run)))
            return invalid(parser, "a string is not UTF-8");
        if (take(parser, "\""))
            return CKPT_OK;
        CKPT_TRY(peek(parser) == '\\' ? check_escape(parser)
                                      : invalid(parser, "a string holds a control character"));
    }
}

static bool take_digits(struct parser *parser)
{
    const char *first = parser->at;
    while (is_digit(peek(parser)))
        parser->at++;
    return parser->at != first;
}

static int check_number(struct parser *parser)
{
    take(parser, "-");
    if (!take(parser, "0") && !take_digits(parser))
        return invalid(parser, "a value is expected");
    bool valid = !take(parser, ".") || take_digits(parser);
    if (valid && (take(parser, "e") || take(parser, "E"))) {
        parser->at += peek(parser) == '+' || peek(parser) == '-';
        valid = take_digits(parser);
    }
    return valid ? CKPT_OK : invalid(parser, "a number lacks digits");
}

/* A quick look at two bytes of each key, which settles most small objects. */
static bool start_differently(const char *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i == MOST_KEYS_UNSORTED || keys[i][1] == '"' || keys[i][1] == '\\' ||
            keys[i][2] == '\\')
            return false;
        for (size_t k = 0; k < i; k++)
            if (keys[k][1] == keys[i][1] && keys[k][2] == keys[i][2])
                return false;
    }
    return true;
}

/* Forgets the keys from `first` on, which are one object's. */
static int check_distinct(struct parser *parser, size_t first)
{
    size_t count = parser->keys.count - first;
    if (count == 0)
        return CKPT_OK;
    const char **keys = parser->keys.items + first;
    parser->keys.count = first;
    if (start_differently(keys, count))
        return CKPT_OK;
    ckpt__sort((void *)keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++) {
        if (compare_keys(&keys[i - 1], &keys[i]) != 0)
            continue;
        parser->at = CKPT_MAX(keys[i - 1], keys[i]);
        int length = (int)(ckpt__json_string_end(parser->at) - parser->at) - 2;
        return ckpt__prefix_error(invalid(parser, "duplicate key"), "'%.*s'", length,
                                  parser->at + 1);
    }
    return CKPT_OK;
}

static int check_key(struct parser *parser)
{
    if (peek_token(parser) != '"')
        return invalid(parser, "a key is expected");
    CKPT_TRY(CKPT_PUSH(&parser->keys, parser->at++));
    CKPT_TRY(check_string(parser));
    return take_token(parser, ':') ? CKPT_OK : invalid(parser, "':' is expected");
}

static int check_value(struct parser *parser, size_t depth);

/* From after the opening bracket. */
static int check_items(struct parser *parser, size_t depth, char closing)
{
    size_t first_key = parser->keys.count;
    if (depth > CKPT_MAX_JSON_DEPTH)
        return ckpt__fail(CKPT_ERR_LIMIT, "the JSON is nested deeper than the limit of %d",
                          CKPT_MAX_JSON_DEPTH);
    if (take_token(parser, closing))
        return CKPT_OK;
    do {
        if (closing == '}')
            CKPT_TRY(check_key(parser));
        CKPT_TRY(check_value(parser, depth));
    } while (take_token(parser, ','));
    if (!take_token(parser, closing))
        return invalid(parser, "',' or a closing bracket is expected");
    return check_distinct(parser, first_key);
}

/* `depth` counts the arrays and objects around it. */
static int check_value(struct parser *parser, size_t depth)
{
    if (take_token(parser, '"'))
        return check_string(parser);
    if (take(parser, "{"))
        return check_items(parser, depth + 1, '}');
    if (take(parser, "["))
        return check_items(parser, depth + 1, ']');
    if (take(parser, "true") || take(parser, "false") || take(parser, "null"))
        return CKPT_OK;
    return check_number(parser);
}

static int check_document(struct parser *parser, ckpt__json *out)
{
    take(parser, "\xef\xbb\xbf");
    bool is_object = peek_token(parser) == '{';
    *out = (ckpt__json)parser->at;
    CKPT_TRY(check_value(parser, 0));
    peek_token(parser);
    if (parser->at != parser->end)
        return invalid(parser, "text follows the value");
    return is_object ? CKPT_OK : ckpt__fail(CKPT_ERR_DAMAGED, "the JSON is not an object");
}

int ckpt__json_parse(const char *text, size_t size, ckpt__json *out)
{
    if (size > CKPT_MAX_HEADER_BYTES)
        return ckpt__fail(CKPT_ERR_LIMIT, "the JSON has %zu bytes; the limit is %d", size,
                          CKPT_MAX_HEADER_BYTES);
    text = size ? text : "";
    struct parser parser = {.start = text, .at = text, .end = text + size};
    int status = check_document(&parser, out);
    CKPT_CLEAR(&parser.keys);
    return status;
}

/* Walking a checked text. Its closing brace stops each of these loops. */

static const char *skip_space(const char *at)
{
    while (is_space(*at))
        at++;
    return at;
}

/* The next token after a key, or after a value that is not the root. */
static const char *skip_item(const char *at)
{
    for (size_t depth = 0;;) {
        if (*at == '"') {
            at = rest_of_string(at + 1);
            continue;
        }
        if (*at == '{' || *at == '[')
            depth++;
        else if (*at == '}' || *at == ']' ? depth-- == 0 : depth == 0 && (*at == ',' || *at == ':'))
            return at;
        at++;
    }
}

static ckpt__json item_after(const char *token)
{
    const char *at = skip_space(token + 1);
    return *at == '}' || *at == ']' ? NULL : (ckpt__json)at;
}

ckpt__json ckpt__json_first(ckpt__json array)
{
    return ckpt__json_is(array, CKPT__JSON_ARRAY) ? item_after((const char *)array) : NULL;
}

ckpt__json ckpt__json_first_key(ckpt__json object)
{
    return ckpt__json_is(object, CKPT__JSON_OBJECT) ? item_after((const char *)object) : NULL;
}

ckpt__json ckpt__json_next(ckpt__json item)
{
    const char *at = item ? skip_item((const char *)item) : "";
    if (*at == ':')
        at = skip_item(at + 1);
    return *at == ',' ? item_after(at) : NULL;
}

ckpt__json ckpt__json_value_of(ckpt__json key)
{
    return key ? item_after(skip_item((const char *)key)) : NULL;
}

size_t ckpt__json_count(ckpt__json array)
{
    size_t count = 0;
    for (ckpt__json at = ckpt__json_first(array); at; at = ckpt__json_next(at))
        count++;
    return count;
}

void ckpt__json_list_keys(ckpt__json object, ckpt__json_keys *out)
{
    out->count = 0;
    out->end = NULL;
    for (ckpt__json key = ckpt__json_first_key(object);
         key && out->count < CKPT_COUNT(out->items);) {
        const char *text = (const char *)key + 1, *at = end_of_plain_text(text);
        size_t size = *at == '"' ? (size_t)(at - text) : SIZE_MAX;
        ckpt__json value = item_after(skip_space(rest_of_string(at)));
        out->items[out->count++] = (struct ckpt__json_member){key, value, size};
        at = skip_item((const char *)value);
        key = *at == ',' ? item_after(at) : NULL;
        out->end = key ? NULL : at;
    }
}

ckpt__json ckpt__json_get(const ckpt__json_keys *object, const char *key)
{
    size_t size = strlen(key);
    for (const struct ckpt__json_member *member = object->items;
         member < object->items + object->count; member++)
        if (member->size == size ? memcmp((const char *)member->key + 1, key, size) == 0
                                 : member->size == SIZE_MAX && ckpt__json_equals(member->key, key))
            return member->value;
    if (object->count < CKPT_COUNT(object->items))
        return NULL;
    ckpt__json at = object->items[object->count - 1].key;
    while (at && !ckpt__json_equals(at, key))
        at = ckpt__json_next(at);
    return ckpt__json_value_of(at);
}

ckpt__json ckpt__json_next_after(ckpt__json object, const ckpt__json_keys *keys)
{
    if (!keys->end)
        return ckpt__json_next(object);
    const char *at = skip_space(keys->end + 1);
    return *at == ',' ? item_after(at) : NULL;
}

bool ckpt__json_integer(ckpt__json value, int64_t *out)
{
    const char *at = value ? (const char *)value : "";
    int sign = *at == '-' ? -1 : 1;
    at += sign < 0;
    bool valid = is_digit(*at);
    for (*out = 0; valid && is_digit(*at); at++)
        valid = !__builtin_mul_overflow(*out, 10, out) &&
                !__builtin_add_overflow(*out, sign * (*at - '0'), out);
    return valid && *at != '.' && *at != 'e' && *at != 'E';
}

int ckpt__json_shape(ckpt__json array, size_t *rank, int64_t *shape)
{
    if (!ckpt__json_is(array, CKPT__JSON_ARRAY))
        return ckpt__fail(CKPT_ERR_DAMAGED, "a shape is not an array");
    *rank = 0;
    for (ckpt__json at = ckpt__json_first(array); at; at = ckpt__json_next(at), ++*rank) {
        if (*rank == CKPT_MAX_RANK)
            return ckpt__fail(CKPT_ERR_LIMIT, "%zu axes; the limit is %d", ckpt__json_count(array),
                              CKPT_MAX_RANK);
        if (!ckpt__json_integer(at, &shape[*rank]) || shape[*rank] < 0)
            return ckpt__fail(CKPT_ERR_DAMAGED, "a shape holds something that is not a count");
    }
    return CKPT_OK;
}
