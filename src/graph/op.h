// How softpod implements one TensorFlow op. Its inputs, outputs and attributes are in signature.h.
#pragma once

#include "base/status.h"

struct sp_builder;
struct sp_call;
struct sp_host_call;

enum {
  // It may wait or compute for long, so the host runs whatever else is ready first.
  SP_OP_SLOW = 1,
  // Its lowering calls sp_next_random_stream.
  SP_OP_RANDOM = 2,
  // It needs a replica, so it cannot run outside a cluster.
  SP_OP_CLUSTER_ONLY = 4,
  // Its lowering sees each logical core's value of a manual region, and is not run once per core.
  SP_OP_SEES_SHARDS = 8,
  // In a cluster, its host kernel runs as a host call, whatever the cluster allows.
  SP_OP_CALLS_HOST = 16,
  // TensorFlow calls it stateful, but it only reads, so it may be run just to learn its shapes.
  SP_OP_READS_ONLY = 32,
  // It hands its inputs on, or to a function, and so never has to move to the host.
  SP_OP_TRANSPARENT = 64,
  // On the host it never reads the elements of its inputs, so they may stay on other hosts.
  SP_OP_FORWARDS = 128,
};

// A lowering serves clusters and the host alike. A host kernel is for what the IR cannot say:
// strings, files, handles and control. Where a row has both, the host takes the kernel.
// A table of rows ends with a zeroed one.
typedef struct sp_op {
  const char *name;
  void (*lower)(struct sp_builder *b, struct sp_call *call);
  int variant; // For a function that serves several ops.
  unsigned flags;
  sp_status *(*run)(struct sp_host_call *call);
  // Takes the place of `lower` on the host, for an op on something that is an object only there.
  void (*evaluate)(struct sp_builder *b, struct sp_call *call);
} sp_op;
