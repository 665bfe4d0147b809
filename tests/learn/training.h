/* A pretend model and a user's monitor, which both write what happens to them into one log. */
#ifndef USP_TESTS_LEARN_TRAINING_H
#define USP_TESTS_LEARN_TRAINING_H

#include <unspool/monitors.h>

#include "tests/graph/fixture.h"

extern char happened[4096];
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
void note_line(void *context, const char *line);

#define assert_happened(text) (assert_string_equal(happened, text), happened[0] = '\0')

/* It notes "b1 e1 p1 " for the three calls of step 1, or with `brief` only "1 " at its end. */
typedef struct recorder {
    bool brief;
    usp_value *fetch; /* optional; its value is noted too */
    int64_t stop_at;
    int64_t fail_at;
    int64_t count; /* of its step_end calls, and all of its saved state */
    uint32_t restored_version;
    int freed;
} recorder;

extern const usp_monitor_hooks recorder_hooks;

/* Checkpoint k has the metrics "accuracy", which is minus the loss, and "loss", losses[k / 10]. */
typedef struct model {
    int64_t checkpoint;
    double losses[16];
    bool broken;
    usp_metric metrics[2];
} model;

usp_trainee trainee_of(model *m, const char *model_dir);

/* The names in a folder, sorted, each followed by a space. It lasts until the next call. */
const char *listing_of(const char *folder);

#endif
