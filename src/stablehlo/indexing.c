// Reading and writing at places that are computed.
#include "base/numbers.h"
#include "stablehlo/ops.h"

// A table of last writers beats a sort until it has this many entries for each update.
enum { SORTING_COST = 256 };

// Indices into x as int32 if that is enough. XLA's GPU code would drop the high bits of a wide
// index, so one that is out of range is first brought near the range.
static sp_hlo narrowed(sp_hlo_writer *w, sp_hlo indices, const sp_type *x) {
  int64_t longest = 0;
  for (int axis = 0; axis < x->rank; axis++) longest = sp_max_i64(longest, x->dims[axis]);
  sp_dtype from = indices.type.dtype, to = sp_hlo_index_dtype(longest);
  if (from != to && sp_dtype_size(from) >= sp_dtype_size(to)) {
    indices = sp_hlo_binary(w, "minimum", indices, sp_hlo_full_int(w, &indices.type, longest));
    if (sp_dtype_in(from, SP_SIGNED))
      indices = sp_hlo_binary(w, "maximum", indices, sp_hlo_full_int(w, &indices.type, -1));
  }
  return sp_hlo_convert(w, indices, to);
}

// ---- Slices ----

// A scalar for each axis of x.
static void split_starts(sp_hlo_writer *w, sp_hlo starts, const sp_type *x, const sp_type *box,
                         sp_hlo *scalars) {
  starts = narrowed(w, starts, x);
  for (int axis = 0; axis < x->rank; axis++)
    scalars[axis] = box->dims[axis] == x->dims[axis]
                        ? sp_hlo_full(w, &SP_SCALAR(starts.type.dtype), 0)
                        : sp_hlo_element(w, starts, axis);
}

sp_hlo sp_hlo_dynamic_slice(sp_hlo_writer *w, sp_hlo x, sp_hlo starts, const sp_type *type) {
  if (sp_same_dims(&x.type, type)) return x;
  sp_hlo operands[1 + SP_MAX_RANK] = {x};
  split_starts(w, starts, &x.type, type, operands + 1);
  return sp_hlo_emit(w, "stablehlo.dynamic_slice", type, operands, 1 + type->rank,
                     "slice_sizes = %s", sp_hlo_array(type->dims, type->rank).text);
}

sp_hlo sp_hlo_dynamic_update_slice(sp_hlo_writer *w, sp_hlo x, sp_hlo update, sp_hlo starts) {
  if (sp_hlo_is_empty(&update.type)) return x;
  if (sp_same_dims(&x.type, &update.type)) return update;
  sp_hlo operands[2 + SP_MAX_RANK] = {x, update};
  split_starts(w, starts, &x.type, &update.type, operands + 2);
  return sp_hlo_plain(w, "stablehlo.dynamic_update_slice", &x.type, operands, 2 + x.type.rank);
}

// ---- Gathering ----

static void append_axes(sp_type *type, const sp_type *from, int first, int end) {
  for (int axis = first; axis < end; axis++) type->dims[type->rank++] = from->dims[axis];
}

sp_hlo sp_hlo_gather(sp_hlo_writer *w, sp_hlo x, sp_hlo indices, int axis, int batch_rank) {
  int vector_axis = indices.type.rank - 1, end = axis + (int)indices.type.dims[vector_axis];
  sp_type type = {x.type.dtype};
  append_axes(&type, &x.type, 0, axis);
  append_axes(&type, &indices.type, batch_rank, vector_axis);
  append_axes(&type, &x.type, end, x.type.rank);

  int map[SP_MAX_RANK], offset_count = 0;
  int64_t sizes[SP_MAX_RANK], offsets[SP_MAX_RANK];
  for (int i = 0; i < x.type.rank; i++) {
    bool is_whole = (i >= batch_rank && i < axis) || i >= end;
    map[i] = i < axis ? i : i + type.rank - x.type.rank;
    sizes[i] = is_whole ? x.type.dims[i] : 1;
    if (is_whole) offsets[offset_count++] = map[i];
  }
  if (end == axis) return sp_hlo_broadcast(w, x, &type, map);

  // Only a gather that has batch axes needs StableHLO 1.1.
  sp_text batching = {0};
  sp_label batch = sp_hlo_axis_run(0, batch_rank), indexed = sp_hlo_axis_run(axis, end);
  if (batch_rank)
    sp_text_format(&batching, "operand_batching_dims = %s, start_indices_batching_dims = %s, ",
                   batch.text, batch.text);
  sp_hlo result = sp_hlo_emit(
      w, "stablehlo.gather", &type, (sp_hlo[]){x, narrowed(w, indices, &x.type)}, 2,
      "dimension_numbers = #stablehlo.gather<offset_dims = %s, collapsed_slice_dims = %s, "
      "%sstart_index_map = %s, index_vector_dim = %d>, slice_sizes = %s",
      sp_hlo_list(offsets, offset_count).text, indexed.text, sp_text_string(&batching),
      indexed.text, vector_axis, sp_hlo_array(sizes, x.type.rank).text);
  w->text->failed |= batching.failed;
  sp_text_free(&batching);
  return result;
}

// ---- Scattering. Here `points` are [count, depth], and `rows` are [count, S]. ----

// In any order. `is_unique` promises that no two points in range are equal.
static sp_hlo scatter_at_once(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_hlo points,
                              sp_hlo rows, bool is_unique) {
  sp_hlo result = {.type = x.type};
  sp_hlo_op op = {"stablehlo.scatter", (sp_hlo[]){x, points, rows}, 3, &result, 1};
  sp_label indexed = sp_hlo_axis_run(0, (int)points.type.dims[1]);
  sp_hlo_open(w, &op);
  sp_hlo_combiner(w, &op, function, x.type.dtype);
  sp_hlo_close(w, &op,
               "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = %s, "
               "inserted_window_dims = %s, scatter_dims_to_operand_dims = %s, "
               "index_vector_dim = 1>, unique_indices = %s",
               sp_hlo_axis_run(1, rows.type.rank).text, indexed.text, indexed.text,
               is_unique ? "true" : "false");
  return result;
}

// Whether no later point equals each one that is in range, by a table with an entry for each place.
static sp_hlo last_by_table(sp_hlo_writer *w, sp_hlo points, const sp_type *places) {
  int64_t count = points.type.dims[0];
  sp_hlo turns = sp_hlo_iota(w, &SP_TYPE(sp_hlo_index_dtype(count), count), 0);
  sp_type table = sp_retyped(places, turns.type.dtype);
  sp_hlo latest = scatter_at_once(w, SP_FN_MAX, sp_hlo_full(w, &table, 0), points, turns, false);
  return sp_hlo_compare(w, "EQ", sp_hlo_gather(w, latest, points, 0, 0), turns);
}

// Each point's row-major number among the places, or -1 if it is out of range.
static sp_hlo place_numbers(sp_hlo_writer *w, sp_hlo points, const sp_type *places) {
  sp_type column = SP_TYPE(sp_hlo_index_dtype(sp_type_elements(places)), points.type.dims[0], 1);
  sp_hlo zero = sp_hlo_full(w, &column, 0), number = zero;
  sp_hlo is_inside = sp_hlo_full(w, &SP_TYPE(SP_BOOL, column.dims[0], 1), 1);
  for (int axis = 0; axis < places->rank; axis++) {
    sp_hlo index = sp_hlo_slice(w, points, &column, (int64_t[SP_MAX_RANK]){0, axis}, NULL);
    index = sp_hlo_convert(w, index, column.dtype);
    sp_hlo size = sp_hlo_full_int(w, &column, places->dims[axis]);
    number = sp_hlo_binary(w, "add", sp_hlo_binary(w, "multiply", number, size), index);
    is_inside = sp_hlo_binary(w, "and", is_inside, sp_hlo_compare(w, "GE", index, zero));
    is_inside = sp_hlo_binary(w, "and", is_inside, sp_hlo_compare(w, "LT", index, size));
  }
  number = sp_hlo_select(w, is_inside, number, sp_hlo_full(w, &column, -1));
  return sp_hlo_reshape(w, number, &SP_TYPE(0, column.dims[0]));
}

// The same as last_by_table, at a cost that does not grow with the places.
static sp_hlo last_by_sorting(sp_hlo_writer *w, sp_hlo points, const sp_type *places) {
  int64_t count = points.type.dims[0];
  sp_hlo sorted[2];
  sp_hlo_sort_integers(w, place_numbers(w, points, places), sorted);
  sp_hlo none = sp_hlo_full(w, &SP_SCALAR(sorted[0].type.dtype), -1);
  sp_hlo next = sp_hlo_pad(w, sorted[0], none, &sorted[0].type, (int64_t[SP_MAX_RANK]){-1}, NULL);
  sp_hlo is_last = sp_hlo_compare(w, "NE", sorted[0], next);
  sp_hlo turns = sp_hlo_reshape(w, sorted[1], &SP_TYPE(0, count, 1));
  return scatter_at_once(w, SP_FN_REPLACE, sp_hlo_full(w, &is_last.type, 0), turns, is_last, true);
}

// A GPU's threads would race, so points that a later one overwrites are moved out of range.
static sp_hlo without_overwritten(sp_hlo_writer *w, sp_hlo points, const sp_type *x) {
  sp_type places = *x;
  places.rank = (int)points.type.dims[1];
  sp_hlo is_last = sp_type_elements(&places) / SORTING_COST < points.type.dims[0]
                       ? last_by_table(w, points, &places)
                       : last_by_sorting(w, points, &places);
  is_last = sp_hlo_broadcast(w, is_last, &points.type, (int[SP_MAX_RANK]){0});
  return sp_hlo_select(w, is_last, points, sp_hlo_full(w, &points.type, -1));
}

static sp_hlo scatter_in_turn(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_hlo points,
                              sp_hlo rows) {
  enum { TURN, TARGET, CARRIED };
  int64_t count = points.type.dims[0];
  sp_type counter = SP_SCALAR(sp_hlo_index_dtype(count));
  sp_hlo initial[CARRIED] = {sp_hlo_full(w, &counter, 0), x};
  sp_hlo last[CARRIED] = {{.type = counter}, {.type = x.type}}, now[CARRIED] = {last[0], last[1]};
  sp_hlo_op loop = {"stablehlo.while", initial, CARRIED, last, CARRIED};
  sp_hlo_open(w, &loop);

  sp_hlo_enter_region(w, &loop, now, CARRIED);
  sp_hlo goes_on = sp_hlo_compare(w, "LT", now[TURN], sp_hlo_full_int(w, &counter, count));
  sp_hlo_leave_region(w, &goes_on, 1);

  sp_hlo_enter_region(w, &loop, now, CARRIED);
  sp_hlo turn = sp_hlo_reshape(w, now[TURN], &SP_TYPE(0, 1, 1)), pair[2], next[CARRIED];
  sp_hlo point = sp_hlo_gather(w, points, turn, 0, 0);
  pair[0] = sp_hlo_gather(w, now[TARGET], point, 0, 0);
  pair[1] = sp_hlo_gather(w, rows, turn, 0, 0);
  next[TARGET] =
      scatter_at_once(w, SP_FN_REPLACE, now[TARGET], point, sp_hlo_apply(w, function, pair), true);
  next[TURN] = sp_hlo_binary(w, "add", now[TURN], sp_hlo_full(w, &counter, 1));
  sp_hlo_leave_region(w, next, CARRIED);
  sp_hlo_close(w, &loop, NULL);
  return last[TARGET];
}

static sp_hlo scatter_rows(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_hlo points,
                           sp_hlo rows) {
  bool is_single = points.type.dims[0] == 1;
  if (function == SP_FN_REPLACE) {
    if (!is_single) points = without_overwritten(w, points, &x.type);
    return scatter_at_once(w, function, x, points, rows, true);
  }
  if (function == SP_FN_SUB)
    return scatter_at_once(w, SP_FN_ADD, x, points, sp_hlo_apply(w, SP_FN_NEG, &rows), is_single);
  if (sp_function_reduces(function))
    return scatter_at_once(w, function, x, points, rows, is_single);
  return scatter_in_turn(w, function, x, points, rows);
}

sp_hlo sp_hlo_scatter(sp_hlo_writer *w, sp_function function, sp_hlo x, sp_hlo indices,
                      sp_hlo updates) {
  if (sp_hlo_is_empty(&updates.type)) return x;
  int vector_axis = indices.type.rank - 1, depth = (int)indices.type.dims[vector_axis];
  int64_t count = sp_type_span(&indices.type, 0, vector_axis);
  sp_hlo target = x, points;
  if (depth) {
    points = sp_hlo_reshape(w, narrowed(w, indices, &x.type), &SP_TYPE(0, count, depth));
  } else { // Each update is for the whole of x.
    target = sp_hlo_reshape(w, x, &SP_TYPE(0, 1, sp_type_elements(&x.type)));
    points = sp_hlo_full(w, &SP_TYPE(SP_I32, count, 1), 0);
  }
  sp_type rows = SP_TYPE(0, count);
  append_axes(&rows, &target.type, (int)points.type.dims[1], target.type.rank);
  target = scatter_rows(w, function, target, points, sp_hlo_reshape(w, updates, &rows));
  return sp_hlo_reshape(w, target, &x.type);
}
