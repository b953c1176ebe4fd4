// Datasets with several inputs.
#include <stdlib.h>

#include "base/numbers.h"
#include "data/dataset.h"
#include "data/tables.h"

// ---- Zip ----

enum { MOST_CURSORS = 1 << 18 };

typedef struct {
  sp_dataset base;
  sp_dataset **inputs;
  int count;
} zip_dataset;

typedef struct {
  sp_cursor base;
  sp_cursor **inputs;
} zip_cursor;

static sp_status *open_zip(sp_cursor *cursor) {
  const zip_dataset *zip = (zip_dataset *)cursor->dataset;
  zip_cursor *at = (zip_cursor *)cursor;
  at->inputs = calloc((size_t)zip->count, sizeof(sp_cursor *));
  if (!at->inputs) return sp_out_of_memory();
  for (int i = 0; i < zip->count; i++)
    SP_TRY(sp_cursor_open_nested(cursor, zip->inputs[i], &at->inputs[i]));
  return NULL;
}

// Every input is read whatever the others do: that keeps them in step after a failure, and lets
// each one's cache see its end.
static sp_status *next_zipped(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  const zip_dataset *zip = (zip_dataset *)cursor->dataset;
  sp_cursor **inputs = ((zip_cursor *)cursor)->inputs;
  sp_status *first_failure = NULL;
  bool ended = false;
  sp_tensor **part = element;
  for (int i = 0; i < zip->count; part += sp_cursor_width(inputs[i++])) {
    sp_status *status = sp_cursor_next(inputs[i], context, part);
    if (first_failure || ended) sp_status_free(status);
    else first_failure = status;
    ended |= inputs[i]->ended;
  }
  if (ended) sp_tensor_release_all(element, sp_cursor_width(cursor));
  return first_failure;
}

static void close_zip(sp_cursor *cursor) {
  sp_cursor **inputs = ((zip_cursor *)cursor)->inputs;
  for (int i = 0; inputs && i < ((zip_dataset *)cursor->dataset)->count; i++)
    sp_cursor_close(inputs[i]);
  free(inputs);
}

static const sp_dataset_kind zip_kind = {sizeof(zip_dataset), sizeof(zip_cursor), open_zip,
                                         next_zipped, close_zip};

static int64_t shorter(int64_t a, int64_t b) {
  if (a == SP_INFINITE || b == SP_INFINITE) return a == SP_INFINITE ? b : a;
  return sp_min_i64(a, b); // SP_UNCOUNTED is below every count.
}

static sp_status *zip_op(sp_host_call *call) {
  zip_dataset *zip;
  SP_TRY(sp_dataset_output(call, &zip_kind, &zip));
  zip->count = call->node->inputs.count;
  zip->inputs = SP_NEW(&zip->base.arena, sp_dataset *, zip->count);
  if (!zip->inputs) return sp_out_of_memory();
  zip->base.cardinality = SP_INFINITE;
  int64_t width = 0, cursors = 0;
  for (int i = 0; i < zip->count; i++) {
    SP_TRY(sp_dataset_in(call->inputs[i], &zip->inputs[i]));
    SP_TRY(sp_dataset_hold(&zip->base, &zip->inputs[i]->object));
    zip->base.cardinality = shorter(zip->base.cardinality, zip->inputs[i]->cardinality);
    bool agrees = !i || zip->base.batch_size == zip->inputs[i]->batch_size;
    zip->base.batch_size = agrees ? zip->inputs[i]->batch_size : 0;
    width += zip->inputs[i]->structure.width;
    cursors += 1 + zip->inputs[i]->inner_cursors;
  }
  // Zipping a dataset with itself, again and again, doubles them each time.
  if (cursors > MOST_CURSORS)
    return sp_error(SP_RESOURCE_EXHAUSTED, "it would read more than %d datasets at once",
                    MOST_CURSORS);
  zip->base.inner_cursors = (int)cursors;

  sp_structure *all = &zip->base.structure;
  SP_TRY(sp_structure_create(&zip->base.arena, width, all));
  for (int i = 0, at = 0; i < zip->count; i++) {
    const sp_structure *part = &zip->inputs[i]->structure;
    for (int j = 0; j < part->width; j++, at++) {
      all->types[at] = part->types[j];
      all->shapes[at] = part->shapes[j];
    }
  }
  return NULL;
}

// ---- Concatenate ----

typedef struct {
  sp_dataset base;
  sp_dataset *second;
} concatenate_dataset;

typedef struct {
  sp_cursor base;
  bool past_first;
} concatenate_cursor;

static sp_status *next_concatenated(sp_cursor *cursor, const sp_context *context,
                                    sp_tensor **element) {
  concatenate_cursor *at = (concatenate_cursor *)cursor;
  if (!at->past_first) {
    SP_TRY(sp_cursor_next(cursor->input, context, element));
    if (element[0]) return NULL;
    at->past_first = true;
    SP_TRY(sp_cursor_open_input(cursor, ((concatenate_dataset *)cursor->dataset)->second));
  }
  return cursor->input ? sp_cursor_next(cursor->input, context, element) : NULL;
}

static const sp_dataset_kind concatenate_kind = {
    sizeof(concatenate_dataset), sizeof(concatenate_cursor), .next = next_concatenated};

static void widen_to_accept(sp_shape *shape, const sp_shape *other) {
  if (shape->rank != other->rank) shape->rank = -1;
  for (int i = 0; i < shape->rank; i++)
    if (shape->dims[i] != other->dims[i]) shape->dims[i] = -1;
}

static int64_t joined(int64_t a, int64_t b) {
  if (a == SP_INFINITE || b == SP_INFINITE) return SP_INFINITE;
  return a == SP_UNCOUNTED || b == SP_UNCOUNTED ? SP_UNCOUNTED : sp_saturating_add(a, b);
}

static sp_status *concatenate_op(sp_host_call *call) {
  concatenate_dataset *both;
  SP_TRY(sp_dataset_derive(call, &concatenate_kind, &both));
  SP_TRY(sp_dataset_in(call->inputs[1], &both->second));
  const sp_dataset *first = both->base.input, *second = both->second;
  SP_TRY(sp_dataset_hold(&both->base, &both->second->object));
  SP_TRY(sp_check_types(&first->structure, &second->structure));
  SP_TRY(sp_structure_copy(&both->base.arena, &first->structure, &both->base.structure));
  for (int i = 0; i < first->structure.width; i++)
    widen_to_accept(&both->base.structure.shapes[i], &second->structure.shapes[i]);
  if (first->batch_size != second->batch_size) both->base.batch_size = 0;
  both->base.has_effects |= second->takes_seeds;
  both->base.cardinality = joined(first->cardinality, second->cardinality);
  return NULL;
}

const sp_op sp_combine_ops[] = {
    {"ZipDataset", .run = zip_op},
    {"ConcatenateDataset", .run = concatenate_op},
    {0},
};
