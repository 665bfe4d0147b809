/* Errors, timeouts and tensors: what every other header builds on.
 *
 * These hold for the whole library unless an entry says otherwise:
 * - Arguments come in one order: the handle, the inputs, a timeout, the results, and `err`. A
 *   callback gets its context first.
 * - A call that can fail returns a usp_status and describes the failure in `err`, which may be
 *   NULL and means nothing after USP_OK. Any such call may give USP_ENOMEM. The library never
 *   prints, exits or aborts.
 * - A message may name an option by the command's flag: --batch-size for `batch_size`, --state for
 *   `state` and -o for `output`. Branch on the status, since the words may change.
 * - Other pointers must not be NULL, and are borrowed for the length of the call.
 * - _new, _open and _load make a handle, which is NULL after a failure. Its _free function accepts
 *   NULL, and no other thread may be using the handle. So too with a usp_bytes that you get.
 * - A struct of options or callbacks starts with `size`, which lets a later release add fields.
 *   Start it with its _init function or _DEFAULTS macro if it has one, and otherwise as
 *   { .size = sizeof x }, where 0 stands for the fields of release 0.1. If you copy one that the
 *   library gave, set its `size`.
 * - A later release may add values to an enum, usp_status too, and fields to a struct that only the
 *   library allocates and that is in no array. docs/compatibility.md says what never changes. */
#ifndef UNSPOOL_BASE_H
#define UNSPOOL_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define USP_API extern "C" __attribute__((visibility("default")))
#define USP_LITERAL(type, ...) (type{ __VA_ARGS__ })
#else
#define USP_API __attribute__((visibility("default")))
#define USP_LITERAL(type, ...) ((type){ __VA_ARGS__ })
#endif

typedef enum usp_status {
    USP_OK = 0,
    USP_END,        /* the input has ended, and all of it was delivered */
    USP_ETIMEOUT,   /* the time ran out; nothing was lost and the call may be repeated */
    USP_ECANCELLED, /* the object was closed or cancelled */
    USP_EINVAL,     /* a wrong argument or option */
    USP_ESTATE,     /* calls in the wrong order, or another run has the file or directory */
    USP_ENOMEM,     /* out of memory or threads */
    USP_ENOTFOUND,  /* no such file */
    USP_EIO,        /* any other failure to read or write */
    USP_EDATA,      /* a damaged file */
    USP_ERECORD,    /* a bad record in a file that is otherwise sound */
    USP_EMISMATCH,  /* files or options differ from those of a saved state */
} usp_status;

typedef struct usp_error {
    usp_status status;
    char message[1024]; /* one line of UTF-8, safe for a terminal: "file:place: cause" */
} usp_error;

/* Timeouts are in milliseconds. 0 never waits, and a negative one waits without end. */
#define USP_FOREVER INT64_C(-1)

/* The version of these headers, as 10000 * major + 100 * minor + patch. */
#define USP_VERSION_NUMBER 100

/* The version of the library that is loaded, such as "0.1.0". Static storage. */
USP_API const char *usp_version(void);

/* Fills `err`, if not NULL, and returns `status`: how your callbacks report a failure. The
 * arguments may point into `err`. A message that is too long loses its middle. */
USP_API usp_status usp_error_set(usp_error *err, usp_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Copies text so that a terminal shows it and does not obey it: control characters, direction
 * overrides and invalid UTF-8 become \n, \r, \t, \xNN or \uNNNN. As with snprintf, the result is
 * terminated and cut to `capacity`, and its full length, at most 4 * size, is returned. */
USP_API size_t usp_escape(const char *text, size_t size, char *out, size_t capacity);

/* Bytes that the library allocated for you. Freeing also clears the struct. */
typedef struct usp_bytes {
    void *data;
    size_t size;
} usp_bytes;

USP_API void usp_bytes_free(usp_bytes *bytes);

/* One of many sequences that share an array: its steps, and a number such as its line. */
typedef struct usp_span {
    uint32_t start;
    uint32_t length;
    uint64_t number;
} usp_span;

typedef enum usp_dtype {
    USP_FLOAT32 = 1,
    USP_FLOAT64,
    USP_INT8,
    USP_UINT8,
    USP_INT16,
    USP_INT32,
    USP_INT64,
    USP_BOOL,   /* one byte, 0 or 1 */
    USP_STRING, /* usp_string */
} usp_dtype;

/* Any bytes. Those in a tensor that the library made are also followed by a NUL. */
typedef struct usp_string {
    const char *data;
    size_t size;
} usp_string;

#define USP_MAX_RANK 8

/* As a declared size: it may differ from one tensor to the next. */
#define USP_ANY INT64_C(-1)

/* A dense array in row-major order. To pass your own memory, fill the first four fields and leave
 * `owner` NULL:
 *
 *     usp_tensor x = { .dtype = USP_FLOAT32, .rank = 2, .shape = { 3, 4 }, .data = values };
 */
typedef struct usp_tensor {
    usp_dtype dtype;
    int rank;
    int64_t shape[USP_MAX_RANK];
    void *data;
    void *owner; /* private */
} usp_tensor;

/* Bytes per element and a name such as "int32"; 0 and "invalid" for what is not a dtype. */
USP_API size_t usp_dtype_size(usp_dtype dtype);
USP_API const char *usp_dtype_name(usp_dtype dtype);

/* The number of elements. */
USP_API size_t usp_tensor_count(const usp_tensor *tensor);

/* Make a tensor of zeros or empty strings, or a deep copy.
 * Ownership: `out` is yours until usp_tensor_free(); it is left empty on failure.
 * Errors:    USP_EINVAL for a wrong dtype, rank or size; USP_ENOMEM. */
USP_API usp_status usp_tensor_new(usp_dtype dtype, int rank, const int64_t *shape, usp_tensor *out,
                                  usp_error *err);
USP_API usp_status usp_tensor_copy(const usp_tensor *tensor, usp_tensor *out, usp_error *err);

/* Frees what the library allocated, never your own memory, and clears the struct. */
USP_API void usp_tensor_free(usp_tensor *tensor);

#endif
