/* A batch's fields. A view is made on each request and never kept, since it refers to the batch
 * and the collector cannot see through an array. */
#include "python/native/native.h"

bool batch_check_type(PyObject *type)
{
    if (PyType_Check(type) && PyType_IsSubtype((PyTypeObject *)type, &batch_type))
        return true;
    PyErr_SetString(PyExc_TypeError, "expected a class of batches");
    return false;
}

batch_object *batch_new(PyObject *type, PyObject *layout, bool wide)
{
    batch_object *self = (batch_object *)((PyTypeObject *)type)->tp_alloc((PyTypeObject *)type, 0);
    if (self) {
        self->layout = Py_NewRef(layout);
        self->generation = generation;
        self->wide = wide;
    }
    return self;
}

static PyObject *batch_of_fields(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = { "fields", NULL };
    PyObject *fields;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!", names, &PyDict_Type, &fields))
        return NULL;
    batch_object *self = batch_new((PyObject *)type, Py_None, false);
    if (self && !(self->fields = PyDict_Copy(fields)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void batch_dealloc(PyObject *object)
{
    batch_object *self = (batch_object *)object;
    if (self->generation == generation)
        usp_batch_release(self->batch);
    Py_XDECREF(self->fields);
    Py_XDECREF(self->layout);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *absent(const char *name)
{
    return PyErr_Format(PyExc_AttributeError, "this kind of batch has no '%s'", name);
}

static PyObject *kept(const batch_object *self, const char *name)
{
    return self->fields ? Py_XNewRef(PyDict_GetItemString(self->fields, name)) : NULL;
}

static PyObject *kept_or_absent(const batch_object *self, const char *name)
{
    PyObject *value = kept(self, name);
    return value ? value : absent(name);
}

static PyObject *keep(batch_object *self, const char *name, PyObject *value)
{
    if (value && !self->fields)
        self->fields = PyDict_New();
    if (value && (!self->fields || PyDict_SetItemString(self->fields, name, value) < 0))
        Py_CLEAR(value);
    return value;
}

static PyObject *tensor_view(PyObject *owner, const usp_tensor *tensor)
{
    return array_view(owner, tensor->dtype, tensor->rank, tensor->shape, tensor->data);
}

static PyObject *get_steps(PyObject *object, void *name)
{
    batch_object *self = (batch_object *)object;
    const usp_tensor *tensor = self->batch ? usp_batch_sequences(self->batch, name) : NULL;
    if (!tensor)
        return kept_or_absent(self, name);
    if (!self->wide)
        return tensor_view(object, tensor);

    PyObject *wide = kept(self, name);
    if (wide)
        return wide;
    wide = PyArray_SimpleNew(tensor->rank, (npy_intp *)tensor->shape, NPY_INT64);
    if (!wide)
        return NULL;
    const int32_t *restrict from = tensor->data;
    int64_t *restrict to = PyArray_DATA((PyArrayObject *)wide);
    for (size_t i = 0, count = usp_tensor_count(tensor); i < count; i++)
        to[i] = from[i];
    return keep(self, name, wide);
}

typedef struct number_field {
    const char *name;
    int rank;
    const int32_t *(*get)(const usp_batch *batch);
} number_field;

static PyObject *get_numbers(PyObject *object, void *closure)
{
    const batch_object *self = (batch_object *)object;
    const number_field *field = closure;
    const int32_t *data = self->batch ? field->get(self->batch) : NULL;
    if (!data)
        return kept_or_absent(self, field->name);
    const int64_t shape[] = { usp_batch_size(self->batch), usp_batch_num_unroll(self->batch) };
    return array_view(object, USP_INT32, field->rank, shape, data);
}

static bool may_lock(const batch_object *self)
{
    if (self->generation > torn_generation)
        return true;
    raise_status(USP_ESTATE, "this batch is from a process that forked while another thread was "
                             "reading; pickle it instead");
    return false;
}

static PyObject *get_keys(PyObject *object, void *name)
{
    batch_object *self = (batch_object *)object;
    bool next = strcmp(name, "next_key") == 0;
    PyObject *list = kept(self, name);
    if (list || !self->batch || (next && usp_batch_position(self->batch)))
        return list ? list : absent(name);
    if (!may_lock(self))
        return NULL;

    const usp_string *keys;
    usp_error err;
    if ((next ? usp_batch_next_key : usp_batch_key)(self->batch, &keys, &err) != USP_OK)
        return raise_error(&err);
    Py_ssize_t rows = usp_batch_size(self->batch);
    list = PyList_New(rows);
    for (Py_ssize_t row = 0; list && row < rows; row++) {
        PyObject *key =
            PyUnicode_DecodeFSDefaultAndSize(keys[row].data, (Py_ssize_t)keys[row].size);
        if (key)
            PyList_SET_ITEM(list, row, key);
        else
            Py_CLEAR(list);
    }
    return keep(self, name, list);
}

static PyObject *get_insertion_index(PyObject *object, void *name)
{
    batch_object *self = (batch_object *)object;
    if (!self->batch)
        return kept_or_absent(self, name);
    /* The library tells an idle row's key by this field, so it must not see the user's writes. */
    const int64_t rows = usp_batch_size(self->batch),
                  *data = usp_batch_insertion_index(self->batch);
    bool idle = false;
    for (int64_t row = 0; row < rows; row++)
        idle |= data[row] < 0;
    const usp_string *keys;
    usp_error err;
    if (idle && self->generation > torn_generation &&
        (usp_batch_key(self->batch, &keys, &err) != USP_OK ||
         (!usp_batch_position(self->batch) &&
          usp_batch_next_key(self->batch, &keys, &err) != USP_OK)))
        return raise_error(&err);
    return array_view(object, USP_INT64, 1, &rows, data);
}

static PyObject *get_step(PyObject *object, void *name)
{
    const batch_object *self = (batch_object *)object;
    return self->batch ? PyLong_FromLongLong(usp_batch_step(self->batch))
                       : kept_or_absent(self, name);
}

static PyObject *get_layout(PyObject *object, void *unused)
{
    (void)unused;
    return Py_NewRef(((batch_object *)object)->layout);
}

static PyObject *named_tensor(PyObject *object, PyObject *args)
{
    const batch_object *self = (batch_object *)object;
    const char *kind, *name;
    if (!PyArg_ParseTuple(args, "ss", &kind, &name))
        return NULL;
    if (self->batch && strcmp(kind, "sequences") == 0)
        return get_steps(object, (void *)name);
    const usp_tensor *tensor = !self->batch                  ? NULL
                               : strcmp(kind, "states") == 0 ? usp_batch_state(self->batch, name)
                                                             : usp_batch_context(self->batch, name);
    return tensor ? tensor_view(object, tensor) : absent(name);
}

static PyObject *save_state(PyObject *object, PyObject *args)
{
    const batch_object *self = (batch_object *)object;
    const char *name;
    PyObject *array;
    usp_tensor value;
    if (!PyArg_ParseTuple(args, "sO", &name, &array) || !tensor_of(array, &value))
        return NULL;
    if (!self->batch || self->generation != generation)
        return raise_status(USP_ESTATE, "a state can be saved only in the batch's own process");
    usp_error err;
    if (usp_batch_save_state(self->batch, name, &value, &err) != USP_OK)
        return raise_error(&err);
    Py_RETURN_NONE;
}

static number_field length = { "length", 1, usp_batch_length };
static number_field epoch = { "epoch", 1, usp_batch_epoch };
static number_field total_length = { "total_length", 1, usp_batch_total_length };
static number_field sequence = { "sequence", 1, usp_batch_sequence };
static number_field sequence_count = { "sequence_count", 1, usp_batch_sequence_count };
static number_field position = { "position", 2, usp_batch_position };

static PyGetSetDef fields[] = {
    { "step", get_step, NULL, "The number of batches before this one.", "step" },
    { "tokens", get_steps, NULL, "[rows, unroll], padded with 0.", "tokens" },
    { "targets", get_steps, NULL, "[rows, unroll]: each step's next token, or -100.", "targets" },
    { "key", get_keys, NULL, "Names each row's segment.", "key" },
    { "next_key", get_keys, NULL, "Names the segment after it.", "next_key" },
    { "insertion_index", get_insertion_index, NULL, "[rows]: the sequence's number, or -1.",
      "insertion_index" },
    { "length", get_numbers, NULL, "[rows]: the steps that are filled.", &length },
    { "epoch", get_numbers, NULL, "[rows]: the sequence's epoch, or -1.", &epoch },
    { "total_length", get_numbers, NULL, "[rows]: the steps in the sequence.", &total_length },
    { "sequence", get_numbers, NULL, "[rows]: the segment's number, from 0.", &sequence },
    { "sequence_count", get_numbers, NULL, "[rows]: the sequence's segments.", &sequence_count },
    { "position", get_numbers, NULL, "[rows, unroll]: the index in the sequence.", &position },
    { "_layout", get_layout, NULL, NULL, NULL },
    { 0 },
};

static PyMethodDef methods[] = {
    { "_tensor", named_tensor, METH_VARARGS, NULL },
    { "_save_state", save_state, METH_VARARGS, NULL },
    { 0 },
};

PyTypeObject batch_type = {
    .ob_base = { PyObject_HEAD_INIT(NULL) 0 },
    .tp_name = "unspool._native.Batch",
    .tp_basicsize = sizeof(batch_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = batch_of_fields,
    .tp_dealloc = batch_dealloc,
    .tp_getset = fields,
    .tp_methods = methods,
};
