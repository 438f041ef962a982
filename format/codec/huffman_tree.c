/* Choosing a code, and its description in a frame. */
#include "format/codec/huffman.h"

/* zstd's canonical order: the longest codes take the lowest numbers, in the order of their bytes.
 */
static void assign_codes(ckpt__huffman *code)
{
    unsigned next[CKPT__LONGEST_CODE + 1] = {0}, with_length[CKPT__LONGEST_CODE + 1] = {0};
    size_t place[CKPT__LONGEST_CODE + 1] = {0};
    for (size_t byte = 0; byte < 256; byte++)
        if (code->lengths[byte])
            with_length[code->lengths[byte]]++;
    for (size_t length = CKPT__LONGEST_CODE; length > 1; length--)
        next[length - 1] = (next[length] + with_length[length]) / 2;
    code->count = 0;
    for (size_t length = 1; length <= CKPT__LONGEST_CODE; length++) {
        place[length] = code->count;
        code->count += with_length[length];
    }
    for (size_t byte = 0; byte < 256; byte++) {
        unsigned length = code->lengths[byte];
        code->codes[byte] = length ? (uint16_t)next[length]++ : 0;
        if (length)
            code->used[place[length]++] = (uint8_t)byte;
    }
}

/* Huffman's algorithm on leaves in rising order, none counted as less than `least`. Leaves and
 * inner nodes each form a sorted queue. Returns the greatest depth. */
static unsigned find_depths(const uint32_t *leaves, size_t count, uint32_t least, uint8_t *depths)
{
    uint64_t weights[511] = {0};
    size_t parents[511] = {0}, leaf = 0, inner = count, root = 2 * count - 2;
    for (size_t i = 0; i < count; i++)
        weights[i] = CKPT_MAX(leaves[i], least);
    for (size_t made = count; made <= root; made++) {
        weights[made] = 0;
        for (int child = 0; child < 2; child++) {
            bool from_leaves = leaf < count && (inner == made || weights[leaf] <= weights[inner]);
            size_t taken = from_leaves ? leaf++ : inner++;
            weights[made] += weights[taken];
            parents[taken] = made;
        }
    }
    unsigned deepest = depths[root] = 0;
    for (size_t i = root; i-- > 0;) {
        depths[i] = depths[parents[i]] + 1;
        deepest = CKPT_MAX(deepest, depths[i]);
    }
    return deepest;
}

void ckpt__huffman_fit(ckpt__huffman *out, const uint32_t counts[256])
{
    uint32_t leaves[256];
    uint8_t bytes[256], depths[511] = {0};
    size_t count = 0;
    uint64_t total = 0;
    for (size_t byte = 0; byte < 256; byte++) {
        if (counts[byte] == 0)
            continue;
        size_t at = count++;
        for (; at > 0 && leaves[at - 1] > counts[byte]; at--)
            leaves[at] = leaves[at - 1], bytes[at] = bytes[at - 1];
        leaves[at] = counts[byte], bytes[at] = (uint8_t)byte;
        total += counts[byte];
    }
    memset(out->lengths, 0, sizeof out->lengths);
    /* Overrating the rarest bytes flattens the tree, at almost no cost in size. */
    uint32_t least = (uint32_t)(total >> (CKPT__LONGEST_CODE + 1));
    while (count >= 2 && find_depths(leaves, count, least, depths) > CKPT__LONGEST_CODE)
        least += least / 2 + 1;
    for (size_t i = 0; count >= 2 && i < count; i++)
        out->lengths[bytes[i]] = depths[i];
    assign_codes(out);
}

/* A description lists the weight of each byte but the last that has a code: 0, or one more than the
 * bits by which its code is shorter than the longest. The list is coded with FSE (RFC 8878, 4.1).
 * We always use one distribution: of 64 states, 20 stand for weight 0, and 4 for each other. */
enum {
    STATE_BITS = 6,
    STATES = 1 << STATE_BITS,
    ZERO_STATES = 20,
    OTHER_STATES = 4,
    SPREAD_STEP = STATES / 2 + STATES / 8 + 3,
    LARGEST_DESCRIPTION = 127
};

static const unsigned char distribution[] = {0x51, 0x95, 0x52, 0x4a, 0xa9, 0xaa, 0xea, 0x01};

/* A decoder in this state gives `weight`, and goes to `base` plus the next `bits` bits. */
struct state {
    uint8_t weight, bits, base;
};

static unsigned highest_bit(unsigned value)
{
    return 31 - (unsigned)__builtin_clz(value);
}

static void make_states(struct state *states)
{
    unsigned next[CKPT__LONGEST_CODE + 1], at = 0;
    for (unsigned weight = 0; weight <= CKPT__LONGEST_CODE; weight++) {
        next[weight] = weight ? OTHER_STATES : ZERO_STATES;
        for (unsigned i = 0; i < next[weight]; i++, at = (at + SPREAD_STEP) % STATES)
            states[at].weight = (uint8_t)weight;
    }
    for (struct state *state = states; state < states + STATES; state++) {
        unsigned number = next[state->weight]++;
        state->bits = (uint8_t)(STATE_BITS - highest_bit(number));
        state->base = (uint8_t)((number << state->bits) - STATES);
    }
}

/* The bytes are zero from `*at` on. */
static void put_bits(unsigned char *bytes, size_t *at, unsigned value, unsigned count)
{
    bytes[*at / 8] |= (unsigned char)(value << *at % 8);
    bytes[*at / 8 + 1] |= (unsigned char)(value << *at % 8 >> 8);
    *at += count;
}

/* Two decoders take turns, and read the bits from the end. So we go from the last weight back. */
size_t ckpt__huffman_describe(const ckpt__huffman *code, unsigned char out[CKPT__TREE_ROOM])
{
    struct state states[STATES];
    uint8_t leading_to[CKPT__LONGEST_CODE + 1][STATES];
    make_states(states);
    for (int i = 0; i < STATES; i++)
        memset(&leading_to[states[i].weight][states[i].base], i, (size_t)1 << states[i].bits);
    size_t listed = 255, at = 8 * (1 + sizeof distribution);
    while (code->lengths[listed] == 0)
        listed--;
    if (listed < 2)
        return 0;
    memset(out, 0, CKPT__TREE_ROOM);
    memcpy(out + 1, distribution, sizeof distribution);
    unsigned longest = code->lengths[code->used[code->count - 1]], decoders[2] = {0};
    for (size_t i = listed; i-- > 0;) {
        unsigned weight = code->lengths[i] ? longest + 1 - code->lengths[i] : 0;
        unsigned after = decoders[i % 2], state = decoders[i % 2] = leading_to[weight][after];
        if (i + 2 < listed)
            put_bits(out, &at, after - states[state].base, states[state].bits);
    }
    put_bits(out, &at, decoders[1], STATE_BITS);
    put_bits(out, &at, decoders[0], STATE_BITS);
    put_bits(out, &at, 1, 1);
    size_t size = (at + 7) / 8;
    out[0] = (unsigned char)(size - 1);
    return size - 1 <= LARGEST_DESCRIPTION ? size : 0;
}

/* Takes the highest of the `*left` bits. */
static unsigned take_bits(const unsigned char *bytes, size_t *left, unsigned count)
{
    unsigned top = bytes[(*left - 1) / 8];
    *left -= count;
    return (bytes[*left / 8] | top << 8) >> *left % 8 & ((1u << count) - 1);
}

/* Returns how many weights there are, or 0. The list ends where a decoder runs out of bits. */
static size_t decode_weights(const unsigned char *bytes, size_t size, uint8_t *weights)
{
    if (size < 2 || bytes[size - 1] == 0)
        return 0;
    size_t left = 8 * (size - 1) + highest_bit(bytes[size - 1]);
    if (left < (size_t)2 * STATE_BITS)
        return 0;
    struct state states[STATES], decoders[2];
    make_states(states);
    for (size_t i = 0; i < 2; i++)
        decoders[i] = states[take_bits(bytes, &left, STATE_BITS)];
    for (size_t i = 0; i + 2 <= 255; i++) {
        struct state *decoder = &decoders[i % 2];
        weights[i] = decoder->weight;
        if (decoder->bits > left) {
            weights[i + 1] = decoders[(i + 1) % 2].weight;
            return i + 2;
        }
        *decoder = states[decoder->base + take_bits(bytes, &left, decoder->bits)];
    }
    return 0;
}

bool ckpt__huffman_parse(ckpt__cursor *cursor, ckpt__huffman *out)
{
    uint8_t size = 0, weights[256] = {0};
    ckpt__take_into(cursor, &size, 1);
    const unsigned char *bytes = ckpt__take(cursor, size);
    if (!bytes || size > LARGEST_DESCRIPTION || size < sizeof distribution ||
        memcmp(bytes, distribution, sizeof distribution) != 0)
        return false;
    size_t listed =
        decode_weights(bytes + sizeof distribution, size - sizeof distribution, weights);
    unsigned total = 0;
    for (size_t i = 0; i < listed; i++)
        total += 1u << weights[i] >> 1;
    if (total == 0)
        return false;
    /* The last byte's weight is the one that completes the code. */
    unsigned longest = highest_bit(total) + 1, rest = (1u << longest) - total;
    weights[listed] = (uint8_t)(highest_bit(rest) + 1);
    if (longest > CKPT__LONGEST_CODE || (rest & (rest - 1)) || !memchr(weights, 1, sizeof weights))
        return false;
    for (size_t i = 0; i < 256; i++)
        out->lengths[i] = weights[i] ? (uint8_t)(longest + 1 - weights[i]) : 0;
    assign_codes(out);
    return true;
}
