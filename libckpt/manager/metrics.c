#include "libckpt/manager/metrics.h"

#include "base/text.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>

/* Puts this thread in the C locale, and gives the one to go back to. */
static int enter_c_locale(locale_t *before)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return ckpt__fail(CKPT_ERR_MEMORY, "out of memory for a locale");
    *before = uselocale(plain);
    return CKPT_OK;
}

static int print_metric(const ckpt_metric *metric, ckpt__dictionary *out)
{
    char text[32] = "nan";
    if (!metric->name)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "a metric's name is NULL");
    CKPT_TRY(ckpt__prefix_error(ckpt__check_name(metric->name), "a metric"));
    if (ckpt__dictionary_get(out, metric->name))
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the metric %s is given twice", metric->name);
    for (int digits = DBL_DIG; !isnan(metric->value) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, metric->value);
        if (strtod(text, NULL) == metric->value)
            break;
    }
    return ckpt__dictionary_set(out, metric->name, text);
}

int ckpt__metrics_print(const ckpt_metric *metrics, size_t count, ckpt__dictionary *out)
{
    if (count > 0 && !metrics)
        return ckpt__fail(CKPT_ERR_ARGUMENT, "the metrics are NULL");
    locale_t before;
    CKPT_TRY(enter_c_locale(&before));
    int status = CKPT_OK;
    for (size_t i = 0; status == CKPT_OK && i < count; i++)
        status = print_metric(&metrics[i], out);
    freelocale(uselocale(before));
    return status;
}

int ckpt__metrics_parse(const ckpt__dictionary *texts, ckpt__arena *arena, ckpt_metric **out)
{
    locale_t before;
    CKPT_TRY(CKPT_ARENA_ALLOC(arena, *out, texts->pairs.count));
    CKPT_TRY(enter_c_locale(&before));
    for (size_t i = 0; i < texts->pairs.count; i++) {
        const ckpt__pair *pair = &texts->pairs.items[i];
        char *end;
        double value = strtod(pair->value, &end);
        (*out)[i] = (ckpt_metric){pair->key, end == pair->value || *end ? NAN : value};
    }
    freelocale(uselocale(before));
    return CKPT_OK;
}
