#include "format/storage/credentials/profile.h"

#include "base/text.h"
#include "format/storage/file.h"
#include "format/storage/folder.h"
#include "format/storage/http/tuning.h"

#include <errno.h>
#include <pwd.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BLANKS " \t"

enum {
    LARGEST_FILE = 16 << 20,
    SETTLING_SECONDS = 2
};

struct parse {
    ckpt__arena *arena;
    ckpt__settings *out;
    const char *section;
    size_t outer, outer_indent; /* the last setting that was not indented under another */
    bool has_outer;
};

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length > 0 && strchr(BLANKS, text[length - 1]);)
        text[--length] = 0;
    return text;
}

/* [profile  "my name"] is the section `profile my name`. */
static int begin_section(struct parse *parse, char *line)
{
    char *end = strchr(line, ']'), *to = line;
    if (!end)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the name of a section lacks its ']'");
    *end = 0;
    for (const char *from = trim(line + 1); *from; from++)
        if (!strchr("\"'", *from) && !(strchr(BLANKS, *from) && strchr(BLANKS, from[1])))
            *to++ = (char)(*from == '\t' ? ' ' : *from);
    *to = 0;
    parse->section = line;
    parse->has_outer = false;
    return CKPT_PUSH(parse->out, (ckpt__setting){line, "", ""});
}

static int split_setting(const struct parse *parse, char *line, ckpt__setting *out)
{
    char *sign = line + strcspn(line, "=:");
    if (!parse->section)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a [section] must come first");
    if (!*sign || sign == line)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it is neither [section] nor key = value");
    *sign = 0;
    for (char *c = line; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    *out = (ckpt__setting){parse->section, trim(line), trim(sign + 1)};
    return CKPT_OK;
}

static int parse_line(struct parse *parse, char *line)
{
    size_t indent = strspn(line, BLANKS);
    ckpt__setting setting;
    line = trim(line);
    if (!*line || *line == '#' || *line == ';')
        return CKPT_OK;
    ckpt__setting *outer =
        parse->has_outer && indent > parse->outer_indent ? &parse->out->items[parse->outer] : NULL;
    if (outer && *outer->value)
        return ckpt__arena_format(parse->arena, &outer->value, "%.65536s\n%s", outer->value, line);
    if (*line == '[')
        return begin_section(parse, line);
    CKPT_TRY(split_setting(parse, line, &setting));
    if (outer) {
        CKPT_TRY(
            ckpt__arena_format(parse->arena, &setting.key, "%.200s.%s", outer->key, setting.key));
    } else {
        parse->has_outer = true;
        parse->outer = parse->out->count;
        parse->outer_indent = indent;
    }
    return CKPT_PUSH(parse->out, setting);
}

int ckpt__settings_parse(const char *text, size_t size, ckpt__arena *arena, ckpt__settings *out)
{
    struct parse parse = {.arena = arena, .out = out};
    char *line;
    if (size > 0 && memchr(text, 0, size))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "it has zero bytes, as UTF-16 does; save it as UTF-8");
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, line, size + 1));
    if (size > 0)
        memcpy(line, text, size);
    line += ckpt__starts_with(line, "\xef\xbb\xbf") ? 3 : 0;
    for (size_t number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (*end != 0) + (*end == '\r' && end[1] == '\n');
        *end = 0;
        CKPT_TRY(ckpt__prefix_error(parse_line(&parse, line), "line %zu", number));
        line = next;
    }
    return CKPT_OK;
}

/* `*out` is NULL if the path starts at a home that the user does not have. */
static int expand_home(const char *path, ckpt__arena *arena, const char **out)
{
    struct passwd entry, *found = NULL;
    char room[4096];
    const char *home = ckpt__environment("HOME");
    *out = ckpt__starts_with(path, "~/") ? NULL : path;
    if (!*out && !home && getpwuid_r(getuid(), &entry, room, sizeof room, &found) == 0 && found)
        home = found->pw_dir;
    return *out || !home ? CKPT_OK : ckpt__arena_join(arena, home, path + 1, out);
}

static int parse_file(const char *path, const ckpt__buffer *text, ckpt__profile *profile,
                      ckpt__settings *out)
{
    ckpt__facts facts;
    profile->unsettled |= ckpt__examine(path, &facts) == CKPT_OK &&
                          llabs(time(NULL) - facts.modified) <= SETTLING_SECONDS;
    return ckpt__prefix_error(
        ckpt__settings_parse((const char *)text->items, text->count, &profile->arena, out), "%s",
        path);
}

static int load_file(const char *variable, const char *usual, ckpt__profile *profile,
                     ckpt__settings *out)
{
    const char *named = ckpt__environment(variable), *path;
    ckpt__buffer text = {0};
    CKPT_TRY(expand_home(named ? named : usual, &profile->arena, &path));
    if (!path || strstr(path, ":/"))
        return CKPT_OK;
    int status = ckpt__file_load(path, LARGEST_FILE, &text);
    /* /dev/null is a common way to name no file. */
    if (status == CKPT_ERR_NOT_FOUND || status == CKPT_ERR_FORMAT ||
        (status && !named && ckpt_last_errno() == EACCES))
        status = CKPT_OK;
    else if (status == CKPT_OK)
        status = parse_file(path, &text, profile, out);
    ckpt__buffer_clear(&text);
    /* A file that shrinks as it is read must not pass for a damaged checkpoint. */
    profile->unsettled |= status == CKPT_ERR_DAMAGED;
    return status == CKPT_ERR_LIMIT     ? CKPT_ERR_ARGUMENT
           : status == CKPT_ERR_DAMAGED ? CKPT_ERR_IO
                                        : status;
}

/* The last of several wins. */
static const char *find(const ckpt__settings *settings, const char *section, const char *key)
{
    for (size_t i = settings->count; i-- > 0;)
        if (strcmp(settings->items[i].key, key) == 0 &&
            strcmp(settings->items[i].section, section) == 0)
            return settings->items[i].value;
    return NULL;
}

static const char *find_in_profile(const ckpt__profile *profile, const char *key)
{
    const char *value = find(&profile->credentials, profile->name, key);
    if (!value)
        value = find(&profile->config, profile->section, key);
    if (!value && strcmp(profile->name, "default") == 0)
        value = find(&profile->config, "default", key);
    return value;
}

int ckpt__profile_load(ckpt__profile *out)
{
    const char *named = ckpt__environment("AWS_PROFILE");
    if (!named)
        named = ckpt__environment("AWS_DEFAULT_PROFILE");
    out->name = named ? named : "default";
    CKPT_TRY(ckpt__arena_join(&out->arena, "profile ", out->name, &out->section));
    CKPT_TRY(load_file("AWS_CONFIG_FILE", "~/.aws/config", out, &out->config));
    CKPT_TRY(
        load_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", out, &out->credentials));
    if (strcmp(out->name, "default") != 0 && !find_in_profile(out, ""))
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "AWS_PROFILE is '%s', but AWS's config file has no [%s], and its "
                          "credentials file has no [%s]",
                          out->name, out->section, out->name);
    return CKPT_OK;
}

const char *ckpt__profile_get(const ckpt__profile *profile, const char *variable, const char *key)
{
    const char *value = variable ? ckpt__environment(variable) : NULL;
    if (!value && key)
        value = find_in_profile(profile, key);
    return value && *value ? value : NULL;
}

const char *ckpt__profile_region(const ckpt__profile *profile)
{
    const char *region = ckpt__environment("AWS_REGION");
    return region ? region : ckpt__profile_get(profile, "AWS_DEFAULT_REGION", "region");
}

static int find_service_endpoint(ckpt__profile *profile, const char *service, const char **out)
{
    const char *services = ckpt__profile_get(profile, NULL, "services"), *section, *key;
    if (!services)
        return CKPT_OK;
    CKPT_TRY(ckpt__arena_join(&profile->arena, "services ", services, &section));
    CKPT_TRY(ckpt__arena_join(&profile->arena, service, ".endpoint_url", &key));
    if (!find(&profile->config, section, ""))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the AWS profile '%s' needs [%s], which is missing",
                          profile->name, section);
    *out = find(&profile->config, section, key);
    return CKPT_OK;
}

int ckpt__profile_endpoint(ckpt__profile *profile, const char *service, const char *variable,
                           const char **out)
{
    *out = NULL;
    if (ckpt__is_true(ckpt__profile_get(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
                                        "ignore_configured_endpoint_urls")))
        return CKPT_OK;
    if ((*out = ckpt__environment(variable)) || (*out = ckpt__environment("AWS_ENDPOINT_URL")))
        return CKPT_OK;
    CKPT_TRY(find_service_endpoint(profile, service, out));
    if (!*out)
        *out = ckpt__profile_get(profile, NULL, "endpoint_url");
    return CKPT_OK;
}

bool ckpt__is_region(const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    return text && *text && strlen(text) < 64 && !text[strspn(text, allowed)];
}

int ckpt__aws_endpoint(const char *service, const char *region, ckpt__arena *arena,
                       const char **out)
{
    if (!ckpt__is_region(region))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "'%s' is not the name of an AWS region", region);
    return ckpt__arena_format(arena, out, "https://%s.%s.amazonaws.com%s", service, region,
                              ckpt__starts_with(region, "cn-") ? ".cn" : "");
}

void ckpt__profile_clear(ckpt__profile *profile)
{
    CKPT_CLEAR(&profile->config);
    CKPT_CLEAR(&profile->credentials);
    ckpt__arena_clear(&profile->arena);
    profile->unsettled = false;
}
