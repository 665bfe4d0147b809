#include "cli/numbers.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Writes value / 10^decimals. */
static char *put_decimal(char *to, uint64_t value, int decimals)
{
    char digits[NUMBERS_ROOM];
    char *end = digits + sizeof digits, *start = end;
    do {
        *--start = (char)('0' + value % 10);
        value /= 10;
        if (--decimals == 0)
            *--start = '.';
    } while (value || decimals >= 0);
    return mempcpy(to, start, (size_t)(end - start));
}

char *numbers_int(char *to, int64_t value)
{
    if (value < 0)
        *to++ = '-';
    return put_decimal(to, value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 0);
}

/* With at most 12 decimals, the quotient cannot fall so near the midpoint of two floats that
 * rounding through a double would differ from rounding straight to a float. */
static char *put_plain_float(char *to, float value)
{
    double size = fabsf(value), scale = 10;
    if (size >= 1e9 || (size < 1e-4F && size != 0))
        return NULL;
    for (int decimals = 1; decimals <= 12; decimals++) {
        uint64_t digits = (uint64_t)llrint(size * scale);
        if ((float)((double)digits / scale) == (float)size) {
            if (signbit(value))
                *to++ = '-';
            return put_decimal(to, digits, decimals);
        }
        scale *= 10;
    }
    return NULL;
}

char *numbers_float(char *to, float value)
{
    if (!isfinite(value))
        return mempcpy(to, "null", 4); /* JSON has no word for these */
    char *end = put_plain_float(to, value);
    if (end)
        return end;
    for (int digits = 1;; digits++) {
        int size = snprintf(to, NUMBERS_ROOM, "%.*e", digits - 1, (double)value);
        /* Most JSON readers go through a double. */
        if (digits == FLT_DECIMAL_DIG ||
            (strtof(to, NULL) == value && (float)strtod(to, NULL) == value))
            return to + size;
    }
}

/* Padding, bytes and the commoner words are one look-up and one 8-byte store each. */
enum { TABLE_FIRST = -100, TABLE_SIZE = 10100 };

static struct spelling {
    char text[7];
    uint8_t size;
} table[TABLE_SIZE];

char *numbers_int32_list(char *to, const int32_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t index = (uint32_t)values[i] - (uint32_t)TABLE_FIRST;
        if (index < TABLE_SIZE && table[index].size) {
            struct spelling known = table[index];
            memcpy(to, &known, sizeof known);
            to += known.size;
            continue;
        }
        char *end = numbers_int(to, values[i]);
        *end++ = ',';
        if (index < TABLE_SIZE) {
            table[index].size = (uint8_t)(end - to);
            memcpy(table[index].text, to, table[index].size);
        }
        to = end;
    }
    return to;
}

numbers_text numbers_size(double bytes)
{
    static const char *const units[] = { "B", "kB", "MB", "GB", "TB", "PB", "EB" };
    size_t unit = 0;
    for (; bytes >= 999.95 && unit + 1 < sizeof units / sizeof *units; unit++)
        bytes /= 1000;
    numbers_text out;
    (void)snprintf(out.text, sizeof out.text, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
    return out;
}

numbers_text numbers_grouped(int64_t value)
{
    char digits[NUMBERS_ROOM];
    const char *end = numbers_int(digits, value);
    numbers_text out = { "" };
    char *to = out.text;
    for (const char *digit = digits; digit < end; digit++) {
        if (digit > digits && (end - digit) % 3 == 0)
            *to++ = ',';
        *to++ = *digit;
    }
    return out;
}
