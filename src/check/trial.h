// A trial lowers a graph only to learn its shapes and constants, and goes on past its errors.
//
// What cannot be lowered gets a stand-in: a value with the declared shape, or else an unknown one.
// Each value has a lineage, which says why it is not constant and whether its shape can be trusted.
// That is how one cause is reported once, and not again at every node downstream.
#pragma once

#include "check/kernels.h"
#include "check/survey.h"
#include "lower/lower.h"

// Reasons to doubt a value's shape. They pass to everything that is computed from it.
enum {
  SP_GUESSED = 1,  // It rests on a size that the graph leaves open.
  SP_BOUNDED = 2,  // Its sizes are only upper bounds.
  SP_FAULTY = 4,   // It follows an error that has been reported.
  SP_UNFOLDED = 8, // It follows a node that was not lowered, and so may be constant after all.
};

typedef struct sp_lineage {
  unsigned doubts;
  bool is_unknown; // Only its element type means anything.
  // Where it stops being constant, or becomes unknown. NULL for a constant.
  const sp_node *source;
  bool source_is_argument;
} sp_lineage;

// A node that is being lowered.
typedef struct sp_visit {
  struct sp_visit *outer;
  const sp_node *node;
  sp_lineage lineage; // Of the values that it makes.
  bool has_entered;   // One of its functions has been inlined.
  // For a choice, by result.
  struct sp_branch_result {
    sp_item item;  // From the first branch that has one.
    sp_type bound; // Set if the branches differ in a way that XLA takes.
    bool is_set, is_unknown;
  } * results;
} sp_visit;

typedef struct sp_trial {
  sp_observer observer;
  sp_survey *survey;
  const char *cluster; // Or the signature that stands for one. May be NULL.
  // Sees each node first, and is true if it has set the outputs. May be NULL.
  bool (*intercept)(struct sp_trial *trial, sp_call *call);
  int on_host; // While it is not zero, no rule applies.
  bool soft_placement;
  bool has_errors, has_gaps; // A gap is a node of a core whose shapes are unknown.
  bool has_explained_gap;

  sp_builder builder;
  sp_scope scope;
  sp_call root;
  sp_visit *visit;
  SP_VECTOR(sp_lineage) lineages; // By instruction.
  sp_map formed;                  // For host.c.
} sp_trial;

// ---- trial.c ----

// Fill in the first fields beforehand. Errors of the check itself end up in the builder.
SP_MUST_USE sp_status *sp_begin_trial(sp_trial *trial, sp_placement placement);
SP_MUST_USE sp_status *sp_end_trial(sp_trial *trial);
// Lowers the node without judging it. Its outputs are then set, whatever has happened.
void sp_attempt_node(sp_trial *trial, sp_call *call);

// Does nothing on the host. See sp_report_va.
SP_PRINTF(5, 6)
sp_found *sp_report(sp_trial *trial, const sp_rule *rule, const sp_node *node, const char *cause,
                    const char *format, ...);

// ---- stand_ins.c ----

sp_lineage sp_lineage_of(const sp_trial *trial, const sp_item *item);
// Of a value that `node` computes from these.
sp_lineage sp_join_lineages(const sp_trial *trial, const sp_node *node, const sp_item *inputs,
                            int count);
// Gives it to each value that has none yet.
void sp_settle_lineage(sp_trial *trial, sp_lineage lineage);
static inline bool sp_is_unknown(const sp_trial *trial, const sp_item *item) {
  return sp_lineage_of(trial, item).is_unknown;
}

// A value that is known only at run time.
sp_item sp_stand_in(sp_trial *trial, const sp_type *type, sp_lineage lineage);
sp_item sp_unknown(sp_trial *trial, sp_dtype dtype, sp_lineage lineage);
// Unknown if the rank is, or if a size is and it may not guess.
sp_item sp_stand_in_of_shape(sp_trial *trial, sp_dtype dtype, const sp_shape *shape, bool guesses,
                             sp_lineage lineage);
// Sets the outputs to stand-ins of their declared shapes.
void sp_declare_outputs(sp_trial *trial, sp_call *call, bool guesses);
// A variable that holds `contents`, which are blank if it is not initialised.
sp_item sp_variable_of_trial(sp_trial *trial, const char *name, sp_dtype dtype, sp_item contents);

// ---- flow.c ----

// Whether it is a call, a loop or a choice.
bool sp_is_flow(const sp_node *node);
// False if unknown inputs would mislead its own lowering.
bool sp_can_lower_flow(const sp_trial *trial, const sp_call *call);
// Inlines each of its functions once, and sets its outputs. `prepare`, which may be NULL, gives the
// graph that stands for a function, or NULL after an error.
void sp_enter_functions(sp_trial *trial, sp_call *call,
                        const sp_graph *(*prepare)(sp_trial *, const sp_graph *));
// Checks that loops and branches keep their shapes, and sees to it that they seem to.
void sp_leave_function(sp_observer *observer, const sp_call *caller, const sp_graph *function,
                       const sp_item *arguments, sp_item *results);
// Replaces the results on which the branches did not agree.
void sp_finish_choice(sp_trial *trial, sp_call *call);

// ---- op_rules.c ----

typedef enum sp_verdict { SP_ON_CORE, SP_ON_HOST, SP_REFUSED } sp_verdict;

sp_verdict sp_judge_op(sp_trial *trial, const sp_call *call);
void sp_judge_result(sp_trial *trial, const sp_node *node, const sp_item *result);
// What a TPU does otherwise than a CPU.
void sp_note_differences(sp_trial *trial, const sp_call *call);

// ---- size_rules.c ----

// False if an input that must be constant is not.
bool sp_judge_constants(sp_trial *trial, const sp_call *call);
void sp_judge_list(sp_trial *trial, const sp_call *call);
// For a node whose sizes depend on data, but have bounds. False if it is no such node.
bool sp_lower_bounded(sp_trial *trial, sp_call *call);
