#define IMPORTS_NUMPY
#include "python/native/native.h"

unsigned long generation = 1, torn_generation;
static int threads_inside;

static void after_fork(void)
{
    if (threads_inside)
        torn_generation = generation;
    threads_inside = 0;
    generation++;
}

PyThreadState *gil_release(void)
{
    threads_inside++;
    return PyEval_SaveThread();
}

void gil_acquire(PyThreadState *thread)
{
    PyEval_RestoreThread(thread);
    threads_inside--;
}

PyObject *exception_take(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

PyObject *exception_raise(PyObject *exception)
{
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_DECREF(exception);
    return NULL;
}

PyObject *raise_status(usp_status status, const char *message)
{
    PyObject *errors = PyImport_ImportModule("unspool._errors");
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "from_status", "iy", (int)status, message) : NULL;
    Py_XDECREF(errors);
    return exception ? exception_raise(exception) : NULL;
}

PyObject *raise_error(const usp_error *err)
{
    return raise_status(err->status, err->message);
}

static PyObject *option_table(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    usp_options defaults;
    usp_options_init(&defaults, sizeof defaults);
    PyObject *rows = PyList_New(0);
    const usp_option_info *info;
    for (size_t i = 0; rows && (info = usp_option_at(i)); i++) {
        char initial[64];
        usp_options_get(&defaults, info->name, initial, sizeof initial);
        PyObject *row = Py_BuildValue("szss", info->name, info->argument, initial, info->help);
        if (!row || PyList_Append(rows, row) < 0)
            Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    return rows;
}

static PyMethodDef functions[] = {
    { "option_table", option_table, METH_NOARGS, NULL },
    { "check_files", check_files, METH_VARARGS, NULL },
    { "export_files", export_files, METH_VARARGS, NULL },
    { "merge_checkpoints", merge_checkpoints, METH_VARARGS, NULL },
    { "merge_files", merge_files, METH_VARARGS, NULL },
    { 0 },
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "unspool._native",
    .m_size = -1,
    .m_methods = functions,
};

static bool add_members(PyObject *module)
{
    PyTypeObject *const types[] = { &batch_type, &ingest_type, &pipeline_type, &reader_type,
                                    &saver_type };
    for (size_t i = 0; i < sizeof types / sizeof(PyTypeObject *); i++)
        if (PyModule_AddType(module, types[i]) < 0)
            return false;
    return !(PyModule_AddStringConstant(module, "VERSION", usp_version()) ||
             PyModule_AddIntMacro(module, USP_ETIMEOUT) ||
             PyModule_AddIntMacro(module, USP_ECANCELLED) ||
             PyModule_AddIntMacro(module, USP_EINVAL) || PyModule_AddIntMacro(module, USP_ESTATE) ||
             PyModule_AddIntMacro(module, USP_ENOMEM) ||
             PyModule_AddIntMacro(module, USP_ENOTFOUND) || PyModule_AddIntMacro(module, USP_EIO) ||
             PyModule_AddIntMacro(module, USP_EDATA) || PyModule_AddIntMacro(module, USP_ERECORD) ||
             PyModule_AddIntMacro(module, USP_EMISMATCH));
}

PyMODINIT_FUNC PyInit__native(void)
{
    if (_import_array() < 0)
        return NULL;
    if (pthread_atfork(NULL, NULL, after_fork) != 0)
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    if (module && !add_members(module))
        Py_CLEAR(module);
    return module;
}
