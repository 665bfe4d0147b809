/* One record of an event file. */
#ifndef USP_LEARN_EVENT_RECORD_H
#define USP_LEARN_EVENT_RECORD_H

#include <unspool/summary.h>

/* It has a file version, a session event, or else a summary. */
typedef struct usp_event {
    double wall_time;
    int64_t step;
    const char *file_version;
    usp_session_event session;
    usp_string summary;
} usp_event;

/* u64 size, its check, the Event message, its check. */
usp_status usp_event_record(const usp_event *event, usp_bytes *out, usp_error *err);

#endif
