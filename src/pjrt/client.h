// A PJRT plugin's devices, buffers and executables, in softpod's terms. Any thread may call any
// function. The plugin's errors keep their codes and words.
#pragma once

#include "base/cancel.h"
#include "tensor/tensor.h"

typedef struct sp_pjrt_client sp_pjrt_client;
typedef struct sp_pjrt_buffer sp_pjrt_buffer;
typedef struct sp_pjrt_executable sp_pjrt_executable;
typedef struct sp_pjrt_event sp_pjrt_event;

// ---- Clients ----

// `engine` is "cuda" or "pjrt:PLUGIN.so", then any ",KEY=VALUE"; see docs/gpus.md. This checks only
// its form.
SP_MUST_USE sp_status *sp_pjrt_check_name(const char *engine);
// A process has one client for each name, since a GPU's client takes most of its memory. It lasts
// until the process ends, and so do the plugin's threads.
SP_MUST_USE sp_status *sp_pjrt_client_open(const char *engine, sp_pjrt_client **out);

int sp_pjrt_device_count(const sp_pjrt_client *client);
// Such as "cpu" or "cuda".
const char *sp_pjrt_platform(const sp_pjrt_client *client);

// ---- Events ----

// The outcome of the work, or CANCELLED while it goes on. It may be asked again.
SP_MUST_USE sp_status *sp_pjrt_event_wait(sp_pjrt_event *event, sp_cancel *cancel);
// Whether a wait would return at once.
bool sp_pjrt_event_is_ready(sp_pjrt_event *event);
// Accepts NULL. The work goes on.
void sp_pjrt_event_free(sp_pjrt_event *event);

// ---- Buffers ----

// Starts a copy of a present tensor, and holds the tensor until the plugin has read it. One that is
// lent has been read on return.
SP_MUST_USE sp_status *sp_pjrt_upload(sp_pjrt_client *client, sp_tensor *tensor, int device,
                                      sp_pjrt_buffer **out);
SP_MUST_USE sp_status *sp_pjrt_copy_to_device(sp_pjrt_client *client, sp_pjrt_buffer *buffer,
                                              int device, sp_pjrt_buffer **out);
// Starts a copy into `tensor`, which has the buffer's type and is held until it is written.
SP_MUST_USE sp_status *sp_pjrt_download(sp_pjrt_client *client, sp_pjrt_buffer *buffer,
                                        sp_tensor *tensor, sp_pjrt_event **done);
// Accepts NULL. Work that uses it goes on.
void sp_pjrt_buffer_free(sp_pjrt_client *client, sp_pjrt_buffer *buffer);

// ---- Executables ----

// Compiles StableHLO text, or loads it from the cache on disk. With one replica it runs on any
// device; otherwise replica i runs on device i.
SP_MUST_USE sp_status *sp_pjrt_compile(sp_pjrt_client *client, sp_bytes module, int replica_count,
                                       sp_pjrt_executable **out);
void sp_pjrt_executable_free(sp_pjrt_executable *executable);
// One device's temporary memory, or 0 if the plugin does not say.
size_t sp_pjrt_working_bytes(const sp_pjrt_executable *executable);

typedef struct sp_pjrt_execution {
  int device; // For an executable of one replica.
  int argument_count, result_count;
  sp_pjrt_buffer *const *arguments; // [replica][argument]
  // The arguments that must survive, though the module lets results take their memory.
  const int64_t *kept;
  int kept_count;
  sp_pjrt_buffer **results; // [replica][result]. Set only on success.
  // If not NULL, it is raised when the plugin is asked. The arguments that were not kept are then
  // fit only to be freed, even after a failure: XLA's GPU client may stop between two kernels, and
  // hand back as sound a buffer that the first has overwritten.
  bool *has_donated;
} sp_pjrt_execution;

// Queues the work. *done tells when every replica has ended, and how.
SP_MUST_USE sp_status *sp_pjrt_execute(sp_pjrt_executable *executable,
                                       const sp_pjrt_execution *execution, sp_pjrt_event **done);
