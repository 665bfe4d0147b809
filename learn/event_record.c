#include "learn/event_record.h"

#include <stdlib.h>
#include <summary.pb-c.h>

#include "src/core/error.h"
#include "src/core/tfrecord.h"

usp_status usp_event_record(const usp_event *event, usp_bytes *out, usp_error *err)
{
    enum { SIZE = USP_TFRECORD_LENGTH, CHECK = USP_TFRECORD_CHECK };
    Pb__Event message = PB__EVENT__INIT;
    Pb__SessionLog log = PB__SESSION_LOG__INIT;
    message.has_wall_time = true;
    message.wall_time = event->wall_time;
    message.has_step = event->step != 0;
    message.step = event->step;
    if (event->file_version) {
        message.file_version = (char *)event->file_version;
    } else if (event->session) {
        log.has_status = true;
        log.status = (int32_t)event->session;
        message.session_log = &log;
    } else {
        message.has_summary = true;
        message.summary.len = event->summary.size;
        message.summary.data = (uint8_t *)(event->summary.size ? event->summary.data : "");
    }

    uint64_t size = pb__event__get_packed_size(&message);
    uint8_t *record = malloc(SIZE + CHECK + size + CHECK);
    if (!record)
        return usp_no_memory(err);
    memcpy(record, &size, SIZE);
    usp_tfrecord_sign(record, SIZE);
    pb__event__pack(&message, record + SIZE + CHECK);
    usp_tfrecord_sign(record + SIZE + CHECK, size);
    *out = (usp_bytes){ record, SIZE + CHECK + size + CHECK };
    return USP_OK;
}
