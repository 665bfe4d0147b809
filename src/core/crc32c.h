/* CRC-32C, as in iSCSI and TFRecord files. */
#ifndef USP_CORE_CRC32C_H
#define USP_CORE_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* From ISA-L, if the library was built with it. */
uint32_t usp_crc32c(const uint8_t *data, size_t size);
uint32_t usp_crc32c_portable(const uint8_t *data, size_t size);

#endif
