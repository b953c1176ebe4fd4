// What more the runtime can ask of an engine whose devices have memory of their own, and work while
// the host does. Any thread may call any function.
//
// The results of such a launch may be absent (see tensor/tensor.h), and so may the arguments of any
// launch of the engine. Its plain `run` waits, gives present results and spends no argument.
#pragma once

#include "engine/engine.h"

// Which of a program's results are the new values of variables.
typedef struct sp_updates {
  int first_result;      // All from this one on.
  const int *successors; // By parameter: the result, of the same type, that replaces it, or -1.
} sp_updates;

enum { SP_EVERY_REPLICA = -1 };

typedef struct sp_device_launch {
  const sp_replica_run *replicas;
  int replica_count;
  const int *cores; // By replica: its first. NULL stands for the replica's number.
  sp_cancel *cancel;

  // Asks for the memory of an absent argument that has a successor, and to which the engine has
  // `references` of its own. It is granted if nothing else can see the tensor. From then until the
  // launch returns, readers of its variables wait, so the engine must not call the host. If this is
  // NULL, nothing is spent and the launch waits for its devices.
  bool (*take)(void *context, int replica, int parameter, int references);
  void *context;
} sp_device_launch;

typedef struct sp_accelerator {
  // As the engine's own, on one host.
  sp_status *(*compile)(sp_engine *engine, const sp_program *program, const bool *shared_parameters,
                        sp_updates updates, sp_executable **out);
  // It may return once the work is queued, or fail with the error of an earlier launch that did.
  sp_status *(*launch)(sp_engine *engine, const sp_device_launch *launch);
  // Waits for all the work that is queued, and gives any failure that has not been reported.
  sp_status *(*finish)(sp_engine *engine, sp_cancel *cancel);

  // Waits until none of the tensors would keep sp_tensor_fetch waiting for a device.
  sp_status *(*download)(sp_engine *engine, sp_tensor *const *tensors, int count,
                         sp_cancel *cancel);
  // A hint that the tensor will be an argument of that replica.
  void (*send_ahead)(sp_engine *engine, sp_tensor *tensor, int replica, int replica_count);
} sp_accelerator;
