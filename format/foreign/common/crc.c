#include "format/foreign/common/crc.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#define CASTAGNOLI 0x82f63b78u

const ckpt__crc ckpt__castagnoli = {CASTAGNOLI, ckpt__crc32c};

/* Polynomials are reflected: the top bit is x^0. */
static uint32_t times_x(uint32_t value, uint32_t polynomial)
{
    return value >> 1 ^ (value & 1 ? polynomial : 0);
}

static uint32_t multiply(uint32_t a, uint32_t b, uint32_t polynomial)
{
    uint32_t product = 0;
    for (; a != 0; a <<= 1, b = times_x(b, polynomial))
        product ^= a >> 31 ? b : 0;
    return product;
}

uint32_t ckpt__crc_share(const ckpt__crc *kind, uint32_t crc, uint64_t following)
{
    for (uint32_t power = 1u << (31 - 8); following != 0; following >>= 1) {
        if (following & 1)
            crc = multiply(crc, power, kind->polynomial);
        power = multiply(power, power, kind->polynomial);
    }
    return crc;
}

/* tables[n][b] is the remainder of the byte b followed by n zero bytes. */
static uint32_t tables[8][256];

static void fill_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (size_t bit = 0; bit < 64; bit++)
            tables[bit / 8][byte] = remainder = times_x(remainder, CASTAGNOLI);
    }
}

static uint64_t word_at(const unsigned char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

uint32_t ckpt__crc32c_portable(uint32_t crc, const void *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const unsigned char *at = bytes;
    pthread_once(&once, fill_tables);
    for (crc = ~crc; size >= 8; size -= 8, at += 8) {
        uint64_t word = word_at(at) ^ crc;
        crc = 0;
        for (size_t i = 0; i < 8; i++)
            crc ^= tables[7 - i][word >> 8 * i & 0xff];
    }
    for (; size > 0; size--)
        crc = crc >> 8 ^ tables[0][(crc ^ *at++) & 0xff];
    return ~crc;
}

#if defined(__x86_64__)
#include <nmmintrin.h>
#define HARDWARE __attribute__((target("sse4.2")))
#define HAS_HARDWARE() __builtin_cpu_supports("sse4.2")
#define ADD_WORD _mm_crc32_u64
#define ADD_BYTE _mm_crc32_u8
#elif defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define HARDWARE
#define HAS_HARDWARE() true
#define ADD_WORD __crc32cd
#define ADD_BYTE __crc32cb
#elif defined(__aarch64__) && !defined(__clang__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define HARDWARE __attribute__((target("+crc")))
#define HAS_HARDWARE() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#define ADD_WORD __crc32cd
#define ADD_BYTE __crc32cb
#endif

#ifdef HARDWARE
HARDWARE static uint32_t crc32c_hardware(uint32_t crc, const unsigned char *at, size_t size)
{
    uint64_t state = ~crc;
    for (; size >= 8; size -= 8, at += 8)
        state = ADD_WORD(state, word_at(at));
    for (crc = (uint32_t)state; size > 0; size--)
        crc = ADD_BYTE(crc, *at++);
    return ~crc;
}
#endif

uint32_t ckpt__crc32c(uint32_t crc, const void *bytes, size_t size)
{
#ifdef HARDWARE
    if (HAS_HARDWARE())
        return crc32c_hardware(crc, bytes, size);
#endif
    return ckpt__crc32c_portable(crc, bytes, size);
}
