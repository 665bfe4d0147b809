#include "src/core/crc32c.h"

#include <pthread.h>

#ifdef USP_HAVE_ISAL
#include <isa-l/crc.h>
#endif

#define POLYNOMIAL UINT32_C(0x82F63B78)

static uint32_t table[256];

static void fill_table(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
        table[byte] = crc;
    }
}

uint32_t usp_crc32c_portable(const uint8_t *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[(crc ^ data[i]) & 0xFF];
    return ~crc;
}

uint32_t usp_crc32c(const uint8_t *data, size_t size)
{
#ifdef USP_HAVE_ISAL
    /* ISA-L counts bytes in an int, and leaves both inversions to its caller. */
    uint32_t crc = UINT32_MAX;
    for (size_t step; size; data += step, size -= step) {
        step = size < 1 << 30 ? size : 1 << 30;
        crc = crc32_iscsi((uint8_t *)data, (int)step, crc);
    }
    return ~crc;
#else
    return usp_crc32c_portable(data, size);
#endif
}
