// A dataset is an immutable recipe for a sequence of elements, held in a variant tensor.
// A cursor is one pass over it, and one thread at a time may use it.
#pragma once

#include "data/element.h"
#include "data/session.h"

// How deeply datasets, their cursors and optionals may nest; each level is a level of recursion.
enum { SP_MAX_DATA_DEPTH = 256 };

// Cardinalities that are no count. The numbers are TensorFlow's.
enum { SP_INFINITE = -1, SP_UNCOUNTED = -2 };

typedef struct sp_dataset sp_dataset;
typedef struct sp_cursor sp_cursor;

// A kind's own structs begin with an sp_dataset and an sp_cursor, and start zeroed.
typedef struct sp_dataset_kind {
  size_t dataset_size, cursor_size;
  // Optional. Without it, a cursor over the dataset's input, if it has one, is opened.
  sp_status *(*open)(sp_cursor *cursor);
  // As sp_cursor_next, but it may leave components behind on failure, and never runs after the end.
  sp_status *(*next)(sp_cursor *cursor, const sp_context *context, sp_tensor **element);
  // Optional. It runs once: at the end, or when the cursor is closed, even if `open` failed.
  void (*close)(sp_cursor *cursor);
  // Optional, for a dataset that has effects. As sp_cursor_next_early.
  sp_status *(*next_early)(sp_cursor *cursor, const sp_context *context, sp_tensor **element);
} sp_dataset_kind;

struct sp_dataset {
  sp_object object;
  const sp_dataset_kind *kind;
  sp_structure structure;
  int64_t cardinality;
  sp_dataset *input;  // The first, if it has any.
  int64_t batch_size; // Of the batching step that made its elements; 0 if that is not known.
  int inner_cursors;  // How many a cursor over it keeps open below itself, as far as is known.
  // A dataset inherits these three from those that it holds.
  bool reads_files;
  bool takes_seeds; // Beginning a pass changes the order of the next one.
  bool has_effects; // It may matter when, or whether, an element after the first is read.
  // If it is a RebatchDatasetV2, or a prefetch of one: the batches that were cut up.
  sp_dataset *rebatched;
  sp_arena arena; // Holds whatever the dataset refers to.
};

struct sp_cursor {
  sp_dataset *dataset;
  sp_data_session *session;
  sp_cursor *input;     // Closed with this one.
  sp_tensor **incoming; // Room for one element of the dataset's input; empty between calls.
  int depth;
  bool ended;
};

extern const sp_object_class sp_dataset_class;

// ---- Making datasets. `out` is the address of a pointer to the kind's own struct. ----

// The caller gives it a structure, and releases it.
SP_MUST_USE sp_status *sp_dataset_create(const sp_dataset_kind *kind, void *out);
// Makes a dataset the call's output 0. That owns it, so a kernel may fail at any later point.
SP_MUST_USE sp_status *sp_dataset_output(sp_host_call *call, const sp_dataset_kind *kind,
                                         void *out);
// The same, with input 0 as its input, whose structure it starts with.
SP_MUST_USE sp_status *sp_dataset_derive(sp_host_call *call, const sp_dataset_kind *kind,
                                         void *out);

// Each keeps its argument alive for as long as the dataset.
SP_MUST_USE sp_status *sp_dataset_hold(sp_dataset *dataset, sp_object *object);
SP_MUST_USE sp_status *sp_dataset_hold_inputs(sp_dataset *dataset, const sp_host_call *call,
                                              sp_range inputs, sp_tensor ***out);
// Also gives the dataset the input's structure.
SP_MUST_USE sp_status *sp_dataset_set_input(sp_dataset *dataset, sp_dataset *input);
// Gives the dataset the node's output_types and output_shapes.
SP_MUST_USE sp_status *sp_dataset_declare(sp_dataset *dataset, const sp_node *node);

// Raises *depth above that of each dataset or optional in the tensor, or fails at the limit.
SP_MUST_USE sp_status *sp_nest_around(const sp_tensor *tensor, int *depth);

// The dataset in a variant scalar, borrowed.
SP_MUST_USE sp_status *sp_dataset_in(const sp_tensor *tensor, sp_dataset **out);
// An integer input that is at least `least`; `name` is for the error.
SP_MUST_USE sp_status *sp_size_argument(const sp_host_call *call, const char *name, int64_t least,
                                        int64_t *out);
// A new reference to the seed generator or cache in the input called `name`. NULL if the op has no
// such input or the handle is a dummy; the dataset then makes its own.
SP_MUST_USE sp_status *sp_helper_resource(const sp_host_call *call, const char *name,
                                          const sp_object_class *class, sp_object **out);

// ---- Reading them ----

// The cursor keeps its dataset alive.
SP_MUST_USE sp_status *sp_cursor_open(sp_data_session *session, sp_dataset *dataset,
                                      sp_cursor **out);
// For a cursor that `parent` will read from.
SP_MUST_USE sp_status *sp_cursor_open_nested(const sp_cursor *parent, sp_dataset *dataset,
                                             sp_cursor **out);
// Replaces cursor->input with a new pass over `dataset`. It is NULL after a failure.
SP_MUST_USE sp_status *sp_cursor_open_input(sp_cursor *cursor, sp_dataset *dataset);
// Accepts NULL. It waits for no thread, though it may run a generator's finalize function.
void sp_cursor_close(sp_cursor *cursor);

// Fills `element`, whose components must be NULL, with references of the dataset's dtypes. They
// stay NULL on failure, and at the end, which is final. A failure uses up an element, and reading
// may go on.
SP_MUST_USE sp_status *sp_cursor_next(sp_cursor *cursor, const sp_context *context,
                                      sp_tensor **element);
// The same for an element that may never be wanted. It leaves `element` NULL, without ending,
// rather than do anything whose timing could be seen.
SP_MUST_USE sp_status *sp_cursor_next_early(sp_cursor *cursor, const sp_context *context,
                                            sp_tensor **element);
// As sp_cursor_next, onto the end of a list, whose count stays as it is at the end.
SP_MUST_USE sp_status *sp_cursor_append(sp_cursor *cursor, const sp_context *context,
                                        sp_elements *list);

static inline int sp_cursor_width(const sp_cursor *cursor) {
  return cursor->dataset->structure.width;
}
