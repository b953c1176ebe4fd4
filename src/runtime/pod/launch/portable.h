// A program as the hosts of a pod run it. The driver lowers and optimises it, and decides which of
// its parameters are shared. Each host is sent it once, and compiles it for its own replicas.
#pragma once

#include "lower/lower.h"
#include "runtime/launch/patches.h"
#include "runtime/pod/messages/requests.h"
#include "runtime/runtime.h"

typedef enum sp_result_use {
  SP_RESULT_OPERAND, // Of a patch.
  SP_RESULT_OUTPUT,
  SP_RESULT_VARIABLE,
  SP_RESULT_SHARED_VARIABLE, // Only replica 0's value is kept.
} sp_result_use;

typedef struct sp_result_plan {
  // If set, the result and `last_operand` are this instruction's operands 1 and 2; see patches.h.
  const sp_instr *patch;
  int last_operand;
  // Only the driver has the rest, which speaks of the value after any patch.
  const sp_type *type;
  sp_result_use use;
  bool is_same; // On all replicas.
} sp_result_plan;

// It is an sp_object. Any thread may use it.
typedef struct sp_portable {
  sp_object object;
  sp_program *program;
  const bool *shared_parameters; // NULL if other replicas have other programs.
  sp_result_plan *results;
  int site_count;
  bool *checks;  // By site: the host call does nothing if its operand is true.
  bool diverges; // The driver's: replicas may make different host calls.

  // Private.
  sp_runtime *runtime;
  sp_arena arena;
  pthread_mutex_t mutex;
  struct sp_layout *layouts;
  _Atomic(sp_tensor *) *handles; // The driver's, by host: its copy of this object.
} sp_portable;

// For the driver. It borrows all its arguments, and lasts as long as the program.
SP_MUST_USE sp_status *sp_portable_create(sp_runtime *runtime, const sp_cluster *cluster,
                                          const sp_lowered_cluster *lowered,
                                          const sp_patch *patches, const bool *shared_parameters,
                                          sp_portable **out);

// Borrowed. `hosts` goes by replica, and is NULL if this host runs them all.
SP_MUST_USE sp_status *sp_portable_executable(sp_portable *portable, const int32_t *hosts,
                                              const sp_executable **out);

// A borrowed handle to another host's copy, which is sent the first time.
SP_MUST_USE sp_status *sp_portable_handle(sp_portable *portable, int host, sp_tensor **out);
// What such a handle means to that host; borrowed.
SP_MUST_USE sp_status *sp_portable_of(const sp_tensor *handle, sp_portable **out);

sp_handler sp_handle_load;
