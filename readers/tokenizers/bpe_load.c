/* Reads a tokenizer.json: its model and its added tokens. */
#include "readers/tokenizers/bpe_load.h"

#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>

#include "readers/cutter.h"
#include "readers/tokenizers/vocab.h"
#include "src/core/file.h"
#include "src/core/json.h"

#define MOST_MEBIBYTES 64

void usp_bpe_free(usp_bpe *bpe)
{
    if (!bpe)
        return;
    usp_buffer_clear(&bpe->file);
    usp_buffer_clear(&bpe->id_of_entry);
    usp_buffer_clear(&bpe->entry_of_id);
    usp_added_clear(&bpe->added[0]);
    usp_added_clear(&bpe->added[1]);
    for (size_t i = 0; i < bpe->cut_count; i++)
        pcre2_code_free(bpe->cuts[i].pattern);
    usp_merges_clear(&bpe->merges);
    free(bpe);
}

static usp_status read_file(const usp_bpe_loader *from)
{
    const usp_cut_rules rules = { .split = USP_SPLIT_FILE,
                                  .delimiter = '\n',
                                  .max_record = (uint64_t)MOST_MEBIBYTES << 20,
                                  .block_size = USP_BLOCK_SIZE };
    usp_source_spec spec = { .name = from->path };
    usp_buffer *file = &from->bpe->file;
    usp_cutter *cutter = NULL;
    usp_chunk chunk = { 0 };
    usp_status st = usp_file_open(AT_FDCWD, from->path, &spec.fd, &spec.size, from->err);
    if (st == USP_OK)
        st = usp_cutter_open(&rules, &spec, &(usp_cursor){ 0 }, NULL, &cutter, from->err);
    while (st == USP_OK) {
        st = usp_cutter_next(cutter, USP_CUT_AVAILABLE, &chunk, from->err);
        if (chunk.tail == USP_TAIL_TOO_LONG || file->size + chunk.size > rules.max_record)
            st = usp_bpe_refuse(from, "a tokenizer file of over %d MiB", MOST_MEBIBYTES);
        else if (!usp_buffer_append(file, chunk.data, chunk.size))
            st = usp_no_memory(from->err);
    }
    usp_chunk_clear(&chunk);
    usp_cutter_free(cutter);
    return st == USP_END ? USP_OK : st;
}

/* The file spells a byte as the Latin-1 character if that prints, and the others in order from
 * U+0100. Returns the byte of a character, or -1. */
static int byte_spelled(int32_t c)
{
    if (c < 0x100)
        return (c > ' ' && c < 0x7F) || (c > 0xA0 && c != 0xAD) ? c : -1;
    c -= 0x100;
    return c <= ' ' ? c : c <= 0x42 ? c - 0x21 + 0x7F : c == 0x43 ? 0xAD : -1;
}

/* False if a character is no byte's. `out` has room for the spelling. */
static bool unspell(usp_string spelling, usp_buffer *out)
{
    out->size = 0;
    const uint8_t *at = (const uint8_t *)spelling.data, *end = at + spelling.size;
    for (; at < end; at += usp_utf8_length(*at)) {
        int byte = byte_spelled(usp_char_at(at));
        if (byte < 0)
            return false;
        out->data[out->size++] = (uint8_t)byte;
    }
    return true;
}

static usp_status add_token(const usp_bpe_loader *from, const char *name, const void *text,
                            size_t size, json_int_t id)
{
    usp_bpe *bpe = from->bpe;
    if (id >= USP_BPE_LIMIT)
        return usp_bpe_refuse(from, "an id over %d, as '%.40s' has,", USP_BPE_LIMIT - 1, name);
    for (; bpe->size <= id; bpe->size++)
        if (!usp_buffer_append(&bpe->entry_of_id, &(int32_t){ -1 }, sizeof(int32_t)))
            return usp_no_memory(from->err);
    int32_t *entry = (int32_t *)bpe->entry_of_id.data + id, known = from->vocab->table.size;
    if (*entry >= 0)
        return usp_bpe_refuse(from, "giving the id %d both to '%.40s' and to another token",
                              (int)id, name);
    *entry = usp_word_table_add(&from->vocab->table, text, size, 0);
    if (*entry < 0 ||
        (*entry == known && !usp_buffer_append(&bpe->id_of_entry, &(int32_t){ (int32_t)id }, 4)))
        return usp_no_memory(from->err);
    return USP_OK;
}

/* The tokens that are spelled as bytes, or the others, which stand for their own text. */
static usp_status read_tokens(const usp_bpe_loader *from, json_t *tokens, bool spelled,
                              usp_buffer *bytes)
{
    const char *name;
    json_t *id;
    json_object_foreach (tokens, name, id) {
        if (!json_is_integer(id) || json_integer_value(id) < 0)
            return usp_bpe_damaged(from, "the id of '%.40s' is not a whole number", name);
        bytes->size = 0;
        if (!usp_buffer_reserve(bytes, strlen(name)))
            return usp_no_memory(from->err);
        if (unspell((usp_string){ name, strlen(name) }, bytes) != spelled)
            continue;
        usp_status st =
            spelled ? add_token(from, name, bytes->data, bytes->size, json_integer_value(id))
                    : add_token(from, name, name, strlen(name), json_integer_value(id));
        if (st != USP_OK)
            return st;
    }
    return USP_OK;
}

static int32_t id_named(const json_t *tokens, const char *name, size_t size)
{
    const json_t *id = json_object_getn(tokens, name, size);
    return id ? (int32_t)json_integer_value(id) : -1;
}

/* The same, sooner: our table is kinder to the cache than jansson's. `room` fits the name. */
static int32_t id_spelled(const usp_bpe_loader *from, const json_t *tokens, usp_string name,
                          usp_buffer *room)
{
    if (!unspell(name, room))
        return id_named(tokens, name.data, name.size);
    int32_t entry = usp_word_table_find(&from->vocab->table, room->data, room->size);
    return entry < from->bpe->spelled ? usp_bpe_id_of(from->bpe, entry) : -1;
}

/* A merge is "left right" or ["left", "right"]. */
static bool parts_of(const json_t *merge, usp_string parts[2])
{
    const char *text = json_string_value(merge), *space = text ? strchr(text, ' ') : NULL;
    if (space) {
        parts[0] = (usp_string){ text, (size_t)(space - text) };
        parts[1] = (usp_string){ space + 1, strlen(space + 1) };
        return !strchr(space + 1, ' ');
    }
    for (size_t i = 0; i < 2; i++)
        parts[i] = (usp_string){ json_string_value(json_array_get(merge, i)),
                                 json_string_length(json_array_get(merge, i)) };
    return json_array_size(merge) == 2 && parts[0].data && parts[1].data;
}

static usp_status read_merge(const usp_bpe_loader *from, const json_t *tokens, const json_t *item,
                             size_t number, usp_buffer *joined, usp_merge *out)
{
    usp_string parts[3];
    if (!parts_of(item, parts))
        return usp_bpe_damaged(from, "merge %zu is not two tokens", number);
    joined->size = 0;
    if (!usp_buffer_append(joined, parts[0].data, parts[0].size) ||
        !usp_buffer_append(joined, parts[1].data, parts[1].size) ||
        !usp_buffer_reserve(joined, joined->size))
        return usp_no_memory(from->err);
    parts[2] = (usp_string){ (const char *)joined->data, joined->size };
    usp_buffer room = { .data = joined->data + joined->size, .lent = true };
    int32_t ids[3];
    for (size_t i = 0; i < 3; i++) {
        ids[i] = id_spelled(from, tokens, parts[i], &room);
        if (ids[i] < 0)
            return usp_bpe_damaged(from, "merge %zu needs '%.*s', which is not in the vocab",
                                   number, parts[i].size < 40 ? (int)parts[i].size : 40,
                                   parts[i].data);
    }
    *out = (usp_merge){ ids[0], ids[1], ids[2] };
    usp_bpe_digest(from, (uint32_t[]){ htole32(ids[0]), htole32(ids[1]) }, 2 * sizeof(uint32_t));
    return USP_OK;
}

static usp_status read_merges(const usp_bpe_loader *from, const json_t *tokens, const json_t *items,
                              usp_buffer *scratch)
{
    size_t count = 0, most = json_array_size(items);
    if (most >= USP_BPE_LIMIT)
        return usp_bpe_refuse(from, "a list of over %d merges", USP_BPE_LIMIT - 1);
    usp_merge *list = calloc(most + 1, sizeof *list);
    usp_status st = list ? USP_OK : usp_no_memory(from->err);
    for (size_t i = 0; st == USP_OK && i < most; i++) {
        const json_t *item = json_array_get(items, i);
        if (!json_is_string(item) || strncmp(json_string_value(item), "#version", 8) != 0)
            st = read_merge(from, tokens, item, i + 1, scratch, &list[count++]);
    }
    if (st == USP_OK && !usp_merges_build(&from->bpe->merges, list, count))
        st = usp_no_memory(from->err);
    free(list);
    return st;
}

/* The ids of single bytes, and what happens to a byte that has none. */
static usp_status read_bytes(const usp_bpe_loader *from, const json_t *model, const json_t *tokens)
{
    usp_bpe *bpe = from->bpe;
    bool lacking = false;
    for (int byte = 0; byte < 256; byte++) {
        int32_t entry = usp_word_table_find(&from->vocab->table, &(uint8_t){ (uint8_t)byte }, 1);
        bpe->byte_ids[byte] = entry < bpe->spelled ? usp_bpe_id_of(bpe, entry) : -1;
        lacking |= bpe->byte_ids[byte] < 0;
    }
    bpe->unk = -1;
    if (!lacking)
        return USP_OK;
    if (json_is_true(json_object_get(model, "byte_fallback")))
        return usp_bpe_refuse(from, "byte_fallback");
    const char *unk = usp_json_text(model, "unk_token");
    if (usp_json_member(model, "unk_token") && (bpe->unk = id_named(tokens, unk, strlen(unk))) < 0)
        return usp_bpe_damaged(from, "the unk_token '%.40s' is not in the vocab", unk);
    usp_bpe_digest(from, &(uint32_t){ htole32(bpe->unk) }, sizeof(uint32_t));
    return usp_bpe_read_flag(from, model, "fuse_unk", &bpe->fuse_unk);
}

static usp_status check_model(const usp_bpe_loader *from, const json_t *model)
{
    static const char *const affixes[] = { "continuing_subword_prefix", "end_of_word_suffix" };
    const char *type = usp_json_text(model, "type");
    if (!json_is_object(model))
        return usp_bpe_damaged(from, "it has no model");
    /* Old files do not name their model. */
    if (!type[0] && !json_object_get(model, "merges"))
        type = json_is_array(json_object_get(model, "vocab"))       ? "Unigram"
               : json_object_get(model, "max_input_chars_per_word") ? "WordPiece"
                                                                    : "WordLevel";
    if (type[0] && strcmp(type, "BPE") != 0)
        return usp_bpe_refuse(from, "the model '%.40s'", type);
    if (!json_object_size(json_object_get(model, "vocab")) ||
        !json_is_array(json_object_get(model, "merges")))
        return usp_bpe_damaged(from, "its model needs a vocab and a list of merges");
    if (json_number_value(json_object_get(model, "dropout")) != 0)
        return usp_bpe_refuse(from, "dropout");
    for (size_t i = 0; i < sizeof affixes / sizeof *affixes; i++)
        if (usp_json_text(model, affixes[i])[0])
            return usp_bpe_refuse(from, "%s", affixes[i]);
    return USP_OK;
}

static usp_status read_model(const usp_bpe_loader *from, const json_t *model)
{
    json_t *tokens = json_object_get(model, "vocab");
    usp_buffer scratch = { 0 };
    usp_status st = read_tokens(from, tokens, true, &scratch);
    from->bpe->spelled = from->vocab->table.size;
    if (st == USP_OK)
        st = read_tokens(from, tokens, false, &scratch);
    if (st == USP_OK)
        st = read_bytes(from, model, tokens);
    if (st == USP_OK)
        st = usp_bpe_read_flag(from, model, "ignore_merges", &from->bpe->ignore_merges);
    if (st == USP_OK)
        st = read_merges(from, tokens, json_object_get(model, "merges"), &scratch);
    usp_buffer_clear(&scratch);
    return st;
}

/* Lets an added token be found in text. */
static usp_status watch_for(const usp_bpe_loader *from, const char *content, bool normalized,
                            int32_t id)
{
    usp_bpe *bpe = from->bpe;
    uint8_t padded[USP_LONGEST_ADDED + USP_BUFFER_SLACK] = { 0 };
    const uint8_t *text = padded;
    size_t size = strlen(content), at;
    if (size > USP_LONGEST_ADDED)
        return usp_bpe_refuse(from, "an added token of over %d bytes, as '%.40s...' is,",
                              USP_LONGEST_ADDED, content);
    memcpy(padded, content, size + 1);
    usp_nfc_room room = { 0 };
    bool ok =
        !normalized || !bpe->nfc || usp_bpe_nfc(&bpe->chars, &text, &size, &room, &at) == USP_OK;
    ok = ok && usp_added_put(&bpe->added[normalized], text, size, id);
    usp_bpe_digest(from, content, strlen(content));
    usp_buffer_clear(&room.out);
    usp_buffer_clear(&room.part);
    usp_buffer_clear(&room.scratch);
    return ok ? USP_OK : usp_no_memory(from->err);
}

/* Takes the best known name for the end of a text. */
static void note_end_token(usp_vocab *vocab, const char *content, int32_t id, size_t *best)
{
    static const char *const names[] = { "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>" };
    for (size_t i = 0; i < sizeof names / sizeof *names && i < *best; i++) {
        if (strcmp(content, names[i]) == 0) {
            vocab->eos = id;
            *best = i;
        }
    }
}

static usp_status read_added_token(const usp_bpe_loader *from, const json_t *item, json_t *tokens,
                                   size_t *best_end)
{
    static const char *const unwanted[] = { "single_word", "lstrip", "rstrip" };
    const char *content = usp_json_text(item, "content");
    bool special = false;
    usp_status st = usp_bpe_read_flag(from, item, "special", &special);
    bool normalized = !special;
    if (st == USP_OK)
        st = usp_bpe_read_flag(from, item, "normalized", &normalized);
    if (st != USP_OK)
        return st;
    if (!content[0])
        return usp_bpe_damaged(from, "an added token has no content");
    for (size_t i = 0; !special && i < sizeof unwanted / sizeof *unwanted; i++)
        if (json_is_true(json_object_get(item, unwanted[i])))
            return usp_bpe_refuse(from, "%s, which the added token '%.40s' has,", unwanted[i],
                                  content);

    /* Like tokenizers, this goes by the token's place in the list, not by its "id". */
    int32_t id = id_named(tokens, content, strlen(content));
    if (id < 0) {
        id = (int32_t)json_object_size(tokens);
        st = add_token(from, content, content, strlen(content), id);
        if (st == USP_OK && json_object_set_new(tokens, content, json_integer(id)) != 0)
            st = usp_no_memory(from->err);
    }
    if (special)
        note_end_token(from->vocab, content, id, best_end);
    return st == USP_OK ? watch_for(from, content, normalized, special ? -1 : id) : st;
}

static usp_status read_added(const usp_bpe_loader *from, const json_t *items, json_t *tokens)
{
    if (items && !json_is_array(items))
        return usp_bpe_damaged(from, "added_tokens is not a list");
    usp_word_table seen = { 0 };
    usp_status st = USP_OK;
    size_t best_end = SIZE_MAX;
    for (size_t i = 0; st == USP_OK && i < json_array_size(items); i++) {
        const char *content = usp_json_text(json_array_get(items, i), "content");
        int32_t first = usp_word_table_add(&seen, content, strlen(content), 0);
        st = first < 0 ? usp_no_memory(from->err)
             : (size_t)first != i
                 ? usp_bpe_refuse(from, "adding '%.40s' twice", content)
                 : read_added_token(from, json_array_get(items, i), tokens, &best_end);
    }
    usp_word_table_clear(&seen);
    usp_added_finish(&from->bpe->added[0]);
    usp_added_finish(&from->bpe->added[1]);
    return st;
}

static void digest_tokens(const usp_bpe_loader *from)
{
    const int32_t *entries = (const int32_t *)from->bpe->entry_of_id.data;
    for (int32_t id = 0; id < from->bpe->size; id++) {
        usp_string token = usp_vocab_token(from->vocab, id);
        usp_bpe_digest(from, token.data, token.size);
        usp_bpe_digest(from, entries[id] < from->bpe->spelled ? "1" : "0", 1);
    }
}

static usp_status read_json(const usp_bpe_loader *from)
{
    const usp_buffer *file = &from->bpe->file;
    const char *text = file->size ? (const char *)file->data : "";
    size_t bom = usp_bom_size((const uint8_t *)text, file->size);
    json_error_t error;
    bool no_memory;
    json_t *root = usp_json_parse(text + bom, file->size - bom, 0, &error, &no_memory);
    if (no_memory)
        return usp_no_memory(from->err);
    if (!root)
        return usp_fail(from->err, USP_EDATA, "%s:%d: not a valid tokenizer.json: %s", from->path,
                        error.line, error.text);

    const json_t *model = json_object_get(root, "model");
    usp_char_table_fill(&from->bpe->chars);
    usp_status st = check_model(from, model);
    if (st == USP_OK)
        st = usp_bpe_read_rules(from, root);
    if (st == USP_OK)
        st = read_model(from, model);
    if (st == USP_OK)
        st = read_added(from, usp_json_member(root, "added_tokens"),
                        json_object_get(model, "vocab"));
    if (st == USP_OK)
        digest_tokens(from);
    json_decref(root);
    return st;
}

usp_status usp_vocab_load_bpe(const char *path, usp_vocab **out, usp_error *err)
{
    usp_vocab *vocab = calloc(1, sizeof *vocab);
    *out = NULL;
    if (!vocab)
        return usp_no_memory(err);
    vocab->unk = vocab->eos = -1;
    vocab->bpe = calloc(1, sizeof *vocab->bpe);
    const usp_bpe_loader from = { .path = path, .vocab = vocab, .bpe = vocab->bpe, .err = err };
    usp_status st = vocab->bpe ? read_file(&from) : usp_no_memory(err);
    if (st == USP_OK)
        st = read_json(&from);
    if (st == USP_OK)
        *out = vocab;
    else
        usp_vocab_free(vocab);
    return st;
}
