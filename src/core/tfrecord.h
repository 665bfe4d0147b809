/* A TFRecord frame: a u64 length, its check, the payload, its check. Event files are made of them
 * too. */
#ifndef USP_CORE_TFRECORD_H
#define USP_CORE_TFRECORD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "src/core/crc32c.h"

enum {
    USP_TFRECORD_LENGTH = 8,
    USP_TFRECORD_CHECK = 4,
    USP_TFRECORD_HEADER = USP_TFRECORD_LENGTH + USP_TFRECORD_CHECK,
    USP_TFRECORD_OVERHEAD = USP_TFRECORD_HEADER + USP_TFRECORD_CHECK,
};

/* The masked CRC-32C. */
static inline uint32_t usp_tfrecord_check(const uint8_t *data, size_t size)
{
    uint32_t crc = usp_crc32c(data, size);
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

/* Write and verify the check that follows the bytes. */
static inline void usp_tfrecord_sign(uint8_t *data, size_t size)
{
    uint32_t check = usp_tfrecord_check(data, size);
    memcpy(data + size, &check, sizeof check);
}

static inline bool usp_tfrecord_verify(const uint8_t *data, size_t size)
{
    uint32_t check = usp_tfrecord_check(data, size);
    return memcmp(data + size, &check, sizeof check) == 0;
}

#endif
