/* Numbers distinct byte strings from 0, in order of arrival, and counts them. Starts as zeros. */
#ifndef USP_READERS_TOKENIZERS_WORD_TABLE_H
#define USP_READERS_TOKENIZERS_WORD_TABLE_H

#include <unspool/base.h>

#include "src/core/buffer.h"

typedef struct usp_word {
    size_t at, size; /* in `text`, where a NUL follows */
    uint64_t count;
} usp_word;

typedef struct usp_word_table {
    usp_buffer text;
    usp_buffer words; /* usp_word */
    struct usp_word_slot {
        uint32_t hash;
        uint32_t id_plus_one;
    } * slots;
    size_t slot_count;
    int32_t size;
} usp_word_table;

void usp_word_table_clear(usp_word_table *table);

/* The id, or -1. */
int32_t usp_word_table_find(const usp_word_table *table, const void *word, size_t size);

/* Adds `count` to the word, which is entered if new. Returns its id, or -1 when out of memory. */
int32_t usp_word_table_add(usp_word_table *table, const void *word, size_t size, uint64_t count);

static inline const usp_word *usp_word_at(const usp_word_table *table, int32_t id)
{
    return (const usp_word *)table->words.data + id;
}

static inline usp_string usp_word_text(const usp_word_table *table, int32_t id)
{
    const usp_word *word = usp_word_at(table, id);
    return (usp_string){ (const char *)table->text.data + word->at, word->size };
}

#endif
