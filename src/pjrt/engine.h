// The engine that runs programs on the devices of a PJRT plugin. It has an accelerator's calls.
//
// A program's replicas are folded into one program for each device, which is split where it needs
// the host. Each segment is printed as StableHLO and compiled by the plugin. A result is an absent
// tensor that owns its buffers, and a host tensor keeps the buffers that it was uploaded to.
#pragma once

#include "base/pool.h"
#include "base/settings.h"
#include "engine/accelerator.h"

// `name` is as for sp_pjrt_client_open. The pool may be NULL, and must outlive the engine.
SP_MUST_USE sp_status *sp_pjrt_engine_create(const char *name, sp_pool *pool, sp_settings settings,
                                             sp_engine **out);

// What this process's engines have done so far, for tests and tuning.
typedef struct sp_pjrt_counts {
  int64_t uploads, downloads, device_copies, executions;
  int64_t donations; // Buffers whose memory a result has taken.
} sp_pjrt_counts;

sp_pjrt_counts sp_pjrt_count_work(void);
