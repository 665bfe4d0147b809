/* NumPy's arrays as the library's tensors, and back. */
#include "python/native/native.h"

static const int numpy_types[] = {
    [USP_FLOAT32] = NPY_FLOAT32, [USP_FLOAT64] = NPY_FLOAT64, [USP_INT8] = NPY_INT8,
    [USP_UINT8] = NPY_UINT8,     [USP_INT16] = NPY_INT16,     [USP_INT32] = NPY_INT32,
    [USP_INT64] = NPY_INT64,     [USP_BOOL] = NPY_BOOL,
};

PyObject *array_view(PyObject *owner, usp_dtype dtype, int rank, const int64_t *shape,
                     const void *data)
{
    _Static_assert(sizeof(npy_intp) == sizeof *shape, "shapes are passed as they are");
    PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(numpy_types[dtype]), rank,
                             (npy_intp *)shape, NULL, (void *)data, NPY_ARRAY_CARRAY, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(owner)) < 0)
        Py_CLEAR(array);
    return array;
}

bool tensor_of(PyObject *object, usp_tensor *out)
{
    PyArrayObject *array = (PyArrayObject *)object;
    *out = (usp_tensor){ 0 };
    if (PyArray_Check(object) && PyArray_ISCARRAY_RO(array))
        for (int dtype = USP_FLOAT32; dtype <= USP_BOOL; dtype++)
            if (PyArray_EquivTypenums(PyArray_TYPE(array), numpy_types[dtype]))
                out->dtype = (usp_dtype)dtype;
    if (!out->dtype) {
        PyErr_SetString(PyExc_TypeError, "expected a C-contiguous array of numbers");
        return false;
    }
    if (PyArray_NDIM(array) > USP_MAX_RANK) {
        raise_status(USP_EINVAL, "an array may have " Py_STRINGIFY(USP_MAX_RANK) " axes at most");
        return false;
    }
    out->rank = PyArray_NDIM(array);
    for (int i = 0; i < out->rank; i++)
        out->shape[i] = PyArray_DIM(array, i);
    out->data = PyArray_DATA(array);
    return true;
}
