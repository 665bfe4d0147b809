#include "readers/tokenizers/bpe_added.h"

#include <stdlib.h>
#include <string.h>

static size_t count_of(const usp_added *added)
{
    return added->tokens.size / sizeof(usp_added_token);
}

bool usp_added_put(usp_added *added, const uint8_t *text, size_t size, int32_t id)
{
    if (!usp_buffer_reserve(&added->tokens, sizeof(usp_added_token)))
        return false;
    usp_added_token *token = (usp_added_token *)added->tokens.data + count_of(added);
    *token = (usp_added_token){ .id = id, .size = (uint32_t)size, .text = malloc(size) };
    if (!token->text)
        return false;
    memcpy(token->text, text, size);
    added->tokens.size += sizeof *token;
    added->any_ordinary |= id >= 0;
    for (unsigned second = 0; second < 256; second++)
        if (size == 1 || second == text[1])
            added->openings[text[0] * 4 + second / 64] |= (uint64_t)1 << second % 64;
    return true;
}

static int by_text(const void *left, const void *right)
{
    const usp_added_token *a = left, *b = right;
    int order = memcmp(a->text, b->text, a->size < b->size ? a->size : b->size);
    return order ? order : (int)a->size - (int)b->size;
}

void usp_added_finish(usp_added *added)
{
    if (count_of(added))
        qsort(added->tokens.data, count_of(added), sizeof(usp_added_token), by_text);
}

void usp_added_clear(usp_added *added)
{
    for (size_t i = 0; i < count_of(added); i++)
        free(((usp_added_token *)added->tokens.data)[i].text);
    usp_buffer_clear(&added->tokens);
}

/* Of sorted tokens that agree before `depth`, the first whose byte there is at least `byte`. */
static const usp_added_token *first_from(const usp_added_token *low, const usp_added_token *high,
                                         size_t depth, int byte)
{
    while (low < high) {
        const usp_added_token *middle = low + (high - low) / 2;
        if (middle->size <= depth || middle->text[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const usp_added_token *longest_at(const usp_added *added, const uint8_t *text, size_t size)
{
    const usp_added_token *low = (const usp_added_token *)added->tokens.data, *found = NULL;
    const usp_added_token *high = low + count_of(added);
    for (size_t depth = 0; depth < size && low < high; depth++) {
        low = first_from(low, high, depth, text[depth]);
        high = first_from(low, high, depth, text[depth] + 1);
        if (low < high && low->size == depth + 1)
            found = low;
    }
    return found;
}

const usp_added_token *usp_added_find(const usp_added *added, const uint8_t *text, size_t size,
                                      size_t *at)
{
    for (size_t i = added->any_ordinary ? *at : size; i < size; i++) {
        if (!(added->openings[text[i] * 4 + text[i + 1] / 64] >> text[i + 1] % 64 & 1))
            continue;
        const usp_added_token *token = longest_at(added, text + i, size - i);
        if (token && token->id >= 0) {
            *at = i;
            return token;
        }
        i += token ? token->size - 1 : 0;
    }
    *at = size;
    return NULL;
}
