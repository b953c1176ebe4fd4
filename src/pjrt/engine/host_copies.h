// The copies that present tensors keep on devices, for as long as they live unchanged.
//
// Those of a view are kept with the whole tensor, so a feed that is split anew at each step finds
// them. Any launch may take one to donate it, since the value is still on the host.
#pragma once

#include "pjrt/engine/residence.h"

// Weights are always kept. Other copies are kept while they come to no more than this in the
// process, which stops a dataset that is cached on the host from filling a device.
#define SP_MOST_KEPT_INPUT_BYTES (INT64_C(2) << 30)
// Of one tensor and its views.
enum { SP_MOST_KEPT_VIEWS = 1024 };

// A new reference to the residence that the tensor keeps, which is made if there is none yet. NULL
// if it cannot keep one, as when it is lent.
sp_residence *sp_kept_residence(sp_pjrt_client *client, sp_tensor *tensor, bool is_weight);
// Lets a weight that has just been downloaded keep the residence that it came from.
void sp_keep_residence(sp_tensor *tensor, sp_residence *residence);
