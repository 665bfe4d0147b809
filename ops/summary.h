/* Serialized Summary messages, for the ops and the event writer. */
#ifndef USP_OPS_SUMMARY_H
#define USP_OPS_SUMMARY_H

#include <unspool/base.h>

/* Protobuf's readers stop at 2 GiB. */
#define USP_SUMMARY_MAX_BYTES ((size_t)1 << 30)

/* TensorBoard cannot parse an event whose tag is not UTF-8. */
usp_status usp_summary_check_tag(const char *tag, usp_error *err);

/* USP_EINVAL unless the bytes are a Summary within the limit, with no tag twice. */
usp_status usp_summary_check(usp_string summary, usp_error *err);

usp_status usp_summary_of_scalar(const char *tag, double number, usp_bytes *out, usp_error *err);

#endif
