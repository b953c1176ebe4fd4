// Turning serialised examples into dense, sparse and ragged tensors. One scan finds each wanted
// feature in each example; then each output is sized and filled from its column of features.
#include "hostops/parse_example.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "hostops/elements.h"
#include "hostops/tables.h"

typedef struct {
  sp_bytes key;
  sp_dtype dtype;
  const sp_feature *features; // One for each example.
  int64_t total, longest;     // In values.
} column;

typedef struct {
  column *at;
  sp_range values; // Among the node's outputs.
} column_group;

typedef struct {
  sp_host_call *call;
  const char *prefix; // Of the names in the op's signature.
  sp_arena arena;
  sp_map columns;
  int64_t rows;
  bool batched;
  const sp_bytes *names; // Of the examples, for messages; may be NULL.
} example_parser;

static sp_label prefixed(const example_parser *parser, const char *name) {
  sp_label label;
  snprintf(label.text, sizeof label.text, "%s%s", parser->prefix, name);
  return label;
}

// ---- Columns ----

SP_PRINTF(4, 5)
static sp_status *feature_error(const example_parser *parser, const column *column, int64_t row,
                                const char *format, ...) {
  va_list args;
  va_start(args, format);
  sp_status *status = sp_error_va(SP_INVALID_ARGUMENT, format, args);
  va_end(args);
  sp_bytes name = parser->names ? parser->names[row] : sp_bytes_of("");
  return sp_annotate(status, "feature '%.*s' of example %" PRId64 "%s%.*s", (int)column->key.size,
                     column->key.data, row, name.size ? ", named " : "", (int)name.size, name.data);
}

sp_status *sp_feature_key(const sp_host_call *call, const char *name, int index, int count,
                          sp_bytes *out) {
  sp_range inputs = sp_input_range(call->node, name);
  if (inputs.first < 0) {
    const sp_attr *keys = sp_attr_list(call->node, name);
    if (keys->count != count) goto miscounted;
    *out = keys->strings[index];
    return NULL;
  }
  if (inputs.count == 1) {
    const sp_tensor *keys = call->inputs[inputs.first];
    if (sp_type_elements(&keys->type) != count) goto miscounted;
    *out = ((const sp_bytes *)keys->data)[index];
    return NULL;
  }
  if (inputs.count == count) return sp_string_argument(call, inputs.first + index, out);

miscounted:
  return sp_error(SP_INVALID_ARGUMENT, "%s must hold %d keys, one for each output", name, count);
}

static sp_status *attach_features(example_parser *parser, column *column) {
  if (column->dtype != SP_STRING && column->dtype != SP_F32 && column->dtype != SP_I64)
    return sp_error(SP_INVALID_ARGUMENT, "a feature is a string, float32 or int64, never %s",
                    sp_dtype_name(column->dtype));
  sp_bytes key = column->key;
  sp_feature *features = sp_map_get(&parser->columns, key.data, key.size);
  if (!features) {
    features = SP_NEW(&parser->arena, sp_feature, parser->rows);
    if (!features || !sp_map_put(&parser->columns, &parser->arena, key.data, key.size, features))
      return sp_out_of_memory();
  }
  column->features = features;
  return NULL;
}

static sp_status *add_columns(example_parser *parser, const char *keys, const char *values,
                              column_group *out) {
  const sp_node *node = parser->call->node;
  sp_range range = sp_output_range(node, prefixed(parser, values).text);
  if (range.first < 0) range.count = 0;
  *out = (column_group){SP_NEW(&parser->arena, column, range.count), range};
  if (!out->at) return sp_out_of_memory();
  for (int i = 0; i < range.count; i++) {
    out->at[i].dtype = node->output_types[range.first + i];
    SP_TRY(
        sp_feature_key(parser->call, prefixed(parser, keys).text, i, range.count, &out->at[i].key));
    SP_TRY(attach_features(parser, &out->at[i]));
  }
  return NULL;
}

static sp_status *measure(const example_parser *parser, column *column) {
  for (int64_t row = 0; row < parser->rows; row++) {
    const sp_feature *feature = &column->features[row];
    if (feature->dtype && feature->dtype != column->dtype)
      return feature_error(parser, column, row, "it is %s, but should be %s",
                           sp_dtype_name(feature->dtype), sp_dtype_name(column->dtype));
    column->total += feature->count;
    column->longest = sp_max_i64(column->longest, feature->count);
  }
  return NULL;
}

// Where output `index` of the list `name` goes. The list must be as long as the group.
static sp_status *companion(const example_parser *parser, const column_group *group,
                            const char *name, int index, int *out) {
  sp_range range = sp_output_range(parser->call->node, prefixed(parser, name).text);
  if (range.count != group->values.count)
    return sp_error(SP_INVALID_ARGUMENT, "the attributes give %d %s for %d features", range.count,
                    name, group->values.count);
  *out = range.first + index;
  return NULL;
}

// ---- Sparse and ragged features ----

static sp_status *concatenate(const example_parser *parser, const column *column, sp_tensor **out) {
  SP_TRY(sp_tensor_create(&SP_TYPE(column->dtype, column->total), out));
  for (int64_t row = 0, done = 0; row < parser->rows; done += column->features[row++].count)
    sp_feature_read(&column->features[row], sp_element_address(*out, done));
  return sp_tensor_adopt_elements(*out);
}

static sp_status *output_sparse(const example_parser *parser, const column_group *group,
                                int index) {
  const column *column = &group->at[index];
  sp_tensor **outputs = parser->call->outputs;
  int indices = 0, shape = 0, rank = 1 + parser->batched;
  SP_TRY(companion(parser, group, "sparse_indices", index, &indices));
  SP_TRY(companion(parser, group, "sparse_shapes", index, &shape));

  SP_TRY(sp_tensor_create(&SP_TYPE(SP_I64, column->total, rank), &outputs[indices]));
  int64_t *next = outputs[indices]->data;
  for (int64_t row = 0; row < parser->rows; row++) {
    for (int64_t i = 0; i < column->features[row].count; i++) {
      if (parser->batched) *next++ = row;
      *next++ = i;
    }
  }
  int64_t sizes[] = {parser->rows, column->longest};
  SP_TRY(sp_tensor_create_from(&SP_TYPE(SP_I64, rank), sizes + !parser->batched, &outputs[shape]));
  return concatenate(parser, column, &outputs[group->values.first + index]);
}

static sp_status *output_ragged(const example_parser *parser, const column_group *group,
                                int index) {
  const column *column = &group->at[index];
  sp_tensor **outputs = parser->call->outputs;
  int splits = 0;
  SP_TRY(companion(parser, group, "ragged_row_splits", index, &splits));
  sp_dtype dtype = parser->call->node->output_types[splits];
  if (dtype != SP_I64 && (dtype != SP_I32 || column->total > INT32_MAX))
    return sp_error(SP_INVALID_ARGUMENT, "row splits of %s cannot count %" PRId64 " values",
                    sp_dtype_name(dtype), column->total);

  SP_TRY(sp_tensor_create(&SP_TYPE(dtype, parser->rows + 1), &outputs[splits]));
  sp_store_int(dtype, 0, sp_element_address(outputs[splits], 0));
  for (int64_t row = 0, end = 0; row < parser->rows; row++) {
    end += column->features[row].count;
    sp_store_int(dtype, end, sp_element_address(outputs[splits], row + 1));
  }
  return concatenate(parser, column, &outputs[group->values.first + index]);
}

// ---- Dense features. One whose first size is unknown is padded to the longest example's. ----

static bool is_padded(const sp_shape *shape) { return shape->rank > 0 && shape->dims[0] < 0; }

static sp_status *check_padded(const example_parser *parser, const column *column,
                               const sp_tensor *padding, sp_type *row_type) {
  if (sp_type_elements(&padding->type) != 1)
    return sp_error(SP_INVALID_ARGUMENT, "feature '%.*s' needs one value to pad with, not %s",
                    (int)column->key.size, column->key.data, sp_type_text(&padding->type).text);
  int64_t stride = sp_type_span(row_type, 1, row_type->rank);
  for (int64_t row = 0; row < parser->rows; row++) {
    int64_t count = column->features[row].count;
    if (stride ? count % stride : count)
      return feature_error(parser, column, row,
                           "it has %" PRId64 " values, which is not a multiple of %" PRId64, count,
                           stride);
  }
  row_type->dims[0] = stride ? column->longest / stride : 0;
  return NULL;
}

static sp_status *check_fixed(const example_parser *parser, const column *column,
                              const sp_tensor *fallback, const sp_type *row_type) {
  bool required = !sp_type_elements(&fallback->type);
  if (!required && !sp_same_dims(&fallback->type, row_type))
    return sp_error(SP_INVALID_ARGUMENT, "feature '%.*s' is %s, but its default is %s",
                    (int)column->key.size, column->key.data, sp_type_text(row_type).text,
                    sp_type_text(&fallback->type).text);
  for (int64_t row = 0; row < parser->rows; row++) {
    const sp_feature *feature = &column->features[row];
    if (!feature->dtype && required)
      return feature_error(parser, column, row, "it is required but could not be found");
    if (feature->dtype && feature->count != sp_type_elements(row_type))
      return feature_error(parser, column, row, "it has %" PRId64 " values, but should be %s",
                           feature->count, sp_type_text(row_type).text);
  }
  return NULL;
}

static sp_status *dense_row_type(const example_parser *parser, const column *column,
                                 const sp_shape *shape, const sp_tensor *fallback, sp_type *out) {
  sp_shape known = *shape;
  if (is_padded(shape)) known.dims[0] = 1;
  SP_TRY(sp_annotate(sp_type_make(column->dtype, known.rank, known.dims, out),
                     "only the first size of the dense shape %s may be unknown",
                     sp_shape_text(shape).text));
  return is_padded(shape) ? check_padded(parser, column, fallback, out)
                          : check_fixed(parser, column, fallback, out);
}

static sp_status *output_dense(const example_parser *parser, const column_group *group, int index) {
  const sp_host_call *call = parser->call;
  const column *column = &group->at[index];
  const sp_attr *shapes = sp_attr_list(call->node, prefixed(parser, "dense_shapes").text);
  if (shapes->count != group->values.count)
    return sp_error(SP_INVALID_ARGUMENT, "there are %d dense_shapes for %d dense features",
                    shapes->count, group->values.count);
  const sp_shape *shape = &shapes->shapes[index];
  const sp_tensor *fallback =
      call->inputs[sp_input_range(call->node, prefixed(parser, "dense_defaults").text).first +
                   index];
  sp_type row_type, type;
  SP_TRY(dense_row_type(parser, column, shape, fallback, &row_type));

  int64_t dims[SP_MAX_RANK + 1] = {parser->rows};
  memcpy(dims + parser->batched, row_type.dims, sizeof row_type.dims);
  SP_TRY(sp_type_make(column->dtype, row_type.rank + parser->batched, dims, &type));
  sp_tensor **out = &call->outputs[group->values.first + index];
  SP_TRY(sp_tensor_create(&type, out));

  int64_t width = sp_type_elements(&row_type);
  size_t item = sp_dtype_size(column->dtype), fallback_step = is_padded(shape) ? 0 : item;
  for (int64_t row = 0; row < parser->rows; row++) {
    char *values = sp_element_address(*out, row * width);
    sp_feature_read(&column->features[row], values);
    for (size_t i = (size_t)column->features[row].count; i < (size_t)width; i++)
      memcpy(values + i * item, (const char *)fallback->data + i * fallback_step, item);
  }
  return sp_tensor_adopt_elements(*out);
}

// ---- The ops ----

static const struct {
  const char *keys, *values;
  sp_status *(*output)(const example_parser *parser, const column_group *group, int index);
} layouts[] = {
    {"dense_keys", "dense_values", output_dense},
    {"sparse_keys", "sparse_values", output_sparse},
    {"ragged_keys", "ragged_values", output_ragged},
};

static sp_status *check_inputs(example_parser *parser) {
  const sp_host_call *call = parser->call;
  const sp_type *examples = &call->inputs[0]->type;
  int ranks = call->node->op->variant;
  if (!(ranks >> examples->rank & 1))
    return sp_error(SP_INVALID_ARGUMENT, "serialized must be %s, but is %s",
                    ranks == SP_ONE_EXAMPLE     ? "a scalar"
                    : ranks == SP_EXAMPLE_BATCH ? "a vector"
                                                : "a scalar or a vector",
                    sp_type_text(examples).text);
  parser->rows = sp_type_elements(examples);
  parser->batched = examples->rank;

  int input = sp_input_range(call->node, *parser->prefix ? "debug_name" : "names").first;
  if (input < 0 || !sp_type_elements(&call->inputs[input]->type)) return NULL;
  parser->names = call->inputs[input]->data;
  if (sp_same_dims(&call->inputs[input]->type, examples)) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "names must be empty or have the shape of serialized");
}

static sp_status *parse(example_parser *parser) {
  SP_TRY(check_inputs(parser));
  column_group groups[SP_LENGTH(layouts)];
  for (int i = 0; i < SP_LENGTH(layouts); i++)
    SP_TRY(add_columns(parser, layouts[i].keys, layouts[i].values, &groups[i]));

  const sp_bytes *examples = parser->call->inputs[0]->data;
  for (int64_t row = 0; row < parser->rows; row++)
    if (!sp_example_scan(examples[row], &parser->columns, row))
      return sp_error(SP_INVALID_ARGUMENT,
                      "Could not parse example %" PRId64 ": its %zu bytes are no tf.train.Example",
                      row, examples[row].size);

  for (int i = 0; i < SP_LENGTH(layouts); i++) {
    for (int j = 0; j < groups[i].values.count; j++) {
      SP_TRY(measure(parser, &groups[i].at[j]));
      SP_TRY(layouts[i].output(parser, &groups[i], j));
    }
  }
  return NULL;
}

sp_status *sp_parse_features(sp_host_call *call, const char *prefix) {
  example_parser parser = {call, prefix};
  sp_status *status = parse(&parser);
  sp_arena_free(&parser.arena);
  return status;
}

static sp_status *parse_example(sp_host_call *call) { return sp_parse_features(call, ""); }

const sp_op sp_example_ops[] = {
    {"ParseExample", .variant = SP_EXAMPLE_BATCH, .run = parse_example},
    {"ParseExampleV2", .variant = SP_ONE_EXAMPLE | SP_EXAMPLE_BATCH, .run = parse_example},
    {"ParseSingleExample", .variant = SP_ONE_EXAMPLE, .run = parse_example},
    {0},
};
