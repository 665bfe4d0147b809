/* What is known of a block only once the blocks are back in order. */
#ifndef USP_PIPELINE_PLACING_H
#define USP_PIPELINE_PLACING_H

#include "pipeline/parcel.h"

/* Gives the parcel its line numbers, its places and its warnings, and moves `place` past it. */
void usp_place_parcel(usp_place *place, const usp_corpus *corpus, usp_parcel *parcel);

#endif
