#include "cli/digest.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "cli/output.h"

usp_status digest_new(XXH3_state_t **out, usp_error *err)
{
    *out = XXH3_createState();
    if (!*out)
        return usp_error_set(err, USP_ENOMEM, "out of memory");
    XXH3_128bits_reset(*out);
    return USP_OK;
}

/* Every element, int32 or float32, is four bytes. */
static void add_words(XXH3_state_t *digest, const void *data, size_t count)
{
#if BYTE_ORDER == LITTLE_ENDIAN
    XXH3_128bits_update(digest, data, 4 * count);
#else
    for (size_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, (const char *)data + 4 * i, 4);
        word = htole32(word);
        XXH3_128bits_update(digest, &word, 4);
    }
#endif
}

void digest_add(XXH3_state_t *digest, const usp_batch *batch)
{
    size_t rows = (size_t)usp_batch_size(batch);
    size_t cells = rows * (size_t)usp_batch_num_unroll(batch);
    const usp_tensor *tokens = usp_batch_sequences(batch, "tokens");
    const usp_tensor *targets = usp_batch_sequences(batch, "targets");
    const int32_t *position = usp_batch_position(batch);
    add_words(digest, usp_batch_length(batch), rows);
    add_words(digest, tokens->data, usp_tensor_count(tokens));
    if (targets)
        add_words(digest, targets->data, usp_tensor_count(targets));
    if (position)
        add_words(digest, position, cells);
}

void digest_print(const XXH3_state_t *digest)
{
    XXH128_hash_t hash = XXH3_128bits_digest(digest);
    output_printf("%016" PRIx64 "%016" PRIx64 "\n", hash.high64, hash.low64);
}
