// Tensors whose elements are on other hosts. Only the driver has any.
//
// Such a tensor is *absent* (see tensor/tensor.h): it has a type and no data, and never changes.
// sp_tensor_fetch gives a present one. A present tensor may have copies on other hosts too, once it
// has been sent. When the driver drops the last tensor that stands for a value, the hosts that hold
// it are told so in the next message that they get anyway. runtime/absent.h says who fetches.
#pragma once

#include "runtime/pod/messages/requests.h"

// Whether the host has the elements. For the driver, that is whether the tensor is present.
bool sp_host_holds(const sp_pod *pod, int host, const sp_tensor *tensor);
// The driver if the tensor is present, else the first host that holds it. A resource or variant is
// on one host only.
int sp_home_of(const sp_tensor *tensor);

// Makes `host` hold the tensor too, unless it does. A resource or variant is INVALID_ARGUMENT.
SP_MUST_USE sp_status *sp_push_tensor(sp_pod *pod, sp_tensor *tensor, int host);
// The same, and gives an absent tensor for the caller to keep instead, so that the driver's copy
// can go. If `host` is the driver, it gives a present one.
SP_MUST_USE sp_status *sp_move_tensor(sp_pod *pod, sp_tensor *tensor, int host, sp_tensor **out);

// Whether two tensors of numbers of one type are known to be one value, at no cost.
bool sp_are_copies(const sp_tensor *a, const sp_tensor *b);
// Compares their bits, fetching pieces that grow until it finds a difference. False on failure.
bool sp_compare_remotely(sp_tensor *a, sp_tensor *b);

sp_handler sp_handle_fetch, sp_handle_hold;

// How many tensors this host keeps for the driver.
int64_t sp_held_tensor_count(sp_pod *pod);
