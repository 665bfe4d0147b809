/* All that an ingestion job remembers, and its stored form. */
#ifndef USP_INGEST_LEDGER_H
#define USP_INGEST_LEDGER_H

#include "ingest/identity.h"
#include "pipeline/sink.h"
#include "readers/cutter.h"

/* Where reading goes on. */
typedef struct usp_bookmark {
    usp_cursor cursor;
    uint64_t number;  /* of the lines or records before it */
    usp_point *point; /* one reference */
} usp_bookmark;

typedef enum usp_reach {
    USP_HAS_MORE,
    USP_HELD,     /* only an end that may be half written is left */
    USP_FINISHED, /* until the file grows */
} usp_reach;

/* A last record that only the file's end had ended. The bookmark stays before it. */
typedef enum usp_open_record { USP_NONE_OPEN, USP_OPEN_GIVEN, USP_OPEN_SKIPPED } usp_open_record;

typedef struct usp_entry {
    char *path; /* as last given */
    char *real; /* absolute and without links; "" once another file has that name */
    usp_stamp stamp;
    usp_print print; /* of the bytes that the records taken came from */
    usp_bookmark mark;
    usp_reach reach;
    usp_open_record open;
    uint64_t open_hash;
    bool missed; /* it has gone unfinished, and that was said */

    /* Of this run only. */
    uint64_t round;     /* the last survey that found it; 0 for none */
    int64_t not_before; /* on the monotonic clock */
    bool warned_of_cr;
} usp_entry;

typedef struct usp_ledger {
    usp_buffer settings; /* name, value, name, value..., each ending in NUL */
    uint64_t records, skipped, replaced, amended;
    bool has_output;
    usp_sink_mark output;
    usp_buffer entries;
    bool dirty; /* it differs from what was saved */
} usp_ledger;

static inline size_t usp_entry_count(const usp_ledger *ledger)
{
    return ledger->entries.size / sizeof(usp_entry);
}

/* Lasts until an entry is added. */
static inline usp_entry *usp_entry_at(const usp_ledger *ledger, size_t index)
{
    return (usp_entry *)ledger->entries.data + index;
}

/* Takes a reference of its own. */
void usp_bookmark_set(usp_bookmark *mark, const usp_bookmark *to);

bool usp_ledger_add_setting(usp_ledger *ledger, const char *name, const char *value);
bool usp_ledger_setting_at(const usp_ledger *ledger, size_t index, const char **name,
                           const char **value);

void usp_ledger_clear(usp_ledger *ledger);
usp_status usp_ledger_encode(const usp_ledger *ledger, usp_bytes *out, usp_error *err);

/* From `bytes`, or if that is NULL from the file `name`. The ledger starts as zeros; clear it
 * whether this succeeds or not. */
usp_status usp_ledger_decode(usp_ledger *ledger, const char *name, const usp_bytes *bytes,
                             usp_error *err);

/* Whether the file starts as an ingestion state does. */
bool usp_is_ledger(const char *path);

#endif
