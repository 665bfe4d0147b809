#include "learn/event_record.h"

#include <isa-l/crc.h>
#include <stdlib.h>
#include <summary.pb-c.h>

#include "src/core/error.h"

/* Follows the bytes with their masked CRC-32C. ISA-L leaves both inversions to its caller. */
static void add_check(uint8_t *data, size_t size)
{
    uint32_t crc = ~crc32_iscsi(data, (int)size, UINT32_MAX);
    uint32_t check = (crc >> 15 | crc << 17) + 0xa282ead8;
    memcpy(data + size, &check, sizeof check);
}

usp_status usp_event_record(const usp_event *event, usp_bytes *out, usp_error *err)
{
    enum { SIZE = 8, CHECK = 4 };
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
    add_check(record, SIZE);
    pb__event__pack(&message, record + SIZE + CHECK);
    add_check(record + SIZE + CHECK, size);
    *out = (usp_bytes){ record, SIZE + CHECK + size + CHECK };
    return USP_OK;
}
