/* Runs an exporter to its end, a slice at a time, so that signals get their turn. */
#include "python/native/native.h"

typedef struct export_job {
    PyObject *owner; /* has _tokenizer and _report() */
    PyObject *warnings;
    tokenizer tokenizer;
    usp_exporter *exporter;
} export_job;

static bool report(export_job *job)
{
    PyObject *result = PyObject_CallMethod(job->owner, "_report", "Ni",
                                           progress_tuple(usp_exporter_progress(job->exporter)),
                                           usp_exporter_get_options(job->exporter)->token_bits);
    bool reported = result != NULL;
    Py_XDECREF(result);
    return reported;
}

/* False with an exception set. */
static bool check(export_job *job, usp_status st, const usp_error *err)
{
    PyObject *failure = job->tokenizer.failure;
    job->tokenizer.failure = NULL;
    if (failure)
        exception_raise(failure);
    else if (st != USP_OK && st != USP_ETIMEOUT)
        tokenizer_raise(&job->tokenizer, err);
    return !PyErr_Occurred();
}

static bool run(export_job *job)
{
    for (;;) {
        usp_error err;
        PyThreadState *thread = gil_release();
        usp_status st = usp_exporter_run(job->exporter, SLICE_MS, &err);
        gil_acquire(thread);
        bool from_python = job->tokenizer.failure || st == USP_ETIMEOUT;
        if (check(job, st, &err) && PyErr_CheckSignals() == 0 && report(job)) {
            if (st == USP_OK)
                return true;
            continue;
        }
        /* If this fails, the last save stands, and the exception at hand matters more. */
        thread = gil_release();
        if (from_python)
            (void)usp_exporter_commit(job->exporter, NULL);
        gil_acquire(thread);
        return false;
    }
}

PyObject *export_files(PyObject *module, PyObject *args)
{
    (void)module;
    export_job job = { 0 };
    PyObject *files, *settings;
    int custom, tokens;
    long long steps, save_every_ms;
    usp_exporter_options to;
    usp_exporter_options_init(&to, sizeof to);
    if (!PyArg_ParseTuple(args, "OO!O!O!ppiyyLL", &job.owner, &PyList_Type, &job.warnings,
                          &PyTuple_Type, &files, &PyTuple_Type, &settings, &custom, &tokens,
                          &to.token_bits, &to.output, &to.state, &steps, &save_every_ms))
        return NULL;
    to.format = tokens ? USP_EXPORT_TOKENS : USP_EXPORT_ARRAYS;
    to.state = *to.state ? to.state : NULL;
    to.steps = steps;
    to.save_every_ms = save_every_ms;

    usp_options options;
    job.tokenizer.owner = custom ? job.owner : NULL;
    const char **paths = read_inputs(files, settings, custom ? &job.tokenizer : NULL, &options);
    if (!paths)
        return NULL;
    options.warn = append_warning;
    options.warn_context = job.warnings;
    usp_error err;
    size_t count = (size_t)PyTuple_GET_SIZE(files);
    PyThreadState *thread = gil_release();
    usp_status st = usp_exporter_open(paths, count, &options, &to, &job.exporter, &err);
    gil_acquire(thread);
    PyMem_Free((void *)paths);

    bool done = check(&job, st, &err) && run(&job);
    thread = gil_release();
    usp_exporter_free(job.exporter);
    gil_acquire(thread);
    Py_XDECREF(job.tokenizer.result);
    return done ? Py_NewRef(Py_None) : NULL;
}
