/* How far a long job has got, how fast it goes and how long it has left: on a terminal only. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <unspool/pipeline.h>

typedef struct progress_meter {
    bool visible;
    const char *label;  /* starts the line */
    int64_t epochs;     /* 0 for no limit */
    int64_t last_step;  /* INT64_MAX for no limit */
    usp_progress first; /* a resumed job's rate counts only this run's work */
    double started_at, due_at;
} progress_meter;

progress_meter progress_start(const usp_progress *first, int64_t epochs, int64_t last_step);

/* Redraws the line if it is due. Quick jobs never show one. */
void progress_update(progress_meter *meter, const usp_progress *now);

/* The same, with the caller's own epoch, and `pace` in the place of the bytes and their rate. */
void progress_update_with(progress_meter *meter, const usp_progress *now, int64_t epoch_shown,
                          const char *pace);

#endif
