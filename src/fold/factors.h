// Splitting a collective's groups into groups of lanes and groups of devices.
#pragma once

#include "ir/builder.h"

// Every pairing of a group of devices with a group of lanes is a group of replicas, whose members
// are the first device's lanes, then the second's, and so on.
typedef struct sp_group_factors {
  sp_groups lanes, devices;
} sp_group_factors;

// False if the groups have no such pattern, or without memory. On one device they always have.
bool sp_factor_groups(sp_builder *b, sp_groups groups, int lanes, sp_group_factors *out);
