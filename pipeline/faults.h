#ifndef USP_PIPELINE_FAULTS_H
#define USP_PIPELINE_FAULTS_H

#include "pipeline/parcel.h"

/* Returns USP_ERECORD, with the file, the line, the cause and the flags that help. */
usp_status usp_fault_describe(const usp_corpus *corpus, const usp_parcel *parcel,
                              const usp_fault *fault, usp_error *err);

#endif
