// What text models do with rows of tokens: n-grams, counts, joins and sparse forms.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "hostops/elements.h"
#include "hostops/files.h"
#include "hostops/strings.h"
#include "hostops/tables.h"

static bool is_index(sp_dtype dtype) { return dtype == SP_I32 || dtype == SP_I64; }

// The rows into which `splits` cuts `count` values.
static sp_status *count_rows(const sp_tensor *splits, int64_t count, int64_t *rows) {
  if (!is_index(splits->type.dtype))
    return sp_error(SP_INVALID_ARGUMENT, "the splits must be int32 or int64");
  *rows = sp_type_elements(&splits->type) - 1;
  bool fits = splits->type.rank == 1 && *rows >= 0 && !sp_tensor_int(splits, 0) &&
              sp_tensor_int(splits, *rows) == count;
  for (int64_t i = 0; fits && i < *rows; i++)
    fits = sp_tensor_int(splits, i) <= sp_tensor_int(splits, i + 1);
  if (fits) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "the splits must be a vector that rises from 0 to the number of values, %" PRId64,
                  count);
}

// ---- StringNGrams ----

// Tokens `first` to `first + length`, with `padding` on each side, seen through a sliding window.
typedef struct {
  int64_t first, length, padding, width;
} window;

static int64_t position_count(window w) {
  return sp_max_i64(w.length + 2 * w.padding - w.width + 1, 0);
}

static sp_status *write_ngrams(sp_host_call *call, window w, int64_t index, sp_text *text) {
  sp_bytes separator = sp_attr_bytes(call->node, "separator"),
           left = sp_attr_bytes(call->node, "left_pad"),
           right = sp_attr_bytes(call->node, "right_pad");
  for (int64_t position = 0; position < position_count(w); position++) {
    text->size = 0;
    for (int64_t i = 0; i < w.width; i++) {
      int64_t at = position + i - w.padding;
      sp_bytes token = at < 0          ? left
                       : at < w.length ? sp_string_at(call->inputs[0], w.first + at)
                                       : right;
      if (i) sp_text_append(text, separator.data, separator.size);
      sp_text_append(text, token.data, token.size);
    }
    SP_TRY(sp_store_text(call, index + position, text));
  }
  return NULL;
}

// Adds the row's n-grams to *count. With a NULL `text` it only counts.
static sp_status *visit_row(sp_host_call *call, int64_t row, int64_t *count, sp_text *text) {
  const sp_attr *widths = sp_attr_list(call->node, "ngram_widths");
  int64_t padding = sp_attr_int(call->node, "pad_width"), before = *count;
  window w = {sp_tensor_int(call->inputs[1], row)};
  w.length = sp_tensor_int(call->inputs[1], row + 1) - w.first;
  for (int i = 0; i < widths->count; i++) {
    w.width = widths->ints[i];
    w.padding = padding < 0 ? w.width - 1 : sp_min_i64(padding, w.width - 1);
    if (text) SP_TRY(write_ngrams(call, w, *count, text));
    *count += position_count(w);
  }
  if (*count > before || !w.length || !sp_attr_bool(call->node, "preserve_short_sequences"))
    return NULL;
  w.padding = sp_max_i64(padding, 0);
  w.width = w.length + 2 * w.padding;
  ++*count;
  return text ? write_ngrams(call, w, before, text) : NULL;
}

static sp_status *check_widths(const sp_node *node) {
  enum { WIDEST = 1 << 16 };
  const sp_attr *widths = sp_attr_list(node, "ngram_widths");
  bool fit = sp_attr_int(node, "pad_width") <= WIDEST;
  for (int i = 0; i < widths->count; i++) fit &= widths->ints[i] > 0 && widths->ints[i] <= WIDEST;
  if (fit) return NULL;
  return sp_error(SP_INVALID_ARGUMENT,
                  "ngram_widths must be positive, and they and pad_width at most %d", WIDEST);
}

static sp_status *make_ngrams(sp_host_call *call, sp_text *text) {
  const sp_type *splits = &call->inputs[1]->type;
  int64_t rows, count = 0;
  SP_TRY(check_widths(call->node));
  SP_TRY(count_rows(call->inputs[1], sp_type_elements(&call->inputs[0]->type), &rows));
  // Without any token, TensorFlow makes no n-grams of padding either.
  bool has_tokens = sp_type_elements(&call->inputs[0]->type);
  SP_TRY(sp_tensor_create(splits, &call->outputs[1]));
  for (int64_t row = 0; row <= rows; row++) {
    sp_store_int(splits->dtype, count, sp_element_address(call->outputs[1], row));
    if (row < rows && has_tokens) SP_TRY(visit_row(call, row, &count, NULL));
  }
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_STRING, count), &call->outputs[0]));
  count = 0;
  for (int64_t row = 0; row < rows && has_tokens; row++) SP_TRY(visit_row(call, row, &count, text));
  return NULL;
}

static sp_status *string_ngrams(sp_host_call *call) { return sp_in_c_locale(call, make_ngrams); }

// ---- RaggedBincount ----

// Adds weight `index`, or one if there are no weights.
static void add_weight(sp_tensor *sums, int64_t bin, const sp_tensor *weights, int64_t index) {
  sp_dtype dtype = sums->type.dtype;
  void *sum = sp_element_address(sums, bin);
  if (dtype == SP_F32 || dtype == SP_F64) {
    sp_store_real(dtype, sp_tensor_real(sums, bin) + (weights ? sp_tensor_real(weights, index) : 1),
                  sum);
  } else {
    uint64_t weight = weights ? (uint64_t)sp_tensor_int(weights, index) : 1;
    sp_store_int(dtype, (int64_t)((uint64_t)sp_tensor_int(sums, bin) + weight), sum);
  }
}

static sp_status *ragged_bincount(sp_host_call *call) {
  const sp_tensor *splits = call->inputs[0], *values = call->inputs[1], *weights = call->inputs[3];
  sp_dtype dtype = weights->type.dtype;
  if (!is_index(values->type.dtype) || !(is_index(dtype) || dtype == SP_F32 || dtype == SP_F64))
    return sp_error(SP_INVALID_ARGUMENT, "it cannot count %s with weights of %s",
                    sp_dtype_name(values->type.dtype), sp_dtype_name(dtype));
  int64_t rows, size;
  SP_TRY(count_rows(splits, sp_type_elements(&values->type), &rows));
  SP_TRY(sp_int_argument(call, 2, &size));
  if (!sp_type_elements(&weights->type)) weights = NULL;
  if (weights && sp_type_elements(&weights->type) != sp_type_elements(&values->type))
    return sp_error(SP_INVALID_ARGUMENT, "there must be one weight for each value, or none");
  SP_TRY(sp_tensor_create(&SP_TYPE(dtype, rows, size), &call->outputs[0]));
  sp_tensor *sums = call->outputs[0];
  memset(sums->data, 0, (size_t)(rows * size) * sp_dtype_size(dtype));
  bool is_binary = sp_attr_bool(call->node, "binary_output");
  for (int64_t row = 0, i = 0; row < rows; row++)
    for (; i < sp_tensor_int(splits, row + 1); i++) {
      int64_t value = sp_tensor_int(values, i);
      if (value < 0) return sp_error(SP_INVALID_ARGUMENT, "value %" PRId64 " is negative", value);
      if (value >= size) continue;
      if (is_binary) sp_store_real(dtype, 1, sp_element_address(sums, row * size + value));
      else add_weight(sums, row * size + value, weights, i);
    }
  return NULL;
}

// ---- UnsortedSegmentJoin ----

// Each segment's members, as a list that rises. Entries are indices plus one, and 0 ends a list.
typedef struct {
  int64_t *first, *next;
  int64_t inner; // Strings in one member.
  sp_bytes separator;
} segments;

static sp_status *join_segment(sp_host_call *call, const void *options, int64_t index,
                               sp_text *text) {
  const segments *s = options;
  for (int64_t member = s->first[index / s->inner]; member; member = s->next[member - 1]) {
    sp_bytes part = sp_string_at(call->inputs[0], (member - 1) * s->inner + index % s->inner);
    // TensorFlow puts no separator after leading empty strings.
    if (text->size) sp_text_append(text, s->separator.data, s->separator.size);
    sp_text_append(text, part.data, part.size);
  }
  return sp_store_text(call, index, text);
}

static sp_status *join_segments(sp_host_call *call, sp_arena *scratch) {
  const sp_type *input = &call->inputs[0]->type, *ids = &call->inputs[1]->type;
  if (!is_index(ids->dtype) || !ids->rank || ids->rank > input->rank ||
      memcmp(ids->dims, input->dims, (size_t)ids->rank * sizeof *ids->dims) != 0)
    return sp_error(SP_INVALID_ARGUMENT,
                    "segment_ids, %s, must be integers with the first dimensions of %s",
                    sp_type_text(ids).text, sp_type_text(input).text);
  int64_t count, members = sp_type_elements(ids);
  SP_TRY(sp_int_argument(call, 2, &count));
  if (count < 0) return sp_error(SP_INVALID_ARGUMENT, "num_segments is negative");
  sp_type type = SP_TYPE(SP_STRING, count);
  for (int axis = ids->rank; axis < input->rank; axis++) type.dims[type.rank++] = input->dims[axis];
  segments s = {SP_NEW(scratch, int64_t, count), SP_NEW(scratch, int64_t, members),
                sp_type_span(input, ids->rank, input->rank),
                sp_attr_bytes(call->node, "separator")};
  if (!s.first || !s.next) return sp_out_of_memory();
  for (int64_t i = members - 1; i >= 0; i--) {
    int64_t id = sp_tensor_int(call->inputs[1], i);
    if (id < 0 || id >= count)
      return sp_error(SP_INVALID_ARGUMENT, "segment %" PRId64 " is not in [0, %" PRId64 ")", id,
                      count);
    s.next[i] = s.first[id];
    s.first[id] = i + 1;
  }
  return sp_make_each(call, type, join_segment, &s);
}

static sp_status *segment_join(sp_host_call *call) { return sp_with_scratch(call, join_segments); }

// ---- RaggedTensorToSparse ----

static void write_indices(sp_tensor *const *splits, int levels, const sp_type *values,
                          sp_tensor *out) {
  int64_t rows[SP_MAX_RANK] = {0}, *index = out->data; // The current row of each level.
  for (int64_t element = 0; element < out->type.dims[0]; element++, index += out->type.dims[1]) {
    int64_t at = element;
    for (int axis = values->rank - 1; axis > 0; at /= values->dims[axis--])
      index[levels + axis] = at % values->dims[axis];
    for (int level = levels - 1; level >= 0; at = rows[level--]) {
      while (sp_tensor_int(splits[level], rows[level] + 1) <= at) rows[level]++;
      index[level + 1] = at - sp_tensor_int(splits[level], rows[level]);
    }
    index[0] = at;
  }
}

static sp_status *ragged_to_sparse(sp_host_call *call) {
  int levels = call->node->inputs.count - 1;
  sp_tensor *values = call->inputs[levels];
  int rank = levels + values->type.rank;
  if (!values->type.rank || rank > SP_MAX_RANK)
    return sp_error(SP_INVALID_ARGUMENT,
                    "the values cannot be a scalar, nor the whole have more than %d dimensions",
                    SP_MAX_RANK);
  int64_t shape[SP_MAX_RANK] = {0}, rows = values->type.dims[0];
  for (int axis = 1; axis < values->type.rank; axis++)
    shape[levels + axis] = values->type.dims[axis];
  for (int level = levels - 1; level >= 0; level--) {
    const sp_tensor *splits = call->inputs[level];
    SP_TRY(count_rows(splits, rows, &rows));
    for (int64_t i = 0; i < rows; i++)
      shape[level + 1] =
          sp_max_i64(shape[level + 1], sp_tensor_int(splits, i + 1) - sp_tensor_int(splits, i));
  }
  shape[0] = rows;
  int64_t count = sp_type_elements(&values->type);
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_I64, count, rank), &call->outputs[0]));
  write_indices(call->inputs, levels, &values->type, call->outputs[0]);
  SP_TRY(sp_tensor_view(values, 0, &SP_TYPE(values->type.dtype, count), &call->outputs[1]));
  return sp_tensor_create_from(&SP_TYPE(SP_I64, rank), shape, &call->outputs[2]);
}

const sp_op sp_ragged_ops[] = {
    {"StringNGrams", .run = string_ngrams},
    {"RaggedBincount", .run = ragged_bincount},
    {"UnsortedSegmentJoin", .run = segment_join},
    {"RaggedTensorToSparse", .run = ragged_to_sparse},
    {0},
};
