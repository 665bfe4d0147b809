/* Numbers as text. The program never calls setlocale(), so the decimal mark is always a point. */
#ifndef CLI_NUMBERS_H
#define CLI_NUMBERS_H

#include <stddef.h>
#include <stdint.h>

/* The room that one number needs, with a separator. */
#define NUMBERS_ROOM 24

/* Each writes at `to`, with no NUL, and returns the end. */
char *numbers_int(char *to, int64_t value);

/* The fewest digits that read back as the same float32, in JSON's syntax. */
char *numbers_float(char *to, float value);

/* Each value, followed by a comma. */
char *numbers_int32_list(char *to, const int32_t *values, size_t count);

typedef struct numbers_text {
    char text[32];
} numbers_text;

/* Such as "1,234,567", for a number that is not negative. */
numbers_text numbers_grouped(int64_t value);

/* Such as "512 B" or "1.5 GB". */
numbers_text numbers_size(double bytes);

#endif
