/* What runners need of the coordinator beyond its public calls. */
#ifndef USP_QUEUES_COORDINATOR_H
#define USP_QUEUES_COORDINATOR_H

#include <unspool/coordinator.h>

/* Zeroed memory that lasts until the coordinator is freed, or NULL. */
void *usp_coordinator_allocate(usp_coordinator *c, size_t size);

#endif
