// The state that the files of this folder share. A region is a set of nodes that is copied for a
// run of replicas, its lanes: a cluster, or the whole of a function that a cluster calls.
#pragma once

#include "convert/clusters/summary.h"

// On each copy of an infeed or outfeed node in a cluster: its task, and its core on that task.
// The task is -1 if the cluster has no topology, and the core then counts through all tasks.
#define SP_FEED_CORE_ATTR "_softpod_core"

typedef struct sp_unroller {
  sp_editor *editor;
  sp_summaries summaries;
  int64_t copies; // Made so far.
  int depth;
} sp_unroller;

// What a cluster and the functions that it calls have in common.
typedef struct sp_replication {
  sp_unroller *unroller;
  sp_vertex *metadata; // NULL for a node that is a cluster of its own.
  int replicas, cores;
  int64_t *feed_cores; // Two for each replica, once they are needed.
  sp_map versions;     // Of functions.
} sp_replication;

// A TensorFlow 1 loop, or the branches of one predicate.
typedef struct sp_flow_scope {
  struct sp_flow_scope *parent; // NULL at the region's top.
  int depth;
  bool is_loop, has_state;
  bool is_joint;    // It holds a collective, so the lanes go through it together.
  sp_outlet choice; // The one predicate of joint branches.
  sp_map branches;  // The scopes of predicates within it.
} sp_flow_scope;

typedef struct sp_member {
  struct sp_region *region; // NULL for a node of the host.
  unsigned traits;
  int width;            // Copies in each lane: one, or in a manual region one for each core.
  bool is_sharded;      // Its outputs differ between those copies.
  bool is_shared;       // The node itself serves all lanes.
  bool is_awaited;      // Once all such members have run, so has everything that touches state.
  sp_flow_scope *scope; // Of its outputs.
  sp_vertex **copies;   // By lane and core. The first is the node itself.
} sp_member;

// The nodes that a body had before anything was added.
typedef struct sp_roster {
  sp_body *body;
  sp_member *members; // By id.
  int count;
  bool has_frames;
} sp_roster;

typedef struct sp_region {
  sp_editor *editor;
  sp_replication *replication;
  const sp_roster *roster;
  sp_vertices members; // Sorted.
  int first_replica, lanes;
  sp_flow_scope top;

  // Only a cluster has these.
  sp_map entries;   // The sp_entry of each outlet that it reads from the host.
  sp_vertex *start; // The launch, for which its first nodes wait. NULL if nothing precedes it.
} sp_region;

// What each lane gets for an edge from the host.
typedef struct sp_entry {
  sp_outlet *values;
  bool is_read; // The edge is a handle that is only read, and these are the variable's values.
} sp_entry;

// NULL if the node is not of this region.
static inline sp_member *sp_member_in(const sp_region *region, const sp_vertex *vertex) {
  const sp_roster *roster = region->roster;
  bool is_listed = vertex->body == roster->body && vertex->id < roster->count;
  return is_listed && roster->members[vertex->id].region == region ? &roster->members[vertex->id]
                                                                   : NULL;
}

static inline int sp_copy_count(const sp_member *member) {
  return member->is_shared ? 1 : member->region->lanes * member->width;
}

static inline sp_vertex *sp_copy_of(const sp_member *member, int lane, int core) {
  if (member->is_shared) return member->copies[0];
  return member->copies[lane * member->width + (core < member->width ? core : 0)];
}

static inline sp_spot sp_spot_in(const sp_region *region, sp_vertex *vertex) {
  return sp_spot_of(vertex, region->roster->has_frames);
}

// ---- replicate.c ----

// False on failure.
bool sp_roster_open(sp_body *body, sp_roster *out);
// Makes the node the region's last member.
void sp_region_enrol(sp_region *region, sp_vertex *vertex);
// Copies the members for each lane, and replaces those that need to know their replica.
void sp_region_replicate(sp_region *region);
// What an outlet of the original body is in one lane.
sp_outlet sp_region_value(const sp_region *region, sp_outlet outlet, int lane, int core);

// ---- flow.c ----

// Fills in `scope` and `is_awaited`.
void sp_find_flow_scopes(sp_region *region);
bool sp_is_flow_op(const sp_vertex *vertex);
// Gives each lane its own loops and branches, or makes the lanes share those that are joint.
void sp_replicate_flow_op(const sp_member *member);
// The first of the lanes' predicates, after a check at run time that the others equal it.
sp_outlet sp_agree(const sp_spot *spot, const sp_outlet *predicates, int count);

// ---- Each of these takes a member whose copies are wired ----

void sp_replicate_collective(const sp_member *member);  // collectives.c
void sp_replicate_calls(const sp_member *member);       // functions.c
void sp_replicate_manual_edge(const sp_member *member); // manual.c
void sp_name_feed_cores(const sp_member *member);       // cores.c

// Whether the outputs of an XlaSpmdShardToFullShape still differ between cores.
bool sp_stays_manual(const sp_region *region, sp_vertex *vertex);
