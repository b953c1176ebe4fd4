// What the files of this folder share.
#pragma once

#include "base/text.h"
#include "pjrt/client.h"
#include "pjrt/client/cuda.h"
#include "pjrt/client/disk_cache.h"
#include "pjrt/client/plugin.h"

// Only the last field changes once it is open.
struct sp_pjrt_client {
  sp_pjrt_client *next;
  sp_arena arena;
  const char *engine, *path, *platform;
  const sp_pjrt_api *api;
  sp_pjrt_raw_client *raw;
  int device_count;
  sp_pjrt_raw_device *const *devices;
  int64_t *device_ids;
  sp_cuda cuda;
  const char *xla_flags;
  sp_disk_cache cache;
  sp_bytes cache_context;
  atomic_bool has_compiled;
};

// XLA_FLAGS as it is now. Never NULL.
const char *sp_pjrt_xla_flags(void);
// Appends all that decides what the compiler makes of a module and its options.
SP_MUST_USE sp_status *sp_pjrt_describe_compiler(const sp_pjrt_client *client, sp_text *out);

// An event that will stand for `count` of the plugin's, and holds `tensor`, if any, until then.
// It is made first, so that nothing can fail once the plugin has taken the work.
SP_MUST_USE sp_status *sp_pjrt_event_create(const sp_pjrt_api *api, int count, sp_tensor *tensor,
                                            sp_pjrt_event **out);
// Must come next, even if the plugin refused the work. It takes over the plugin's events; NULL, for
// one or for all, means that there is nothing to wait for.
void sp_pjrt_event_follow(sp_pjrt_event *event, sp_pjrt_raw_event *const *raw_events);
