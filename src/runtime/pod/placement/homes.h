// The host on which each variable is kept from its first value on: that of the core that uses it.
// An initialiser's step does not hold the clusters, so this looks at the whole model.
#pragma once

#include "runtime/host.h"

// Fills runtime->homes. A part of the model that cannot be imported counts for nothing here.
SP_MUST_USE sp_status *sp_find_homes(sp_runtime *runtime);

// In a pod, for a node that makes a variable's handle: the host of the core that uses it, else the
// one that its device names, else SP_UNPLACED.
int sp_home_of_handle(const sp_runtime *runtime, const sp_node *node);

// The host of the task that a node's device names. SP_UNPLACED if the pod lacks it, and in a model
// of one task, where the name says nothing.
int sp_host_of_task(const sp_runtime *runtime, const sp_node *node);
