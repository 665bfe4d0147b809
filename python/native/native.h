/* unspool._native: what has to be in C, for speed or to reach the library. The classes that users
 * see derive from these types, in python/unspool/.
 *
 * Everything here is called with the GIL held, which also guards every field. */
#ifndef UNSPOOL_PYTHON_NATIVE_H
#define UNSPOOL_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL unspool_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <unspool/unspool.h>

extern PyTypeObject batch_type, ingest_type, pipeline_type, reader_type, saver_type;

/* The longest wait between two looks for a signal. */
enum { SLICE_MS = 50 };

/* Raise the exception that unspool._errors makes of a failure, and return NULL. */
PyObject *raise_error(const usp_error *err);
PyObject *raise_status(usp_status status, const char *message);

/* Takes the exception that is being raised, and raises it again. Both pass the reference on. */
PyObject *exception_take(void);
PyObject *exception_raise(PyObject *exception);

/* Turns the library's bytes into Python's and frees them, or raises `err`. */
PyObject *bytes_or_error(usp_status st, usp_bytes *bytes, const usp_error *err);

/* The strings in a tuple of bytes, which must outlive them. Yours until PyMem_Free(). */
const char **strings_of(PyObject *tuple);

/* A usp_options `warn` that takes the GIL itself, and appends bytes to the list `context`. */
void append_warning(void *context, const char *message);

/* ("name:number", bytes), with the name alone for a negative number. */
PyObject *keyed_record(PyObject *name, int64_t number, const char *data, size_t size);

PyObject *progress_tuple(const usp_progress *progress);

/* Counts forks. A child has none of the threads of an object from an earlier generation, and its
 * locks may be held, so it neither uses nor frees one. */
extern unsigned long generation;
/* The last generation that was forked while another thread was inside the library. */
extern unsigned long torn_generation;

PyThreadState *gil_release(void);
void gil_acquire(PyThreadState *thread);

/* A view of `data` that keeps `owner` alive. */
PyObject *array_view(PyObject *owner, usp_dtype dtype, int rank, const int64_t *shape,
                     const void *data);
/* Describes a C-contiguous array, without copying it. */
bool tensor_of(PyObject *array, usp_tensor *out);

typedef struct gate_kind {
    const char *forked, *closed; /* why it cannot be entered */
    void (*free)(void *handle);
} gate_kind;

/* Lets threads use one object of the library in turn, without holding the GIL while they wait. */
typedef struct gate {
    const gate_kind *kind;
    void *handle; /* used only inside, except to cancel it */
    unsigned long generation;
    bool closed;                     /* whoever leaves next frees the handle */
    pthread_mutex_t turnstile, lock; /* the first keeps a thread that leaves from pushing back in */
    unsigned long holder;            /* or 0 */
    int waiting;
} gate;

/* Takes the handle, and forgets any that came through a fork. */
void gate_open(gate *gate, void *handle);
void gate_free_handle(gate *gate);

/* Both fail for a signal, or if this thread is inside already. The second also fails after a fork
 * or a close. */
bool gate_lock(gate *gate);
bool gate_enter(gate *gate);
void gate_leave(gate *gate);

/* The context of tokenizer_call(), which is a usp_tokenize_texts and takes the GIL itself. */
typedef struct tokenizer {
    PyObject *owner;   /* borrowed; NULL if there is no tokenizer */
    PyObject *result;  /* the arrays that the library is reading */
    PyObject *failure; /* an exception for the pipeline's caller */
} tokenizer;

usp_status tokenizer_call(void *context, const usp_string *texts, size_t count, const int32_t **ids,
                          const size_t **lengths, usp_error *err);
/* Raises `err`, and if it is a bad record, with the tokenizer's exception as its cause. */
PyObject *tokenizer_raise(const tokenizer *self, const usp_error *err);

/* Fills `options` from `settings`, which is name, value, name, value... and must outlive them. They
 * get `custom` as their tokenizer unless that is NULL. Returns strings_of(files). */
const char **read_inputs(PyObject *files, PyObject *settings, tokenizer *custom,
                         usp_options *options);

PyObject *check_files(PyObject *module, PyObject *args);
PyObject *export_files(PyObject *module, PyObject *args);
PyObject *merge_checkpoints(PyObject *module, PyObject *args);
PyObject *merge_files(PyObject *module, PyObject *args);

/* An instance of `type`, to be filled before the library is asked, so that no batch is lost for
 * want of memory. `layout` is what its _layout will be. */
typedef struct batch_object {
    PyObject ob_base;
    usp_batch *batch; /* NULL if it is made of `fields` alone */
    PyObject *fields; /* a dict of those that own their memory, or NULL */
    PyObject *layout;
    unsigned long generation;
    bool wide; /* tokens and targets are int64 */
} batch_object;

batch_object *batch_new(PyObject *type, PyObject *layout, bool wide);
bool batch_check_type(PyObject *type);

#endif
