// A serving host's share of a launch. The request holds:
//
//   the launch's number and epoch
//   the number of replicas and the host of each, or 0 if this host has them all
//   the number of its own replicas, and for each its id, program, and whether it makes host calls
//   their arguments, by parameter and then by replica, so that lanes which were adjacent still are
//   for each of their results, by replica: its fate, or the number to keep it under
//
// The reply holds the results whose fate is SP_FATE_RETURN.
#pragma once

#include "runtime/pod/messages/requests.h"

enum { SP_FATE_RETURN = -1, SP_FATE_DROP = 0 };

sp_handler sp_handle_launch;
