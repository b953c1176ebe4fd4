// Splitting strings into a sparse tensor of tokens, and joining them along axes.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "hostops/strings.h"
#include "hostops/tables.h"

// ---- StringSplit and StringSplitV2 ----

typedef struct {
  sp_bytes separator; // If it is empty, each byte is a token.
  bool any_byte;      // Each of the separator's bytes separates.
  bool skips_empty;
  int64_t most_cuts; // No limit if it is negative.
} split_rule;

static size_t find_separator(const split_rule *rule, sp_bytes rest) {
  sp_bytes mark = rule->separator;
  if (!rest.size) return 0;
  if (!mark.size) return 1;
  if (!rule->any_byte) {
    const char *found = memmem(rest.data, rest.size, mark.data, mark.size);
    return found ? (size_t)(found - rest.data) : rest.size;
  }
  size_t at = 0;
  while (at < rest.size && !memchr(mark.data, rest.data[at], mark.size)) at++;
  return at;
}

// Returns the number of tokens. With a NULL `out` it only counts.
static int64_t split_one(const split_rule *rule, sp_bytes rest, sp_bytes *out) {
  // StringSplit finds nothing in an empty string.
  if (!rest.size && (rule->any_byte || !rule->separator.size)) return 0;
  size_t gap = rule->any_byte && rule->separator.size ? 1 : rule->separator.size;
  for (int64_t count = 0;;) {
    size_t size = find_separator(rule, rest);
    if (size || !rule->skips_empty) {
      if (count == rule->most_cuts) size = rest.size;
      if (out) out[count] = (sp_bytes){rest.data, size};
      count++;
    }
    // TensorFlow keeps what follows the last allowed cut, even if that is nothing.
    if (size == rest.size && rule->skips_empty && count == rule->most_cuts) {
      if (out) out[count] = (sp_bytes){rest.data, 0};
      count++;
    }
    if (size == rest.size) return count;
    rest = (sp_bytes){rest.data + size + gap, rest.size - size - gap};
  }
}

static sp_status *split_all(sp_host_call *call, const split_rule *rule) {
  const sp_tensor *input = call->inputs[0];
  if (input->type.rank != 1)
    return sp_error(SP_INVALID_ARGUMENT, "the input must be a vector, but is %s",
                    sp_type_text(&input->type).text);
  int64_t shape[] = {input->type.dims[0], 0}, total = 0;
  for (int64_t row = 0; row < shape[0]; row++) {
    int64_t count = split_one(rule, sp_string_at(input, row), NULL);
    total += count;
    shape[1] = sp_max_i64(shape[1], count);
  }
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_I64, total, 2), &call->outputs[0]));
  SP_TRY(sp_tensor_create(&SP_TYPE(SP_STRING, total), &call->outputs[1]));
  SP_TRY(sp_tensor_create_from(&SP_TYPE(SP_I64, 2), shape, &call->outputs[2]));
  int64_t *indices = call->outputs[0]->data;
  sp_bytes *tokens = call->outputs[1]->data;
  for (int64_t row = 0; row < shape[0]; row++) {
    int64_t count = split_one(rule, sp_string_at(input, row), tokens);
    tokens += count;
    for (int64_t i = 0; i < count; i++) {
      *indices++ = row;
      *indices++ = i;
    }
  }
  return sp_tensor_adopt_elements(call->outputs[1]);
}

static sp_status *string_split(sp_host_call *call) {
  split_rule rule = {
      .any_byte = true, .skips_empty = sp_attr_bool(call->node, "skip_empty"), .most_cuts = -1};
  SP_TRY(sp_string_argument(call, 1, &rule.separator));
  return split_all(call, &rule);
}

// As Python's str.split.
static sp_status *string_split_v2(sp_host_call *call) {
  split_rule rule = {.most_cuts = sp_attr_int(call->node, "maxsplit")};
  SP_TRY(sp_string_argument(call, 1, &rule.separator));
  // With no cuts allowed, TensorFlow does not even strip white space.
  if (!rule.separator.size && !rule.most_cuts) rule.separator = sp_bytes_of(" ");
  if (!rule.separator.size) rule = (split_rule){sp_bytes_of(SP_SPACES), true, true, rule.most_cuts};
  return split_all(call, &rule);
}

// ---- ReduceJoin ----

// Some of the input's axes, slowest first.
typedef struct {
  int count;
  int64_t sizes[SP_MAX_RANK], strides[SP_MAX_RANK];
} axis_walk;

typedef struct {
  axis_walk kept, joined;
  int64_t parts;
  sp_bytes separator;
} join_plan;

static void add_axis(axis_walk *walk, const sp_type *type, int axis) {
  walk->sizes[walk->count] = type->dims[axis];
  walk->strides[walk->count++] = sp_type_span(type, axis + 1, type->rank);
}

static int64_t offset_of(const axis_walk *walk, int64_t index) {
  int64_t offset = 0;
  for (int i = walk->count - 1; i >= 0; index /= walk->sizes[i--])
    offset += index % walk->sizes[i] * walk->strides[i];
  return offset;
}

static sp_status *join_one(sp_host_call *call, const void *options, int64_t index, sp_text *text) {
  const join_plan *plan = options;
  int64_t first = offset_of(&plan->kept, index);
  for (int64_t i = 0; i < plan->parts; i++) {
    sp_bytes part = sp_string_at(call->inputs[0], first + offset_of(&plan->joined, i));
    if (i) sp_text_append(text, plan->separator.data, plan->separator.size);
    sp_text_append(text, part.data, part.size);
  }
  return sp_store_text(call, index, text);
}

// The axis that is listed first is joined first, and so varies fastest.
static sp_status *reduce_join(sp_host_call *call) {
  const sp_type *input = &call->inputs[0]->type;
  join_plan plan = {.parts = 1, .separator = sp_attr_bytes(call->node, "separator")};
  bool joined[SP_MAX_RANK] = {0};
  for (int64_t i = sp_type_elements(&call->inputs[1]->type) - 1; i >= 0; i--) {
    int64_t listed = sp_tensor_int(call->inputs[1], i),
            axis = listed < 0 ? listed + input->rank : listed;
    if (axis < 0 || axis >= input->rank || joined[axis])
      return sp_error(SP_INVALID_ARGUMENT, "axis %" PRId64 " is repeated or out of range for %s",
                      listed, sp_type_text(input).text);
    joined[axis] = true;
    add_axis(&plan.joined, input, (int)axis);
    plan.parts *= input->dims[axis];
  }
  sp_type type = SP_SCALAR(SP_STRING);
  for (int axis = 0; axis < input->rank; axis++) {
    if (!joined[axis]) add_axis(&plan.kept, input, axis);
    if (!joined[axis] || sp_attr_bool(call->node, "keep_dims"))
      type.dims[type.rank++] = joined[axis] ? 1 : input->dims[axis];
  }
  return sp_make_each(call, type, join_one, &plan);
}

const sp_op sp_split_ops[] = {
    {"StringSplit", .run = string_split},
    {"StringSplitV2", .run = string_split_v2},
    {"ReduceJoin", .run = reduce_join},
    {0},
};
