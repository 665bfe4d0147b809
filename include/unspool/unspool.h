/* All of libunspool. <unspool/base.h> has the rules that every call follows. The executor is in
 * <unspool/graph.h> and libunspool-graph. */
#ifndef UNSPOOL_UNSPOOL_H
#define UNSPOOL_UNSPOOL_H

#include <unspool/base.h>
#include <unspool/check.h>
#include <unspool/checkpoint.h>
#include <unspool/coordinator.h>
#include <unspool/export.h>
#include <unspool/ingest.h>
#include <unspool/options.h>
#include <unspool/pipeline.h>
#include <unspool/queue.h>
#include <unspool/reader.h>
#include <unspool/runner.h>
#include <unspool/saver.h>
#include <unspool/source.h>
#include <unspool/text.h>
#include <unspool/vocab.h>

#endif
