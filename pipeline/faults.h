#ifndef USP_PIPELINE_FAULTS_H
#define USP_PIPELINE_FAULTS_H

#include "pipeline/parcel.h"

/* What is wrong with the record, and how to mend it. */
void usp_fault_explain(const usp_recipe *recipe, const usp_records *records, const usp_fault *fault,
                       usp_error *cause);

/* Returns USP_ERECORD, with the file, the line, the cause and the flags that help. */
usp_status usp_fault_describe(const usp_corpus *corpus, const usp_parcel *parcel,
                              const usp_fault *fault, usp_error *err);

/* USP_EDATA names the first of these records, which have targets, with an id that is negative or
 * above the recipe's largest. */
usp_status usp_fault_check_ids(const usp_corpus *corpus, const usp_parcel *parcel, size_t first,
                               size_t count, usp_error *err);

#endif
