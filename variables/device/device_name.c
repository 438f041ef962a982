#include "variables/device/device_name.h"

#include "base/error.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Each of these moves `*at` past what it accepts. */

static bool take_text(const char **at, const char *text)
{
    if (!ckpt__starts_with(*at, text))
        return false;
    *at += strlen(text);
    return true;
}

static bool take_word(const char **at, char *word)
{
    size_t length = strspn(*at, LETTERS "0123456789_-");
    if (strspn(*at, LETTERS) == 0 || length >= CKPT__DEVICE_WORD_BYTES)
        return false;
    memcpy(word, *at, length);
    word[length] = '\0';
    *at += length;
    return true;
}

static bool take_number(const char **at, uint32_t *number)
{
    const char *start = *at;
    uint64_t value = 0;
    while (**at >= '0' && **at <= '9' && value <= INT32_MAX)
        value = 10 * value + (uint64_t)(*(*at)++ - '0');
    *number = (uint32_t)value;
    return *at != start && value <= INT32_MAX;
}

static bool take_type_and_index(const char **at, ckpt__device *device)
{
    bool is_long = take_text(at, "device:");
    if (!take_word(at, device->type) || !take_text(at, ":") || !take_number(at, &device->index))
        return false;
    for (char *c = device->type; *c; c++)
        if (*c >= 'a' && *c <= 'z')
            *c -= 'a' - 'A';
    /* The short form is for known types only, so that a misspelt field is not taken for one. */
    return is_long || strcmp(device->type, "CPU") == 0 || strcmp(device->type, "GPU") == 0 ||
           strcmp(device->type, "TPU") == 0 || strcmp(device->type, "CUDA") == 0;
}

static bool take_device(const char **at, ckpt__device *device)
{
    take_text(at, "/");
    if (take_text(at, "job:") && !(take_word(at, device->job) && take_text(at, "/")))
        return false;
    if (take_text(at, "replica:") && !(take_number(at, &device->replica) && take_text(at, "/")))
        return false;
    if (take_text(at, "task:") && !(take_number(at, &device->task) && take_text(at, "/")))
        return false;
    return take_type_and_index(at, device);
}

int ckpt__device_parse(const char *name, ckpt__device *out)
{
    if (!name)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a device's name is NULL");
    *out = (ckpt__device){.job = "localhost"};
    const char *at = name;
    if (!take_device(&at, out) || *at)
        return ckpt__fail(CKPT_ERR_ARGUMENT,
                          "'%.*s' is not a device name, such as CPU:1 or "
                          "/job:worker/task:0/device:CPU:1",
                          (int)ckpt__utf8_prefix(name, 200), name);
    return CKPT_OK;
}

ckpt__device_string ckpt__device_text(const ckpt__device *device)
{
    ckpt__device_string out;
    snprintf(out.text, sizeof out.text, "/job:%s/replica:%u/task:%u/device:%s:%u", device->job,
             device->replica, device->task, device->type, device->index);
    return out;
}

void ckpt__device_set_rank(ckpt__device *device, uint32_t rank, uint32_t size)
{
    if (size > 1 && strcmp(device->job, "localhost") == 0 && device->task == 0)
        device->task = rank;
}

int ckpt__device_of_rank(const char *device, uint32_t rank, uint32_t size, char **out)
{
    ckpt__device parsed;
    if (ckpt__device_parse(device, &parsed) != CKPT_OK)
        return ckpt__copy_text(out, device);
    ckpt__device_set_rank(&parsed, rank, size);
    return ckpt__copy_text(out, ckpt__device_text(&parsed).text);
}
