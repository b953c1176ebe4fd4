// Launches on an engine with devices, whose results may take the memory of the variables' values
// that they replace.
#pragma once

#include "engine/accelerator.h"
#include "runtime/launch/arguments.h"

// It lives in the program's arena.
SP_MUST_USE sp_status *sp_find_updates(const sp_cluster *cluster, const sp_lowered_cluster *lowered,
                                       sp_updates *out);

// The `take` of an sp_device_launch, whose context is the launch's sp_donor. Writing the variables
// ends their readers' wait, and a launch that fails calls sp_withdraw_donations instead.
typedef struct sp_donor {
  const sp_node *node;
  const sp_launch_arguments *arguments;
} sp_donor;

bool sp_donate_argument(void *context, int replica, int parameter, int references);
void sp_withdraw_donations(const sp_donor *donor);
