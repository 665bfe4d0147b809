#include "python/native/native.h"

/* Up to this many steps, assembling a batch is quicker than handing the GIL over and back. */
enum { SMALL_BATCH = 1 << 16 };

typedef struct pipeline_object {
    PyObject ob_base;
    gate gate; /* of a usp_pipeline */
    tokenizer tokenizer;
    PyObject *batch_class, *layout;
    PyObject *warnings;   /* a list of those not yet issued */
    PyObject *postponed;  /* a warning that became an exception after the stream had moved */
    long long steps_left; /* negative for no limit */
    bool wide, small;
    bool begun; /* this process may take batches; otherwise _begin() decides */
    bool ended;
} pipeline_object;

static void free_pipeline(void *pipeline)
{
    usp_pipeline_free(pipeline);
}

static const gate_kind kind = { "the pipeline is not open in this process",
                                "the pipeline is closed", free_pipeline };

static PyObject *pipeline_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    pipeline_object *self = (pipeline_object *)PyType_GenericNew(type, args, keywords);
    if (!self)
        return NULL;
    self->gate.kind = &kind;
    self->warnings = PyList_New(0);
    if (!self->warnings)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static bool issue_warnings(pipeline_object *self)
{
    Py_ssize_t count = PyList_GET_SIZE(self->warnings);
    if (!count)
        return true;
    PyObject *warnings = PyList_GetSlice(self->warnings, 0, count);
    if (!warnings || PyList_SetSlice(self->warnings, 0, count, NULL) < 0) {
        Py_XDECREF(warnings);
        return false;
    }
    PyObject *errors = PyImport_ImportModule("unspool._errors");
    PyObject *result = errors ? PyObject_CallMethod(errors, "warn", "O", warnings) : NULL;
    bool issued = result != NULL;
    Py_XDECREF(result);
    Py_XDECREF(errors);
    Py_DECREF(warnings);
    return issued;
}

/* Leaves the gate after a call that returned `st`. Returns None, or raises. */
static PyObject *finish(pipeline_object *self, usp_status st, const usp_error *err)
{
    PyObject *failure = self->tokenizer.failure;
    self->tokenizer.failure = NULL;
    gate_leave(&self->gate);
    if (failure)
        return exception_raise(failure);
    if (!issue_warnings(self))
        return NULL;
    if (st == USP_OK)
        Py_RETURN_NONE;
    if (st == USP_ECANCELLED && self->gate.closed)
        return raise_status(st, kind.closed);
    return tokenizer_raise(&self->tokenizer, err);
}

/* As finish(), after a call that moved the stream: raising would hide that from the caller. */
static PyObject *finish_move(pipeline_object *self, usp_status st, const usp_error *err)
{
    if (st != USP_OK)
        return finish(self, st, err);
    gate_leave(&self->gate);
    if (!issue_warnings(self))
        Py_XSETREF(self->postponed, exception_take());
    Py_RETURN_NONE;
}

static bool add_states(usp_pipeline *pipeline, PyObject *states)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(states); i++) {
        const char *name;
        PyObject *array;
        usp_tensor initial;
        usp_error err;
        if (!PyArg_Parse(PyTuple_GET_ITEM(states, i), "(sO)", &name, &array) ||
            !tensor_of(array, &initial))
            return false;
        if (usp_pipeline_add_state(pipeline, name, &initial, &err) != USP_OK) {
            raise_error(&err);
            return false;
        }
    }
    return true;
}

static PyObject *pipeline_open(PyObject *object, PyObject *args)
{
    pipeline_object *self = (pipeline_object *)object;
    PyObject *files, *settings, *states, *batch_class, *layout;
    int wide, custom;
    if (!PyArg_ParseTuple(args, "O!O!O!OOpp", &PyTuple_Type, &files, &PyTuple_Type, &settings,
                          &PyTuple_Type, &states, &batch_class, &layout, &wide, &custom) ||
        !batch_check_type(batch_class))
        return NULL;
    if (self->gate.generation == generation)
        return raise_status(USP_ESTATE, "the pipeline was opened already");

    usp_options options;
    self->tokenizer.owner = custom ? object : NULL;
    const char **paths = read_inputs(files, settings, custom ? &self->tokenizer : NULL, &options);
    if (!paths)
        return NULL;
    options.warn = append_warning;
    options.warn_context = self->warnings;
    usp_pipeline *pipeline;
    usp_error err;
    size_t count = (size_t)PyTuple_GET_SIZE(files);
    PyThreadState *thread = gil_release();
    usp_status st = usp_pipeline_open(paths, count, &options, &pipeline, &err);
    gil_acquire(thread);
    PyMem_Free((void *)paths);
    if (st != USP_OK)
        return raise_error(&err);
    if (!add_states(pipeline, states)) {
        usp_pipeline_free(pipeline);
        return NULL;
    }

    const usp_saver_options *shape = usp_pipeline_layout(pipeline);
    gate_open(&self->gate, pipeline);
    self->small = shape->batch_size * shape->num_unroll <= SMALL_BATCH && !shape->state_count;
    self->wide = wide && shape->sequences[0].dtype == USP_INT32;
    self->begun = self->ended = false;
    Py_XSETREF(self->batch_class, Py_NewRef(batch_class));
    Py_XSETREF(self->layout, Py_NewRef(layout));
    return issue_warnings(self) ? Py_NewRef(Py_None) : NULL;
}

/* Inside the gate. */
static usp_status try_next(pipeline_object *self, usp_batch **out, usp_error *err)
{
    if (!self->steps_left)
        return USP_END;
    usp_status st = self->small ? usp_pipeline_next(self->gate.handle, 0, out, err) : USP_ETIMEOUT;
    if (st == USP_ETIMEOUT) {
        PyThreadState *thread = gil_release();
        st = usp_pipeline_next(self->gate.handle, SLICE_MS, out, err);
        gil_acquire(thread);
    }
    if (st == USP_OK && self->steps_left > 0)
        self->steps_left--;
    return st;
}

static bool begin(pipeline_object *self)
{
    if (self->gate.closed || (self->begun && self->gate.generation == generation))
        return true;
    PyObject *result = PyObject_CallMethod((PyObject *)self, "_begin", NULL);
    Py_XDECREF(result);
    return result != NULL;
}

/* Signal handlers run outside the gate, so that they may save a checkpoint. */
static bool fill(pipeline_object *self, batch_object *batch)
{
    for (;;) {
        if (!gate_enter(&self->gate))
            return false;
        usp_error err;
        usp_status st = self->begun ? try_next(self, &batch->batch, &err) : USP_ETIMEOUT;
        if (st == USP_OK) {
            Py_DECREF(finish_move(self, st, &err));
            return true;
        }
        self->ended |= st == USP_END;
        PyObject *result = finish(self, st == USP_END || st == USP_ETIMEOUT ? USP_OK : st, &err);
        Py_XDECREF(result);
        if (!result || st == USP_END || PyErr_CheckSignals() < 0 || !begin(self))
            return false;
    }
}

static PyObject *pipeline_next(PyObject *object)
{
    pipeline_object *self = (pipeline_object *)object;
    if (self->postponed) {
        PyObject *exception = self->postponed;
        self->postponed = NULL;
        return exception_raise(exception);
    }
    /* A loop in C, such as list(pipeline), would not look for signals otherwise. */
    if (PyErr_CheckSignals() < 0 || !begin(self))
        return NULL;
    if (!self->batch_class)
        return raise_status(USP_ECANCELLED, kind.closed);
    batch_object *batch = batch_new(self->batch_class, self->layout, self->wide);
    if (batch && !fill(self, batch))
        Py_CLEAR(batch);
    return (PyObject *)batch;
}

static PyObject *pipeline_checkpoint(PyObject *object, PyObject *unused)
{
    (void)unused;
    pipeline_object *self = (pipeline_object *)object;
    if (!gate_enter(&self->gate))
        return NULL;
    usp_bytes bytes;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_pipeline_checkpoint(self->gate.handle, &bytes, &err);
    gil_acquire(thread);
    long long steps = usp_pipeline_progress(self->gate.handle)->steps;
    PyObject *result = finish(self, st, &err);
    if (result)
        Py_SETREF(result, Py_BuildValue("Ly#", steps, bytes.data, (Py_ssize_t)bytes.size));
    usp_bytes_free(&bytes);
    return result;
}

static PyObject *with_path(pipeline_object *self, PyObject *args,
                           usp_status (*call)(usp_pipeline *, const char *, usp_error *))
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path) || !gate_enter(&self->gate))
        return NULL;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = call(self->gate.handle, path, &err);
    gil_acquire(thread);
    return (call == usp_pipeline_load ? finish_move : finish)(self, st, &err);
}

static PyObject *pipeline_save(PyObject *object, PyObject *args)
{
    return with_path((pipeline_object *)object, args, usp_pipeline_save);
}

static PyObject *pipeline_load(PyObject *object, PyObject *args)
{
    return with_path((pipeline_object *)object, args, usp_pipeline_load);
}

static PyObject *pipeline_restore(PyObject *object, PyObject *args)
{
    pipeline_object *self = (pipeline_object *)object;
    const char *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &data, &size) || !gate_enter(&self->gate))
        return NULL;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_pipeline_restore(self->gate.handle, data, (size_t)size, &err);
    gil_acquire(thread);
    return finish_move(self, st, &err);
}

static PyObject *pipeline_progress(PyObject *object, PyObject *unused)
{
    (void)unused;
    pipeline_object *self = (pipeline_object *)object;
    if (!gate_enter(&self->gate))
        return NULL;
    const usp_progress p = *usp_pipeline_progress(self->gate.handle);
    gate_leave(&self->gate);
    return progress_tuple(&p);
}

static PyObject *pipeline_shape(PyObject *object, PyObject *unused)
{
    (void)unused;
    pipeline_object *self = (pipeline_object *)object;
    if (!gate_enter(&self->gate))
        return NULL;
    const usp_options o = *usp_pipeline_get_options(self->gate.handle);
    gate_leave(&self->gate);
    return Py_BuildValue("llllll", o.batch_size, o.batch_size / o.world, o.unroll, o.shards, o.rank,
                         o.world);
}

static PyObject *pipeline_vocabulary(PyObject *object, PyObject *unused)
{
    (void)unused;
    pipeline_object *self = (pipeline_object *)object;
    if (!gate_enter(&self->gate))
        return NULL;
    const usp_vocab *vocab = usp_pipeline_vocab(self->gate.handle);
    bool bytes = usp_pipeline_get_options(self->gate.handle)->tokens == USP_TOKENS_BPE;
    PyObject *list = vocab ? PyList_New(usp_vocab_size(vocab)) : Py_NewRef(Py_None);
    for (int32_t id = 0; list && vocab && id < usp_vocab_size(vocab); id++) {
        usp_string token = usp_vocab_token(vocab, id);
        PyObject *text = bytes ? PyBytes_FromStringAndSize(token.data, (Py_ssize_t)token.size)
                               : PyUnicode_FromStringAndSize(token.data, (Py_ssize_t)token.size);
        if (text)
            PyList_SET_ITEM(list, id, text);
        else
            Py_CLEAR(list);
    }
    gate_leave(&self->gate);
    return list;
}

/* Never waits for another thread: whoever is inside frees the pipeline on the way out. */
static PyObject *pipeline_close(PyObject *object, PyObject *unused)
{
    (void)unused;
    pipeline_object *self = (pipeline_object *)object;
    self->gate.closed = true;
    if (self->gate.generation != generation || !self->gate.holder)
        gate_free_handle(&self->gate);
    else if (self->gate.handle)
        usp_pipeline_cancel(self->gate.handle);
    Py_RETURN_NONE;
}

static void pipeline_dealloc(PyObject *object)
{
    pipeline_object *self = (pipeline_object *)object;
    gate_free_handle(&self->gate);
    Py_XDECREF(self->batch_class);
    Py_XDECREF(self->layout);
    Py_XDECREF(self->warnings);
    Py_XDECREF(self->postponed);
    Py_XDECREF(self->tokenizer.result);
    Py_XDECREF(self->tokenizer.failure);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef methods[] = {
    { "_open", pipeline_open, METH_VARARGS, NULL },
    { "_checkpoint", pipeline_checkpoint, METH_NOARGS, NULL },
    { "_save", pipeline_save, METH_VARARGS, NULL },
    { "_load", pipeline_load, METH_VARARGS, NULL },
    { "_restore", pipeline_restore, METH_VARARGS, NULL },
    { "_progress", pipeline_progress, METH_NOARGS, NULL },
    { "_shape", pipeline_shape, METH_NOARGS, NULL },
    { "_vocabulary", pipeline_vocabulary, METH_NOARGS, NULL },
    { "_close", pipeline_close, METH_NOARGS, NULL },
    { 0 },
};

static PyMemberDef members[] = {
    { "_begun", T_BOOL, offsetof(pipeline_object, begun), 0, NULL },
    { "_ended", T_BOOL, offsetof(pipeline_object, ended), 0, NULL },
    { "_steps_left", T_LONGLONG, offsetof(pipeline_object, steps_left), 0, NULL },
    { "closed", T_BOOL, offsetof(pipeline_object, gate.closed), READONLY,
      "Whether close() was called." },
    { 0 },
};

PyTypeObject pipeline_type = {
    .ob_base = { PyObject_HEAD_INIT(NULL) 0 },
    .tp_name = "unspool._native.Pipeline",
    .tp_basicsize = sizeof(pipeline_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = pipeline_new,
    .tp_dealloc = pipeline_dealloc,
    .tp_iternext = pipeline_next,
    .tp_methods = methods,
    .tp_members = members,
};
