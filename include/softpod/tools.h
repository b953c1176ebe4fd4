// Tools that work on a whole model: describing it, freeing it from the TPU, checking it before it
// goes to one, comparing two ways to run it, and exporting its programs. softpod.h's conventions
// hold here too.
#ifndef SOFTPOD_TOOLS_H
#define SOFTPOD_TOOLS_H

#include "softpod.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Inspecting ----

// It never changes. Each is UTF-8. The text is abridged, and safe for a terminal. docs/inspect.md
// has the JSON's schema. The page is self-contained.
typedef struct sp_inspection {
  const char *text, *json, *html;
} sp_inspection;

// Describes each meta graph or MLIR module in a model's file, or the one that the options' tags
// pick. It needs no weights and runs nothing. A part that cannot be read is described as such, and
// the call fails only if none can. `options` may be NULL.
SP_API SP_MUST_USE sp_status *sp_inspect(const char *path, const sp_model_options *options,
                                         sp_inspection **out);
SP_API void sp_inspection_free(sp_inspection *inspection);

// ---- Cutting ----

typedef struct sp_cut_options {
  size_t struct_size;
  // Each is "KEY=TENSOR" or "TENSOR". With no inputs, whatever feeds the outputs becomes one.
  const char *const *inputs;
  size_t input_count;
  const char *const *outputs;
  size_t output_count;
  int remove_dropout;
  // Nonzero makes batch normalisation use them, and not the batch's statistics.
  int moving_averages;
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

typedef enum sp_convert_format {
  // By the path: NAME.meta, NAME.pb (frozen if NAME has "frozen" in it), or else a SavedModel.
  SP_CONVERT_BY_PATH = 0,
  SP_CONVERT_SAVED_MODEL = 1, // A folder, with the tag "serve".
  SP_CONVERT_META = 2,        // A MetaGraphDef, with any checkpoint beside it.
  SP_CONVERT_GRAPH = 3,       // A GraphDef with its variables and initialisers, but no values.
  SP_CONVERT_FROZEN = 4,      // A GraphDef of one signature, with its variables as constants.
} sp_convert_format;

typedef struct sp_convert_options {
  size_t struct_size;
  sp_convert_format format;
  const char *signature;     // Keeps only what this one needs.
  const sp_cut_options *cut; // Keeps only this part of the graph.
  // The variables' values are a SavedModel's own, or those of a checkpoint or a folder's latest,
  // after running `inits` in order.
  const char *restore;
  const char *const *inits;
  size_t init_count;
  int float32; // Nonzero turns bfloat16 into float32.
  int force;   // Nonzero replaces a file or a SavedModel that is in the way.
  // For `restore`, the result's path, and the files that `inits` read.
  const sp_path_mapping *path_mappings;
  size_t path_mapping_count;
  // As for a session. With or without any, the files that are copied from a SavedModel may link
  // only into these or into its own folder.
  const char *const *readable_folders;
  size_t readable_folder_count;
  // Told how to use the result, and warned of where it behaves differently.
  void (*on_note)(void *context, int is_warning, const char *message);
  void *on_note_context;
  sp_cancel *cancel; // Stops `inits`, and the reading and writing of the variables.
} sp_convert_options;

// Writes a model that stock TensorFlow runs without a TPU; see docs/convert.md. It appears whole or
// not at all, and the model's own files never change. `options` may be NULL.
// ALREADY_EXISTS: `path` is taken. UNIMPLEMENTED lists the nodes that a CPU could not run.
SP_API SP_MUST_USE sp_status *sp_model_convert(const sp_model *model,
                                               const sp_convert_options *options, const char *path);

// ---- Checking ----

typedef enum sp_severity {
  SP_SEVERITY_ERROR = 0,   // A TPU's compiler would refuse the program.
  SP_SEVERITY_WARNING = 1, // It would run, but perhaps not as it does on a CPU.
  SP_SEVERITY_NOTE = 2,
} sp_severity;

typedef struct sp_check_options {
  size_t struct_size;
  // What to check: a signature, or tensors and nodes. The default is every cluster. Where there is
  // none, that work is checked as if it were one, and the default is every signature.
  const char *signature;
  const char *const *fetches;
  size_t fetch_count;
  const char *const *targets;
  size_t target_count;
  // Shapes for tensors, or for a signature's keys. The dtypes are ignored.
  const char *const *inputs;
  const sp_tensor_spec *input_specs;
  size_t input_count;
  int64_t batch_size; // Taken for each size that is still unknown. The default is 8.
  const char *tpu;    // Such as "v4": each core's memory must fit this generation.
} sp_check_options;

// docs/check.md lists the rules.
typedef struct sp_finding {
  const char *rule;
  sp_severity severity;
  int tpu_only; // Nonzero if XLA's compiler for the CPU does not share the rule.
  const char *message, *remedy;
  // Any of these may be NULL. The source is "file:line".
  const char *node, *op, *function, *cluster, *source;
  size_t other_node_count; // How many more nodes break the rule for the same cause.
} sp_finding;

// It never changes, and may outlive its model.
typedef struct sp_check_report {
  size_t finding_count, error_count;
  const sp_finding *const *findings; // The gravest first.
  const char *text, *json;
} sp_check_report;

// Lists what a TPU's compiler would refuse or treat differently. It reads no weights, and runs
// nothing. Errors in the model are findings, and no failure. `options` may be NULL.
SP_API SP_MUST_USE sp_status *sp_model_check(const sp_model *model, const sp_check_options *options,
                                             sp_check_report **out);
SP_API void sp_check_report_free(sp_check_report *report);

// ---- Comparing ----

#define SP_DEFAULT_RTOL 1e-3
#define SP_DEFAULT_ATOL 1e-4

// A second way to run a session's steps. docs/diff.md says what is compared.
typedef struct sp_diff_options {
  size_t struct_size;
  // As in sp_session_options, and with the same defaults: nothing is inherited from the session.
  const char *engine;
  sp_precision precision;
  const char *disabled_optimisations;
  // Two floats part if |a - b| > atol + rtol * max(|a|, |b|). Zero is zero here, not a default.
  double rtol, atol;
} sp_diff_options;

// It never changes, and may outlive its session.
typedef struct sp_diff {
  int parted;
  const char *text, *json;
} sp_diff;

// From now on, each step of the session is also computed the second way. Results, variables and
// effects are those of the session's own way. Call it once, while no step runs. NULL options mean
// the engine "reference", with the default tolerances.
SP_API SP_MUST_USE sp_status *sp_session_start_diff(sp_session *session,
                                                    const sp_diff_options *options);
// What has been found so far.
SP_API SP_MUST_USE sp_status *sp_session_read_diff(sp_session *session, sp_diff **out);
SP_API void sp_diff_free(sp_diff *diff);

// ---- Exporting ----

// An argument or a result of an exported function.
typedef struct sp_exported_value {
  const char *name; // Of a node, a tensor or a variable; empty for the seed.
  const char *role; // "input", "output", "variable", "fixed", "seed" or "unused"; see docs/gpus.md.
  int piece;        // Among the parts of a partitioned tensor, or 0.
} sp_exported_value;

// One replica of a cluster, for one set of shapes.
typedef struct sp_exported_program {
  const char *cluster;
  const char *stablehlo; // A module whose function is `main`, in ASCII.
  int replica_count;
  size_t argument_count;
  const sp_exported_value *const *arguments;
  size_t result_count;
  const sp_exported_value *const *results;
} sp_exported_program;

// It never changes, and may outlive its session.
typedef struct sp_export {
  size_t program_count;
  const sp_exported_program *const *programs; // In the order of their first launches.
} sp_export;

// From now on, the session keeps each distinct program that it launches, and runs as usual. Call it
// once, while no step runs, and not on a session that compares ways or checks numerics.
SP_API SP_MUST_USE sp_status *sp_session_start_export(sp_session *session);
// The programs so far.
SP_API SP_MUST_USE sp_status *sp_session_read_export(sp_session *session, sp_export **out);
SP_API void sp_export_free(sp_export *exported);

#ifdef __cplusplus
}
#endif

#endif
