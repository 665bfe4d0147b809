#include "python/native/native.h"

#include "ingest/front_end.h"

/* A take gathers the records of many small files, but not without limit. */
enum { ENOUGH_BYTES = 16 << 20 };

typedef struct ingest_object {
    PyObject ob_base;
    gate gate;          /* of a usp_ingest */
    PyObject *warnings; /* the caller's list, which it empties */
} ingest_object;

static void free_ingest(void *ingest)
{
    usp_ingest_free(ingest);
}

static const gate_kind kind = { "an Ingest cannot be used after a fork; make it in this process",
                                "the job is closed", free_ingest };

static PyObject *ingest_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    usp_ingest_options own = { .size = sizeof own };
    PyObject *files, *settings, *state, *warnings;
    Py_ssize_t size;
    int follow, hold_back, reread;
    if (!PyArg_ParseTuple(args, "O!O!zOz#pppO!", &PyTuple_Type, &files, &PyTuple_Type, &settings,
                          &own.reader, &state, &own.resume.data, &size, &follow, &hold_back,
                          &reread, &PyList_Type, &warnings) ||
        (state != Py_None && !PyArg_Parse(state, "y", &own.state)))
        return NULL;
    own.resume.size = (size_t)size;
    own.follow = follow;
    own.hold_back = hold_back;
    own.reread = reread;

    usp_options text;
    const char **paths = read_inputs(files, settings, NULL, &text);
    text.warn = append_warning;
    text.warn_context = warnings;
    ingest_object *self = paths ? (ingest_object *)type->tp_alloc(type, 0) : NULL;
    if (self) {
        usp_error err;
        size_t count = (size_t)PyTuple_GET_SIZE(files);
        usp_ingest *ingest;
        self->warnings = Py_NewRef(warnings);
        PyThreadState *thread = gil_release();
        usp_status st = usp_ingest_open(paths, count, &text, &own, &ingest, &err);
        gil_acquire(thread);
        self->gate.kind = &kind;
        gate_open(&self->gate, ingest);
        if (st != USP_OK) {
            Py_CLEAR(self);
            raise_error(&err);
        }
    }
    PyMem_Free((void *)paths);
    return (PyObject *)self;
}

static void ingest_dealloc(PyObject *object)
{
    ingest_object *self = (ingest_object *)object;
    gate_free_handle(&self->gate);
    Py_XDECREF(self->warnings);
    Py_TYPE(object)->tp_free(object);
}

static bool add_records(PyObject *list, const usp_ingest_chunk *chunk, size_t *bytes)
{
    PyObject *path = PyUnicode_DecodeFSDefault(chunk->path);
    bool ok = path != NULL;
    for (const usp_span *at = chunk->records; ok && at < chunk->records + chunk->count; at++) {
        int64_t number = at->number == USP_NO_NUMBER ? -1 : (int64_t)at->number;
        PyObject *record = keyed_record(path, number, chunk->data + at->start, at->length);
        ok = record && PyList_Append(list, record) == 0;
        Py_XDECREF(record);
        *bytes += at->length;
    }
    Py_XDECREF(path);
    return ok;
}

/* A list of (key, value), which is empty at the end; or None if nothing came in time. A failure
 * after some records waits for the next call, where the library repeats it. */
static PyObject *ingest_take(PyObject *object, PyObject *args)
{
    ingest_object *self = (ingest_object *)object;
    Py_ssize_t most;
    long timeout;
    if (!PyArg_ParseTuple(args, "nl", &most, &timeout) || !gate_enter(&self->gate))
        return NULL;
    PyObject *list = PyList_New(0);
    usp_error err;
    usp_status st = USP_OK;
    for (size_t bytes = 0;
         list && st == USP_OK && PyList_GET_SIZE(list) < most && bytes < ENOUGH_BYTES;) {
        usp_ingest_chunk chunk;
        Py_ssize_t count = PyList_GET_SIZE(list);
        PyThreadState *thread = gil_release();
        st = usp_ingest_next(self->gate.handle, (size_t)(most - count), count ? 0 : timeout, &chunk,
                             &err);
        gil_acquire(thread);
        if (st == USP_OK && !add_records(list, &chunk, &bytes)) {
            Py_CLEAR(list);
            self->gate.closed = true; /* so that records that nobody got cannot be committed */
        }
    }
    gate_leave(&self->gate);
    if (!list || PyList_GET_SIZE(list) || st == USP_END)
        return list;
    Py_DECREF(list);
    return st == USP_ETIMEOUT ? Py_NewRef(Py_None) : raise_error(&err);
}

static PyObject *ingest_commit(PyObject *object, PyObject *unused)
{
    (void)unused;
    ingest_object *self = (ingest_object *)object;
    if (!gate_enter(&self->gate))
        return NULL;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_ingest_commit(self->gate.handle, &err);
    gil_acquire(thread);
    gate_leave(&self->gate);
    return st == USP_OK ? Py_NewRef(Py_None) : raise_error(&err);
}

static PyObject *ingest_state(PyObject *object, PyObject *unused)
{
    (void)unused;
    ingest_object *self = (ingest_object *)object;
    if (!gate_enter(&self->gate))
        return NULL;
    usp_bytes bytes;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_ingest_state(self->gate.handle, &bytes, &err);
    gil_acquire(thread);
    gate_leave(&self->gate);
    return bytes_or_error(st, &bytes, &err);
}

static PyObject *ingest_totals(PyObject *object, PyObject *unused)
{
    (void)unused;
    ingest_object *self = (ingest_object *)object;
    if (!gate_enter(&self->gate))
        return NULL;
    usp_ingest_totals t = *usp_ingest_progress(self->gate.handle);
    gate_leave(&self->gate);
    return Py_BuildValue("lllllll", t.records, t.skipped, t.replaced, t.amended, t.held,
                         t.bytes_read, t.bytes_total);
}

static PyObject *ingest_close(PyObject *object, PyObject *unused)
{
    (void)unused;
    ingest_object *self = (ingest_object *)object;
    if (self->gate.generation != generation)
        Py_RETURN_NONE;
    self->gate.closed = true;
    if (self->gate.handle)
        usp_ingest_cancel(self->gate.handle);
    if (!gate_lock(&self->gate))
        return NULL;
    gate_leave(&self->gate);
    Py_RETURN_NONE;
}

static PyObject *ingest_takes(PyObject *unused, PyObject *name)
{
    (void)unused;
    const char *text = PyUnicode_AsUTF8(name);
    return text ? PyBool_FromLong(usp_ingest_takes(text)) : NULL;
}

static PyMethodDef methods[] = {
    { "take", ingest_take, METH_VARARGS, NULL },
    { "commit", ingest_commit, METH_NOARGS, NULL },
    { "state", ingest_state, METH_NOARGS, NULL },
    { "totals", ingest_totals, METH_NOARGS, NULL },
    { "close", ingest_close, METH_NOARGS, NULL },
    { "takes", ingest_takes, METH_O | METH_STATIC, NULL },
    { 0 },
};

PyTypeObject ingest_type = {
    .ob_base = { PyObject_HEAD_INIT(NULL) 0 },
    .tp_name = "unspool._native.Ingest",
    .tp_basicsize = sizeof(ingest_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = ingest_new,
    .tp_dealloc = ingest_dealloc,
    .tp_methods = methods,
};
