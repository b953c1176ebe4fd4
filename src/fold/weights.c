// Telling a replica's own weights, such as the tiles of a partitioned model, from its examples.
// A wrong guess costs only time.
#include "fold/forms.h"

enum { LARGE_BYTES = 256 << 10 };

typedef struct {
  // The varying parameter that this is a view or an elementwise function of, or NULL.
  const sp_instr *source;
  bool looks_like_weight, looks_like_examples; // Of a parameter.
} facts;

typedef struct {
  const sp_form *forms;
  facts *of; // By id.
} survey;

static const sp_instr *source_of(const survey *s, const sp_instr *instr) {
  switch (instr->op) {
  case SP_OP_RESULT: {
    const sp_instr *control = instr->operands[0];
    return s->of[sp_yields_of(control)->items[instr->attrs.index]->id].source;
  }
  case SP_OP_APPLY:
    for (int i = instr->attrs.function == SP_FN_SELECT; i < instr->operand_count; i++)
      if (s->of[instr->operands[i]->id].source) return s->of[instr->operands[i]->id].source;
    return NULL;
  case SP_OP_CONVERT:
  case SP_OP_RESHAPE:
  case SP_OP_TRANSPOSE:
  case SP_OP_SLICE:
  case SP_OP_PAD:
  case SP_OP_DYNAMIC_UPDATE_SLICE:
  case SP_OP_SCATTER: return s->of[instr->operands[0]->id].source;
  default: return NULL;
  }
}

static void note_roles(const survey *s, const sp_instr *instr) {
  const sp_instr *weight = NULL, *examples = NULL;
  if (sp_has_shared_weight(s->forms, instr)) examples = s->of[instr->operands[0]->id].source;
  else if (instr->op == SP_OP_DOT || instr->op == SP_OP_CONV)
    weight = s->of[instr->operands[1]->id].source;
  else if (instr->op == SP_OP_GATHER && !instr->attrs.axis)
    weight = s->of[instr->operands[0]->id].source;
  if (weight) s->of[weight->id].looks_like_weight = true;
  if (examples) s->of[examples->id].looks_like_examples = true;
}

static void visit(const survey *s, const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) {
      const sp_instrs *carried = &instr->blocks[j].parameters;
      for (int k = 0; k < carried->count; k++)
        s->of[carried->items[k]->id].source = s->of[instr->operands[k]->id].source;
      visit(s, &instr->blocks[j]);
    }
    s->of[instr->id].source = source_of(s, instr);
    note_roles(s, instr);
  }
}

static bool is_weight(const survey *s, const sp_instr *parameter) {
  const facts *known = &s->of[parameter->id];
  return known->looks_like_weight && !known->looks_like_examples;
}

sp_status *sp_separate_weights(const sp_program *program, sp_form *forms) {
  sp_arena scratch = {0};
  survey s = {forms, SP_NEW(&scratch, facts, program->id_limit)};
  if (!s.of) return sp_out_of_memory();
  const sp_instrs *parameters = &program->body.parameters, *results = &program->body.results;
  for (int i = 0; i < parameters->count; i++) {
    const sp_instr *parameter = parameters->items[i];
    bool is_steady = program->steady_parameters && program->steady_parameters[i];
    if (forms[parameter->id] != SP_SHARED) s.of[parameter->id] = (facts){parameter, is_steady};
  }
  visit(&s, &program->body);
  for (int i = 0; i < results->count; i++) { // What is updated is a weight or an optimiser's state.
    const sp_instr *source = s.of[results->items[i]->id].source;
    if (source && sp_same_type(&source->type, &results->items[i]->type))
      s.of[source->id].looks_like_weight = true;
  }

  bool any_is_large = false;
  for (int i = 0; i < parameters->count; i++)
    any_is_large |= is_weight(&s, parameters->items[i]) &&
                    sp_type_bytes(&parameters->items[i]->type) >= LARGE_BYTES;
  for (int i = 0; any_is_large && i < parameters->count; i++)
    if (is_weight(&s, parameters->items[i])) forms[parameters->items[i]->id] = SP_SEPARATE;
  sp_arena_free(&scratch);
  return NULL;
}
