#include "src/core/size.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool usp_size_parse(const char **at, int64_t *value)
{
    static const char units[] = USP_SIZE_UNITS;
    if (**at < '0' || **at > '9')
        return false;
    char *end;
    errno = 0;
    *value = strtoll(*at, &end, 10);
    const char *unit = strchr(units, *end & ~0x20);
    *at = end;
    if (errno || !unit || !*unit)
        return !errno;
    *at += strncasecmp(end + 1, "iB", 2) == 0 ? 3 : strncasecmp(end + 1, "B", 1) == 0 ? 2 : 1;
    return !__builtin_mul_overflow(*value, INT64_C(1024) << (10 * (unit - units)), value);
}
