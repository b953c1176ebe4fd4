#include "lower/taps.h"

#include "base/numbers.h"

typedef struct {
  sp_tap tap;
  int position;
} listed_tap;

int sp_find_tap(const sp_taps *taps, int number) {
  int low = 0, high = taps->all.count;
  while (low < high) {
    int middle = low + (high - low) / 2;
    if (taps->all.items[middle]->number < number) low = middle + 1;
    else high = middle;
  }
  return low < taps->all.count && taps->all.items[low]->number == number ? low : -1;
}

bool sp_decides(const sp_node *node) {
  static const char *const ops[] = {"ApproxTopK",
                                    "ApproximateEqual",
                                    "ArgMax",
                                    "ArgMin",
                                    "Bucketize",
                                    "Cast",
                                    "Equal",
                                    "Greater",
                                    "GreaterEqual",
                                    "InTopK",
                                    "InTopKV2",
                                    "Less",
                                    "LessEqual",
                                    "LowerBound",
                                    "Multinomial",
                                    "NotEqual",
                                    "StatelessMultinomial",
                                    "TopK",
                                    "TopKV2",
                                    "UpperBound"};
  const sp_port *inputs = node->inputs.items;
  if (!node->output_count || !sp_dtype_in(node->output_types[node->output_count - 1],
                                          SP_PLAIN & ~(SP_FLOATS | SP_COMPLEX)))
    return false;
  if (node->inputs.count == 2 && inputs[0].node == inputs[1].node &&
      inputs[0].index == inputs[1].index)
    return false;
  for (int i = 0; i < SP_LENGTH(ops); i++)
    if (sp_node_is(node, ops[i])) return true;
  return false;
}

int sp_tap_of(const sp_taps *taps, sp_value value) {
  const listed_tap *found = sp_map_get(&taps->by_value, &value, sizeof(sp_value));
  return found ? found->position : -1;
}

int sp_add_tap(sp_builder *b, sp_taps *taps, const sp_tap *model) {
  listed_tap *listed = SP_SCRATCH(b, listed_tap, 1);
  if (!listed) return -1;
  *listed = (listed_tap){*model, taps->all.count};
  sp_tap *tap = &listed->tap;
  tap->number = taps->next_number++;
  tap->type = tap->value->type;
  tap->loop = tap->host_site = -1;
  bool leaves = tap->kind >= SP_TAP_SENT;
  sp_arena *arena = &b->program->arena;
  if (!SP_PUSH(arena, &taps->all, tap) ||
      (!leaves && !sp_map_put(&taps->by_value, arena, &tap->value, sizeof(sp_value), listed)))
    sp_fail_with(b, sp_out_of_memory());
  sp_require(b, taps->next_number < SP_TAP_CALLS, "the cluster has too many values to watch");
  if (leaves || tap->number < taps->how.first_hidden || tap->number >= taps->how.end_hidden)
    sp_call_host(b, SP_TAP_CALLS + listed->position, true, &tap->value, 1, &SP_TYPE(SP_BOOL, 0));
  return sp_failed(b) ? -1 : listed->position;
}

static bool is_worth_a_tap(const sp_tapping *how, sp_tap_kind kind, sp_value x) {
  bool is_decisive = kind == SP_TAP_DECISIVE, is_constant = x->op == SP_OP_CONSTANT;
  if (is_decisive ? is_constant : how->only_decisions) return false;
  unsigned dtypes = is_decisive || is_constant ? SP_FLOATS | SP_COMPLEX : SP_PLAIN;
  return sp_dtype_in(x->type.dtype, dtypes) && sp_type_elements(&x->type);
}

// Every edge uses up a number, since which of them hold new values depends on the settings.
static int tap_value(const sp_call *call, sp_tap model, sp_value x) {
  sp_taps *taps = call->scope->taps;
  while (x && x->op == SP_OP_SHARD) x = x->operands[0];
  int known = x && model.kind != SP_TAP_DECISIVE ? sp_tap_of(taps, x) : -1;
  model.value = x;
  if (x && known < 0 && is_worth_a_tap(&taps->how, model.kind, x))
    return sp_add_tap(call->builder, taps, &model);
  taps->next_number++;
  return known;
}

static int tap_item(const sp_call *call, sp_tap model, const sp_item *item) {
  if (sp_failed(call->builder)) return -1;
  model.core = -1;
  model.variable = item->variable ? item->variable->name : NULL;
  if (!item->shards)
    return tap_value(call, model, item->variable ? item->variable->value : item->value);
  for (model.core = 0; model.core < sp_shard_count(call->scope); model.core++)
    tap_value(call, model, item->shards[model.core]);
  return -1;
}

static sp_tap at_node(const sp_call *call, const sp_node *node, sp_tap_kind kind, int index) {
  bool in_function = call->graph && call->graph != call->scope->taps->body;
  return (sp_tap){.kind = kind,
                  .index = index,
                  .name = node->name,
                  .op = node->is_parameter ? "argument" : node->op_name,
                  .function = in_function ? call->graph->name : NULL};
}

void sp_begin_taps(const sp_call *root, const sp_tapping *how, const sp_cluster *cluster,
                   const sp_item *arguments) {
  sp_taps *taps = root->scope->taps = SP_SCRATCH(root->builder, sp_taps, 1);
  if (!taps) return;
  taps->how = *how;
  taps->body = cluster->is_function ? NULL : &cluster->body;
  for (int i = 0; i < cluster->arguments.count; i++)
    tap_item(root, at_node(root, cluster->arguments.items[i].source, SP_TAP_ARGUMENT, i),
             &arguments[i]);
}

const int *sp_tap_inputs(const sp_call *call) {
  int *operands = call->scope->taps ? SP_SCRATCH(call->builder, int, sp_input_count(call)) : NULL;
  for (int i = 0; operands && i < sp_input_count(call); i++) {
    sp_port port = call->node->inputs.items[i];
    operands[i] =
        tap_item(call, at_node(call, port.node, SP_TAP_INPUT, port.index), &call->inputs[i]);
  }
  if (operands && call->scope->taps->how.taps_exits && sp_decides(call->node))
    for (int i = 0; i < sp_input_count(call); i++)
      tap_item(call, at_node(call, call->node, SP_TAP_DECISIVE, i), &call->inputs[i]);
  return operands;
}

void sp_tap_outputs(const sp_call *call, const int *operands) {
  if (!operands) return;
  sp_tap model = at_node(call, call->node, SP_TAP_OUTPUT, 0);
  model.operands = operands;
  model.operand_count = sp_input_count(call);
  for (; model.index < call->node->output_count; model.index++)
    if (!call->outputs[model.index].variable) tap_item(call, model, &call->outputs[model.index]);
  model.kind = SP_TAP_VARIABLE;
  for (model.index = 0; model.index < sp_input_count(call); model.index++)
    if (call->inputs[model.index].variable) tap_item(call, model, &call->inputs[model.index]);
}
