#include "format/storage/http/url.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"
#define ALPHANUMERIC DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Takes the text up to the first of `stops`. */
static int take_until(const char **text, const char *stops, ckpt__arena *arena, const char **out)
{
    const char *start = *text;
    *text += strcspn(start, stops);
    return ckpt__arena_format(arena, out, "%.*s", (int)(*text - start), start);
}

static int set_host(ckpt__url *url, const char *authority, ckpt__arena *arena)
{
    const char *at = strrchr(authority, '@'), *given = at ? at + 1 : authority;
    const char *port = strchr(*given == '[' ? given + strcspn(given, "]") : given, ':');
    if (!*given || given[strspn(given, ALPHANUMERIC "-._:[]")])
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the URL has no valid host");
    if (port && port[1 + strspn(port + 1, DIGITS)])
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the URL's port is not a number. In a password, write "
                                             "'/', '?' and '#' as %%2F, %%3F and %%23");
    CKPT_TRY(
        ckpt__arena_format(arena, &url->user, "%.*s", at ? (int)(at - authority) : 0, authority));
    char *host = ckpt__arena_copy(arena, given, strlen(given) + 1);
    if (!host)
        return CKPT_ERR_MEMORY;
    for (char *c = host; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    url->host = host;
    return ckpt__arena_join(arena, url->secure ? "https://" : "http://", host, &url->origin);
}

int ckpt__url_parse(const char *text, ckpt__arena *arena, ckpt__url *out)
{
    const char *authority;
    out->secure = strncasecmp(text, "https://", 8) == 0;
    if (!out->secure && strncasecmp(text, "http://", 7) != 0)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the URL must start with http:// or https://");
    text += out->secure ? 8 : 7;
    CKPT_TRY(take_until(&text, "/?#", arena, &authority));
    CKPT_TRY(set_host(out, authority, arena));
    CKPT_TRY(take_until(&text, "?#", arena, &out->path));
    text += *text == '?';
    return take_until(&text, "#", arena, &out->query);
}

bool ckpt__is_loopback(const char *host)
{
    char name[64];
    struct in_addr address;
    size_t length = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    snprintf(name, sizeof name, "%.*s", (int)CKPT_MIN(length, sizeof name), host);
    return strcmp(name, "localhost") == 0 || strcmp(name, "[::1]") == 0 ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

int ckpt__url_encode(const char *text, const char *kept, ckpt__arena *arena, const char **out)
{
    char *at;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, at, 3 * strlen(text) + 1));
    for (*out = at; *text; text++) {
        if (strchr(ALPHANUMERIC "-._~", *text) || strchr(kept, *text))
            *at++ = *text;
        else
            at += snprintf(at, 4, "%%%02X", (unsigned char)*text);
    }
    return CKPT_OK;
}

int ckpt__url_decode(const char *text, ckpt__arena *arena, const char **out)
{
    char *at;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, at, strlen(text) + 1));
    for (*out = at; *text; text++) {
        bool coded = *text == '%' && strspn(text + 1, DIGITS "abcdefABCDEF") >= 2;
        long code = coded ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : 0;
        *at++ = (char)(code ? code : *text == '+' ? ' ' : *text);
        text += code ? 2 : 0;
    }
    return CKPT_OK;
}

bool ckpt__is_header_value(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            return false;
    return true;
}

/* Takes a number of `least` to `most` digits, and then one of `after`, unless that is empty. */
static bool take_number(const char **text, size_t least, size_t most, const char *after,
                        uint64_t *out)
{
    size_t digits = CKPT_MIN(strspn(*text, DIGITS), most);
    for (*out = 0; digits > 0; digits--, least -= least > 0)
        *out = *out * 10 + (uint64_t)(*(*text)++ - '0');
    if (least > 0 || (*after && (!**text || !strchr(after, **text))))
        return false;
    *text += *after != 0;
    return true;
}

bool ckpt__parse_count(const char *text, uint64_t *out)
{
    return text && take_number(&text, 1, 18, "", out) && !*text;
}

static bool parse_zone(const char *text, int64_t *east)
{
    uint64_t hours, minutes;
    *east = 0;
    if (!*text || strcmp(text, "Z") == 0 || strcmp(text, "UTC") == 0)
        return true;
    char sign = *text++;
    if ((sign != '+' && sign != '-') || !take_number(&text, 2, 2, "", &hours))
        return false;
    text += *text == ':';
    if (!take_number(&text, 2, 2, "", &minutes))
        return false;
    *east = (sign == '+' ? 60 : -60) * (int64_t)(60 * hours + minutes);
    return !*text;
}

bool ckpt__parse_timestamp(const char *text, int64_t *out)
{
    static const char *const after[] = {"-", "-", "T ", ":", ":", ""};
    uint64_t n[CKPT_COUNT(after)];
    int64_t east;
    for (size_t i = 0; i < CKPT_COUNT(after); i++)
        if (!text || !take_number(&text, i ? 2 : 4, i ? 2 : 4, after[i], &n[i]))
            return false;
    if (!parse_zone(*text == '.' ? text + 1 + strspn(text + 1, DIGITS) : text, &east))
        return false;
    struct tm date = {.tm_year = (int)n[0] - 1900,
                      .tm_mon = (int)n[1] - 1,
                      .tm_mday = (int)n[2],
                      .tm_hour = (int)n[3],
                      .tm_min = (int)n[4],
                      .tm_sec = (int)n[5]};
    *out = (int64_t)timegm(&date) - east;
    return true;
}

bool ckpt__parse_content_range(const char *text, uint64_t *first, uint64_t *total)
{
    uint64_t last;
    if (!text || strncasecmp(text, "bytes ", 6) != 0)
        return false;
    text += 6;
    return take_number(&text, 1, 18, "-", first) && take_number(&text, 1, 18, "/", &last) &&
           ckpt__parse_count(text, total) && *first <= last && last < *total;
}
