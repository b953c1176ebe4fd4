#include "runtime/record.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/words.h"
#include "graph/cluster.h"

// By the start of an op's name, which covers its variants.
static const struct {
  const char *prefix;
  sp_work work;
} waits[] = {
    {"IteratorGetNext", SP_WORK_AWAITING_INPUT},
    {"MultiDeviceIteratorGetNextFromShard", SP_WORK_AWAITING_INPUT},
    {"InfeedDequeue", SP_WORK_AWAITING_INPUT},
    {"OutfeedDequeue", SP_WORK_AWAITING_CORES},
    {"_XlaRecvAtHost", SP_WORK_AWAITING_CORES},
};

static sp_work work_of(const sp_host_call *call) {
  if (!call->context->serves_step) return SP_WORK_PREPARING_INPUT;
  for (int i = 0; i < SP_LENGTH(waits); i++)
    if (sp_starts_with(call->node->op_name, waits[i].prefix)) return waits[i].work;
  return SP_WORK_HOST;
}

sp_status *sp_run_recorded_node(sp_host_call *call, sp_node_runner *run) {
  sp_work work = work_of(call);
  // Whatever runs beneath an iterator belongs to the input pipeline, on any thread.
  sp_context context = *call->context;
  context.serves_step &= work != SP_WORK_AWAITING_INPUT;
  sp_host_call inner = *call;
  inner.context = &context;

  sp_span span;
  sp_span_begin(&span, context.runtime->recorder, work);
  sp_status *status = run(&inner);
  sp_span_end_as(&span, "node", call->graph ? call->graph->name : "", call->node->name,
                 call->node->op_name);
  return status;
}

static sp_core_mask mask_of(sp_core_set cores, int first, int count) {
  sp_core_mask mask = 0;
  for (int i = first; i < first + count; i++) {
    unsigned core = (unsigned)(cores.ids ? cores.ids[i] : cores.first + i);
    if (core < SP_MOST_TRACED_CORES) mask |= (sp_core_mask)1 << core;
  }
  return mask;
}

sp_status *sp_run_recorded_replicas(const sp_host_call *call, sp_core_set cores,
                                    sp_replica_run *runs, int count,
                                    const sp_device_launch *devices) {
  sp_runtime *runtime = call->context->runtime;
  const sp_cluster *cluster = call->node->cluster;
  int each = cluster->placement.cores_per_replica;
  sp_replica_recording *recordings = malloc((size_t)count * sizeof *recordings);
  if (!recordings) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    recordings[i] = (sp_replica_recording){runtime->recorder, cluster->body.name,
                                           mask_of(cores, runs[i].id * each, each)};
    runs[i].recording = &recordings[i];
  }
  sp_span span;
  sp_span_begin(&span, runtime->recorder, SP_WORK_CORES);
  sp_status *status =
      devices ? runtime->accelerator->launch(runtime->engine, devices)
              : runtime->engine->run(runtime->engine, runs, count, call->context->cancel);
  span.cores = mask_of(cores, 0, cores.count);
  sp_span_end_as(&span, "launch", cluster->body.name, NULL, NULL);
  for (int i = 0; i < count; i++) runs[i].recording = NULL;
  free(recordings);
  return status;
}
