/* The files of an export, and how a batch becomes their bytes. */
#ifndef USP_PIPELINE_EXPORT_FORMAT_H
#define USP_PIPELINE_EXPORT_FORMAT_H

#include <unspool/export.h>

#include "pipeline/checkpoint.h"

typedef struct usp_export_file {
    char *path;
    usp_sink *sink;
    const char *dtype; /* NumPy's, such as "<i4"; NULL if the file is not .npy */
    int rank;          /* this and `shape` leave out the first axis, which grows */
    int64_t shape[USP_MAX_RANK];
    uint64_t item_size;                        /* bytes for each index along the first axis */
    const void *(*of)(const usp_batch *batch); /* for an array */
} usp_export_file;

typedef struct usp_export_files {
    char format[96]; /* as a state records it, such as "uint16 tokens" */
    usp_export_file at[USP_MAX_OUTPUTS];
    size_t count;
    usp_buffer narrowed;
} usp_export_files;

/* Before the pipeline opens: sets the options that the format fixes, and refuses others. */
usp_status usp_export_shape_stream(const usp_exporter_options *to, usp_options *options,
                                   usp_error *err);

/* Names the files, which start as zeros, and settles `token_bits`. Clear them in any case. */
usp_status usp_export_plan(usp_exporter_options *to, usp_pipeline *pipeline,
                           usp_export_files *files, usp_error *err);
void usp_export_files_clear(usp_export_files *files);

/* USP_EMISMATCH if the folder has an array that the plan lacks, which would pass for this job's. */
usp_status usp_export_check_folder(const char *folder, const usp_export_files *files,
                                   usp_error *err);

usp_status usp_export_batch(const usp_exporter_options *to, usp_export_files *files,
                            usp_batch *batch, usp_error *err);

/* These three pass over a file that is not .npy. */

/* Starts an empty file as an array of no items. */
usp_status usp_export_begin_header(const usp_export_file *file, usp_error *err);

/* USP_EMISMATCH unless the header is this array's, of any length. */
usp_status usp_export_check_header(const usp_export_file *file, const char *state, usp_error *err);

/* Makes the header count the items in a file of `size` bytes, unless it does. */
usp_status usp_export_update_header(const usp_export_file *file, uint64_t size, usp_error *err);

#endif
