/* Python's values as the library takes them, and the reverse. arrays.c has the tensors. */
#include "python/native/native.h"

PyObject *bytes_or_error(usp_status st, usp_bytes *bytes, const usp_error *err)
{
    if (st != USP_OK)
        return raise_error(err);
    PyObject *result = PyBytes_FromStringAndSize(bytes->data, (Py_ssize_t)bytes->size);
    usp_bytes_free(bytes);
    return result;
}

const char **strings_of(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    char **strings = PyMem_Calloc((size_t)count + 1, sizeof *strings);
    if (!strings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; strings && i < count; i++) {
        if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(tuple, i), &strings[i], NULL) < 0) {
            PyMem_Free(strings);
            return NULL;
        }
    }
    return (const char **)strings;
}

const char **read_inputs(PyObject *files, PyObject *settings, tokenizer *custom,
                         usp_options *options)
{
    usp_options_init(options, sizeof *options);
    if (custom) {
        options->tokens = USP_TOKENS_CUSTOM;
        options->tokenize = tokenizer_call;
        options->tokenize_context = custom;
    }
    const char **strings = strings_of(settings);
    usp_error err;
    bool set = strings != NULL;
    for (const char **at = strings; set && at[0] && at[1]; at += 2)
        set = usp_options_set(options, at[0], at[1], &err) == USP_OK;
    if (strings && !set)
        raise_error(&err);
    PyMem_Free((void *)strings);
    return set ? strings_of(files) : NULL;
}

void append_warning(void *context, const char *message)
{
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *text = PyBytes_FromString(message);
    if (!text || PyList_Append(context, text) < 0)
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(text);
    PyGILState_Release(gil);
}

PyObject *keyed_record(PyObject *name, int64_t number, const char *data, size_t size)
{
    PyObject *key = number < 0 ? Py_NewRef(name) : PyUnicode_FromFormat("%U:%ld", name, number);
    return key ? Py_BuildValue("Ny#", key, data, (Py_ssize_t)size) : NULL;
}

PyObject *progress_tuple(const usp_progress *p)
{
    return Py_BuildValue("llllllll", p->steps, p->sequences, p->tokens, p->skipped, p->replaced,
                         p->epoch, p->bytes_read, p->bytes_total);
}
