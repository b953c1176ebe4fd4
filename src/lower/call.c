#include "lower/call.h"

#include <assert.h>
#include <inttypes.h>

#include "lower/lower.h"
#include "lower/sharding.h"

sp_value sp_input(const sp_call *call, int index) {
  assert(index >= 0 && index < sp_input_count(call));
  if (call->inputs[index].value) return call->inputs[index].value;
  return sp_fail(call->builder, SP_INVALID_ARGUMENT, "input %d must be a tensor of numbers%s",
                 index, call->inputs[index].shards ? ", not a tile of a manual region" : "");
}

sp_value *sp_inputs(const sp_call *call, int first, int count) {
  sp_value *values = SP_SCRATCH(call->builder, sp_value, count);
  for (int i = 0; values && i < count; i++) values[i] = sp_input(call, first + i);
  return sp_failed(call->builder) ? NULL : values;
}

void sp_set_output(sp_call *call, int index, sp_value value) {
  assert(index >= 0 && index < call->node->output_count);
  call->outputs[index] = (sp_item){.value = value};
}

void sp_leave_outputs_empty(sp_call *call, int first) {
  for (int i = first; i < call->node->output_count; i++)
    sp_set_output(call, i, sp_full(call->builder, &SP_TYPE(call->node->output_types[i], 0), 0));
}

sp_dtype sp_item_dtype(const sp_item *item) {
  if (item->variable) return SP_RESOURCE;
  if (item->host) return item->host->dtype;
  if (item->compound) return SP_VARIANT;
  return (item->shards ? item->shards[0] : item->value)->type.dtype;
}

void sp_run_lowering(sp_call *call) {
  sp_builder *b = call->builder;
  const sp_node *node = call->node;
  (sp_on_host(call) && node->op->evaluate ? node->op->evaluate : node->op->lower)(b, call);
  for (int i = 0; i < node->output_count && !sp_failed(b); i++) {
    const sp_item *output = &call->outputs[i];
    if (!output->value && !output->variable && !output->shards && !output->host &&
        !output->compound)
      sp_fail(b, SP_INTERNAL, "output %d was not set", i);
    else if (!output->shards)
      sp_require(b, sp_item_dtype(output) == node->output_types[i],
                 "output %d is %s, but the node declares %s", i,
                 sp_dtype_name(sp_item_dtype(output)), sp_dtype_name(node->output_types[i]));
  }
}

// ---- Inputs that are known when compiling ----

static const sp_tensor *integer_input(const sp_call *call, int index) {
  sp_builder *b = call->builder;
  sp_value input = sp_input(call, index);
  if (!sp_require(b, sp_dtype_in(input->type.dtype, SP_INTEGERS | SP_BOOLS),
                  "input %d must hold integers, but is %s", index,
                  sp_dtype_name(input->type.dtype)))
    return NULL;
  if (input->value) return input->value;
  const char *what = sp_arena_format(&b->program->arena, "input %d ('%s')", index,
                                     call->node->inputs.items[index].node->name);
  return sp_require_constant(b, input, what ? what : "an input");
}

int64_t sp_int_input(const sp_call *call, int index) {
  const sp_tensor *tensor = integer_input(call, index);
  if (!tensor) return 0;
  if (sp_type_elements(&tensor->type) == 1) return sp_tensor_int(tensor, 0);
  sp_fail(call->builder, SP_INVALID_ARGUMENT, "input %d must be one number, but is %s", index,
          sp_type_text(&tensor->type).text);
  return 0;
}

sp_ints sp_ints_input(const sp_call *call, int index) {
  static const int64_t none[1];
  const sp_tensor *tensor = integer_input(call, index);
  int64_t count = tensor ? sp_type_elements(&tensor->type) : 0;
  int64_t *values = count ? SP_SCRATCH(call->builder, int64_t, count) : NULL;
  if (!values) return (sp_ints){0, none};
  for (int64_t i = 0; i < count; i++) values[i] = sp_tensor_int(tensor, i);
  return (sp_ints){count, values};
}

sp_type sp_shape_input(const sp_call *call, int index, sp_dtype dtype) {
  sp_builder *b = call->builder;
  sp_ints sizes = sp_ints_input(call, index);
  sp_type type;
  if (sp_require(b, sp_input(call, index)->type.rank <= 1, "input %d must be a vector of sizes",
                 index))
    sp_fail_with(b, sp_type_make(dtype, sizes.count, sizes.at, &type));
  return sp_failed(b) ? SP_SCALAR(dtype) : type;
}

int sp_checked_axis(sp_builder *b, int64_t axis, int rank) {
  if (!sp_require(b, axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for rank %d",
                  axis, rank))
    return 0;
  return (int)(axis < 0 ? axis + rank : axis);
}

bool sp_require_rank(sp_builder *b, sp_value x, int rank, const char *what) {
  if (x->type.rank != rank)
    sp_fail(b, SP_INVALID_ARGUMENT, "%s must have rank %d, but is %s", what, rank,
            sp_type_text(&x->type).text);
  return !sp_failed(b);
}

bool sp_require_dims(sp_builder *b, sp_value x, const sp_type *shape, const char *what) {
  if (sp_same_dims(&x->type, shape)) return !sp_failed(b);
  sp_shape wanted = sp_shape_of(shape);
  sp_fail(b, SP_INVALID_ARGUMENT, "%s must have shape %s, but is %s", what,
          sp_shape_text(&wanted).text, sp_type_text(&x->type).text);
  return false;
}

// ---- State ----

sp_variable_slot *sp_variable_input(const sp_call *call, int index) {
  sp_variable_slot *variable = call->inputs[index].variable;
  bool found = sp_require(call->builder, variable && !variable->lists,
                          "input %d must be a variable's handle", index);
  return found ? variable : NULL;
}

sp_value sp_read_variable(const sp_call *call, int index) {
  const sp_variable_slot *variable = sp_variable_input(call, index);
  if (!variable) return sp_fail_with(call->builder, NULL);
  return variable->value ? variable->value
                         : sp_fail_with(call->builder, sp_uninitialised_error(variable->name));
}

sp_status *sp_uninitialised_error(const char *name) {
  return sp_error(SP_FAILED_PRECONDITION,
                  "variable '%s' is not initialised; run its initialiser (--init) or restore a "
                  "checkpoint (--restore) first",
                  name);
}

void sp_write_variable(const sp_call *call, int index, sp_value value) {
  sp_builder *b = call->builder;
  sp_variable_slot *variable = sp_variable_input(call, index);
  if (!variable) return;
  if (call->per_core)
    sp_fail(b, SP_UNIMPLEMENTED,
            "variable '%s' cannot be written in a manual region; use XlaSpmdShardToFullShape first",
            variable->name);
  if (!sp_require(b, value->type.dtype == variable->dtype, "variable '%s' holds %s, not %s",
                  variable->name, sp_dtype_name(variable->dtype), sp_dtype_name(value->type.dtype)))
    return;
  variable->value = value;
  variable->written = true;
}

// FNV-1a. It gives an op with no seed a stream of its own that is the same in every run.
static uint64_t hash_of(const char *name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (; *name; name++) hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
  return hash;
}

sp_random_stream sp_next_random_stream(const sp_call *call, int64_t blocks) {
  sp_builder *b = call->builder;
  sp_variable_slot *used = call->random_state;
  assert(used && (call->node->op->flags & SP_OP_RANDOM));
  if (call->per_core) sp_refuse_in_shared_region(call, "a stateful random op");
  int64_t seed = sp_attr_int(call->node, "seed"), seed2 = sp_attr_int(call->node, "seed2");
  if (!seed && !seed2)
    seed = (int64_t)(hash_of(call->node->name) + b->session_number * UINT64_C(0x9e3779b97f4a7c15));

  sp_value low = used->value, high = sp_int_scalar(b, SP_U64, seed2);
  if (!sp_on_host(call)) {
    // The replica goes into the top bits, far from the small numbers that seed2 holds.
    sp_value replica = sp_convert(b, sp_replica_id(b), SP_U64);
    high = sp_add(b, high, sp_binary(b, SP_FN_SHL, replica, sp_int_scalar(b, SP_U64, 48)));
  }
  used->value = sp_add(b, low, sp_int_scalar(b, SP_U64, blocks));
  used->written = true;
  sp_type one = SP_TYPE(SP_U64, 1);
  sp_value halves[] = {sp_reshape(b, low, &one), sp_reshape(b, high, &one)};
  return (sp_random_stream){sp_int_scalar(b, SP_U64, seed), sp_concat(b, halves, 2, 0)};
}
