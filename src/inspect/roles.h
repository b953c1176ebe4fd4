// What a graph's nodes seem to be for, since a file without signatures does not say.
#pragma once

#include "inspect/describer.h"

// A node has these if it, a function that it calls, or anything before it does.
enum {
  SP_USES_TPU = 1,
  SP_USES_CHECKPOINT = 2,
  SP_NEEDS_PERMISSION = 4, // It writes a file, or stops the system.
  SP_FILLS_INFEED = 8,     // Or a named transfer to a core, which is run in the same way.
  SP_TAKES_INFEED = 16,
  SP_TAKES_OUTFEED = 32,
  SP_MAY_BE_DEAD = 64, // It is inside a TF1 loop or branch.
  SP_STARTS_ITERATOR = 128,
  SP_INTERPRETS_STRINGS = 256, // An empty one is no record, image or file name.
  SP_MAY_WAIT_LONG = 512,      // For other requests to fill a batch.
};

enum { SP_LONG_WAIT_SECONDS = 60 };

typedef struct sp_role {
  unsigned own_traits, traits;
  int depth;
  int loops; // How many TF1 loops it is in.
  bool has_users;
  bool only_sets_up;      // It is an initialiser, or a NoOp that groups them.
  sp_vertex *group;       // The first such NoOp that waits for it.
  sp_vertex *next_member; // Of its cluster, in a ring.
} sp_role;

// A variable, an iterator or a table.
typedef struct sp_resource_role {
  sp_vertex *initialiser;
  bool is_saved;
} sp_resource_role;

typedef struct sp_roles {
  sp_role *of;       // By id.
  sp_map resources;  // By sp_resource_name.
  sp_vertices steps; // The nodes that might be a step's purpose, the likeliest first.
} sp_roles;

// False without memory.
bool sp_find_roles(sp_describer *describer, sp_roles *out);
// NULL unless the node is a resource that has to be initialised.
sp_resource_role *sp_resource_role_of(const sp_roles *roles, const sp_vertex *vertex);
// Whether `softpod run` can print the node's first output.
bool sp_is_fetchable(sp_vertex *vertex);
