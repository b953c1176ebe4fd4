// Something that stands between a session and its work, to look at the numbers. It works on one
// host. Any number of threads may call it at once.
#pragma once

#include "runtime/launch/arguments.h"
#include "runtime/launch/program_cache.h"

// A launch that has its cores, arguments and programs, and has changed nothing yet.
typedef struct sp_monitored_launch sp_monitored_launch;
struct sp_monitored_launch {
  const sp_host_call *call;
  const sp_cluster *cluster;
  int replica_count;
  const sp_launch_arguments *arguments;
  const sp_compiled *compiled; // By replica.
  sp_replica_run *runs;        // The same. The monitor may take over their host calls.

  // The monitor calls these in order. The first sets the runs' results, except that a patched
  // variable's are the patch. The second completes those, and may overwrite arguments to do so.
  sp_status *(*run)(const sp_monitored_launch *launch);
  sp_status *(*apply_patches)(const sp_monitored_launch *launch);
  void *own;
};

typedef sp_status *sp_monitored_node(sp_host_call *call);

typedef struct sp_monitor sp_monitor;
struct sp_monitor {
  sp_status *(*launch)(sp_monitor *monitor, const sp_monitored_launch *launch);
  // A host node outside the input pipelines. The monitor calls `run`.
  sp_status *(*node)(sp_monitor *monitor, sp_host_call *call, sp_monitored_node *run);
  // Before and after a step. The first may be NULL.
  sp_status *(*feeds)(sp_monitor *monitor, const sp_graph *step, sp_tensor *const *feeds);
  sp_status *(*results)(sp_monitor *monitor, const sp_context *context, const sp_graph *step,
                        sp_tensor *const *results);
  // After the session's programs have been freed.
  void (*destroy)(sp_monitor *monitor);
  // If set, the session's own programs have these taps, and `launch` must answer their calls.
  const struct sp_tapping *tapping;
};

bool sp_takes_from_iterator(const sp_node *node);

SP_MUST_USE sp_status *sp_run_monitored_node(sp_host_call *call, sp_monitored_node *run);
// As sp_run_graph.
SP_MUST_USE sp_status *sp_run_monitored_step(const sp_context *context, const sp_graph *step,
                                             sp_tensor *const *feeds, sp_tensor **results);
