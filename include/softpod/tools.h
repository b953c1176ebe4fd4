// Tools that work on a whole model: describing it, freeing it from the TPU, checking it before it
// goes to one, and comparing two ways to run it. softpod.h's conventions hold here too.
#ifndef SOFTPOD_TOOLS_H
#define SOFTPOD_TOOLS_H

#include "softpod.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Inspecting ----

// ---- Cutting ----

typedef struct sp_cut_options {
  size_t struct_size;
  // Each is "KEY=TENSOR" or "TENSOR". With no inputs, whatever feeds the outputs becomes one.
  const char *const *inputs;
  size_t input_count;
  const char *const *outputs;
  size_t output_count;
  int remove_dropout;
  int moving_averages; // Nonzero makes batch normalisation use them, and not the batch's
                       // statistics.
  // Told how other batch sizes are served, and warned of what still behaves as in training.
  void (*on_note)(void *context, int is_warning, const char *message);
  void *on_note_context;
} sp_cut_options;

// A model of one replica's forward pass, free of the training loop and the TPU, whose signature
// "serving_default" has these keys. Its saver takes the variables that it needs, and no others,
// from the original's checkpoints. It does not refer to `model` afterwards.
SP_API SP_MUST_USE sp_status *sp_model_cut(const sp_model *model, const sp_cut_options *options,
                                           sp_model **out);

// For a graph that TPUEstimator saved: a model whose signature "train" feeds one batch, trains on
// it and drains the outfeed. A session starts its tables, iterators and local variables; the rest
// are for a checkpoint to set. NOT_FOUND if the graph has no collection "_tpu_train_op".
SP_API SP_MUST_USE sp_status *sp_model_for_training(const sp_model *model, sp_model **out);

// ---- Converting ----

// ---- Checking ----

// ---- Comparing ----

#ifdef __cplusplus
}
#endif

#endif
