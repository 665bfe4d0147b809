#include "pipeline/export_format.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "pipeline/resume.h"
#include "src/core/error.h"
#include "src/core/file.h"

/* A token file is the targets of one packed row, so wide that a batch still fits the cache. A state
 * records the width, so it cannot change. */
enum { TOKENS_AT_ONCE = 16384 };

/* Room for the longest shape, so that the data never moves. NumPy aligns data to 64 bytes. */
enum { HEADER_SIZE = 128, HEADER_LEAD = 10 };

static const void *tokens_of(const usp_batch *batch)
{
    return usp_batch_sequences(batch, "tokens")->data;
}

static const void *targets_of(const usp_batch *batch)
{
    return usp_batch_sequences(batch, "targets")->data;
}

#define GETTER(field)                                     \
    static const void *field##_of(const usp_batch *batch) \
    {                                                     \
        return usp_batch_##field(batch);                  \
    }
GETTER(position)
GETTER(length)
GETTER(insertion_index)
GETTER(epoch)
GETTER(sequence)
GETTER(sequence_count)
GETTER(total_length)

static const struct array {
    const char *name;
    const void *(*of)(const usp_batch *batch);
    enum { PER_ROW, PER_STEP, AS_TOKENS } extent;
    enum { ALWAYS, WITH_TARGETS, PACKED, PADDED } when;
    usp_dtype dtype; /* unless it is that of the tokens */
} arrays[] = {
    { "tokens.npy", tokens_of, AS_TOKENS, ALWAYS, 0 },
    { "targets.npy", targets_of, AS_TOKENS, WITH_TARGETS, 0 },
    { "position.npy", position_of, PER_STEP, PACKED, USP_INT32 },
    { "length.npy", length_of, PER_ROW, ALWAYS, USP_INT32 },
    { "insertion_index.npy", insertion_index_of, PER_ROW, ALWAYS, USP_INT64 },
    { "epoch.npy", epoch_of, PER_ROW, ALWAYS, USP_INT32 },
    { "sequence.npy", sequence_of, PER_ROW, PADDED, USP_INT32 },
    { "sequence_count.npy", sequence_count_of, PER_ROW, PADDED, USP_INT32 },
    { "total_length.npy", total_length_of, PER_ROW, PADDED, USP_INT32 },
};
#define ARRAYS_END (arrays + sizeof arrays / sizeof *arrays)
_Static_assert(sizeof arrays / sizeof *arrays <= USP_MAX_OUTPUTS, "a state must hold all arrays");

usp_status usp_export_shape_stream(const usp_exporter_options *to, usp_options *options,
                                   usp_error *err)
{
    if (to->format != USP_EXPORT_TOKENS)
        return USP_OK;
    if (to->token_bits && to->token_bits != 16 && to->token_bits != 32)
        return usp_fail(err, USP_EINVAL, "token_bits takes 0, 16 or 32, not %d", to->token_bits);
    if (options->tokens == USP_TOKENS_FLOATS)
        return usp_fail(err, USP_EINVAL,
                        "a token file holds ids, not --tokens floats; export batches as npy");
    if (!options->epochs && to->steps < 0)
        return usp_fail(err, USP_EINVAL, "with --epochs 0 a token file would never end");
    options->batch_size = options->shards;
    options->unroll = TOKENS_AT_ONCE;
    options->targets = options->pack = true;
    return USP_OK;
}

static char *join(const char *folder, const char *name)
{
    char *path;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    return asprintf(&path, "%s%s%s", folder, slash, name) < 0 ? NULL : path;
}

static void describe_array(const struct array *array, const usp_saver_options *layout,
                           usp_export_file *file)
{
    const usp_field *tokens = &layout->sequences[0];
    usp_dtype dtype = array->extent == AS_TOKENS ? tokens->dtype : array->dtype;
    file->of = array->of;
    file->dtype = dtype == USP_FLOAT32 ? "<f4" : dtype == USP_INT64 ? "<i8" : "<i4";
    file->shape[file->rank++] = layout->batch_size;
    if (array->extent != PER_ROW)
        file->shape[file->rank++] = layout->num_unroll;
    for (int i = 0; array->extent == AS_TOKENS && i < tokens->rank; i++)
        file->shape[file->rank++] = tokens->shape[i];
    file->item_size = usp_dtype_size(dtype);
    for (int i = 0; i < file->rank; i++)
        file->item_size *= (uint64_t)file->shape[i];
}

static usp_status plan_arrays(const char *folder, const usp_saver_options *layout,
                              usp_export_files *files, usp_error *err)
{
    if (strcmp(folder, "-") == 0)
        return usp_fail(err, USP_EINVAL, "npy arrays need a directory, not -");
    (void)snprintf(files->format, sizeof files->format, "npy arrays");
    for (const struct array *array = arrays; array < ARRAYS_END; array++) {
        if (array->when == WITH_TARGETS ? layout->sequence_count < 2
                                        : array->when == (layout->pack ? PADDED : PACKED))
            continue;
        usp_export_file *file = &files->at[files->count++];
        describe_array(array, layout, file);
        file->path = join(folder, array->name);
        if (!file->path)
            return usp_no_memory(err);
    }
    return USP_OK;
}

/* The largest id that a record can have, as far as is known before it is read. -1 if not. */
static int64_t largest_known(const usp_pipeline *pipeline)
{
    const usp_vocab *vocab = usp_pipeline_vocab(pipeline);
    int64_t tokens = usp_pipeline_get_options(pipeline)->tokens;
    return vocab                         ? usp_vocab_size(vocab) - 1
           : tokens == USP_TOKENS_BYTES  ? UINT8_MAX
           : tokens == USP_TOKENS_UINT16 ? UINT16_MAX
                                         : -1;
}

static usp_status plan_tokens(usp_exporter_options *to, usp_pipeline *pipeline,
                              usp_export_files *files, usp_error *err)
{
    const usp_options *options = usp_pipeline_get_options(pipeline);
    if (options->shards != options->world)
        return usp_fail(err, USP_EINVAL,
                        "a token file holds one shard, so --shards %" PRId64
                        " needs as many ranks, not --world %" PRId64,
                        options->shards, options->world);
    int64_t known = largest_known(pipeline);
    int64_t end = options->end_token == USP_NO_TOKEN ? 0 : options->end_token;
    if (!to->token_bits)
        to->token_bits = known >= 0 && known <= UINT16_MAX && end <= UINT16_MAX ? 16 : 32;
    int32_t largest = to->token_bits == 16 ? UINT16_MAX : INT32_MAX;
    if (end < 0 || end > largest)
        return usp_fail(err, USP_EINVAL, "--end-token %" PRId64 " does not fit uint%d", end,
                        to->token_bits);
    if (known < 0 || known > largest)
        usp_pipeline_limit_ids(pipeline, largest);

    const char *suffix = strrchr(to->output, '.');
    bool npy = suffix && strcasecmp(suffix, ".npy") == 0;
    (void)snprintf(files->format, sizeof files->format, "%s uint%d tokens", npy ? "npy" : "raw",
                   to->token_bits);
    files->at[0].item_size = (uint64_t)to->token_bits / 8;
    files->at[0].dtype = !npy ? NULL : to->token_bits == 16 ? "<u2" : "<u4";
    return usp_buffer_reserve(&files->narrowed, TOKENS_AT_ONCE * sizeof(uint16_t))
               ? USP_OK
               : usp_no_memory(err);
}

usp_status usp_export_plan(usp_exporter_options *to, usp_pipeline *pipeline,
                           usp_export_files *files, usp_error *err)
{
    if (to->format == USP_EXPORT_ARRAYS)
        return plan_arrays(to->output, usp_pipeline_layout(pipeline), files, err);
    files->at[files->count++].path = strdup(to->output);
    if (!files->at[0].path)
        return usp_no_memory(err);
    if (to->format == USP_EXPORT_TOKENS)
        return plan_tokens(to, pipeline, files, err);
    (void)snprintf(files->format, sizeof files->format, "%s",
                   to->format_name && *to->format_name ? to->format_name : "custom");
    return USP_OK;
}

void usp_export_files_clear(usp_export_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        usp_sink_free(files->at[i].sink);
        free(files->at[i].path);
    }
    usp_buffer_clear(&files->narrowed);
}

usp_status usp_export_check_folder(const char *folder, const usp_export_files *files,
                                   usp_error *err)
{
    const usp_export_file *file = files->at;
    usp_status st = USP_OK;
    for (const struct array *array = arrays; st == USP_OK && array < ARRAYS_END; array++) {
        if (file < files->at + files->count && file->of == array->of) {
            file++;
            continue;
        }
        char *path = join(folder, array->name);
        if (!path)
            st = usp_no_memory(err);
        else if (access(path, F_OK) == 0)
            st = usp_fail(err, USP_EMISMATCH,
                          "%s: this array is another job's, and these batches have no such field; "
                          "remove it, or choose another directory",
                          path);
        free(path);
    }
    return st;
}

/* The whole row, padding too: a fixed count is vectorised at any level of optimisation. */
static void narrow(uint16_t *restrict to, const int32_t *restrict ids)
{
    for (size_t i = 0; i < TOKENS_AT_ONCE; i++)
        to[i] = (uint16_t)ids[i];
}

usp_status usp_export_batch(const usp_exporter_options *to, usp_export_files *files,
                            usp_batch *batch, usp_error *err)
{
    usp_status st = USP_OK;
    if (to->format == USP_EXPORT_ARRAYS) {
        for (usp_export_file *file = files->at; st == USP_OK && file < files->at + files->count;
             file++)
            st = usp_sink_write(file->sink, file->of(batch), file->item_size, err);
        return st;
    }

    usp_string bytes = { 0 };
    if (to->format == USP_EXPORT_CUSTOM) {
        st = to->render(to->render_context, batch, &bytes, err);
    } else {
        bytes = (usp_string){ targets_of(batch),
                              (size_t)usp_batch_length(batch)[0] * files->at[0].item_size };
        if (to->token_bits == 16) {
            narrow((uint16_t *)files->narrowed.data, targets_of(batch));
            bytes.data = (const char *)files->narrowed.data;
        }
    }
    return st == USP_OK ? usp_sink_write(files->at[0].sink, bytes.data, bytes.size, err) : st;
}

typedef struct header {
    char text[HEADER_SIZE + 1];
    size_t count_at;
} header;

/* Version 1.0 of NumPy's format. */
static header make_header(const usp_export_file *file, uint64_t count)
{
    header made = { .text = { '\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_SIZE - HEADER_LEAD } };
    char *at = made.text + HEADER_LEAD, *end = made.text + HEADER_SIZE;
    at += snprintf(at, (size_t)(end - at), "{'descr': '%s', 'fortran_order': False, 'shape': (",
                   file->dtype);
    made.count_at = (size_t)(at - made.text);
    at += snprintf(at, (size_t)(end - at), "%" PRIu64 "%s", count, file->rank ? "" : ",");
    for (int i = 0; i < file->rank; i++)
        at += snprintf(at, (size_t)(end - at), ", %" PRId64, file->shape[i]);
    at += snprintf(at, (size_t)(end - at), "), }");
    memset(at, ' ', (size_t)(end - at));
    end[-1] = '\n';
    return made;
}

usp_status usp_export_begin_header(const usp_export_file *file, usp_error *err)
{
    return file->dtype
               ? usp_sink_put_header(file->sink, make_header(file, 0).text, HEADER_SIZE, err)
               : USP_OK;
}

/* With any count. A rewrite that failed half way leaves the end of one with fewer digits. */
static bool is_own_header(const usp_export_file *file, const char *found)
{
    uint64_t count = strtoull(found + make_header(file, 0).count_at, NULL, 10);
    const header newer = make_header(file, count);
    size_t same = 0;
    while (same < HEADER_SIZE && found[same] == newer.text[same])
        same++;
    do {
        if (memcmp(found + same, make_header(file, count).text + same, HEADER_SIZE - same) == 0)
            return true;
    } while (count /= 10);
    return false;
}

usp_status usp_export_check_header(const usp_export_file *file, const char *state, usp_error *err)
{
    if (!file->dtype)
        return USP_OK;
    char found[HEADER_SIZE + 1] = "";
    usp_status st = usp_sink_get_header(file->sink, found, HEADER_SIZE, err);
    if (st != USP_OK || is_own_header(file, found))
        return st;
    return usp_fail(err, USP_EMISMATCH,
                    "%s: the output was changed or is another job's: its header differs; restore "
                    "it, or remove %s to start again",
                    file->path, state);
}

usp_status usp_export_update_header(const usp_export_file *file, uint64_t size, usp_error *err)
{
    if (!file->dtype)
        return USP_OK;
    char found[HEADER_SIZE];
    const header due = make_header(file, (size - HEADER_SIZE) / file->item_size);
    usp_status st = usp_sink_get_header(file->sink, found, HEADER_SIZE, err);
    if (st != USP_OK || memcmp(found, due.text, HEADER_SIZE) == 0)
        return st;
    return usp_sink_put_header(file->sink, due.text, HEADER_SIZE, err);
}
