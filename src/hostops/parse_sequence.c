// The feature lists of SequenceExamples. Each becomes a run of features, one for each step of each
// example, from which its outputs are sized and filled.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "hostops/elements.h"
#include "hostops/parse_example.h"
#include "hostops/strings.h"
#include "hostops/tables.h"

typedef struct {
  sp_host_call *call;
  sp_arena arena;
  sp_map lists;
  int64_t rows;
  bool batched;
} sequence_parser;

typedef struct {
  sp_bytes key;
  sp_dtype dtype;
  int index, siblings;          // Among the lists of its layout.
  sp_tensor **values;           // Its main output.
  const sp_feature_list *lists; // One for each example.
  sp_feature *steps;
  int64_t step_count, most_steps, value_count, most_values;
} column;

static sp_status *gather_steps(sequence_parser *parser, column *c) {
  for (int64_t row = 0; row < parser->rows; row++) {
    c->step_count += c->lists[row].steps;
    c->most_steps = sp_max_i64(c->most_steps, c->lists[row].steps);
  }
  sp_feature *step = c->steps = SP_NEW(&parser->arena, sp_feature, c->step_count);
  if (!step) return sp_out_of_memory();
  for (int64_t row = 0; row < parser->rows; row++) {
    sp_feature_list_read(&c->lists[row], step);
    for (int64_t i = 0; i < c->lists[row].steps; i++, step++) {
      if (step->dtype && step->dtype != c->dtype)
        return sp_error(SP_INVALID_ARGUMENT,
                        "step %" PRId64 " of example %" PRId64 " is %s, but should be %s", i, row,
                        sp_dtype_name(step->dtype), sp_dtype_name(c->dtype));
      c->value_count += step->count;
      c->most_values = sp_max_i64(c->most_values, step->count);
    }
  }
  return NULL;
}

// Makes the column's tensor in the list of outputs `name`, which holds integers.
static sp_status *make_companion(const sequence_parser *parser, const column *c, const char *name,
                                 sp_type type, sp_tensor **out) {
  sp_range range = sp_output_range(parser->call->node, name);
  if (range.count != c->siblings)
    return sp_error(SP_INVALID_ARGUMENT, "the attributes give %d %s for %d lists", range.count,
                    name, c->siblings);
  int output = range.first + c->index;
  type.dtype = parser->call->node->output_types[output];
  if (type.dtype != SP_I64 &&
      (type.dtype != SP_I32 || sp_max_i64(c->value_count, c->step_count) > INT32_MAX))
    return sp_error(SP_INVALID_ARGUMENT, "%s of %s cannot count its values", name,
                    sp_dtype_name(type.dtype));
  SP_TRY(sp_tensor_create(&type, &parser->call->outputs[output]));
  *out = parser->call->outputs[output];
  return NULL;
}

static void store(sp_tensor *tensor, int64_t index, int64_t value) {
  sp_store_int(tensor->type.dtype, value, sp_element_address(tensor, index));
}

// ---- Sparse and ragged lists ----

static sp_status *concatenate(const column *c) {
  SP_TRY(sp_tensor_create(&SP_TYPE(c->dtype, c->value_count), c->values));
  for (int64_t i = 0, done = 0; i < c->step_count; done += c->steps[i++].count)
    sp_feature_read(&c->steps[i], sp_element_address(*c->values, done));
  return sp_tensor_adopt_elements(*c->values);
}

static sp_status *output_sparse(const sequence_parser *parser, const column *c) {
  int rank = 2 + parser->batched;
  sp_tensor *indices, *shape;
  SP_TRY(make_companion(parser, c, "feature_list_sparse_indices",
                        SP_TYPE(SP_I64, c->value_count, rank), &indices));
  SP_TRY(make_companion(parser, c, "feature_list_sparse_shapes", SP_TYPE(SP_I64, rank), &shape));
  int64_t sizes[] = {parser->rows, c->most_steps, c->most_values}, *next = indices->data;
  memcpy(shape->data, sizes + !parser->batched, sp_type_bytes(&shape->type));
  const sp_feature *step = c->steps;
  for (int64_t row = 0; row < parser->rows; row++) {
    for (int64_t i = 0; i < c->lists[row].steps; i++, step++) {
      for (int64_t j = 0; j < step->count; j++) {
        if (parser->batched) *next++ = row;
        *next++ = i;
        *next++ = j;
      }
    }
  }
  return concatenate(c);
}

static sp_status *output_ragged(const sequence_parser *parser, const column *c) {
  sp_tensor *outer, *inner;
  SP_TRY(make_companion(parser, c, "feature_list_ragged_outer_splits",
                        SP_TYPE(SP_I64, parser->rows + 1), &outer));
  SP_TRY(make_companion(parser, c, "feature_list_ragged_inner_splits",
                        SP_TYPE(SP_I64, c->step_count + 1), &inner));
  store(outer, 0, 0);
  store(inner, 0, 0);
  for (int64_t row = 0, end = 0; row < parser->rows; row++)
    store(outer, row + 1, end += c->lists[row].steps);
  for (int64_t i = 0, end = 0; i < c->step_count; i++)
    store(inner, i + 1, end += c->steps[i].count);
  return concatenate(c);
}

// ---- Dense lists, which are padded with zeros to the longest ----

// The three ops say so with a flag for each list, with a vector of keys, or with an attribute.
static bool may_be_missing(const sp_host_call *call, const column *c) {
  static const char name[] = "feature_list_dense_missing_assumed_empty";
  int input = sp_input_range(call->node, name).first;
  const sp_tensor *given = input < 0 ? NULL : call->inputs[input];
  int64_t count = given ? sp_type_elements(&given->type) : sp_attr_list(call->node, name)->count;
  if (given && given->type.dtype == SP_BOOL)
    return c->index < count && sp_tensor_int(given, c->index);
  const sp_bytes *keys = given ? given->data : sp_attr_list(call->node, name)->strings;
  for (int64_t i = 0; i < count; i++)
    if (sp_bytes_equal(keys[i], c->key)) return true;
  return false;
}

static sp_status *check_dense(const sequence_parser *parser, const column *c,
                              const sp_type *step_type) {
  bool optional = may_be_missing(parser->call, c);
  const sp_feature *step = c->steps;
  for (int64_t row = 0; row < parser->rows; row++) {
    if (!c->lists[row].present && !optional)
      return sp_error(SP_INVALID_ARGUMENT,
                      "it is required but could not be found in example %" PRId64
                      "; allow_missing=True makes it empty",
                      row);
    for (int64_t i = 0; i < c->lists[row].steps; i++, step++)
      if (step->count != sp_type_elements(step_type))
        return sp_error(SP_INVALID_ARGUMENT,
                        "step %" PRId64 " of example %" PRId64 " has %" PRId64
                        " values, but should be %s",
                        i, row, step->count, sp_type_text(step_type).text);
  }
  return NULL;
}

static sp_status *output_lengths(const sequence_parser *parser, const column *c) {
  static const char name[] = "feature_list_dense_lengths";
  if (sp_output_range(parser->call->node, name).first < 0) return NULL;
  sp_tensor *lengths;
  SP_TRY(make_companion(parser, c, name, parser->call->inputs[0]->type, &lengths));
  for (int64_t row = 0; row < parser->rows; row++) store(lengths, row, c->lists[row].steps);
  return NULL;
}

static sp_status *output_dense(const sequence_parser *parser, const column *c) {
  const sp_attr *shapes = sp_attr_list(parser->call->node, "feature_list_dense_shapes");
  if (shapes->count != c->siblings)
    return sp_error(SP_INVALID_ARGUMENT, "there are %d shapes for %d dense lists", shapes->count,
                    c->siblings);
  const sp_shape *shape = &shapes->shapes[c->index];
  sp_type step_type, type;
  SP_TRY(sp_annotate(sp_type_make(c->dtype, shape->rank, shape->dims, &step_type),
                     "the shape of a step must be known, but is %s", sp_shape_text(shape).text));
  SP_TRY(check_dense(parser, c, &step_type));

  int64_t dims[SP_MAX_RANK + 2] = {parser->rows, c->most_steps},
                             width = sp_type_elements(&step_type);
  memcpy(dims + 2, step_type.dims, sizeof step_type.dims);
  SP_TRY(
      sp_type_make(c->dtype, step_type.rank + 1 + parser->batched, dims + !parser->batched, &type));
  SP_TRY(output_lengths(parser, c));
  SP_TRY(sp_tensor_create(&type, c->values));
  if (c->dtype != SP_STRING) memset((*c->values)->data, 0, sp_type_bytes(&type));
  const sp_feature *step = c->steps;
  for (int64_t row = 0; row < parser->rows; row++)
    for (int64_t i = 0; i < c->lists[row].steps; i++)
      sp_feature_read(step++, sp_element_address(*c->values, (row * c->most_steps + i) * width));
  return sp_tensor_adopt_elements(*c->values);
}

// ---- The ops ----

static const struct {
  const char *keys, *values;
  sp_status *(*output)(const sequence_parser *parser, const column *c);
} layouts[] = {
    {"feature_list_dense_keys", "feature_list_dense_values", output_dense},
    {"feature_list_sparse_keys", "feature_list_sparse_values", output_sparse},
    {"feature_list_ragged_keys", "feature_list_ragged_values", output_ragged},
};

static sp_status *attach_lists(sequence_parser *parser, column *c) {
  if (c->dtype != SP_STRING && c->dtype != SP_F32 && c->dtype != SP_I64)
    return sp_error(SP_INVALID_ARGUMENT, "a feature is a string, float32 or int64, never %s",
                    sp_dtype_name(c->dtype));
  c->lists = sp_map_get(&parser->lists, c->key.data, c->key.size);
  if (c->lists) return NULL;
  sp_feature_list *lists = SP_NEW(&parser->arena, sp_feature_list, parser->rows);
  c->lists = lists;
  return lists && sp_map_put(&parser->lists, &parser->arena, c->key.data, c->key.size, lists)
             ? NULL
             : sp_out_of_memory();
}

static sp_status *add_columns(sequence_parser *parser, int layout, column **out, int *count) {
  sp_host_call *call = parser->call;
  sp_range range = sp_output_range(call->node, layouts[layout].values);
  *count = range.first < 0 ? 0 : range.count;
  column *columns = *out = SP_NEW(&parser->arena, column, *count);
  if (!columns) return sp_out_of_memory();
  for (int i = 0; i < *count; i++) {
    int output = range.first + i;
    columns[i] = (column){{0}, call->node->output_types[output], i, *count, &call->outputs[output]};
    SP_TRY(sp_feature_key(call, layouts[layout].keys, i, *count, &columns[i].key));
    SP_TRY(attach_lists(parser, &columns[i]));
  }
  return NULL;
}

static sp_status *parse_lists(sequence_parser *parser) {
  column *columns[SP_LENGTH(layouts)];
  int counts[SP_LENGTH(layouts)];
  for (int i = 0; i < SP_LENGTH(layouts); i++)
    SP_TRY(add_columns(parser, i, &columns[i], &counts[i]));
  for (int64_t row = 0; row < parser->rows; row++)
    if (!sp_sequence_scan(sp_string_at(parser->call->inputs[0], row), &parser->lists, row))
      return sp_error(SP_INVALID_ARGUMENT, "example %" PRId64 " is no tf.train.SequenceExample",
                      row);

  for (int i = 0; i < SP_LENGTH(layouts); i++) {
    for (column *c = columns[i]; c < columns[i] + counts[i]; c++) {
      sp_status *status = gather_steps(parser, c);
      if (!status) status = layouts[i].output(parser, c);
      SP_TRY(sp_annotate(status, "feature list '%.*s'", (int)c->key.size, c->key.data));
    }
  }
  return NULL;
}

static sp_status *parse_sequence(sp_host_call *call) {
  SP_TRY(sp_parse_features(call, "context_"));
  const sp_type *examples = &call->inputs[0]->type;
  sequence_parser parser = {call, .rows = sp_type_elements(examples), .batched = examples->rank};
  sp_status *status = parse_lists(&parser);
  sp_arena_free(&parser.arena);
  return status;
}

const sp_op sp_sequence_ops[] = {
    {"ParseSequenceExample", .variant = SP_EXAMPLE_BATCH, .run = parse_sequence},
    {"ParseSequenceExampleV2", .variant = SP_ONE_EXAMPLE | SP_EXAMPLE_BATCH, .run = parse_sequence},
    {"ParseSingleSequenceExample", .variant = SP_ONE_EXAMPLE, .run = parse_sequence},
    {0},
};
