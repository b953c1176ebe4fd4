// What the runtime asks of whatever runs compiled programs. Any thread may call any function.
#pragma once

#include "base/cancel.h"
#include "base/recorder.h"
#include "ir/ir.h"

typedef struct sp_executable sp_executable;

typedef struct sp_replica_recording {
  sp_recorder *recorder;
  const char *cluster;
  sp_core_mask cores;
} sp_replica_recording;

// One replica's part in a launch.
typedef struct sp_replica_run {
  const sp_executable *executable;
  sp_tensor *const *arguments; // Borrowed; of the parameters' types.
  sp_tensor **results;         // NULL on entry. The caller releases them, even on failure.
  // Does a host_call, from and to dense buffers. It may block, so it runs on the launching thread.
  sp_status *(*call_host)(void *host, const sp_instr *instr, const void *const *operands,
                          void *result);
  void *host;
  const sp_replica_recording *recording; // Where to time its steps; NULL unless profiling.
} sp_replica_run;

typedef struct sp_engine sp_engine;
struct sp_engine {
  // The program holds plain types only, and outlives the executable. If every replica of a launch
  // will run this executable, `shared_parameters` says which arguments will be the same for all.
  // Otherwise it is NULL, and the replicas' programs must have the same collectives.
  sp_status *(*compile)(sp_engine *engine, const sp_program *program, const bool *shared_parameters,
                        sp_executable **out);
  void (*free_executable)(sp_executable *executable);

  // Runs all the program's replicas to the end. A result may be one tensor for several replicas.
  // FAILED_PRECONDITION if they wait for each other at different collectives.
  sp_status *(*run)(sp_engine *engine, const sp_replica_run *replicas, int replica_count,
                    sp_cancel *cancel);

  void (*destroy)(sp_engine *engine);
};
