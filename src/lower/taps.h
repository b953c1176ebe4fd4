// Taps: host calls that show the values on a cluster's edges while it runs, on any engine.
//
// They are placed while lowering, so they see what the graph's nodes give and nothing inside a
// node, and in a partitioned cluster they see whole tensors. A value has at most one.
#pragma once

#include "lower/lower.h"

// The index of a host call says what it is: a site (see outside.h), or one of these plus a
// position among the taps or the loops.
enum {
  SP_TAP_CALLS = 1 << 28,
  SP_LOOP_START_CALLS = 2 << 28,
  SP_LOOP_TRIP_CALLS = 3 << 28, // At the end of the body.
};

typedef struct sp_tapping {
  // The taps with these numbers are listed but make no call, so an engine can fuse across them.
  int first_hidden, end_hidden;
  bool taps_exits;     // Adds SP_TAP_DECISIVE and SP_TAP_RESULT.
  bool only_decisions; // Has no tap but SP_TAP_DECISIVE, and marks no loop.
} sp_tapping;

typedef enum sp_tap_kind {
  SP_TAP_ARGUMENT,
  SP_TAP_INPUT, // No node on the core gave it: a loop carries it, or the host sent it.
  SP_TAP_OUTPUT,
  SP_TAP_VARIABLE, // Its new value.
  // These are where floats end. They are never hidden, and their value may have another tap.
  SP_TAP_SENT,
  SP_TAP_DECISIVE, // An operand of a node that sp_decides.
  SP_TAP_RESULT,
} sp_tap_kind;

// The nearest tap on a path of floats that leads to another.
typedef struct sp_tap_source {
  int tap;
  bool is_carried; // By a loop or out of a branch, so it may be from any earlier trip.
} sp_tap_source;

typedef struct sp_tap {
  // It rises with the position, and names the same edge however the cluster is to be compiled.
  int number;
  sp_tap_kind kind;
  int index;                        // Of the argument, output, operand or result.
  int core;                         // In a manual region; otherwise -1.
  const char *name, *op, *function; // Of its node. The last is NULL in the cluster's own body.
  const char *variable;
  sp_value value;
  sp_type type;
  int loop; // The innermost around it, or -1.

  int operand_count;
  const int *operands; // By input of the node: its tap, or -1.
  SP_VECTOR(sp_tap_source) sources;
  bool crosses_replicas; // The sources may be another replica's.
  int host_site;         // The host call that it comes from, or -1.
} sp_tap;

typedef struct sp_tapped_loop {
  const char *name;
  int outer;
} sp_tapped_loop;

// It lives in the program's arena. A tap in a block that was lowered again makes no call.
typedef struct sp_taps {
  SP_VECTOR(sp_tap *) all;
  SP_VECTOR(sp_tapped_loop) loops;

  // Private.
  sp_tapping how;
  int next_number;
  sp_map by_value;
  const sp_graph *body;
} sp_taps;

// The position of the tap with that number, or -1.
int sp_find_tap(const sp_taps *taps, int number);

// Whether the node turns floats into a choice, an index or an integer, in which a NaN would pass
// unseen. A test for NaNs, such as x != x, does not.
bool sp_decides(const sp_node *node);

// ---- While lowering. All but the first do nothing in a scope without taps. ----

void sp_begin_taps(const sp_call *root, const sp_tapping *how, const sp_cluster *cluster,
                   const sp_item *arguments);
// Returns what sp_tap_outputs needs.
const int *sp_tap_inputs(const sp_call *call);
void sp_tap_outputs(const sp_call *call, const int *operands);
// Taps what leaves the program, marks its loops, and finds each tap's sources.
void sp_end_taps(const sp_call *root);

// For the files that do the above. Lists `model` with the next number, and makes its call.
int sp_add_tap(sp_builder *b, sp_taps *taps, const sp_tap *model);
// Its position, or -1.
int sp_tap_of(const sp_taps *taps, sp_value value);
