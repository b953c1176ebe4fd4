// Checkpoints of tensors that are spread over hosts. Each host writes and reads its own share. If
// one cannot see the driver's files, its share goes through the driver, which warns of that.
// Both functions also serve a runtime without a pod. `name` is a prefix as the graph gives it.
#pragma once

#include "io/bundle.h"
#include "io/bundle_write.h"
#include "runtime/pod/messages/requests.h"

// As sp_bundle_write, whichever host stops.
SP_MUST_USE sp_status *sp_save_tensors(const sp_context *context, sp_bytes name,
                                       const sp_saved_tensor *tensors, int count);

// In place of a host: any will do, as long as none gets much more than another.
enum { SP_ANY_HOST = -2 };

typedef struct sp_wanted_tensor {
  sp_bytes key, shape_and_slice;
  int host;        // Where it is needed: a host, SP_ANY_HOST, or SP_UNPLACED for the driver.
  sp_tensor **out; // The caller releases it if it is set, even on failure.
} sp_wanted_tensor;

// `bundle` is the checkpoint that `name` names, which the caller has opened.
SP_MUST_USE sp_status *sp_restore_tensors(const sp_context *context, sp_bytes name,
                                          sp_bundle *bundle, const sp_wanted_tensor *wanted,
                                          int count);

sp_handler sp_handle_save, sp_handle_restore;
