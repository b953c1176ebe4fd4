// The walk over a program: loops, branches, and instructions that each lane runs for itself.
#include "fold/folding.h"

static int places_for(const sp_folding *f, sp_form form) {
  return form == SP_SEPARATE ? f->lanes : 1;
}

static sp_value first_replica(const sp_folding *f) {
  sp_builder *b = f->b;
  if (f->devices == 1) return sp_int_scalar(b, SP_I32, 0);
  return sp_mul(b, sp_replica_id(b), sp_int_scalar(b, SP_I32, f->lanes));
}

// ---- One lane at a time ----

static sp_value copy_for_lane(const sp_folding *f, const sp_instr *instr, int lane);

static void copy_block(const sp_folding *f, const sp_block *block, int lane, sp_block *copy) {
  sp_builder *b = f->b;
  sp_block *outer = sp_enter_block(b, copy);
  for (int i = 0; i < block->parameters.count; i++) {
    const sp_instr *parameter = block->parameters.items[i];
    f->values[parameter->id].copy = sp_parameter(b, &parameter->type);
  }
  for (int i = 0; i < block->instrs.count; i++)
    f->values[block->instrs.items[i]->id].copy = copy_for_lane(f, block->instrs.items[i], lane);
  for (int i = 0; i < block->results.count; i++)
    sp_yield(b, sp_lane_of(f, block->results.items[i], lane));
  sp_leave_block(b, outer);
}

static sp_value copy_for_lane(const sp_folding *f, const sp_instr *instr, int lane) {
  sp_builder *b = f->b;
  if (instr->op == SP_OP_REPLICA_ID) {
    if (f->devices == 1) return sp_int_scalar(b, SP_I32, lane);
    return sp_add(b, first_replica(f), sp_int_scalar(b, SP_I32, lane));
  }
  sp_instr model = *instr;
  model.operands = SP_SCRATCH(b, sp_value, instr->operand_count);
  if (instr->block_count) model.blocks = SP_SCRATCH(b, sp_block, instr->block_count);
  if (sp_failed(b)) return sp_fail_with(b, NULL);
  for (int i = 0; i < instr->operand_count; i++)
    model.operands[i] = sp_lane_of(f, instr->operands[i], lane);
  for (int i = 0; i < instr->block_count; i++)
    copy_block(f, &instr->blocks[i], lane, &model.blocks[i]);
  if (instr->op == SP_OP_HOST_CALL) model.attrs.axis = lane;
  b->origin = instr->origin;
  b->origin_op = instr->origin_op;
  return sp_emit(b, &model);
}

static void repeat_for_each_lane(const sp_folding *f, const sp_instr *instr) {
  sp_value *each = sp_define_each(f, instr);
  for (int lane = 0; each && lane < f->lanes; lane++) each[lane] = copy_for_lane(f, instr, lane);
}

// ---- Values that enter and leave blocks ----

static sp_value in_place(const sp_folding *f, const sp_instr *x, sp_passage passage, int place) {
  if (passage.form != SP_STACKED) return sp_lane_of(f, x, place);
  return passage.by_lane ? sp_by_lane(f, x) : sp_as_rows(f, x);
}

void sp_receive_lanes(const sp_folding *f, const sp_instr *parameter, sp_passage passage) {
  sp_lane_values *values = &f->values[parameter->id];
  sp_form form = passage.form;
  sp_type type = parameter->type;
  if (form == SP_STACKED) type = (passage.by_lane ? sp_type_by_lane : sp_rows_type_of)(f, &type);
  values->block = f->b->block;
  sp_value *places = form == SP_SEPARATE ? sp_define_each(f, parameter) : &values->whole;
  for (int i = 0; places && i < places_for(f, form); i++) places[i] = sp_parameter(f->b, &type);
}

void sp_yield_lanes(const sp_folding *f, const sp_instr *x, sp_passage passage) {
  for (int i = 0; i < places_for(f, passage.form); i++) sp_yield(f->b, in_place(f, x, passage, i));
}

// A list that a loop fills has the shape in which it is written. A reshape on its way to the next
// trip could make the compiler copy it.
static sp_passage passage_of(const sp_folding *f, const sp_instr *control, int index) {
  const sp_instr *x = sp_yields_of(control)->items[index];
  bool is_written = x->op == SP_OP_DYNAMIC_UPDATE_SLICE || x->op == SP_OP_SCATTER;
  return (sp_passage){sp_yielded_form(f->forms, control, index), is_written && sp_can_stack(x)};
}

// ---- Loops and branches that all replicas take together ----

static void fold_inner_block(const sp_folding *f, const sp_instr *control, int index,
                             sp_block *folded) {
  const sp_block *block = &control->blocks[index];
  bool is_condition = control->op == SP_OP_WHILE && !index;
  sp_block *outer = sp_enter_block(f->b, folded);
  for (int i = 0; i < block->parameters.count; i++)
    sp_receive_lanes(f, block->parameters.items[i], passage_of(f, control, i));
  sp_fold_block(f, block);
  for (int i = 0; i < block->results.count; i++)
    sp_yield_lanes(f, block->results.items[i],
                   is_condition ? (sp_passage){SP_SHARED} : passage_of(f, control, i));
  sp_leave_block(f->b, outer);
}

static void fold_control(const sp_folding *f, const sp_instr *control) {
  sp_builder *b = f->b;
  int count = sp_yields_of(control)->count;
  int *firsts = f->values[control->id].firsts = SP_SCRATCH(b, int, count + 1);
  if (!firsts) return;
  for (int i = 0; i < count; i++)
    firsts[i + 1] = firsts[i] + places_for(f, sp_yielded_form(f->forms, control, i));
  sp_block *blocks = SP_SCRATCH(b, sp_block, control->block_count);
  sp_value *initial = SP_SCRATCH(b, sp_value, firsts[count]);
  if (!blocks || !initial) return;

  bool is_loop = control->op == SP_OP_WHILE;
  for (int i = 0; is_loop && i < count; i++)
    for (int place = firsts[i]; place < firsts[i + 1]; place++)
      initial[place] =
          in_place(f, control->operands[i], passage_of(f, control, i), place - firsts[i]);
  for (int i = 0; i < control->block_count; i++) fold_inner_block(f, control, i, &blocks[i]);
  b->origin = control->origin;
  b->origin_op = control->origin_op;
  f->values[control->id].whole =
      is_loop ? sp_while(b, initial, firsts[count], blocks)
              : sp_case(b, sp_lane_of(f, control->operands[0], 0), blocks, control->block_count);
}

static void fold_result(const sp_folding *f, const sp_instr *result) {
  const sp_lane_values *control = &f->values[result->operands[0]->id];
  sp_form form = f->forms[result->id];
  sp_value *places = form == SP_SEPARATE ? sp_define_each(f, result) : &f->values[result->id].whole;
  for (int i = 0; places && i < places_for(f, form); i++)
    places[i] = sp_result(f->b, control->whole, control->firsts[result->attrs.index] + i);
}

// ---- The walk ----

static sp_value for_all_lanes(const sp_folding *f, const sp_instr *instr) {
  if (sp_is_shared(f, instr)) return copy_for_lane(f, instr, 0);
  if (instr->op == SP_OP_REPLICA_ID)
    return sp_add(f->b, sp_iota(f->b, &SP_TYPE(SP_I32, f->lanes), 0), first_replica(f));
  return f->forms[instr->id] == SP_STACKED && sp_can_stack(instr) ? sp_stack_instr(f, instr) : NULL;
}

void sp_fold_block(const sp_folding *f, const sp_block *block) {
  sp_builder *b = f->b;
  for (int i = 0; i < block->instrs.count && !sp_failed(b); i++) {
    const sp_instr *instr = block->instrs.items[i];
    sp_lane_values *values = &f->values[instr->id];
    values->block = b->block;
    b->origin = instr->origin;
    b->origin_op = instr->origin_op;
    if (sp_opcode_is(instr->op, SP_IS_COLLECTIVE)) {
      sp_fold_collective(f, instr);
    } else if (instr->block_count && sp_is_shared(f, instr)) {
      fold_control(f, instr);
    } else if (instr->op == SP_OP_RESULT && sp_is_shared(f, instr->operands[0])) {
      fold_result(f, instr);
    } else {
      values->whole = for_all_lanes(f, instr);
      if (!values->whole) repeat_for_each_lane(f, instr);
    }
  }
}
