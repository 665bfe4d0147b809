/* Passes the library's texts to the pipeline's _tokenizer. It is looked up on each call, since the
 * collector must see the reference: a user's tokenizer may well refer to the pipeline. */
#include "python/native/native.h"

static PyObject *list_of(const usp_string *texts, size_t count)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *text = PyUnicode_FromStringAndSize(texts[i].data, (Py_ssize_t)texts[i].size);
        if (text)
            PyList_SET_ITEM(list, (Py_ssize_t)i, text);
        else
            Py_CLEAR(list);
    }
    return list;
}

static bool point_at(PyObject *result, const int32_t **ids, const size_t **lengths)
{
    PyObject *first, *second;
    usp_tensor all, counts;
    if (!PyArg_Parse(result, "(OO)", &first, &second) || !tensor_of(first, &all) ||
        !tensor_of(second, &counts))
        return false;
    *ids = all.data;
    *lengths = counts.data;
    return true;
}

usp_status tokenizer_call(void *context, const usp_string *texts, size_t count, const int32_t **ids,
                          const size_t **lengths, usp_error *err)
{
    tokenizer *self = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *list = list_of(texts, count);
    Py_XSETREF(self->result,
               list ? PyObject_CallMethod(self->owner, "_tokenizer", "(O)", list) : NULL);
    Py_XDECREF(list);

    usp_status st = USP_OK;
    if (self->result && PyBytes_Check(self->result)) {
        st = usp_error_set(err, USP_ERECORD, "%s", PyBytes_AS_STRING(self->result));
    } else if (!self->result || !point_at(self->result, ids, lengths)) {
        Py_XSETREF(self->failure, exception_take());
        st = usp_error_set(err, USP_ESTATE, "it raised an exception");
    }
    PyGILState_Release(gil);
    return st;
}

PyObject *tokenizer_raise(const tokenizer *self, const usp_error *err)
{
    raise_error(err);
    if (err->status != USP_ERECORD || !self->owner)
        return NULL;
    PyObject *exception = exception_take();
    PyObject *helper = PyObject_GetAttrString(self->owner, "_tokenizer");
    PyObject *cause = helper ? PyObject_CallMethod(helper, "cause_of", "s", err->message) : NULL;
    if (cause && cause != Py_None)
        PyException_SetCause(exception, Py_NewRef(cause));
    Py_XDECREF(cause);
    Py_XDECREF(helper);
    return exception_raise(exception); /* in place of any failure to find its cause */
}
