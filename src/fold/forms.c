#include "fold/forms.h"

typedef struct {
  sp_form *forms;
  bool needs_another_look; // A carried value changed its form after its loop had read it.
  bool can_fold;
} analysis;

static sp_form later(sp_form a, sp_form b) { return a > b ? a : b; }

bool sp_diverges(const sp_form *forms, const sp_instr *control) {
  const sp_instr *choice =
      control->op == SP_OP_WHILE ? control->blocks[0].results.items[0] : control->operands[0];
  return forms[choice->id] != SP_SHARED;
}

sp_form sp_yielded_form(const sp_form *forms, const sp_instr *control, int index) {
  if (control->op == SP_OP_WHILE) return forms[control->blocks[1].parameters.items[index]->id];
  sp_form form = SP_SHARED;
  for (int i = 0; i < control->block_count; i++)
    form = later(form, forms[control->blocks[i].results.items[index]->id]);
  return form;
}

static sp_form form_of(const sp_form *forms, const sp_instr *instr) {
  sp_opcode op = instr->op;
  if (op == SP_OP_REPLICA_ID || op == SP_OP_HOST_CALL) return SP_STACKED;
  if (op == SP_OP_RESULT) {
    const sp_instr *control = instr->operands[0];
    return later(sp_diverges(forms, control) ? SP_STACKED : SP_SHARED,
                 sp_yielded_form(forms, control, instr->attrs.index));
  }
  if ((op == SP_OP_ALL_REDUCE || op == SP_OP_ALL_GATHER) && instr->attrs.groups.count == 1)
    return SP_SHARED;
  sp_form form = sp_opcode_is(op, SP_IS_COLLECTIVE) ? SP_STACKED : SP_SHARED;
  for (int i = 0; i < instr->operand_count; i++) form = later(form, forms[instr->operands[i]->id]);
  return form == SP_SEPARATE && sp_has_shared_weight(forms, instr) ? SP_STACKED : form;
}

// Returns whether any carried value takes a new form from `sources`.
static bool spread_to_carried(sp_form *forms, const sp_instr *loop, sp_instr *const *sources) {
  bool changed = false;
  for (int i = 0; i < loop->operand_count; i++) {
    int in_condition = loop->blocks[0].parameters.items[i]->id;
    int in_body = loop->blocks[1].parameters.items[i]->id;
    if (forms[sources[i]->id] <= forms[in_body]) continue;
    forms[in_condition] = forms[in_body] = forms[sources[i]->id];
    changed = true;
  }
  return changed;
}

// Returns whether the block holds a host call or a collective.
static bool visit(analysis *a, const sp_block *block) {
  bool meets = false;
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    if (!instr->block_count) {
      a->forms[instr->id] = form_of(a->forms, instr);
      meets |= instr->op == SP_OP_HOST_CALL || sp_opcode_is(instr->op, SP_IS_COLLECTIVE);
      continue;
    }
    bool is_loop = instr->op == SP_OP_WHILE, meets_inside = false;
    if (is_loop) spread_to_carried(a->forms, instr, instr->operands);
    for (int j = 0; j < instr->block_count; j++) meets_inside |= visit(a, &instr->blocks[j]);
    if (is_loop)
      a->needs_another_look |= spread_to_carried(a->forms, instr, sp_yields_of(instr)->items);
    if (sp_diverges(a->forms, instr)) {
      a->forms[instr->id] = SP_SEPARATE;
      a->can_fold &= !meets_inside;
    }
    meets |= meets_inside;
  }
  return meets;
}

static bool propagate(const sp_program *program, sp_form *forms) {
  analysis a = {.needs_another_look = true, .can_fold = true};
  a.forms = forms;
  while (a.needs_another_look && a.can_fold) {
    a.needs_another_look = false;
    visit(&a, &program->body);
  }
  return a.can_fold;
}

sp_status *sp_choose_forms(const sp_program *program, const bool *shared_parameters, sp_form *forms,
                           bool *can_fold) {
  *can_fold = true;
  if (program->replica_count == 1) return NULL;
  const sp_instrs *parameters = &program->body.parameters;
  for (int i = 0; i < parameters->count; i++)
    forms[parameters->items[i]->id] =
        shared_parameters && shared_parameters[i] ? SP_SHARED : SP_STACKED;
  *can_fold = propagate(program, forms);
  if (!*can_fold) return NULL;
  SP_TRY(sp_separate_weights(program, forms));
  propagate(program, forms);
  return NULL;
}
