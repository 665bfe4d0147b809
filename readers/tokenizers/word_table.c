#include "readers/tokenizers/word_table.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct usp_word_slot slot;

void usp_word_table_clear(usp_word_table *table)
{
    usp_buffer_clear(&table->text);
    usp_buffer_clear(&table->words);
    free(table->slots);
    *table = (usp_word_table){ 0 };
}

/* The word's slot, or the empty one where it belongs. */
static slot *probe(const usp_word_table *table, const void *word, size_t size, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        slot *at = &table->slots[i & (table->slot_count - 1)];
        if (!at->id_plus_one)
            return at;
        if (at->hash != hash)
            continue;
        usp_string text = usp_word_text(table, (int32_t)at->id_plus_one - 1);
        if (text.size == size && memcmp(text.data, word, size) == 0)
            return at;
    }
}

int32_t usp_word_table_find(const usp_word_table *table, const void *word, size_t size)
{
    if (!table->size)
        return -1;
    return (int32_t)probe(table, word, size, (uint32_t)XXH3_64bits(word, size))->id_plus_one - 1;
}

static bool grow(usp_word_table *table)
{
    size_t count = table->slot_count ? table->slot_count * 2 : 1024;
    slot *slots = table->size < INT32_MAX / 2 ? calloc(count, sizeof *slots) : NULL;
    if (!slots)
        return false;
    for (size_t i = 0; i < table->slot_count; i++) {
        if (!table->slots[i].id_plus_one)
            continue;
        size_t to = table->slots[i].hash & (count - 1);
        while (slots[to].id_plus_one)
            to = (to + 1) & (count - 1);
        slots[to] = table->slots[i];
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
    return true;
}

int32_t usp_word_table_add(usp_word_table *table, const void *word, size_t size, uint64_t count)
{
    if ((size_t)table->size * 2 >= table->slot_count && !grow(table))
        return -1;
    uint32_t hash = (uint32_t)XXH3_64bits(word, size);
    slot *at = probe(table, word, size, hash);
    if (!at->id_plus_one) {
        usp_word entry = { .at = table->text.size, .size = size };
        if (!usp_buffer_append(&table->text, word, size) ||
            !usp_buffer_append(&table->text, "", 1) ||
            !usp_buffer_append(&table->words, &entry, sizeof entry))
            return -1;
        *at = (slot){ hash, (uint32_t)++table->size };
    }
    int32_t id = (int32_t)at->id_plus_one - 1;
    ((usp_word *)table->words.data)[id].count += count;
    return id;
}
