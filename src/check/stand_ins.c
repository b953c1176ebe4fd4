// The lineages of a trial's values, and the values that stand in for what it cannot compute.
#include "check/trial.h"
#include "lower/compound.h"

// The value that speaks for an item, or NULL.
static sp_value first_leaf(const sp_item *item) {
  if (item->variable && item->variable->value) return item->variable->value;
  const sp_compound *compound = item->variable ? item->variable->lists : item->compound;
  if (compound) return compound->part_count ? first_leaf(compound->parts) : compound->length;
  return item->shards ? item->shards[0] : item->value;
}

sp_lineage sp_lineage_of(const sp_trial *trial, const sp_item *item) {
  sp_value leaf = first_leaf(item);
  if (!leaf) return (sp_lineage){0};
  sp_lineage lineage = {0};
  if (leaf->id < trial->lineages.count) lineage = trial->lineages.items[leaf->id];
  else if (trial->visit) lineage = trial->visit->lineage;
  if (sp_is_constant(leaf)) lineage.source = NULL;
  return lineage;
}

// An argument could be made constant, so any other source is the one to name.
sp_lineage sp_join_lineages(const sp_trial *trial, const sp_node *node, const sp_item *inputs,
                            int count) {
  sp_lineage joined = {0};
  for (int i = 0; i < count; i++) {
    sp_lineage input = sp_lineage_of(trial, &inputs[i]);
    joined.doubts |= input.doubts;
    if (!input.source || (joined.source && !joined.source_is_argument)) continue;
    if (joined.source && input.source_is_argument) continue;
    joined.source = input.source;
    joined.source_is_argument = input.source_is_argument;
  }
  bool is_random = node->op && (node->op->flags & SP_OP_RANDOM);
  if (!joined.source || is_random || sp_find_attr(node, "body"))
    joined = (sp_lineage){joined.doubts, .source = node};
  return joined;
}

void sp_settle_lineage(sp_trial *trial, sp_lineage lineage) {
  sp_program *program = trial->builder.program;
  while (trial->lineages.count < program->id_limit) {
    if (SP_PUSH(&program->arena, &trial->lineages, lineage)) continue;
    sp_fail_with(&trial->builder, sp_out_of_memory());
    return;
  }
}

// It is a host call that nobody will make. The builder would refuse one that gives no numbers.
sp_item sp_stand_in(sp_trial *trial, const sp_type *type, sp_lineage lineage) {
  sp_builder *b = &trial->builder;
  if (trial->visit) sp_settle_lineage(trial, trial->visit->lineage);
  sp_instr *instr = sp_instr_create(b->program, &(sp_instr){.op = SP_OP_HOST_CALL, .type = *type});
  sp_block *block = b->block ? b->block : &b->program->body;
  if (!instr || !SP_PUSH(&b->program->arena, &block->instrs, instr))
    return (sp_item){sp_fail_with(b, sp_out_of_memory())};
  instr->stage = SP_STAGE_RUNNING;
  instr->origin = b->origin;
  sp_settle_lineage(trial, lineage);
  return (sp_item){instr};
}

sp_item sp_unknown(sp_trial *trial, sp_dtype dtype, sp_lineage lineage) {
  lineage.is_unknown = true;
  return sp_stand_in(trial, &SP_SCALAR(dtype), lineage);
}

sp_item sp_stand_in_of_shape(sp_trial *trial, sp_dtype dtype, const sp_shape *shape, bool guesses,
                             sp_lineage lineage) {
  if (shape->rank < 0 || !sp_dtype_in(dtype, SP_PLAIN | SP_STRINGS))
    return sp_unknown(trial, dtype, lineage);
  sp_type type = {dtype, shape->rank};
  for (int axis = 0; axis < shape->rank; axis++) {
    bool is_open = shape->dims[axis] < 0;
    if (is_open && !guesses) return sp_unknown(trial, dtype, lineage);
    type.dims[axis] = is_open ? trial->survey->guess : shape->dims[axis];
    if (is_open) lineage.doubts |= SP_GUESSED;
  }
  sp_status *status = sp_type_check(&type);
  if (!status) return sp_stand_in(trial, &type, lineage);
  sp_status_free(status);
  return sp_unknown(trial, dtype, lineage);
}

static bool has_shape(const sp_trial *trial, const sp_item *item) {
  return item->value && !sp_is_unknown(trial, item);
}

// The commonest ops that have no lowering keep the shape of an input.
static sp_shape shape_of_output(const sp_trial *trial, const sp_call *call, int index) {
  static const char elementwise[] =
      "AsString StringToNumber StringToHashBucket StringToHashBucketFast StringToHashBucketStrong "
      "StringLength StringLower StringUpper StringStrip RegexReplace StaticRegexReplace "
      "RegexFullMatch StaticRegexFullMatch";
  const sp_item *inputs = call->inputs;
  if (call->node->op && sp_node_among(call->node, elementwise) && has_shape(trial, &inputs[0]))
    return sp_shape_of(&inputs[0].value->type);
  // A table's rows have the shape of its default.
  if (call->node->op && sp_node_is(call->node, "LookupTableFindV2") &&
      has_shape(trial, &inputs[1]) && has_shape(trial, &inputs[2]) && !inputs[2].value->type.rank)
    return sp_shape_of(&inputs[1].value->type);
  return sp_declared_shape(trial->survey, call->node, index);
}

void sp_declare_outputs(sp_trial *trial, sp_call *call, bool guesses) {
  const sp_node *node = call->node;
  sp_lineage lineage = {trial->visit->lineage.doubts, .source = node};
  for (int i = 0; i < node->output_count; i++) {
    sp_shape shape = shape_of_output(trial, call, i);
    call->outputs[i] = sp_stand_in_of_shape(trial, node->output_types[i], &shape, guesses, lineage);
  }
}

sp_item sp_variable_of_trial(sp_trial *trial, const char *name, sp_dtype dtype, sp_item contents) {
  sp_variable_slot *slot = SP_SCRATCH(&trial->builder, sp_variable_slot, 1);
  if (!slot) return (sp_item){sp_fail_with(&trial->builder, NULL)};
  *slot = (sp_variable_slot){name, dtype, contents.value};
  return (sp_item){.variable = slot};
}
