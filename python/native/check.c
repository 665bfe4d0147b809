#include "python/native/native.h"

/* The library calls back without the GIL. An exception waits in `failure` while it unwinds. */
typedef struct check_call {
    PyObject *listener; /* borrowed */
    PyObject *failure;
} check_call;

/* Takes the result of a call into Python. */
static bool goes_on(check_call *call, PyObject *result)
{
    if (!call->failure && (!result || PyErr_CheckSignals() < 0))
        call->failure = exception_take();
    Py_XDECREF(result);
    return !call->failure;
}

static bool on_problem(void *context, const usp_problem *problem)
{
    check_call *call = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool go = !call->failure &&
              goes_on(call, PyObject_CallMethod(call->listener, "problem", "i(yll)yyi",
                                                (int)problem->status, problem->file, problem->line,
                                                problem->offset, problem->cause, problem->message,
                                                (int)problem->replaced));
    PyGILState_Release(gil);
    return go;
}

static bool on_progress(void *context, const usp_progress *progress)
{
    (void)progress;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool go = goes_on(context, Py_NewRef(Py_None));
    PyGILState_Release(gil);
    return go;
}

static void on_warning(void *context, const char *message)
{
    check_call *call = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!call->failure)
        goes_on(call, PyObject_CallMethod(call->listener, "warning", "y", message));
    PyGILState_Release(gil);
}

/* Takes both references, either of which may be NULL. */
static PyObject *appended(PyObject *list, PyObject *item)
{
    if (list && (!item || PyList_Append(list, item) < 0))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *tuple_of(const usp_check_report *r)
{
    PyObject *bins = PyList_New(0), *costs = PyList_New(0);
    for (const usp_length_bin *bin = r->bins; bins && bin < r->bins + r->bin_count; bin++)
        bins = appended(bins, Py_BuildValue("lll", bin->least, bin->most, bin->count));
    for (const usp_unroll_cost *c = r->unrolls; costs && c < r->unrolls + r->unroll_count; c++)
        costs = appended(costs, Py_BuildValue("l(lld)(lld)", c->unroll, c->padded.batches,
                                              c->padded.padding, c->padded.waste, c->packed.batches,
                                              c->packed.padding, c->packed.waste));
    return Py_BuildValue("(lllllll)(lllll)(yll)NlN", r->files, r->bytes, r->bad_files,
                         r->bad_records, r->replaced, r->sequences, r->tokens, r->shortest,
                         r->median, r->p90, r->p99, r->longest, r->longest_file, r->longest_line,
                         r->longest_offset, bins, r->batch_size, costs);
}

PyObject *check_files(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *files, *settings, *unrolls_array;
    check_call call = { 0 };
    usp_check_options check = { .problem = on_problem, .progress = on_progress, .context = &call };
    usp_tensor unrolls;
    int custom;
    if (!PyArg_ParseTuple(args, "O!O!zOlOp", &PyTuple_Type, &files, &PyTuple_Type, &settings,
                          &check.reader, &unrolls_array, &check.most_records, &call.listener,
                          &custom) ||
        !tensor_of(unrolls_array, &unrolls))
        return NULL;
    check.unrolls = unrolls.data;
    check.unroll_count = usp_tensor_count(&unrolls);

    usp_options options;
    tokenizer own = { .owner = call.listener };
    const char **paths = read_inputs(files, settings, custom ? &own : NULL, &options);
    if (!paths)
        return NULL;
    options.warn = on_warning;
    options.warn_context = &call;

    usp_check_report *report;
    usp_error err;
    size_t count = (size_t)PyTuple_GET_SIZE(files);
    PyThreadState *thread = gil_release();
    usp_status st = usp_check(paths, count, &options, &check, &report, &err);
    gil_acquire(thread);
    PyMem_Free((void *)paths);
    Py_XDECREF(own.result);
    if (own.failure)
        Py_XSETREF(call.failure, own.failure);
    PyObject *result = call.failure   ? exception_raise(call.failure)
                       : st != USP_OK ? raise_error(&err)
                                      : tuple_of(report);
    usp_check_report_free(report);
    return result;
}
