// One session's state, shared by every step that runs in it.
#pragma once

#include "import/library.h"
#include "io/path.h"
#include "runtime/devices.h"
#include "runtime/executor/standby.h"
#include "runtime/host.h"
#include "runtime/machine.h"
#include "runtime/resources.h"

struct sp_runtime {
  sp_settings settings;
  sp_machine *machine; // The next five are its parts.
  sp_pool *pool;
  sp_engine *engine;
  sp_system *system;
  sp_channels *channels;
  sp_recorder *recorder;
  sp_standby *standby;
  const struct sp_accelerator *accelerator; // The engine's, or NULL.
  struct sp_pod *pod;                       // NULL on one host.
  struct sp_monitor *monitor;               // Usually NULL. The runtime owns it.
  const Sp__GraphDef *definition;
  sp_devices devices;
  // In a pod. Each has a header of its name in pod/.
  sp_map homes;
  struct sp_steps *steps;
  struct sp_loans *loans;
  atomic_bool has_warned_of_files;
  sp_resources resources;
  sp_path_map path_map;
  sp_path_list readable_folders, writable_folders; // Real paths.
  bool maps_checkpoints, is_strict;
  int64_t earlier_losses; // The process's sp_mapping_losses when the session began.

  void (*on_compile)(void *context, const char *cluster, const char *ir);
  void *on_compile_context;
  void (*on_sharding)(void *context, const char *explanation);
  void *on_sharding_context;
  sp_status *(*on_foreign_call)(void *context, const sp_foreign_call *call);
  void *on_foreign_call_context;
  void (*on_batch)(void *context, int64_t rows);
  void *on_batch_context;
  atomic_int_least64_t compile_count;

  pthread_mutex_t preparing; // Guards the three fields below, which only grow.
  sp_arena arena;
  sp_map ops; // Name to sp_op.
  sp_library *library;
};

// Each list of tables, and `table_lists` itself, ends with NULL. The runtime takes a reference of
// its own to the machine.
SP_MUST_USE sp_status *sp_runtime_create(const Sp__GraphDef *definition,
                                         const sp_op *const *const *table_lists,
                                         sp_machine *machine, sp_runtime **out);
void sp_runtime_free(sp_runtime *runtime);

// DATA_LOSS if what the session has read from mapped checkpoints may have been wrong.
SP_MUST_USE sp_status *sp_check_mappings(const sp_runtime *runtime);

// Imports a step and readies it, and every function that it can reach, for sp_run_graph. The step's
// own graph lives in `arena`.
SP_MUST_USE sp_status *sp_prepare_step(sp_runtime *runtime, const sp_step_spec *spec,
                                       sp_arena *arena, const sp_graph **out);
