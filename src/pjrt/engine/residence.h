// One value's buffers, of which each device has one or none. Any thread may call any function.
#pragma once

#include "pjrt/client.h"

// It begins with an sp_object.
typedef struct sp_residence sp_residence;

// With no buffer yet. NULL without memory.
sp_residence *sp_residence_create(sp_pjrt_client *client);
sp_residence *sp_residence_retain(sp_residence *residence);
// Accepts NULL.
void sp_residence_release(sp_residence *residence);
sp_pjrt_client *sp_residence_client(const sp_residence *residence);

// Takes over the buffer, and frees it if the device has one already.
void sp_residence_add(sp_residence *residence, int device, sp_pjrt_buffer *buffer);
// Takes the buffers of a residence of the same value, which only the caller can see.
void sp_residence_absorb(sp_residence *residence, sp_residence *other);

// A buffer that stays valid until sp_end_use. A zeroed struct has none.
typedef struct sp_buffer_use {
  sp_pjrt_buffer *buffer;
  sp_residence *residence;
  int device;
  bool is_taken;
} sp_buffer_use;

// A device without a buffer gets one from `source`, which is present, or if that is NULL from
// another device. If none has one either, *out is zeroed.
SP_MUST_USE sp_status *sp_use_residence(sp_residence *residence, sp_tensor *source, int device,
                                        sp_buffer_use *out);
// Zeroed if no device has a buffer.
sp_buffer_use sp_use_any_buffer(sp_residence *residence);

// Takes the buffer out of its residence, to donate it. False if it has another user.
bool sp_take_buffer(sp_buffer_use *use);
// A buffer that was taken goes back, unless it has been donated.
void sp_end_use(sp_buffer_use *use, bool is_donated);
