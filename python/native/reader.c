/* The library's reader is safe for any number of threads, so it needs no gate. */
#include "python/native/native.h"

typedef struct reader_object {
    PyObject ob_base;
    usp_reader *reader;
    unsigned long generation;
    usp_record_list spare; /* the memory of the last read, unless a thread has borrowed it */
} reader_object;

static PyObject *reader_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = { "",
                             "",
                             "",
                             "",
                             "skip_header",
                             "encoding",
                             "record_bytes",
                             "header_bytes",
                             "footer_bytes",
                             "hop_bytes",
                             NULL };
    usp_reader_options options = { 0 };
    PyObject *files;
    int kind, compression;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!iil|$lzllll", names, &PyTuple_Type, &files,
                                     &kind, &compression, &options.max_record,
                                     &options.skip_header_lines, &options.encoding,
                                     &options.record_bytes, &options.header_bytes,
                                     &options.footer_bytes, &options.hop_bytes))
        return NULL;
    options.kind = (usp_reader_kind)kind;
    options.compression = (usp_compression)compression;
    const char **paths = strings_of(files);
    reader_object *self = paths ? (reader_object *)type->tp_alloc(type, 0) : NULL;
    if (self) {
        usp_error err;
        self->generation = generation;
        if (usp_reader_open(paths, (size_t)PyTuple_GET_SIZE(files), &options, &self->reader,
                            &err) != USP_OK) {
            Py_CLEAR(self);
            raise_error(&err);
        }
    }
    PyMem_Free((void *)paths);
    return (PyObject *)self;
}

static void reader_dealloc(PyObject *object)
{
    reader_object *self = (reader_object *)object;
    if (self->generation == generation)
        usp_reader_free(self->reader);
    usp_record_list_free(&self->spare);
    Py_TYPE(object)->tp_free(object);
}

static usp_reader *reader_of(PyObject *object)
{
    const reader_object *self = (reader_object *)object;
    if (self->generation == generation)
        return self->reader;
    raise_status(USP_ESTATE, "a reader cannot be used after a fork; make it in this process");
    return NULL;
}

static PyObject *records_of(const usp_record_list *list)
{
    PyObject *name = PyUnicode_DecodeFSDefault(list->name);
    PyObject *records = name ? PyList_New((Py_ssize_t)list->count) : NULL;
    for (size_t i = 0; records && i < list->count; i++) {
        PyObject *record = keyed_record(name, usp_record_list_place(list, i), list->values[i].data,
                                        list->values[i].size);
        if (record)
            PyList_SET_ITEM(records, (Py_ssize_t)i, record);
        else
            Py_CLEAR(records);
    }
    Py_XDECREF(name);
    return records;
}

/* A list of (key, value), which is empty at the end. */
static PyObject *reader_read(PyObject *object, PyObject *args)
{
    reader_object *self = (reader_object *)object;
    usp_reader *reader = reader_of(object);
    Py_ssize_t most;
    if (!reader || !PyArg_ParseTuple(args, "n", &most))
        return NULL;
    usp_record_list list = self->spare;
    self->spare = (usp_record_list){ 0 };
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_reader_read_up_to(reader, (size_t)most, USP_FOREVER, &list, &err);
    gil_acquire(thread);
    PyObject *records = st == USP_OK    ? records_of(&list)
                        : st == USP_END ? PyList_New(0)
                                        : raise_error(&err);
    usp_record_list_free(&self->spare);
    self->spare = list;
    return records;
}

static PyObject *reader_counts(PyObject *object, PyObject *unused)
{
    (void)unused;
    const usp_reader *reader = reader_of(object);
    return reader ? Py_BuildValue("ll", usp_reader_num_records_produced(reader),
                                  usp_reader_num_work_units_completed(reader))
                  : NULL;
}

static PyObject *reader_serialize(PyObject *object, PyObject *unused)
{
    (void)unused;
    usp_reader *reader = reader_of(object);
    if (!reader)
        return NULL;
    usp_bytes bytes;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_reader_serialize_state(reader, &bytes, &err);
    gil_acquire(thread);
    return bytes_or_error(st, &bytes, &err);
}

static PyObject *reader_restore(PyObject *object, PyObject *args)
{
    usp_reader *reader = reader_of(object);
    const char *data;
    Py_ssize_t size;
    if (!reader || !PyArg_ParseTuple(args, "y#", &data, &size))
        return NULL;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_reader_restore_state(reader, data, (size_t)size, &err);
    gil_acquire(thread);
    return st == USP_OK ? Py_NewRef(Py_None) : raise_error(&err);
}

static PyObject *reader_cancel(PyObject *object, PyObject *unused)
{
    (void)unused;
    const reader_object *self = (reader_object *)object;
    if (self->generation == generation)
        usp_reader_cancel(self->reader);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    { "read", reader_read, METH_VARARGS, NULL },
    { "counts", reader_counts, METH_NOARGS, NULL },
    { "serialize", reader_serialize, METH_NOARGS, NULL },
    { "restore", reader_restore, METH_VARARGS, NULL },
    { "cancel", reader_cancel, METH_NOARGS, NULL },
    { 0 },
};

PyTypeObject reader_type = {
    .ob_base = { PyObject_HEAD_INIT(NULL) 0 },
    .tp_name = "unspool._native.Reader",
    .tp_basicsize = sizeof(reader_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = reader_new,
    .tp_dealloc = reader_dealloc,
    .tp_methods = methods,
};
