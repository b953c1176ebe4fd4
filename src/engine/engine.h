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

// Where the replicas of a launch run, when that is on more than one host.
typedef struct sp_host_map {
  struct sp_transport *transport; // It outlives the executable.
  const int32_t *hosts;           // By replica, in any order. Compiling copies it.
} sp_host_map;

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
  int id;                                // Its number in the program. Read only with a spread.
  uint64_t epoch;                        // The same: the launch's, as transport.h defines it.
} sp_replica_run;

typedef struct sp_engine sp_engine;
struct sp_engine {
  // The program holds plain types only, and outlives the executable. If every replica of a launch
  // will run this executable, `shared_parameters` says which arguments will be the same for all.
  // Otherwise it is NULL, and the replicas' programs must have the same collectives.
  //
  // `spread` is NULL if this host runs every replica. Otherwise each host that has replicas
  // compiles for itself, with the same spread and settings, and all of the above speaks of this
  // host's replicas only: another host may share other parameters, or have other programs.
  sp_status *(*compile)(sp_engine *engine, const sp_program *program, const bool *shared_parameters,
                        const sp_host_map *spread, sp_executable **out);
  void (*free_executable)(sp_executable *executable);

  // Runs all the program's replicas to the end. A result may be one tensor for several replicas.
  // FAILED_PRECONDITION if they wait for each other at different collectives.
  //
  // With a spread, `replicas` are this host's, by rising id, and every host that has any makes the
  // call, for one launch at a time. An all_reduce or all_gather gives a group's members the same
  // bits on every host. When the call fails on one host, the caller must cancel it on the others.
  sp_status *(*run)(sp_engine *engine, const sp_replica_run *replicas, int replica_count,
                    sp_cancel *cancel);

  void (*destroy)(sp_engine *engine);

  // One replica's share of the memory that a launch needs besides its arguments and results.
  size_t (*working_bytes)(const sp_executable *executable);

  // NULL if the engine computes in the host's memory. See engine/accelerator.h.
  const struct sp_accelerator *accelerator;
};
