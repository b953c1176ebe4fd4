// Sparse and ragged tensors, whose values decide the shapes of the results.
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "hostops/elements.h"
#include "hostops/tables.h"
#include "runtime/host.h"

static void copy_elements(sp_tensor *to, int64_t at, const sp_tensor *from, int64_t first,
                          int64_t count) {
  memcpy(sp_element_address(to, at), sp_element_address(from, first),
         (size_t)count * sp_dtype_size(to->type.dtype));
}

static sp_status *check_sparse(const sp_tensor *indices, const sp_tensor *shape) {
  if (indices->type.rank == 2 && shape->type.rank == 1 &&
      indices->type.dims[1] == shape->type.dims[0])
    return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "a sparse tensor has indices [count,rank] and a shape [rank], not %s and %s",
                  sp_type_text(&indices->type).text, sp_type_text(&shape->type).text);
}

// ---- SparseReshape ----

// INT64_MAX if a size is negative or the product overflows.
static int64_t product_of(const int64_t *sizes, int64_t count) {
  int64_t product = 1;
  for (int64_t i = 0; i < count; i++) {
    if (sizes[i] < 0) return INT64_MAX;
    product = sp_saturating_mul(product, sizes[i]);
  }
  return product;
}

static sp_status *infer_sizes(int64_t *sizes, int64_t rank, int64_t elements) {
  int64_t unknown = 0;
  while (unknown < rank && sizes[unknown] != -1) unknown++;
  if (unknown < rank) {
    sizes[unknown] = 1;
    sizes[unknown] = elements / sp_max_i64(product_of(sizes, rank), 1);
  }
  if (elements < INT64_MAX && product_of(sizes, rank) == elements) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "the new shape does not hold the sparse tensor's %" PRId64 " dense values",
                  elements);
}

static sp_status *sparse_reshape(sp_host_call *call) {
  const sp_tensor *indices = call->inputs[0], *wanted = call->inputs[2];
  SP_TRY(check_sparse(indices, call->inputs[1]));
  if (wanted->type.rank != 1)
    return sp_error(SP_INVALID_ARGUMENT, "new_shape must be a vector, but is %s",
                    sp_type_text(&wanted->type).text);
  int64_t count = indices->type.dims[0], rank = indices->type.dims[1],
          new_rank = wanted->type.dims[0];
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_I64, count, new_rank), &call->outputs[0]));
  SP_TRY(sp_tensor_create_from(&wanted->type, wanted->data, &call->outputs[1]));
  const int64_t *sizes = call->inputs[1]->data, *from = indices->data;
  int64_t *new_sizes = call->outputs[1]->data, *to = call->outputs[0]->data;
  SP_TRY(infer_sizes(new_sizes, new_rank, product_of(sizes, rank)));

  for (int64_t i = 0; i < count; i++, from += rank, to += new_rank) {
    for (int64_t axis = 0; axis < rank; axis++)
      if (from[axis] < 0 || from[axis] >= sizes[axis])
        return sp_error(SP_INVALID_ARGUMENT, "index %" PRId64 " lies outside the dense shape", i);
    int64_t flat = 0;
    for (int64_t axis = 0; axis < rank; axis++) flat = flat * sizes[axis] + from[axis];
    for (int64_t axis = new_rank - 1; axis >= 0; flat /= new_sizes[axis--]) {
      assert(new_sizes[axis] > 0); // The index lay inside the shape, so that is not empty.
      to[axis] = flat % new_sizes[axis];
    }
  }
  return NULL;
}

// ---- SparseFillEmptyRows: a counting sort by row, with one place kept for each empty row ----

// `next` has a zero for each row.
static sp_status *fill_rows(sp_host_call *call, int64_t rows, int64_t *next) {
  const sp_tensor *indices = call->inputs[0], *values = call->inputs[1];
  sp_tensor **outputs = call->outputs;
  const int64_t *index = indices->data;
  int64_t count = indices->type.dims[0], rank = indices->type.dims[1], total = 0;
  for (int64_t i = 0; i < count; i++) {
    if (index[i * rank] < 0 || index[i * rank] >= rows)
      return sp_error(SP_INVALID_ARGUMENT,
                      "index %" PRId64 " is in row %" PRId64 ", but there are %" PRId64 " rows", i,
                      index[i * rank], rows);
    next[index[i * rank]]++;
  }
  bool *is_empty = outputs[2]->data;
  for (int64_t row = 0; row < rows; row++) {
    int64_t size = next[row];
    is_empty[row] = !size;
    next[row] = total;
    total += sp_max_i64(size, 1);
  }
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_I64, total, rank), &outputs[0]));
  SP_TRY(sp_tensor_create(&SP_TYPE(values->type.dtype, total), &outputs[1]));
  memset(outputs[0]->data, 0, sp_type_bytes(&outputs[0]->type));
  for (int64_t i = 0, *places = outputs[3]->data; i < count; i++) {
    places[i] = next[index[i * rank]]++;
    copy_elements(outputs[0], places[i] * rank, indices, i * rank, rank);
    copy_elements(outputs[1], places[i], values, i, 1);
  }
  for (int64_t row = 0; row < rows; row++) {
    if (!is_empty[row]) continue;
    ((int64_t *)outputs[0]->data)[next[row] * rank] = row;
    copy_elements(outputs[1], next[row], call->inputs[3], 0, 1);
  }
  return sp_tensor_adopt_elements(outputs[1]);
}

static sp_status *sparse_fill_empty_rows(sp_host_call *call) {
  sp_tensor *const *inputs = call->inputs;
  SP_TRY(check_sparse(inputs[0], inputs[2]));
  sp_type each = SP_TYPE(SP_I64, inputs[0]->type.dims[0]);
  if (!sp_same_dims(&inputs[1]->type, &each) || !inputs[2]->type.dims[0] || inputs[3]->type.rank)
    return sp_error(
        SP_INVALID_ARGUMENT,
        "it takes a sparse tensor with rows and a value for each index, and a scalar default");
  int64_t rows = sp_tensor_int(inputs[2], 0);
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_BOOL, rows), &call->outputs[2]));
  SP_TRY(sp_tensor_create(&each, &call->outputs[3]));
  sp_arena scratch = {0};
  int64_t *next = SP_NEW(&scratch, int64_t, rows + 1);
  sp_status *status = next ? fill_rows(call, rows, next) : sp_out_of_memory();
  sp_arena_free(&scratch);
  return status;
}

// ---- RaggedTensorToTensor ----

typedef struct {
  int levels;                         // Ragged axes.
  const int64_t *splits[SP_MAX_RANK]; // Where each row of each level starts in the next.
  int64_t rows;                       // Of the first level.
  const sp_tensor *values;
  sp_type type; // The result's.
  sp_arena arena;
} ragged_tensor;

static sp_status *bad_partition(int level) {
  return sp_error(SP_INVALID_ARGUMENT,
                  "row partition %d is not sorted from 0, or does not fit its neighbours", level);
}

// Reads the partition of `*rows` rows, which becomes the number of items in them.
static sp_status *add_level(ragged_tensor *ragged, const sp_tensor *partition, bool is_splits,
                            int64_t *rows) {
  int level = ragged->levels++;
  int64_t count = sp_type_elements(&partition->type), previous = 0, longest = 0;
  if (*rows < 0 || (is_splits && (count - 1 != *rows || sp_tensor_int(partition, 0))))
    return bad_partition(level);
  int64_t *splits = SP_NEW(&ragged->arena, int64_t, (uint64_t)*rows + 1);
  if (!splits) return sp_out_of_memory();
  for (int64_t i = 0; i < count; i++) {
    int64_t value = sp_tensor_int(partition, i);
    if (value < previous || (!is_splits && value >= *rows)) return bad_partition(level);
    if (is_splits) splits[i] = value;
    else splits[value + 1] = i + 1;
    previous = value;
  }
  for (int64_t row = 0; row < *rows; row++) {
    splits[row + 1] = sp_max_i64(splits[row + 1], splits[row]);
    longest = sp_max_i64(longest, splits[row + 1] - splits[row]);
  }
  ragged->splits[level] = splits;
  ragged->type.dims[level + 1] = longest;
  *rows = splits[*rows];
  return NULL;
}

static sp_status *read_partitions(const sp_host_call *call, ragged_tensor *ragged) {
  const sp_attr *kinds = sp_attr_list(call->node, "row_partition_types");
  sp_tensor *const *partitions = call->inputs + 3;
  const sp_type *values = &ragged->values->type;
  int count = call->node->inputs.count - 3;
  if (!count || kinds->count != count || !values->rank ||
      !sp_dtype_in(partitions[0]->type.dtype, SP_SIGNED))
    return sp_error(
        SP_INVALID_ARGUMENT,
        "a ragged tensor needs values with rows, and integer partitions of known kinds");
  int first = !strcmp(kinds->strings[0].data, "FIRST_DIM_SIZE");
  if (count - first + values->rank > SP_MAX_RANK)
    return sp_error(SP_INVALID_ARGUMENT, "a tensor may have at most %d axes", SP_MAX_RANK);
  int64_t rows = sp_type_elements(&partitions[0]->type) - 1;
  if (first) SP_TRY(sp_int_argument(call, 3, &rows));
  ragged->type = (sp_type){values->dtype, count - first + values->rank, {ragged->rows = rows}};
  for (int i = first; i < count; i++) {
    bool is_splits = !strcmp(kinds->strings[i].data, "ROW_SPLITS");
    if (!is_splits && (!i || strcmp(kinds->strings[i].data, "VALUE_ROWIDS") != 0))
      return sp_error(SP_INVALID_ARGUMENT, "row partition %d cannot be %s", i,
                      kinds->strings[i].data);
    SP_TRY(add_level(ragged, partitions[i], is_splits, &rows));
  }
  for (int axis = 1; axis < values->rank; axis++)
    ragged->type.dims[ragged->levels + axis] = values->dims[axis];
  return rows == values->dims[0] ? NULL : bad_partition(count - 1);
}

// A scalar leaves every size to the data, and -1 one size.
static sp_status *apply_shape(const sp_tensor *shape, ragged_tensor *ragged) {
  sp_type *type = &ragged->type;
  if (!shape->type.rank) return NULL;
  if (!sp_dtype_in(shape->type.dtype, SP_SIGNED) || sp_type_elements(&shape->type) != type->rank)
    return sp_error(SP_INVALID_ARGUMENT, "shape must hold %d integers, but is %s", type->rank,
                    sp_type_text(&shape->type).text);
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t size = sp_tensor_int(shape, axis);
    if (size == -1) continue;
    if (axis > ragged->levels && size != type->dims[axis])
      return sp_error(SP_INVALID_ARGUMENT, "axis %d is not ragged, so its size must stay %" PRId64,
                      axis, type->dims[axis]);
    type->dims[axis] = size;
  }
  return NULL;
}

static sp_status *fill_with_default(sp_tensor *out, const sp_tensor *fallback, int most_axes) {
  const sp_type *type = &out->type, *own = &fallback->type;
  bool fits = own->rank <= most_axes;
  for (int back = 1; fits && back <= own->rank; back++)
    fits = own->dims[own->rank - back] == 1 ||
           own->dims[own->rank - back] == type->dims[type->rank - back];
  if (!fits)
    return sp_error(SP_INVALID_ARGUMENT, "the default %s does not broadcast to one value of %s",
                    sp_type_text(own).text, sp_type_text(type).text);
  for (int64_t i = 0, count = sp_type_elements(type); i < count; i++)
    copy_elements(out, i, fallback, sp_broadcast_index(type, own, i), 1);
  return NULL;
}

// Copies items `first` up to `end` of a level to the part of `out` that starts at `at`.
static void place_items(const ragged_tensor *ragged, int level, int64_t first, int64_t end,
                        sp_tensor *out, int64_t at) {
  int64_t count = sp_min_i64(end - first, out->type.dims[level]);
  int64_t stride = sp_type_span(&out->type, level + 1, out->type.rank);
  if (level == ragged->levels) {
    copy_elements(out, at, ragged->values, first * stride, count * stride);
    return;
  }
  const int64_t *splits = ragged->splits[level] + first;
  for (int64_t i = 0; i < count; i++)
    place_items(ragged, level + 1, splits[i], splits[i + 1], out, at + i * stride);
}

static sp_status *densify(sp_host_call *call, ragged_tensor *ragged) {
  SP_TRY(read_partitions(call, ragged));
  SP_TRY(apply_shape(call->inputs[0], ragged));
  SP_TRY(sp_tensor_create(&ragged->type, &call->outputs[0]));
  SP_TRY(fill_with_default(call->outputs[0], call->inputs[2], ragged->values->type.rank - 1));
  place_items(ragged, 0, 0, ragged->rows, call->outputs[0], 0);
  return sp_tensor_adopt_elements(call->outputs[0]);
}

static sp_status *ragged_to_dense(sp_host_call *call) {
  ragged_tensor ragged = {.values = call->inputs[1]};
  sp_status *status = densify(call, &ragged);
  sp_arena_free(&ragged.arena);
  return status;
}

const sp_op sp_sparse_ops[] = {
    {"SparseReshape", .run = sparse_reshape},
    {"SparseFillEmptyRows", .run = sparse_fill_empty_rows},
    {"RaggedTensorToTensor", .run = ragged_to_dense},
    {0},
};
