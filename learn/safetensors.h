/* Named tensors in a safetensors file, with our version and a checksum in its metadata. */
#ifndef USP_LEARN_SAFETENSORS_H
#define USP_LEARN_SAFETENSORS_H

#include <jansson.h>
#include <unspool/base.h>

typedef struct usp_named_tensor {
    const char *name;
    usp_tensor tensor;
} usp_named_tensor;

/* Replaces the file atomically. `metadata` is an object of strings. The same input gives the same
 * bytes. */
usp_status usp_safetensors_write(const char *path, json_t *metadata,
                                 const usp_named_tensor *tensors, size_t count, usp_error *err);

typedef struct usp_safetensors {
    const char *path; /* borrowed */
    json_t *header, *metadata;
    uint8_t *data;
    size_t size;
} usp_safetensors;

/* Reads and checks the whole file. Clear `out` whether this succeeds or not. */
usp_status usp_safetensors_read(const char *path, usp_safetensors *out, usp_error *err);
void usp_safetensors_clear(usp_safetensors *file);

/* A view of the tensor, which must fit `type`; a negative size there fits any. */
usp_status usp_safetensors_find(const usp_safetensors *file, const char *name,
                                const usp_tensor *type, usp_tensor *out, usp_error *err);

/* An entry of the metadata, or "". */
const char *usp_metadata_text(const json_t *metadata, const char *key);

#endif
