// The second way through the host's nodes. One that is a lowering has no effect but on its
// variables, so it can run again on twins, with stand-ins for those. Any other runs once.
#include <math.h>

#include "numerics/comparison.h"
#include "runtime/executor/eager.h"
#include "runtime/runtime.h"

typedef struct {
  sp_comparison *comparison;
  sp_host_call *call;
  sp_arena arena;        // Holds the tensors below.
  sp_tensor **values[2]; // By way and input. For a variable, its value before the node, or NULL.
  sp_tensor **inputs, **outputs; // The second way's.
  bool has_twins;
} host_node;

static bool can_run_again(const sp_host_call *call) {
  const sp_op *op = call->node->op;
  if (op->run || op->evaluate || (op->flags & SP_OP_RANDOM)) return false;
  for (int i = 0; i < call->node->inputs.count; i++)
    if (sp_dtype_in(call->inputs[i]->type.dtype, SP_OBJECTS) && !sp_variable_in(call->inputs[i]))
      return false;
  return true;
}

static bool hold(host_node *n, sp_tensor *tensor) {
  return !tensor || sp_arena_hold_tensor(&n->arena, tensor);
}

static sp_status *read_operands(host_node *n) {
  int count = n->call->node->inputs.count;
  for (int way = 0; way < 2; way++) n->values[way] = SP_NEW(&n->arena, sp_tensor *, count);
  if (!n->values[0] || !n->values[1]) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    sp_variable *variable = sp_variable_in(n->call->inputs[i]);
    sp_tensor *own = variable ? sp_variable_read(variable) : sp_tensor_retain(n->call->inputs[i]);
    if (!hold(n, n->values[0][i] = own) ||
        !hold(n, n->values[1][i] = sp_twin_of(n->comparison, own)))
      return sp_out_of_memory();
    n->has_twins |= n->values[1][i] != own;
  }
  return NULL;
}

static sp_status *make_stand_in(host_node *n, int index, const sp_variable *variable) {
  for (int i = 0; i < index; i++) {
    if (sp_variable_in(n->call->inputs[i]) != variable) continue;
    n->inputs[index] = n->inputs[i];
    return NULL;
  }
  sp_object *stand_in;
  SP_TRY(sp_variable_object_create(variable->name, variable->dtype, &stand_in));
  sp_variable_write((sp_variable *)stand_in, n->values[1][index]);
  SP_TRY(sp_tensor_of_object(SP_RESOURCE, stand_in, &n->inputs[index]));
  return hold(n, n->inputs[index]) ? NULL : sp_out_of_memory();
}

static sp_status *run_second_way(host_node *n) {
  const sp_node *node = n->call->node;
  n->inputs =
      sp_arena_copy(&n->arena, n->values[1], (size_t)node->inputs.count, sizeof(sp_tensor *));
  n->outputs = SP_NEW(&n->arena, sp_tensor *, node->output_count);
  if (!n->inputs || !n->outputs) return sp_out_of_memory();
  for (int i = 0; i < node->inputs.count; i++)
    if (sp_variable_in(n->call->inputs[i]))
      SP_TRY(make_stand_in(n, i, sp_variable_in(n->call->inputs[i])));
  return sp_run_lowering_eagerly(
      &(sp_host_call){n->call->context, node, n->call->graph, n->inputs, n->outputs});
}

static double worst_operand(const host_node *n) {
  double worst = 0;
  for (int i = 0; i < n->call->node->inputs.count; i++) {
    const sp_tensor *own = n->values[0][i], *twin = n->values[1][i];
    if (own != twin)
      worst = fmax(
          worst,
          sp_measure_gap(&own->type, own->data, twin->data, n->comparison->tolerance).relative);
  }
  return worst;
}

static sp_status *part(const host_node *n, const sp_parting *parting) {
  return atomic_exchange(&n->comparison->has_parted, true)
             ? NULL
             : sp_record_parting(n->comparison, parting);
}

static bool is_operand(const host_node *n, const sp_tensor *value) {
  for (int i = 0; i < n->call->node->inputs.count; i++)
    if (n->values[0][i] == value) return true;
  return false;
}

static sp_status *compare(host_node *n, sp_tensor **own, sp_tensor *twin, int output,
                          const sp_variable *variable) {
  if (!*own || !twin || !sp_dtype_in(twin->type.dtype, SP_PLAIN)) return NULL;
  sp_parting parting = {.type = (*own)->type};
  if (sp_same_type(&parting.type, &twin->type))
    SP_TRY(sp_pair_twins(n->comparison, own, is_operand(n, *own), twin, &parting.gap));
  else parting.failure = "its result has another shape";
  if (!parting.failure && !parting.gap.differing) return NULL;
  parting.locus = sp_locus_on_host(n->call, output, &n->arena);
  parting.locus.variable = variable ? variable->name : NULL;
  if (parting.failure || parting.gap.parted) SP_TRY(part(n, &parting));
  return sp_offer_contributor(
      n->comparison, &(sp_contributor){parting.locus, worst_operand(n), parting.gap.relative});
}

static sp_status *compare_variable(host_node *n, int index, sp_variable *variable) {
  sp_tensor *written = sp_variable_read(variable), *own = written;
  sp_tensor *twin = sp_variable_read(sp_variable_in(n->inputs[index]));
  sp_status *status = own == n->values[0][index] ? NULL : compare(n, &own, twin, -1, variable);
  if (own != written) sp_variable_share(variable, written, own);
  sp_tensor_release(own);
  sp_tensor_release(twin);
  return status;
}

static sp_status *compare_ways(host_node *n) {
  const sp_node *node = n->call->node;
  sp_status *failure = run_second_way(n);
  if (sp_status_code(failure) == SP_RESOURCE_EXHAUSTED) return failure;
  if (failure) {
    sp_status *status = part(n, &(sp_parting){sp_locus_on_host(n->call, -1, &n->arena),
                                              .failure = sp_status_message(failure)});
    sp_status_free(failure);
    return status;
  }
  for (int i = 0; i < node->output_count; i++)
    SP_TRY(compare(n, &n->call->outputs[i], n->outputs[i], i, NULL));
  for (int i = 0; i < node->inputs.count; i++)
    if (sp_variable_in(n->call->inputs[i]))
      SP_TRY(compare_variable(n, i, sp_variable_in(n->call->inputs[i])));
  return NULL;
}

static sp_status *note_writes(const host_node *n) {
  for (int i = 0; i < n->call->node->inputs.count; i++) {
    sp_variable *variable = sp_variable_in(n->call->inputs[i]);
    sp_tensor *value = variable ? sp_variable_read(variable) : NULL;
    bool is_written = value && value != n->values[0][i];
    sp_tensor_release(value);
    if (is_written) SP_TRY(sp_note_written(n->comparison, variable));
  }
  return NULL;
}

static sp_status *run_both_ways(host_node *n, sp_monitored_node *run) {
  SP_TRY(read_operands(n));
  SP_TRY(run(n->call));
  SP_TRY(note_writes(n));
  // The second way never replays a node, so on equal operands that is all that can differ.
  bool tests_replay = !sp_optimises(n->comparison->second.settings, SP_OPT_REPLAY);
  return n->has_twins || tests_replay ? compare_ways(n) : NULL;
}

sp_status *sp_compare_host_node(sp_monitor *monitor, sp_host_call *call, sp_monitored_node *run) {
  if (!can_run_again(call)) return run(call);
  host_node n = {(sp_comparison *)monitor, call};
  sp_status *status = run_both_ways(&n, run);
  if (n.outputs) sp_tensor_release_all(n.outputs, call->node->output_count);
  sp_arena_free(&n.arena);
  return status;
}
