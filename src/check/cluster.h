// Checking one cluster, given what is known of its arguments.
#pragma once

#include "check/trial.h"

// One piece of an argument, or of a result.
typedef struct sp_edge_facts {
  sp_type type; // A variable's are those of its value.
  enum { SP_SHAPE_KNOWN, SP_SHAPE_GUESSED, SP_SHAPE_UNKNOWN } certainty;
  sp_tensor *constant;  // Its value, if that is fixed when the graph is made.
  bool may_be_constant; // The same, where the value is not at hand.
  const char *variable; // Its name, if it is one.
  bool is_uninitialised;
  sp_type other_type;    // Of another replica or piece, if that differs.
  const sp_node *source; // The input that leaves its shape open. May be NULL.
} sp_edge_facts;

// `results`, which may be NULL, gets the type of a piece of each result.
SP_MUST_USE sp_status *sp_check_cluster(sp_survey *survey, const sp_cluster *cluster,
                                        const sp_edge_facts *arguments, sp_edge_facts *results);

// Warns that an input's sizes were guessed, or that its rank is unknown.
void sp_warn_of_open_shape(sp_trial *trial, const sp_node *input, bool has_rank);
