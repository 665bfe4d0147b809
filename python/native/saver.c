/* The library's saver is safe for any number of threads, so it needs no gate. No call here looks
 * for signals: the Python side waits in slices where they matter. */
#include "python/native/native.h"

typedef struct saver_object {
    PyObject ob_base;
    usp_saver *saver;
    unsigned long generation;
    PyObject *batch_class, *layout;
} saver_object;

/* Each item is (name, an array with the dtype and shape, the fill). */
static bool describe_fields(PyObject *items, usp_field *out)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); i++) {
        PyObject *example, *fill;
        usp_tensor shape, value;
        if (!PyArg_Parse(PyTuple_GET_ITEM(items, i), "(sOO)", &out[i].name, &example, &fill) ||
            !tensor_of(example, &shape) || !tensor_of(fill, &value))
            return false;
        out[i].dtype = shape.dtype;
        out[i].rank = shape.rank;
        memcpy(out[i].shape, shape.shape, sizeof shape.shape);
        out[i].fill = value.data;
    }
    return true;
}

static PyObject *saver_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    usp_saver_options options = { .size = sizeof options };
    PyObject *sequences, *context, *states, *batch_class, *layout;
    int pack;
    if (!PyArg_ParseTuple(args, "lllpO!O!O!OO", &options.batch_size, &options.num_unroll,
                          &options.capacity, &pack, &PyTuple_Type, &sequences, &PyTuple_Type,
                          &context, &PyTuple_Type, &states, &batch_class, &layout) ||
        !batch_check_type(batch_class))
        return NULL;
    options.pack = pack;
    options.sequence_count = (size_t)PyTuple_GET_SIZE(sequences);
    options.context_count = (size_t)PyTuple_GET_SIZE(context);
    options.state_count = (size_t)PyTuple_GET_SIZE(states);
    size_t states_at = options.sequence_count + options.context_count;
    usp_field *fields = PyMem_Calloc(states_at + options.state_count, sizeof *fields);
    if (!fields)
        return PyErr_NoMemory();
    options.sequences = fields;
    options.context = fields + options.sequence_count;
    options.states = fields + states_at;

    saver_object *self = NULL;
    if (describe_fields(sequences, fields) &&
        describe_fields(context, fields + options.sequence_count) &&
        describe_fields(states, fields + states_at))
        self = (saver_object *)type->tp_alloc(type, 0);
    if (self) {
        usp_error err;
        self->generation = generation;
        self->batch_class = Py_NewRef(batch_class);
        self->layout = Py_NewRef(layout);
        if (usp_saver_new(&options, &self->saver, &err) != USP_OK) {
            Py_CLEAR(self);
            raise_error(&err);
        }
    }
    PyMem_Free(fields);
    return (PyObject *)self;
}

static void saver_dealloc(PyObject *object)
{
    saver_object *self = (saver_object *)object;
    if (self->generation == generation)
        usp_saver_free(self->saver);
    Py_XDECREF(self->batch_class);
    Py_XDECREF(self->layout);
    Py_TYPE(object)->tp_free(object);
}

static usp_saver *saver_of(PyObject *object)
{
    const saver_object *self = (saver_object *)object;
    if (self->generation == generation)
        return self->saver;
    raise_status(USP_ESTATE, "a StateSaver cannot be used after a fork; make it in this process");
    return NULL;
}

/* `arrays` holds the sequences and then the context. Returns False if the time ran out. */
static PyObject *saver_insert(PyObject *object, PyObject *args)
{
    usp_saver *saver = saver_of(object);
    usp_sequence sequence = { 0 };
    PyObject *arrays;
    int64_t timeout_ms;
    if (!saver || !PyArg_ParseTuple(args, "yO!il", &sequence.key, &PyTuple_Type, &arrays,
                                    &sequence.epoch, &timeout_ms))
        return NULL;
    const usp_saver_options *options = usp_saver_get_options(saver);
    Py_ssize_t count = PyTuple_GET_SIZE(arrays), described = 0;
    if ((size_t)count != options->sequence_count + options->context_count)
        return raise_status(USP_EINVAL, "expected one array for each field");
    usp_tensor *tensors = PyMem_Calloc((size_t)count, sizeof *tensors);
    if (!tensors)
        return PyErr_NoMemory();
    while (described < count && tensor_of(PyTuple_GET_ITEM(arrays, described), &tensors[described]))
        described++;

    PyObject *result = NULL;
    if (described == count) {
        usp_error err;
        sequence.sequences = tensors;
        sequence.context = tensors + options->sequence_count;
        PyThreadState *thread = gil_release();
        usp_status st = usp_saver_insert(saver, &sequence, timeout_ms, &err);
        gil_acquire(thread);
        result =
            st == USP_OK || st == USP_ETIMEOUT ? PyBool_FromLong(st == USP_OK) : raise_error(&err);
    }
    PyMem_Free(tensors);
    return result;
}

/* Returns None if the time ran out. */
static PyObject *saver_next(PyObject *object, PyObject *args)
{
    const saver_object *self = (saver_object *)object;
    usp_saver *saver = saver_of(object);
    int64_t timeout_ms;
    if (!saver || !PyArg_ParseTuple(args, "l", &timeout_ms))
        return NULL;
    batch_object *batch = batch_new(self->batch_class, self->layout, false);
    if (!batch)
        return NULL;
    usp_error err;
    PyThreadState *thread = gil_release();
    usp_status st = usp_saver_next(saver, timeout_ms, &batch->batch, &err);
    gil_acquire(thread);
    if (st == USP_OK)
        return (PyObject *)batch;
    Py_DECREF(batch);
    if (st == USP_ETIMEOUT)
        Py_RETURN_NONE;
    if (st != USP_END)
        return raise_error(&err);
    PyErr_SetNone(PyExc_StopIteration);
    return NULL;
}

static PyObject *saver_close(PyObject *object, PyObject *unused)
{
    (void)unused;
    const saver_object *self = (saver_object *)object;
    if (self->generation == generation)
        usp_saver_close(self->saver);
    Py_RETURN_NONE;
}

static PyObject *saver_cancel(PyObject *object, PyObject *unused)
{
    (void)unused;
    const saver_object *self = (saver_object *)object;
    if (self->generation == generation)
        usp_saver_cancel(self->saver, NULL);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    { "insert", saver_insert, METH_VARARGS, NULL },
    { "next", saver_next, METH_VARARGS, NULL },
    { "close", saver_close, METH_NOARGS, NULL },
    { "cancel", saver_cancel, METH_NOARGS, NULL },
    { 0 },
};

PyTypeObject saver_type = {
    .ob_base = { PyObject_HEAD_INIT(NULL) 0 },
    .tp_name = "unspool._native.Saver",
    .tp_basicsize = sizeof(saver_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = saver_new,
    .tp_dealloc = saver_dealloc,
    .tp_methods = methods,
};
