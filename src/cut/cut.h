// What can be done with a training graph: cutting its forward pass out, and training it as it is.
#pragma once

#include "edit/editor.h"
#include "graph/op.h"
#include "softpod/tools.h"

// Leaves in the editor only what sp_model_cut describes. `ops` is a list of lists of op tables.
// *init_op is the node to run on loading, or NULL.
SP_MUST_USE sp_status *sp_make_cut(sp_editor *editor, const sp_cut_options *options,
                                   const sp_op *const *const *ops, const char **init_op);

// Adds what sp_model_for_training describes, and names the node to run once beforehand.
SP_MUST_USE sp_status *sp_add_training_step(sp_editor *editor, const char **init_op);
bool sp_is_estimator_graph(const Sp__MetaGraphDef *meta);

// To be given to --inputs or --outputs as KEY=TENSOR.
typedef struct sp_cut_candidate {
  const char *key, *tensor;
  const char *type; // Such as "int32[8,128]", or "int32" if the file does not give the shape.
} sp_cut_candidate;

typedef SP_VECTOR(sp_cut_candidate) sp_cut_candidates;

typedef struct sp_cut_suggestion {
  sp_cut_candidates outputs; // Logits, probabilities and pooled features.
  sp_cut_candidates inputs;  // All that those need.
  bool has_dropout;          // So --remove-dropout has work to do.
  bool has_batch_statistics; // Likewise --moving-averages.
} sp_cut_suggestion;

// Empty unless the graph has a loss that it recognises. The strings live in `arena`.
SP_MUST_USE sp_status *sp_suggest_cut(const sp_model *model, sp_arena *arena,
                                      sp_cut_suggestion *out);
