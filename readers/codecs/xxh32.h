/* XXH32 with seed 0, as lz4 frames use it, with a running state that is plain data. */
#ifndef USP_READERS_CODECS_XXH32_H
#define USP_READERS_CODECS_XXH32_H

#include <stddef.h>
#include <stdint.h>

enum { USP_XXH32_LANES = 4, USP_XXH32_STRIPE = 16 };

typedef struct usp_xxh32 {
    uint64_t length;
    uint32_t lanes[USP_XXH32_LANES];
    uint8_t tail[USP_XXH32_STRIPE]; /* the last length % 16 bytes */
} usp_xxh32;

void usp_xxh32_start(usp_xxh32 *hash);
void usp_xxh32_add(usp_xxh32 *hash, const void *data, size_t size);
uint32_t usp_xxh32_digest(const usp_xxh32 *hash);

uint32_t usp_xxh32_of(const void *data, size_t size) __attribute__((nonnull));

#endif
