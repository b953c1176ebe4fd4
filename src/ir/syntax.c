#include "ir/syntax.h"

#include <limits.h>

#include "base/numbers.h"

#define AT(member) offsetof(sp_attributes, member), sizeof(((sp_attributes *)0)->member)
#define DEFAULT(value) true, value

static const sp_field position = {"index", SP_FIELD_NUMBER, AT(index)};
static const sp_field axis = {"axis", SP_FIELD_NUMBER, AT(axis)};
static const sp_field concat_axis = {"concat_axis", SP_FIELD_NUMBER, AT(concat_axis)};
static const sp_field batch_rank = {"batch_rank", SP_FIELD_NUMBER, AT(batch_rank), DEFAULT(0)};
static const sp_field axes = {"axes", SP_FIELD_AXES, AT(axes)};
static const sp_field backwards = {"backwards", SP_FIELD_FLAG, AT(backwards), DEFAULT(0)};
static const sp_field transpose_a = {"transpose_a", SP_FIELD_FLAG, AT(transpose_a), DEFAULT(0)};
static const sp_field transpose_b = {"transpose_b", SP_FIELD_FLAG, AT(transpose_b), DEFAULT(0)};
static const sp_field has_effect = {"has_effect", SP_FIELD_FLAG, AT(has_effect), DEFAULT(0)};
static const sp_field rounds = {"rounds", SP_FIELD_FLAG, AT(rounds), DEFAULT(0)};
static const sp_field map = {"map", SP_FIELD_PER_AXIS, AT(map[0])};
static const sp_field start = {"start", SP_FIELD_PER_AXIS, AT(lattice.start[0])};
static const sp_field step = {"step", SP_FIELD_PER_AXIS, AT(lattice.step[0]), DEFAULT(1)};
static const sp_field window = {"window", SP_FIELD_SPATIAL, AT(window.size[0])};
static const sp_field stride = {"stride", SP_FIELD_SPATIAL, AT(window.stride[0]), DEFAULT(1)};
static const sp_field dilation = {"dilation", SP_FIELD_SPATIAL, AT(window.dilation[0]), DEFAULT(1)};
static const sp_field pad = {"pad", SP_FIELD_SPATIAL, AT(window.pad[0]), DEFAULT(0)};
static const sp_field feature_groups = {"feature_groups", SP_FIELD_NUMBER, AT(feature_groups),
                                        DEFAULT(1)};
static const sp_field groups = {"groups", SP_FIELD_GROUPS};
static const sp_field pairs = {"pairs", SP_FIELD_GROUPS};
static const sp_field of_cores = {"of_cores", SP_FIELD_FLAG, AT(of_cores), DEFAULT(0)};
static const sp_field parts = {"parts", SP_FIELD_PER_AXIS, AT(map[0]), DEFAULT(1)};
static const sp_field holders = {"holders", SP_FIELD_GROUPS, .optional = true};
static const sp_field open_axes = {"open", SP_FIELD_AXES, AT(axes), DEFAULT(0)};

#define WINDOW &window, &stride, &dilation, &pad

static const sp_syntax syntaxes[SP_OPCODE_COUNT] = {
    [SP_OP_IOTA] = {false, {&axis}},
    [SP_OP_BROADCAST] = {false, {&map}},
    [SP_OP_TRANSPOSE] = {false, {&map}},
    [SP_OP_SLICE] = {false, {&start, &step}},
    [SP_OP_REVERSE] = {false, {&axes}},
    [SP_OP_CONCAT] = {false, {&axis}},
    [SP_OP_PAD] = {false, {&start, &step}},
    [SP_OP_GATHER] = {false, {&axis, &batch_rank}},
    [SP_OP_SCATTER] = {true},
    [SP_OP_REDUCE] = {true, {&axes}},
    [SP_OP_ARGREDUCE] = {true, {&axis}},
    [SP_OP_SCAN] = {true, {&axis, &backwards}},
    [SP_OP_ARGSORT] = {false, {&backwards}},
    [SP_OP_DOT] = {false, {&transpose_a, &transpose_b, &rounds}},
    [SP_OP_CONV] = {false, {WINDOW, &feature_groups, &rounds}},
    [SP_OP_CONV_INPUT_GRAD] = {false, {WINDOW, &feature_groups, &rounds}},
    [SP_OP_CONV_FILTER_GRAD] = {false, {WINDOW, &feature_groups, &rounds}},
    [SP_OP_POOL] = {true, {WINDOW}},
    [SP_OP_POOL_GRAD] = {true, {WINDOW}},
    [SP_OP_RESULT] = {false, {&position}},
    [SP_OP_HOST_CALL] = {false, {&position, &has_effect}},
    [SP_OP_SHARD] = {false, {&parts, &holders, &open_axes}},
    [SP_OP_ENTER_MANUAL] = {false, {&parts, &holders}},
    [SP_OP_LEAVE_MANUAL] = {false, {&parts, &holders}},
    [SP_OP_ALL_REDUCE] = {true, {&groups, &of_cores}},
    [SP_OP_ALL_GATHER] = {false, {&axis, &groups, &of_cores}},
    [SP_OP_REDUCE_SCATTER] = {true, {&axis, &groups, &of_cores}},
    [SP_OP_ALL_TO_ALL] = {false, {&axis, &concat_axis, &groups, &of_cores}},
    [SP_OP_PERMUTE] = {false, {&pairs, &of_cores}},
};

const sp_syntax *sp_syntax_of(sp_opcode op) { return &syntaxes[op]; }

int sp_field_length(const sp_field *field, const sp_instr *instr) {
  int rank = instr->operand_count ? instr->operands[0]->type.rank : 0;
  switch (field->kind) {
  case SP_FIELD_PER_AXIS: return rank;
  case SP_FIELD_SPATIAL: return (int)sp_clamp_i64(rank - 2, 0, SP_MAX_SPATIAL);
  case SP_FIELD_GROUPS: return 0;
  default: return 1;
  }
}

int64_t sp_field_get(const sp_field *field, const sp_instr *instr, int index) {
  const void *member = (const char *)&instr->attrs + field->offset;
  if (field->kind == SP_FIELD_FLAG) return *(const bool *)member;
  if (field->size == sizeof(int)) return ((const int *)member)[index];
  return ((const int64_t *)member)[index];
}

bool sp_field_set(const sp_field *field, sp_instr *instr, int index, int64_t value) {
  void *member = (char *)&instr->attrs + field->offset;
  if (field->kind == SP_FIELD_FLAG) *(bool *)member = value;
  else if (field->size == sizeof(int64_t)) ((int64_t *)member)[index] = value;
  else if (value >= INT_MIN && value <= INT_MAX) ((int *)member)[index] = (int)value;
  else return false;
  return true;
}
