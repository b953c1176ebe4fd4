// Tensors whose elements are on other hosts. Only the driver has any.
//
// Such a tensor is *absent* (see tensor/tensor.h): it has a type and no data, and never changes.
// sp_tensor_fetch gives a present one. A present tensor may have copies on other hosts too, once it
// has been sent. When the driver drops the last tensor that stands for a value, the hosts that hold
// it are told so in the next message that they get anyway.
//
// sp_run_node fetches a node's inputs unless its op is SP_OP_FORWARDS, and a step fetches its
// results. sp_variable_read gives the value as it is, so its caller may have to fetch.
#pragma once

#include "runtime/pod/pod.h"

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

// How many tensors this host keeps for the driver.
int64_t sp_held_tensor_count(sp_pod *pod);
