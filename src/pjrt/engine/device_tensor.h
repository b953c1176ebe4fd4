// Absent tensors whose elements are on devices. They need no engine, and so may outlive theirs.
#pragma once

#include "pjrt/engine/residence.h"

// Takes over the buffer, even on failure.
SP_MUST_USE sp_status *sp_device_tensor_create(sp_pjrt_client *client, const sp_type *type,
                                               int device, sp_pjrt_buffer *buffer, sp_tensor **out);

// Any tensor of numbers, on that device. It is transferred if need be. *out is set even on failure.
SP_MUST_USE sp_status *sp_use_tensor(sp_pjrt_client *client, sp_tensor *tensor, int device,
                                     sp_buffer_use *out);

// The rest do nothing with any other kind of tensor.

// Releases `other`, an equal tensor. If nothing else has it, `tensor` gets its buffers.
void sp_absorb_tensor(sp_tensor *tensor, sp_tensor *other);
// It is a variable's value, so its copy on the host will not have to be uploaded again.
void sp_mark_as_weight(sp_tensor *tensor);

// A failure is left for whoever needs the value.
void sp_start_download(sp_tensor *tensor);
// Starts it too, if need be.
SP_MUST_USE sp_status *sp_await_download(sp_tensor *tensor, sp_cancel *cancel);
