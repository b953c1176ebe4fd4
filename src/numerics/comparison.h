// What the parts of a comparison share.
#pragma once

#include "numerics/elements.h"
#include "numerics/locus.h"
#include "numerics/notes.h"
#include "numerics/tape.h"

enum { SP_MOST_CONTRIBUTORS = 5 };

typedef struct sp_parting {
  sp_locus locus; // Its node is NULL if the ways have not parted.
  sp_type type;
  sp_gap gap;
  const char *failure; // If set, there is no gap: the second way could not give such a value.
  // If these have nodes, the ways agree once the values from one to the other are watched.
  sp_locus first_hidden, last_hidden;
  bool is_unlocalised; // The locus is only where the difference left its cluster.
} sp_parting;

typedef struct sp_contributor {
  sp_locus locus;
  double before, after; // The relative errors of its worst operand, and of its result.
} sp_contributor;

// A fetch or a variable.
typedef struct sp_outcome {
  const char *name;
  sp_type type;
  sp_gap gap;
} sp_outcome;

typedef struct sp_comparison {
  sp_monitor monitor;
  sp_way second;
  sp_tolerance tolerance;
  const char *names[2];
  sp_notes twins;
  atomic_bool has_parted; // Whoever sets it fills in `parting`.
  atomic_int_least64_t launches, failed_launches;

  pthread_mutex_t mutex; // Guards the rest.
  sp_arena arena;
  sp_parting parting;
  sp_contributor contributors[SP_MOST_CONTRIBUTORS]; // The largest comes first.
  int contributor_count;
  SP_VECTOR(sp_outcome *) fetches;
  SP_VECTOR(sp_variable *) variables; // That were written. The arena holds references.
  sp_map fetches_by_name, known_variables, surveyed_clusters;
} sp_comparison;

// Whether a failure of either way is the machine's or the user's doing, and so is no finding.
static inline bool sp_ends_comparison(const sp_status *failure) {
  sp_code code = sp_status_code(failure);
  return code == SP_CANCELLED || code == SP_RESOURCE_EXHAUSTED;
}

// These copy what they are given.
SP_MUST_USE sp_status *sp_record_parting(sp_comparison *c, const sp_parting *parting);
SP_MUST_USE sp_status *sp_offer_contributor(sp_comparison *c, const sp_contributor *contributor);
SP_MUST_USE sp_status *sp_note_written(sp_comparison *c, sp_variable *variable);

// A new reference to the second way's value, which is usually `tensor` itself. Accepts NULL.
sp_tensor *sp_twin_of(sp_comparison *c, sp_tensor *tensor);
// Measures two values of one type, and makes the second the twin of the first. If *own is also an
// operand, which has a twin of its own, it may be replaced by a copy.
SP_MUST_USE sp_status *sp_pair_twins(sp_comparison *c, sp_tensor **own, bool is_operand,
                                     sp_tensor *twin, sp_gap *gap);

SP_MUST_USE sp_status *sp_compare_host_node(sp_monitor *monitor, sp_host_call *call,
                                            sp_monitored_node *run);
SP_MUST_USE sp_status *sp_compare_launch(sp_monitor *monitor, const sp_monitored_launch *launch);

// ---- Looking inside a launch ----

// A launch that has run, with all that it takes to run either way again.
typedef struct sp_compared_launch {
  sp_comparison *comparison;
  const sp_monitored_launch *launch;
  const sp_tape *tape;
  const sp_cluster_inputs *inputs[2]; // By way and participant.
} sp_compared_launch;

typedef struct sp_survey {
  bool ends_apart;  // In what leaves the cluster.
  sp_parting first; // Among the taps.
  int end_number;   // Above that of every tap.
  // The first and last of the hidden taps that hold a node's output.
  sp_locus first_hidden, last_hidden;
} sp_survey;

// Runs both ways at once with taps, and compares their values as they pass. With `ranks`, it also
// offers the comparison the nodes that add the most error. *out lives in the arena.
SP_MUST_USE sp_status *sp_survey_launch(const sp_compared_launch *compared, sp_tapping tapping,
                                        bool ranks, sp_arena *arena, sp_survey *out);
// For a launch whose untouched programs ended apart, as *parting says. Moves that to the first
// node that parts, if it can be found.
SP_MUST_USE sp_status *sp_localise(const sp_compared_launch *compared, sp_arena *arena,
                                   sp_parting *parting);
