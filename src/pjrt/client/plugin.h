// Loading a plugin, and calling it.
#pragma once

#include "base/status.h"
#include "pjrt/client/abi.h"

// Checks the file and its version, and initialises it once. It is never unloaded. One thread at a
// time may call this.
SP_MUST_USE sp_status *sp_pjrt_load_plugin(const char *path, const sp_pjrt_api **out);

// Consumes `error`, which may be NULL, and keeps its code and words.
SP_MUST_USE sp_status *sp_pjrt_status_of(const sp_pjrt_api *api, sp_pjrt_raw_error *error);

// Sets the size of `args`, which must be the call's own kind, and makes the call.
#define SP_PJRT_CALL(api, name, args)                                                              \
  sp_pjrt_call(api, sp_pjrt_slot_##name,                                                           \
               _Generic(args, sp_pjrt_##name##_args *                                              \
                        : (args)),                                                                 \
               sizeof(sp_pjrt_##name##_args))
SP_MUST_USE sp_status *sp_pjrt_call(const sp_pjrt_api *api, int slot, void *args, size_t size);

// Gives back one of the plugin's objects, unless it is NULL. `kind` is such as `buffer`.
#define SP_PJRT_DESTROY(api, kind, object)                                                         \
  sp_pjrt_destroy(api, sp_pjrt_slot_##kind##_destroy, object)
void sp_pjrt_destroy(const sp_pjrt_api *api, int slot, void *object);
