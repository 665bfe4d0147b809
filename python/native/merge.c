#include "python/native/native.h"

PyObject *merge_checkpoints(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *tuple;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &tuple))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(tuple);
    usp_bytes *parts = PyMem_Calloc((size_t)count, sizeof *parts);
    if (!parts)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        char *data;
        Py_ssize_t size;
        if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(tuple, i), &data, &size) < 0) {
            PyMem_Free(parts);
            return NULL;
        }
        parts[i] = (usp_bytes){ data, (size_t)size };
    }
    usp_bytes merged;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_checkpoint_merge(parts, (size_t)count, &merged, &err);
    gil_acquire(thread);
    PyMem_Free(parts);
    return bytes_or_error(st, &merged, &err);
}

PyObject *merge_files(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *tuple;
    const char *output;
    if (!PyArg_ParseTuple(args, "O!y", &PyTuple_Type, &tuple, &output))
        return NULL;
    const char **paths = strings_of(tuple);
    if (!paths)
        return NULL;
    size_t count = (size_t)PyTuple_GET_SIZE(tuple);
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_checkpoint_merge_files(paths, count, output, &err);
    gil_acquire(thread);
    PyMem_Free((void *)paths);
    return st == USP_OK ? Py_NewRef(Py_None) : raise_error(&err);
}
