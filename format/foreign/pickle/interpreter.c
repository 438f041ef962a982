/* The stack machine of Python's pickletools, with each call recorded and not made. */
#include "format/foreign/pickle/pickle.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>

enum {
    HIGHEST_PROTOCOL = 5,
    LONGEST_GLOBAL = 1024
};

struct machine {
    ckpt__pickles *pickles;
    ckpt__cursor *bytes;
    CKPT_VECTOR(ckpt__pickled *) stack, memo;
    CKPT_VECTOR(size_t) marks;
    ckpt__pickled *result;
};

/* Each opcode is one of a few functions, with a kind of value and a number. */
struct opcode {
    int (*run)(struct machine *machine, const struct opcode *opcode);
    uint8_t kind;
    int8_t number; /* the bytes of its operand, or the values that it takes; or one of these */
};

enum {
    LINE = -1,   /* the operand is a line of decimal digits */
    MARKED = -2, /* it takes the values since the last mark */
    NEXT = -3    /* the memo's next place */
};

static int invalid(const char *cause)
{
    return ckpt__fail(CKPT_ERR_DAMAGED, "%s", cause);
}

static int push(struct machine *machine, ckpt__pickled *value)
{
    if (machine->stack.count == machine->stack.capacity)
        CKPT_TRY(ckpt__pickles_spend(machine->pickles, machine->stack.count * sizeof value));
    return CKPT_PUSH(&machine->stack, value);
}

static int push_new(struct machine *machine, ckpt__pickled value)
{
    ckpt__pickled *made;
    CKPT_TRY(ckpt__pickled_new(machine->pickles, value, &made));
    return push(machine, made);
}

static int require(const struct machine *machine, size_t count)
{
    size_t floor = machine->marks.count ? machine->marks.items[machine->marks.count - 1] : 0;
    return machine->stack.count - floor >= count ? CKPT_OK : invalid("a value is missing");
}

static ckpt__pickled *top(const struct machine *machine)
{
    return machine->stack.items[machine->stack.count - 1];
}

/* Takes values off the stack, as a tuple that lasts until the next push. */
static int pop(struct machine *machine, int number, ckpt__pickled *out)
{
    size_t count = (size_t)number;
    if (number != MARKED)
        CKPT_TRY(require(machine, count));
    else if (machine->marks.count == 0)
        return invalid("a mark is missing");
    else
        count = machine->stack.count - machine->marks.items[--machine->marks.count];
    machine->stack.count -= count;
    *out = (ckpt__pickled){.kind = CKPT__PICKLED_TUPLE,
                           .count = (uint32_t)count,
                           .items = machine->stack.items + machine->stack.count};
    return CKPT_OK;
}

static int take_line(struct machine *machine, ckpt__pickled *out)
{
    ckpt__cursor *bytes = machine->bytes;
    const unsigned char *end = memchr(bytes->at, '\n', bytes->left);
    size_t size = end ? (size_t)(end - bytes->at) : bytes->left;
    *out = (ckpt__pickled){.kind = CKPT__PICKLED_TEXT,
                           .count = (uint32_t)size,
                           .bytes = ckpt__take(bytes, (uint64_t)size + 1)};
    return out->bytes ? CKPT_OK : invalid("it is cut short");
}

static int take_decimal(struct machine *machine, int64_t *out, bool *is_bool)
{
    ckpt__pickled line;
    char *end;
    CKPT_TRY(take_line(machine, &line));
    /* A newline ends it, so the conversion cannot run on unless there is nothing but space. */
    if (line.count == 0 || !strchr("-0123456789", line.bytes[0]))
        return invalid("a number is invalid");
    errno = 0;
    *out = strtoll(line.bytes, &end, 10);
    *is_bool = ckpt__pickled_equals(&line, "00") || ckpt__pickled_equals(&line, "01");
    return errno == 0 && end + (*end == 'L') == line.bytes + line.count
               ? CKPT_OK
               : invalid("a number is invalid, or has more than 64 bits");
}

static int take_operand(struct machine *machine, const struct opcode *opcode, uint64_t *out)
{
    bool is_bool;
    *out = 0;
    if (opcode->number == LINE)
        return take_decimal(machine, (int64_t *)out, &is_bool);
    ckpt__take_into(machine->bytes, out, (size_t)opcode->number);
    return machine->bytes->overrun ? invalid("it is cut short") : CKPT_OK;
}

static int do_protocol(struct machine *machine, const struct opcode *opcode)
{
    uint64_t protocol;
    CKPT_TRY(take_operand(machine, opcode, &protocol));
    if (protocol > HIGHEST_PROTOCOL)
        return ckpt__fail(CKPT_ERR_UNSUPPORTED, "its protocol is %u, and the highest known is %d",
                          (unsigned)protocol, HIGHEST_PROTOCOL);
    return CKPT_OK;
}

static int do_skip(struct machine *machine, const struct opcode *opcode)
{
    uint64_t ignored;
    return take_operand(machine, opcode, &ignored);
}

static int do_stop(struct machine *machine, const struct opcode *opcode)
{
    (void)opcode;
    CKPT_TRY(require(machine, 1));
    machine->result = top(machine);
    return CKPT_OK;
}

static int do_mark(struct machine *machine, const struct opcode *opcode)
{
    (void)opcode;
    if (machine->marks.count == machine->marks.capacity)
        CKPT_TRY(ckpt__pickles_spend(machine->pickles, machine->marks.count * sizeof(size_t)));
    return CKPT_PUSH(&machine->marks, machine->stack.count);
}

static int do_pop(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled taken;
    bool at_mark = machine->marks.count > 0 &&
                   machine->marks.items[machine->marks.count - 1] == machine->stack.count;
    return pop(machine, at_mark ? MARKED : opcode->number, &taken);
}

static int do_duplicate(struct machine *machine, const struct opcode *opcode)
{
    (void)opcode;
    CKPT_TRY(require(machine, 1));
    return push(machine, top(machine));
}

static int do_constant(struct machine *machine, const struct opcode *opcode)
{
    return push_new(machine, (ckpt__pickled){.kind = opcode->kind, .integer = opcode->number});
}

static int do_integer(struct machine *machine, const struct opcode *opcode)
{
    uint64_t bits;
    CKPT_TRY(take_operand(machine, opcode, &bits));
    int64_t integer = opcode->number == 4 ? (int32_t)bits : (int64_t)bits;
    return push_new(machine, (ckpt__pickled){.kind = CKPT__PICKLED_INT, .integer = integer});
}

static int do_decimal(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled value = {.kind = opcode->kind};
    bool is_bool;
    CKPT_TRY(take_decimal(machine, &value.integer, &is_bool));
    if (is_bool)
        value.kind = CKPT__PICKLED_BOOL;
    return push_new(machine, value);
}

static int do_float(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled value = {.kind = CKPT__PICKLED_FLOAT};
    uint64_t bits;
    CKPT_TRY(take_operand(machine, opcode, &bits));
    bits = __builtin_bswap64(bits);
    memcpy(&value.real, &bits, sizeof bits);
    return push_new(machine, value);
}

static int do_bytes(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled value = {.kind = opcode->kind};
    uint64_t size;
    CKPT_TRY(take_operand(machine, opcode, &size));
    if (!(value.bytes = ckpt__take(machine->bytes, size)))
        return invalid("it is cut short");
    value.count = (uint32_t)size;
    if (value.kind == CKPT__PICKLED_BIG_INT && size <= sizeof(int64_t)) {
        int64_t integer = size > 0 && value.bytes[size - 1] & 0x80 ? -1 : 0;
        memcpy(&integer, value.bytes, size);
        value = (ckpt__pickled){.kind = CKPT__PICKLED_INT, .integer = integer};
    }
    return push_new(machine, value);
}

static int append_all(struct machine *machine, ckpt__pickled *container, const ckpt__pickled *items)
{
    if (container->kind == CKPT__PICKLED_DICT && items->count % 2 != 0)
        return invalid("a key has no value");
    for (size_t i = 0; i < items->count; i++)
        CKPT_TRY(ckpt__pickled_append(machine->pickles, container, items->items[i]));
    return CKPT_OK;
}

static int make_container(struct machine *machine, uint8_t kind, const ckpt__pickled *items,
                          ckpt__pickled **out)
{
    CKPT_TRY(ckpt__pickled_new(machine->pickles, (ckpt__pickled){.kind = kind}, out));
    return append_all(machine, *out, items);
}

static int do_container(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled items, *container;
    CKPT_TRY(pop(machine, opcode->number, &items));
    CKPT_TRY(make_container(machine, opcode->kind, &items, &container));
    return push(machine, container);
}

static int do_extend(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled items;
    CKPT_TRY(pop(machine, opcode->number, &items));
    CKPT_TRY(require(machine, 1));
    ckpt__pickled *container = top(machine);
    if (container->kind != CKPT__PICKLED_OBJECT)
        return container->kind == opcode->kind
                   ? append_all(machine, container, &items)
                   : invalid("items are added to what cannot take them");
    ckpt__pickled **own =
        opcode->kind == CKPT__PICKLED_DICT ? &container->object->dict : &container->object->list;
    return *own
               ? append_all(machine, *own, &items)
               : make_container(machine,
                                own == &container->object->dict ? opcode->kind : CKPT__PICKLED_LIST,
                                &items, own);
}

static int do_put(struct machine *machine, const struct opcode *opcode)
{
    uint64_t place = machine->memo.count;
    if (opcode->number != NEXT)
        CKPT_TRY(take_operand(machine, opcode, &place));
    CKPT_TRY(require(machine, 1));
    /* Python 2 starts at 1. Nothing leaves a larger gap. */
    if (place > machine->memo.count + 1)
        return invalid("its memo skips numbers");
    while (machine->memo.count <= place) {
        CKPT_TRY(ckpt__pickles_spend(machine->pickles, 2 * sizeof *machine->memo.items));
        CKPT_TRY(CKPT_PUSH(&machine->memo, NULL));
    }
    machine->memo.items[place] = top(machine);
    return CKPT_OK;
}

static int do_get(struct machine *machine, const struct opcode *opcode)
{
    uint64_t place;
    CKPT_TRY(take_operand(machine, opcode, &place));
    if (place >= machine->memo.count || !machine->memo.items[place])
        return invalid("it refers to a value that is not in its memo");
    return push(machine, machine->memo.items[place]);
}

static bool is_identifier(const ckpt__pickled *text)
{
    return ckpt__pickled_is_text(text) && text->count <= LONGEST_GLOBAL &&
           ckpt__utf8_valid(text->bytes, text->count);
}

/* Python 2's names, which protocol 2 still writes, become those of today. */
static int make_global(struct machine *machine, ckpt__pickled module, const ckpt__pickled *name,
                       ckpt__pickled **out)
{
    ckpt__pickled global = {.kind = CKPT__PICKLED_GLOBAL};
    if (!is_identifier(&module) || !is_identifier(name))
        return invalid("the name of a class or function is invalid");
    const char *renamed = ckpt__pickled_equals(&module, "__builtin__") ? "builtins"
                          : ckpt__pickled_equals(&module, "copy_reg")  ? "copyreg"
                                                                       : NULL;
    if (renamed)
        module = (ckpt__pickled){.count = (uint32_t)strlen(renamed), .bytes = renamed};
    CKPT_TRY(ckpt__pickles_spend(machine->pickles, module.count + name->count + 2));
    CKPT_TRY(ckpt__arena_format(&machine->pickles->arena, &global.bytes, "%.*s.%.*s",
                                (int)module.count, module.bytes, (int)name->count, name->bytes));
    return ckpt__pickled_new(machine->pickles, global, out);
}

static int take_global(struct machine *machine, ckpt__pickled **out)
{
    ckpt__pickled module, name;
    CKPT_TRY(take_line(machine, &module));
    CKPT_TRY(take_line(machine, &name));
    return make_global(machine, module, &name, out);
}

static int do_global(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled names, *global;
    if (opcode->number == LINE) {
        CKPT_TRY(take_global(machine, &global));
    } else {
        CKPT_TRY(pop(machine, 2, &names));
        CKPT_TRY(make_global(machine, *names.items[0], names.items[1], &global));
    }
    return push(machine, global);
}

static int push_object(struct machine *machine, uint8_t kind, ckpt__pickled_object object)
{
    void *memory;
    CKPT_TRY(ckpt__pickles_allocate(machine->pickles, sizeof object, &memory));
    memcpy(memory, &object, sizeof object);
    return push_new(machine, (ckpt__pickled){.kind = kind, .object = memory});
}

static int do_call(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled taken;
    CKPT_TRY(pop(machine, opcode->number, &taken));
    if (taken.items[1]->kind != CKPT__PICKLED_TUPLE)
        return invalid("the arguments of a call are not a tuple");
    return push_object(machine, CKPT__PICKLED_OBJECT,
                       (ckpt__pickled_object){.maker = taken.items[0],
                                              .arguments = taken.items[1],
                                              .keywords = taken.count > 2 ? taken.items[2] : NULL});
}

/* An instance of one of Python 2's old classes, which is named here or is the first value. */
static int do_instance(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled_object object = {0};
    ckpt__pickled taken;
    CKPT_TRY(pop(machine, MARKED, &taken));
    if (opcode->number == LINE) {
        CKPT_TRY(take_global(machine, &object.maker));
    } else if (taken.count > 0) {
        object.maker = *taken.items++;
        taken.count--;
    } else {
        return invalid("an instance has no class");
    }
    CKPT_TRY(make_container(machine, CKPT__PICKLED_TUPLE, &taken, &object.arguments));
    return push_object(machine, CKPT__PICKLED_OBJECT, object);
}

static int do_build(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled taken;
    CKPT_TRY(pop(machine, opcode->number, &taken));
    if (taken.items[0]->kind != CKPT__PICKLED_OBJECT || taken.items[0]->object->state)
        return invalid("a state is given to what cannot take it");
    taken.items[0]->object->state = taken.items[1];
    return push(machine, taken.items[0]);
}

static int do_persistent(struct machine *machine, const struct opcode *opcode)
{
    ckpt__pickled taken;
    CKPT_TRY(pop(machine, opcode->number, &taken));
    CKPT_TRY(push_object(machine, CKPT__PICKLED_PERSISTENT,
                         (ckpt__pickled_object){.arguments = taken.items[0]}));
    return CKPT_PUSH(&machine->pickles->persistent, top(machine));
}

static const struct opcode opcodes[256] = {
    [0x80] = {do_protocol, 0, 1},                             /* PROTO */
    [0x95] = {do_skip, 0, 8},                                 /* FRAME */
    [0x98] = {do_skip, 0, 0},                                 /* READONLY_BUFFER */
    ['.'] = {do_stop, 0, 0},                                  /* STOP */
    ['('] = {do_mark, 0, 0},                                  /* MARK */
    ['0'] = {do_pop, 0, 1},                                   /* POP */
    ['1'] = {do_pop, 0, MARKED},                              /* POP_MARK */
    ['2'] = {do_duplicate, 0, 0},                             /* DUP */
    ['N'] = {do_constant, CKPT__PICKLED_NONE, 0},             /* NONE */
    [0x88] = {do_constant, CKPT__PICKLED_BOOL, 1},            /* NEWTRUE */
    [0x89] = {do_constant, CKPT__PICKLED_BOOL, 0},            /* NEWFALSE */
    ['K'] = {do_integer, 0, 1},                               /* BININT1 */
    ['M'] = {do_integer, 0, 2},                               /* BININT2 */
    ['J'] = {do_integer, 0, 4},                               /* BININT */
    ['I'] = {do_decimal, CKPT__PICKLED_INT, LINE},            /* INT */
    ['L'] = {do_decimal, CKPT__PICKLED_INT, LINE},            /* LONG */
    [0x8a] = {do_bytes, CKPT__PICKLED_BIG_INT, 1},            /* LONG1 */
    [0x8b] = {do_bytes, CKPT__PICKLED_BIG_INT, 4},            /* LONG4 */
    ['G'] = {do_float, 0, 8},                                 /* BINFLOAT */
    [0x8c] = {do_bytes, CKPT__PICKLED_TEXT, 1},               /* SHORT_BINUNICODE */
    ['X'] = {do_bytes, CKPT__PICKLED_TEXT, 4},                /* BINUNICODE */
    [0x8d] = {do_bytes, CKPT__PICKLED_TEXT, 8},               /* BINUNICODE8 */
    ['U'] = {do_bytes, CKPT__PICKLED_OLD_TEXT, 1},            /* SHORT_BINSTRING */
    ['T'] = {do_bytes, CKPT__PICKLED_OLD_TEXT, 4},            /* BINSTRING */
    ['C'] = {do_bytes, CKPT__PICKLED_BYTES, 1},               /* SHORT_BINBYTES */
    ['B'] = {do_bytes, CKPT__PICKLED_BYTES, 4},               /* BINBYTES */
    [0x8e] = {do_bytes, CKPT__PICKLED_BYTES, 8},              /* BINBYTES8 */
    [0x96] = {do_bytes, CKPT__PICKLED_BYTEARRAY, 8},          /* BYTEARRAY8 */
    [')'] = {do_container, CKPT__PICKLED_TUPLE, 0},           /* EMPTY_TUPLE */
    [0x85] = {do_container, CKPT__PICKLED_TUPLE, 1},          /* TUPLE1 */
    [0x86] = {do_container, CKPT__PICKLED_TUPLE, 2},          /* TUPLE2 */
    [0x87] = {do_container, CKPT__PICKLED_TUPLE, 3},          /* TUPLE3 */
    ['t'] = {do_container, CKPT__PICKLED_TUPLE, MARKED},      /* TUPLE */
    [']'] = {do_container, CKPT__PICKLED_LIST, 0},            /* EMPTY_LIST */
    ['l'] = {do_container, CKPT__PICKLED_LIST, MARKED},       /* LIST */
    ['}'] = {do_container, CKPT__PICKLED_DICT, 0},            /* EMPTY_DICT */
    ['d'] = {do_container, CKPT__PICKLED_DICT, MARKED},       /* DICT */
    [0x8f] = {do_container, CKPT__PICKLED_SET, 0},            /* EMPTY_SET */
    [0x91] = {do_container, CKPT__PICKLED_FROZENSET, MARKED}, /* FROZENSET */
    ['a'] = {do_extend, CKPT__PICKLED_LIST, 1},               /* APPEND */
    ['e'] = {do_extend, CKPT__PICKLED_LIST, MARKED},          /* APPENDS */
    ['s'] = {do_extend, CKPT__PICKLED_DICT, 2},               /* SETITEM */
    ['u'] = {do_extend, CKPT__PICKLED_DICT, MARKED},          /* SETITEMS */
    [0x90] = {do_extend, CKPT__PICKLED_SET, MARKED},          /* ADDITEMS */
    ['q'] = {do_put, 0, 1},                                   /* BINPUT */
    ['r'] = {do_put, 0, 4},                                   /* LONG_BINPUT */
    ['p'] = {do_put, 0, LINE},                                /* PUT */
    [0x94] = {do_put, 0, NEXT},                               /* MEMOIZE */
    ['h'] = {do_get, 0, 1},                                   /* BINGET */
    ['j'] = {do_get, 0, 4},                                   /* LONG_BINGET */
    ['g'] = {do_get, 0, LINE},                                /* GET */
    ['c'] = {do_global, 0, LINE},                             /* GLOBAL */
    [0x93] = {do_global, 0, 2},                               /* STACK_GLOBAL */
    ['R'] = {do_call, 0, 2},                                  /* REDUCE */
    [0x81] = {do_call, 0, 2},                                 /* NEWOBJ */
    [0x92] = {do_call, 0, 3},                                 /* NEWOBJ_EX */
    ['i'] = {do_instance, 0, LINE},                           /* INST */
    ['o'] = {do_instance, 0, MARKED},                         /* OBJ */
    ['b'] = {do_build, 0, 2},                                 /* BUILD */
    ['Q'] = {do_persistent, 0, 1},                            /* BINPERSID */
};

static int step(struct machine *machine)
{
    const unsigned char *code = ckpt__take(machine->bytes, 1);
    if (!code)
        return invalid("it is cut short");
    if (!opcodes[*code].run)
        return ckpt__fail(CKPT_ERR_DAMAGED, "it has the unknown opcode 0x%02x", *code);
    return opcodes[*code].run(machine, &opcodes[*code]);
}

static int run(struct machine *machine)
{
    size_t size = machine->bytes->left;
    CKPT_TRY(CKPT_RESERVE(&machine->stack, 1));
    while (!machine->result) {
        size_t at = size - machine->bytes->left;
        int status = step(machine);
        if (status == CKPT_ERR_DAMAGED)
            return ckpt__prefix_error(status, "its pickle is damaged at byte %zu", at);
        CKPT_TRY(status);
    }
    return CKPT_OK;
}

int ckpt__pickle_read(ckpt__pickles *pickles, ckpt__cursor *bytes, ckpt__pickled **out)
{
    struct machine machine = {.pickles = pickles, .bytes = bytes};
    pickles->persistent.count = 0;
    int status = run(&machine);
    *out = machine.result;
    CKPT_CLEAR(&machine.stack);
    CKPT_CLEAR(&machine.memo);
    CKPT_CLEAR(&machine.marks);
    return status;
}
