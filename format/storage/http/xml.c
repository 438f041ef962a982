#include "format/storage/http/xml.h"

#include <expat.h>
#include <limits.h>
#include <string.h>

enum {
    DEEPEST = 32
};

struct parse {
    XML_Parser parser;
    ckpt__arena *arena;
    ckpt__xml *current;
    size_t depth;
    ckpt__buffer text;
    int status;
};

static void note(struct parse *parse, int status)
{
    if (status == CKPT_OK)
        return;
    parse->status = status;
    XML_StopParser(parse->parser, XML_FALSE);
}

static int open_element(struct parse *parse, const char *name)
{
    ckpt__xml *element, *parent = parse->current;
    const char *colon = strrchr(name, ':');
    if (++parse->depth > DEEPEST)
        return ckpt__fail(CKPT_ERR_FORMAT, "the XML is nested too deeply");
    CKPT_TRY(CKPT_ARENA_ALLOC(parse->arena, element, 1));
    *element = (ckpt__xml){.text = "", .parent = parent};
    *(parent->last ? &parent->last->next : &parent->first) = element;
    parse->current = parent->last = element;
    parse->text.count = 0;
    return ckpt__arena_text(parse->arena, colon ? colon + 1 : name, &element->name);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct parse *parse = context;
    (void)attributes;
    if (parse->status == CKPT_OK)
        note(parse, open_element(parse, name));
}

static void on_text(void *context, const char *text, int size)
{
    struct parse *parse = context;
    ckpt__put(&parse->text, text, (size_t)size);
    note(parse, parse->text.status);
}

static void on_end(void *context, const char *name)
{
    struct parse *parse = context;
    ckpt__xml *element = parse->current;
    (void)name;
    if (parse->status != CKPT_OK)
        return;
    if (!element->first && parse->text.count > 0)
        note(parse, ckpt__arena_format(parse->arena, &element->text, "%.*s", (int)parse->text.count,
                                       parse->text.items));
    parse->current = element->parent;
    parse->depth--;
}

static void on_doctype(void *parse, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    note(parse, ckpt__fail(CKPT_ERR_FORMAT, "the XML declares a document type"));
}

static int run(struct parse *parse, const char *text, size_t size)
{
    XML_SetUserData(parse->parser, parse);
    XML_SetElementHandler(parse->parser, on_start, on_end);
    XML_SetCharacterDataHandler(parse->parser, on_text);
    XML_SetStartDoctypeDeclHandler(parse->parser, on_doctype);
    while (size > 0 && *text && strchr(" \t\r\n", *text))
        text++, size--;
    if (size > INT_MAX)
        return ckpt__fail(CKPT_ERR_FORMAT, "the XML is too long");
    if (XML_Parse(parse->parser, text, (int)size, XML_TRUE) == XML_STATUS_OK || parse->status)
        return parse->status;
    enum XML_Error error = XML_GetErrorCode(parse->parser);
    return ckpt__fail(error == XML_ERROR_NO_MEMORY ? CKPT_ERR_MEMORY : CKPT_ERR_FORMAT,
                      "invalid XML: %s", XML_ErrorString(error));
}

int ckpt__xml_parse(const void *bytes, size_t size, ckpt__arena *arena, const ckpt__xml **out)
{
    ckpt__xml *document;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, document, 1));
    struct parse parse = {.parser = XML_ParserCreate(NULL), .arena = arena, .current = document};
    if (!parse.parser)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory");
    int status = run(&parse, bytes, size);
    XML_ParserFree(parse.parser);
    ckpt__buffer_clear(&parse.text);
    *out = status == CKPT_OK ? document->first : NULL;
    return status;
}

static const ckpt__xml *find_from(const ckpt__xml *element, const char *name)
{
    while (element && strcmp(element->name, name) != 0)
        element = element->next;
    return element;
}

const ckpt__xml *ckpt__xml_child(const ckpt__xml *element, const char *name)
{
    return element ? find_from(element->first, name) : NULL;
}

const char *ckpt__xml_text(const ckpt__xml *element, const char *name)
{
    const ckpt__xml *child = ckpt__xml_child(element, name);
    return child ? child->text : NULL;
}

const ckpt__xml *ckpt__xml_next(const ckpt__xml *element)
{
    return find_from(element->next, element->name);
}

void ckpt__put_xml_text(ckpt__buffer *buffer, const char *text)
{
    for (; *text; text++) {
        if (strchr("&<>\r", *text))
            ckpt__put_format(buffer, "&#%d;", *text);
        else
            ckpt__put(buffer, text, 1);
    }
}
