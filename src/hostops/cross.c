// SparseCross: every combination of one feature from each column, as a string or a hash.
#include <inttypes.h>

#include "base/numbers.h"
#include "hostops/files.h"
#include "hostops/lookup/hashing.h"
#include "hostops/strings.h"
#include "hostops/tables.h"

typedef struct {
  const sp_tensor *indices, *values; // A dense column has no indices.
  int64_t first, count;              // Its values in the current row.
} column;

typedef struct {
  sp_host_call *call;
  column *columns; // The sparse ones are first.
  int count;
  int64_t rows;
  bool hashes;
  sp_bytes separator; // Unless it hashes.
  sp_text text;
} crosser;

// The column's number of rows, or -1 if it is not a matrix of strings or int64.
static int64_t rows_of(const column *c, const sp_tensor *shape) {
  const sp_type *values = &c->values->type;
  if (values->dtype != SP_STRING && values->dtype != SP_I64) return -1;
  if (!c->indices) return values->rank == 2 ? values->dims[0] : -1;
  bool fits = values->rank == 1 && sp_type_elements(&shape->type) == 2 &&
              sp_same_dims(&c->indices->type, &SP_TYPE(SP_I64, values->dims[0], 2));
  return fits ? sp_tensor_int(shape, 0) : -1;
}

static sp_status *find_columns(crosser *x, int input_count, sp_arena *arena) {
  sp_tensor *const *inputs = x->call->inputs;
  int sparse = (int)sp_attr_int(x->call->node, "N");
  x->count = input_count - 2 * sparse;
  if (sp_attr_list(x->call->node, "sparse_types")->count != sparse || x->count < 1)
    return sp_error(SP_INVALID_ARGUMENT, "it needs a column, and values for each sparse one");
  x->columns = SP_NEW(arena, column, x->count);
  if (!x->columns) return sp_out_of_memory();
  for (int i = 0; i < x->count; i++) {
    const sp_tensor *last = inputs[2 * sparse + i];
    x->columns[i] = i < sparse ? (column){inputs[i], inputs[sparse + i]} : (column){NULL, last};
    int64_t rows = rows_of(&x->columns[i], last);
    if (rows < 0 || (i && rows != x->rows))
      return sp_error(
          SP_INVALID_ARGUMENT,
          "column %d must be a matrix of strings or int64, with as many rows as the others", i);
    x->rows = rows;
  }
  return NULL;
}

// Visit the rows in order, from 0. Returns the row's number of combinations.
static int64_t enter_row(crosser *x, int64_t row) {
  int64_t combinations = 1;
  for (column *c = x->columns; c < x->columns + x->count; c++) {
    c->first = row ? c->first + c->count : 0;
    c->count = c->indices ? 0 : c->values->type.dims[1];
    while (c->indices && c->first + c->count < c->values->type.dims[0] &&
           sp_tensor_int(c->indices, 2 * (c->first + c->count)) == row)
      c->count++;
    combinations = sp_saturating_mul(combinations, c->count);
  }
  return combinations;
}

// The next in which any column has values. A sparse column may claim any number of empty rows.
static int64_t row_after(const crosser *x, int64_t row) {
  int64_t next = x->rows;
  for (const column *c = x->columns; c < x->columns + x->count; c++) {
    int64_t end = c->first + c->count;
    if (end < sp_type_elements(&c->values->type))
      next = sp_min_i64(next, c->indices ? sp_tensor_int(c->indices, 2 * end) : row + 1);
  }
  return next > row ? next : x->rows;
}

// TensorFlow's FingerprintCat64.
static uint64_t join_hashes(uint64_t a, uint64_t b) {
  const uint64_t multiplier = UINT64_C(0xc6a4a7935bd1e995);
  b *= multiplier;
  a = (a ^ multiplier ^ (b ^ b >> 47) * multiplier) * multiplier;
  a = (a ^ a >> 47) * multiplier;
  return a ^ a >> 47;
}

static void append_feature(const sp_tensor *values, int64_t at, sp_text *out) {
  if (values->type.dtype == SP_I64) sp_text_format(out, "%" PRId64, sp_tensor_int(values, at));
  else sp_text_append(out, sp_string_at(values, at).data, sp_string_at(values, at).size);
}

// Stores combination `number` of the row's `count` at `index`. The last column varies fastest.
static sp_status *store_combination(crosser *x, int64_t number, int64_t count, int64_t index) {
  sp_tensor *out = x->call->outputs[1];
  uint64_t hash = x->hashes ? (uint64_t)sp_attr_int(x->call->node, "hash_key") : 0;
  x->text.size = 0;
  for (const column *c = x->columns; c < x->columns + x->count; c++) {
    count /= c->count;
    int64_t at = c->first + number / count % c->count;
    if (!x->hashes) {
      if (c > x->columns) sp_text_append(&x->text, x->separator.data, x->separator.size);
      append_feature(c->values, at, &x->text);
    } else if (c->values->type.dtype == SP_STRING) {
      hash = join_hashes(hash, sp_fingerprint(sp_string_at(c->values, at)));
    } else {
      hash = join_hashes(hash, (uint64_t)sp_tensor_int(c->values, at));
    }
  }
  SP_TRY(sp_text_check(&x->text));
  if (!x->hashes) return sp_tensor_set_string(out, index, (sp_bytes){x->text.data, x->text.size});
  int64_t buckets = sp_attr_int(x->call->node, "num_buckets");
  ((int64_t *)out->data)[index] = (int64_t)(hash % (uint64_t)(buckets > 0 ? buckets : INT64_MAX));
  return NULL;
}

static sp_status *make_outputs(crosser *x) {
  sp_dtype dtype = x->hashes ? SP_I64 : SP_STRING;
  int64_t shape[] = {x->rows, 0}, total = 0;
  for (int64_t row = 0; row < x->rows; row = row_after(x, row)) {
    int64_t count = enter_row(x, row);
    total = sp_saturating_add(total, count);
    shape[1] = sp_max_i64(shape[1], count);
  }
  for (const column *c = x->columns; c < x->columns + x->count; c++)
    if (c->first + c->count < sp_type_elements(&c->values->type))
      return sp_error(SP_INVALID_ARGUMENT, "the rows of column %td are out of order or range",
                      c - x->columns);
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_I64, total, 2), &x->call->outputs[0]));
  SP_TRY(sp_tensor_create(&SP_TYPE(dtype, total), &x->call->outputs[1]));
  return sp_tensor_create_from(&SP_TYPE(SP_I64, 2), shape, &x->call->outputs[2]);
}

static sp_status *fill_outputs(crosser *x) {
  int64_t(*indices)[2] = x->call->outputs[0]->data;
  for (int64_t row = 0, index = 0; row < x->rows; row = row_after(x, row))
    for (int64_t i = 0, count = enter_row(x, row); i < count; i++, index++) {
      indices[index][0] = row;
      indices[index][1] = i;
      SP_TRY(store_combination(x, i, count, index));
    }
  return NULL;
}

static sp_status *cross(sp_host_call *call, sp_arena *scratch) {
  crosser x = {call, .separator = sp_bytes_of("_X_")};
  int input_count = call->node->inputs.count;
  if (sp_node_is(call->node, "SparseCross")) x.hashes = sp_attr_bool(call->node, "hashed_output");
  else SP_TRY(sp_string_argument(call, --input_count, &x.separator));
  SP_TRY(find_columns(&x, input_count, scratch));
  SP_TRY(make_outputs(&x));
  sp_status *status = fill_outputs(&x);
  sp_text_free(&x.text);
  return status;
}

static sp_status *sparse_cross(sp_host_call *call) { return sp_with_scratch(call, cross); }

const sp_op sp_crossing_ops[] = {
    {"SparseCross", .run = sparse_cross},
    {"SparseCrossV2", .run = sparse_cross},
    {0},
};
