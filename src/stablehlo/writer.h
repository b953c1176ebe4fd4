// StableHLO's syntax: values, ops and regions.
//
// Ops with attributes or regions take MLIR's generic form, which outlives their own spellings.
#pragma once

#include "base/text.h"
#include "tensor/tensor.h"

// A value that has been written.
typedef struct sp_hlo {
  int id;
  sp_type type;
  const sp_tensor *constant; // One that has all of its elements, in any order, or NULL.
} sp_hlo;

// A lack of memory is remembered in the text. The thread must be in the C locale.
typedef struct sp_hlo_writer {
  sp_text *text;
  int next_id, depth;
  const char *origin; // The location of the ops that are written, or NULL.
  bool is_for_cpu;
} sp_hlo_writer;

// ---- Pieces of attributes, returned by value ----

sp_label sp_hlo_type_text(const sp_type *type);            // tensor<2x3xf32>
sp_label sp_hlo_list(const int64_t *numbers, int count);   // [2, 3]
sp_label sp_hlo_array(const int64_t *numbers, int count);  // array<i64: 2, 3>
sp_label sp_hlo_axis_run(int first, int end);              // [first, ..., end - 1]
void sp_hlo_put_quoted(sp_text *text, const char *string); // In MLIR's escapes.

// ---- Ops without regions ----

// `name` includes the dialect, and `attributes` is the format of what goes between the braces.
SP_PRINTF(6, 7)
sp_hlo sp_hlo_emit(sp_hlo_writer *w, const char *name, const sp_type *type, const sp_hlo *operands,
                   int count, const char *attributes, ...);
// One without attributes.
sp_hlo sp_hlo_plain(sp_hlo_writer *w, const char *name, const sp_type *type, const sp_hlo *operands,
                    int count);
// Each is an op of StableHLO whose operands have its result's type.
sp_hlo sp_hlo_unary(sp_hlo_writer *w, const char *name, sp_hlo x);
sp_hlo sp_hlo_binary(sp_hlo_writer *w, const char *name, sp_hlo x, sp_hlo y);

// For other forms: starts the line of a new value, and ends a line with its location.
sp_hlo sp_hlo_start_line(sp_hlo_writer *w, const sp_type *type);
void sp_hlo_end_line(sp_hlo_writer *w);

// ---- Any op: open it, write each region, and close it ----

typedef struct sp_hlo_op {
  const char *name;
  const sp_hlo *operands;
  int operand_count;
  sp_hlo *results; // They come with types, and are given ids.
  int result_count;
  bool has_regions;
} sp_hlo_op;

void sp_hlo_open(sp_hlo_writer *w, sp_hlo_op *op);
// The parameters come with types, and are given ids.
void sp_hlo_enter_region(sp_hlo_writer *w, sp_hlo_op *op, sp_hlo *parameters, int count);
// Ends a region with "stablehlo.return", or a function with "func.return".
void sp_hlo_leave(sp_hlo_writer *w, const char *terminator, const sp_hlo *values, int count);
// `attributes` may be NULL.
SP_PRINTF(3, 4)
void sp_hlo_close(sp_hlo_writer *w, const sp_hlo_op *op, const char *attributes, ...);

static inline void sp_hlo_leave_region(sp_hlo_writer *w, const sp_hlo *values, int count) {
  sp_hlo_leave(w, "stablehlo.return", values, count);
}

// ---- Constants ----

// The tensor outlives the value.
sp_hlo sp_hlo_constant(sp_hlo_writer *w, const sp_tensor *tensor);
// Every element is the one at `element`.
sp_hlo sp_hlo_splat(sp_hlo_writer *w, const sp_type *type, const void *element);
