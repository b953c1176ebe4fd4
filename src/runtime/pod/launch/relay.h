// The host calls of a launch on a pod. The driver makes them all, since it has the session's
// resources and queues. What only passes through, as from an input pipeline to an infeed, stays on
// its host.
//
// If the replicas all make the same calls, the hosts take turns, one call for each replica. So the
// calls come in the order that one host would give them, and a launch whose current call waits on
// an empty queue is itself waiting, which is what channels.h needs to know.
#pragma once

#include "runtime/launch/host_calls.h"
#include "runtime/pod/launch/portable.h"

// One launch's, on the driver.
typedef struct sp_relay {
  sp_pod *pod;
  const sp_context *context;  // Its cancel is the launch's own.
  const sp_replica_run *runs; // By replica. Those that make host calls have an sp_replica_host.
  int replica_count;
  int *caller_counts; // By host: its replicas that make host calls.
  bool takes_turns;

  // Private.
  struct sp_relay *next;
  uint64_t number;
  sp_watcher watcher;
  pthread_mutex_t mutex;
  pthread_cond_t turned;
  int turn, calls_in_turn, calls_under_way;
} sp_relay;

// Set the public fields first; some replica must make calls. It returns the launch's number.
uint64_t sp_relay_open(sp_relay *relay);
// Once every host has answered.
void sp_relay_close(sp_relay *relay);

// One replica's, on the host that runs it.
typedef struct sp_relay_caller {
  const sp_context *context;
  uint64_t launch;
  int replica;
  sp_portable *portable;
  sp_relay *relay; // The driver's.
} sp_relay_caller;

// An sp_replica_run's call_host, with an sp_relay_caller: on the driver, and on another host.
SP_MUST_USE sp_status *sp_call_in_turn(void *caller, const sp_instr *instr,
                                       const void *const *operands, void *result);
SP_MUST_USE sp_status *sp_call_driver(void *caller, const sp_instr *instr,
                                      const void *const *operands, void *result);

sp_handler sp_handle_host_call;
