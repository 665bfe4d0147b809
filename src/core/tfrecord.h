/* A TFRecord frame: a u64 length, its check, the payload, its check. Event files are made of them
 * too. */
#ifndef USP_CORE_TFRECORD_H
#define USP_CORE_TFRECORD_H

#include <isa-l/crc.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    USP_TFRECORD_LENGTH = 8,
    USP_TFRECORD_CHECK = 4,
    USP_TFRECORD_HEADER = USP_TFRECORD_LENGTH + USP_TFRECORD_CHECK,
    USP_TFRECORD_OVERHEAD = USP_TFRECORD_HEADER + USP_TFRECORD_CHECK,
};

/* The masked CRC-32C. ISA-L counts bytes in an int, and leaves both inversions to its caller. */
static inline uint32_t usp_tfrecord_check(const uint8_t *data, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t step; size; data += step, size -= step) {
        step = size < 1 << 30 ? size : 1 << 30;
        crc = crc32_iscsi((uint8_t *)data, (int)step, crc);
    }
    crc = ~crc;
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
