/* Writes TFRecord frames to a file. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <unspool/parsing.h>

#include "src/core/error.h"
#include "src/core/tfrecord.h"

struct usp_tfrecord_writer {
    FILE *file;
    usp_error failure; /* after one, the file may end inside a frame */
    char path[];
};

usp_status usp_tfrecord_writer_open(const char *path, usp_tfrecord_writer **out, usp_error *err)
{
    *out = NULL;
    if (!path)
        return usp_fail(err, USP_EINVAL, "TFRecord writer: no path given");
    size_t path_size = strlen(path) + 1;
    usp_tfrecord_writer *writer = calloc(1, sizeof *writer + path_size);
    if (!writer)
        return usp_no_memory(err);
    memcpy(writer->path, path, path_size);
    writer->file = fopen(path, "we");
    if (!writer->file) {
        usp_status st = usp_fail_errno(err, path, "create");
        free(writer);
        return st;
    }
    *out = writer;
    return USP_OK;
}

static usp_status outcome(usp_tfrecord_writer *writer, bool written, usp_error *err)
{
    if (written)
        return USP_OK;
    if (writer->failure.status == USP_OK) {
        usp_fail_errno(&writer->failure, writer->path, "write");
        writer->failure.status = USP_EIO;
    }
    return usp_repeat(err, &writer->failure);
}

static bool put(usp_tfrecord_writer *writer, const void *data, size_t size)
{
    return writer->failure.status == USP_OK &&
           (!size || fwrite(data, 1, size, writer->file) == size);
}

usp_status usp_tfrecord_writer_add(usp_tfrecord_writer *writer, const void *data, size_t size,
                                   usp_error *err)
{
    if (size && !data)
        return usp_fail(err, USP_EINVAL, "%s: a record of %zu byte(s) has no data", writer->path,
                        size);
    uint8_t header[USP_TFRECORD_HEADER];
    memcpy(header, &(uint64_t){ size }, USP_TFRECORD_LENGTH);
    usp_tfrecord_sign(header, USP_TFRECORD_LENGTH);
    uint32_t check = usp_tfrecord_check(data, size);
    bool written = put(writer, header, sizeof header) && put(writer, data, size) &&
                   put(writer, &check, sizeof check);
    return outcome(writer, written, err);
}

usp_status usp_tfrecord_writer_flush(usp_tfrecord_writer *writer, usp_error *err)
{
    /* EINVAL: it is a pipe or a device. */
    bool written = writer->failure.status == USP_OK && fflush(writer->file) == 0 &&
                   (fsync(fileno(writer->file)) == 0 || errno == EINVAL);
    return outcome(writer, written, err);
}

void usp_tfrecord_writer_free(usp_tfrecord_writer *writer)
{
    if (writer)
        fclose(writer->file);
    free(writer);
}
