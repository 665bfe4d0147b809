/* What the files of a visit share. */
#ifndef USP_INGEST_VISIT_PARTS_H
#define USP_INGEST_VISIT_PARTS_H

#include "ingest/visit.h"
#include "readers/record_kind.h"

static inline bool is_pipe(const usp_visit *visit)
{
    return visit->size == USP_SIZE_OF_PIPE;
}

static inline bool holds_back(const usp_visit *visit)
{
    return visit->settings->reader.holds_back && !is_pipe(visit);
}

static inline const usp_source *source_of(const usp_visit *visit)
{
    return visit->cutter ? usp_cutter_source(visit->cutter) : visit->file->source;
}

static inline bool is_as_stored(const usp_visit *visit)
{
    return usp_source_codec(source_of(visit)) == USP_CODEC_PLAIN &&
           !visit->settings->recipe.conversion;
}

usp_status usp_visit_print(const usp_visit *visit, uint64_t offset, const usp_chunk *known,
                           usp_print *print, usp_error *err);
void usp_visit_finish(usp_visit *visit, usp_reach reach);
uint64_t usp_visit_hash(const usp_visit *visit, const char *data, size_t size);
void usp_visit_amend(usp_visit *visit, int64_t number, usp_ingest_chunk *out);

usp_status usp_visit_cut(usp_visit *visit, usp_error *err);
usp_status usp_visit_take_text(usp_visit *visit, size_t most, usp_ingest_chunk *out,
                               usp_error *err);

#endif
