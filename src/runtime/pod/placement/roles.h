// What kind of node it is, as far as the choice of its host goes.
#pragma once

#include "runtime/host.h"

typedef enum sp_role {
  SP_ROLE_PASSES_ON,     // An identity or a constant: it runs wherever its graph does.
  SP_ROLE_COMPUTES,      // Arithmetic, which gives the same result on any host.
  SP_ROLE_ASSIGNS,       // Replaces a variable's value.
  SP_ROLE_COORDINATES,   // Works on the driver's state: variables, queues, cores, checkpoints.
  SP_ROLE_CALLS,         // Its outputs are the results of the function "f".
  SP_ROLE_STEERS,        // A branch or a loop.
  SP_ROLE_OPENS_HANDLE,  // Turns a string, which names a host, into a handle.
  SP_ROLE_MAKES_DATASET, // Or a part of one, which could be made again on another host.
  SP_ROLE_OTHER,
} sp_role;

sp_role sp_routing_role(const sp_node *node);

static inline bool sp_needs_driver(sp_role role) {
  return role == SP_ROLE_ASSIGNS || role == SP_ROLE_COORDINATES;
}
