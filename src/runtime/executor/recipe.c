#include "runtime/executor/recipe.h"

#include "base/recycle.h"
#include "eval/eval.h"
#include "ir/cost.h"
#include "ir/view.h"
#include "lower/flow/control.h"
#include "lower/lower.h"
#include "passes/passes.h"
#include "runtime/runtime.h"

// A recipe keeps its pinned values, and compares them at each run.
enum { MOST_PINNED_ELEMENTS = 64 };

enum { COPIED = -1 };

// It lives in its program's arena.
typedef struct sp_recipe {
  sp_program *program;
  bool *pinned;     // By input.
  int64_t *offsets; // By id: where the value lies in its operand, or COPIED.
  bool *hands_on;   // By result: it is the last to need a reference that the run holds.
  int most_operands;
} sp_recipe;

// ---- Writing one down ----

static bool is_plain_function(const sp_node *node) {
  for (int i = 0; i < node->inputs.count; i++)
    if (!sp_dtype_in(sp_port_type(node->inputs.items[i]), SP_PLAIN)) return false;
  for (int i = 0; i < node->output_count; i++)
    if (!sp_dtype_in(node->output_types[i], SP_PLAIN)) return false;
  return !node->stateful && !node->op->evaluate && !(node->op->flags & SP_OP_RANDOM);
}

// Whatever could be pinned is copied, so that the recipe never holds a caller's memory.
static sp_tensor *const *copy_small_inputs(sp_builder *b, const sp_host_call *host) {
  sp_tensor **copies = SP_SCRATCH(b, sp_tensor *, host->node->inputs.count);
  for (int i = 0; i < host->node->inputs.count && !sp_failed(b); i++) {
    sp_tensor *input = host->inputs[i];
    bool is_small = sp_type_elements(&input->type) <= MOST_PINNED_ELEMENTS;
    copies[i] = is_small ? sp_constant_from(b, &input->type, input->data)->value : input;
  }
  return copies;
}

static void trace(sp_builder *b, const sp_host_call *host) {
  const sp_node *node = host->node;
  sp_item *items = SP_SCRATCH(b, sp_item, node->inputs.count + node->output_count);
  b->arguments = copy_small_inputs(b, host);
  if (sp_failed(b)) return;
  for (int i = 0; i < node->inputs.count; i++) {
    const sp_op *source = node->inputs.items[i].node->op;
    items[i].value = sp_parameter(b, &host->inputs[i]->type);
    // It cannot change, so it need not be pinned.
    if (source && source->lower == sp_lower_const) items[i].value = sp_constant(b, host->inputs[i]);
  }
  if (sp_failed(b)) return;
  sp_call call = {b, node, items, items + node->inputs.count};
  sp_run_lowering(&call);
  for (int i = 0; i < node->output_count; i++) sp_yield(b, call.outputs[i].value);
}

// Arithmetic is left out, because a lowering may round differently when it knows its operands.
static bool only_moves_data(const sp_instr *instr) {
  return instr->op == SP_OP_CONSTANT || instr->op == SP_OP_RESHAPE || instr->op == SP_OP_SLICE ||
         instr->op == SP_OP_CONCAT || instr->op == SP_OP_TRANSPOSE;
}

static int64_t offset_in_operand(const sp_instr *instr) {
  if (instr->op == SP_OP_RESHAPE) return 0;
  if (instr->op != SP_OP_SLICE || !sp_type_elements(&instr->type)) return COPIED;
  sp_view whole = sp_dense_view(&instr->operands[0]->type), part = sp_view_through(instr, &whole);
  return sp_view_is_dense(&part, &instr->type) ? part.offset : COPIED;
}

static bool plan_instructions(sp_recipe *recipe) {
  sp_program *program = recipe->program;
  const sp_block *body = &program->body;
  for (int i = 0; i < body->parameters.count; i++)
    if (recipe->pinned[i] &&
        sp_type_elements(&body->parameters.items[i]->type) > MOST_PINNED_ELEMENTS)
      return false;
  recipe->offsets = SP_NEW(&program->arena, int64_t, program->id_limit);
  for (int i = 0; recipe->offsets && i < body->instrs.count; i++) {
    const sp_instr *instr = body->instrs.items[i];
    if (!only_moves_data(instr)) return false;
    recipe->offsets[instr->id] = offset_in_operand(instr);
    if (instr->operand_count > recipe->most_operands) recipe->most_operands = instr->operand_count;
  }
  return recipe->offsets;
}

static bool plan_results(sp_recipe *recipe) {
  sp_program *program = recipe->program;
  const sp_instrs *results = &program->body.results;
  bool *is_taken = SP_NEW(&program->arena, bool, program->id_limit);
  recipe->hands_on = SP_NEW(&program->arena, bool, results->count);
  if (!is_taken || !recipe->hands_on) return false;
  for (int i = results->count - 1; i >= 0; i--) {
    const sp_instr *result = results->items[i];
    recipe->hands_on[i] = result->op != SP_OP_PARAMETER && !is_taken[result->id];
    is_taken[result->id] = true;
  }
  return true;
}

// NULL if the node can have none. Any error is left for the lowering to report.
static sp_recipe *write_down(const sp_host_call *call) {
  sp_builder b = {.fold = sp_fold};
  b.status = sp_program_create(1, &b.program);
  sp_recipe *recipe = b.status ? NULL : SP_SCRATCH(&b, sp_recipe, 1);
  if (recipe) {
    *recipe = (sp_recipe){b.program, b.pinned = SP_SCRATCH(&b, bool, call->node->inputs.count)};
    trace(&b, call);
  }
  if (!b.status) b.status = sp_remove_dead_values(b.program);
  if (recipe && !b.status && plan_instructions(recipe) && plan_results(recipe)) return recipe;
  sp_status_free(b.status);
  sp_program_free(b.program);
  return NULL;
}

void sp_recipe_slot_destroy(sp_recipe_slot *slot) {
  sp_recipe *recipe = atomic_load(&slot->recipe);
  if (recipe) sp_program_free(recipe->program);
}

// ---- Following one ----

static bool suits(const sp_recipe *recipe, sp_tensor *const *inputs) {
  const sp_instrs *parameters = &recipe->program->body.parameters;
  for (int i = 0; i < parameters->count; i++) {
    const sp_instr *parameter = parameters->items[i];
    if (recipe->pinned[i] ? !sp_tensor_equal(parameter->value, inputs[i])
                          : !sp_same_type(&parameter->type, &inputs[i]->type))
      return false;
  }
  return true;
}

const sp_recipe *sp_find_recipe(sp_recipe_slot *slot, const sp_host_call *call) {
  const sp_recipe *recipe = atomic_load_explicit(&slot->recipe, memory_order_acquire);
  if (recipe) return suits(recipe, call->inputs) ? recipe : NULL;
  bool is_second_run = atomic_load_explicit(&slot->runs, memory_order_relaxed) < 2 &&
                       atomic_fetch_add(&slot->runs, 1) == 1;
  if (is_second_run && is_plain_function(call->node) &&
      sp_optimises(call->context->runtime->settings, SP_OPT_REPLAY))
    atomic_store_explicit(&slot->recipe, write_down(call), memory_order_release);
  return NULL;
}

static sp_status *run_instruction(const sp_recipe *recipe, const sp_instr *instr,
                                  sp_tensor **values, sp_pool *pool) {
  sp_tensor **out = &values[instr->id];
  if (instr->op == SP_OP_CONSTANT) {
    *out = sp_tensor_retain(instr->value);
    return NULL;
  }
  int64_t offset = recipe->offsets[instr->id];
  if (offset != COPIED)
    return sp_tensor_view(values[instr->operands[0]->id], offset, &instr->type, out);
  const void **operands = (const void **)(values + recipe->program->id_limit);
  for (int i = 0; i < instr->operand_count; i++) operands[i] = values[instr->operands[i]->id]->data;
  SP_TRY(sp_tensor_create(&instr->type, out));
  sp_charge_host_node(instr);
  return sp_eval_into(instr, operands, (*out)->data, pool);
}

sp_status *sp_follow_recipe(const sp_recipe *recipe, const sp_host_call *call) {
  const sp_block *body = &recipe->program->body;
  // The values by id, and then the addresses of one instruction's operands.
  size_t size = (size_t)(recipe->program->id_limit + recipe->most_operands) * sizeof(void *);
  sp_tensor **values = sp_block_alloc(size);
  if (!values) return sp_out_of_memory();
  for (int i = 0; i < body->parameters.count; i++)
    values[body->parameters.items[i]->id] = call->inputs[i];

  sp_status *status = NULL;
  int begun = 0;
  for (; begun < body->instrs.count && !status; begun++) {
    const sp_instr *instr = body->instrs.items[begun];
    values[instr->id] = NULL;
    status = run_instruction(recipe, instr, values, call->context->runtime->pool);
  }
  for (int i = 0; i < body->results.count && !status; i++) {
    sp_tensor **value = &values[body->results.items[i]->id];
    call->outputs[i] = recipe->hands_on[i] ? *value : sp_tensor_retain(*value);
    if (recipe->hands_on[i]) *value = NULL;
  }
  for (int i = 0; i < begun; i++) sp_tensor_release(values[body->instrs.items[i]->id]);
  sp_block_free(values, size);
  return status;
}
