// How each opcode's attributes are written. The printer and the parser both follow this table.
#pragma once

#include "ir/ir.h"

typedef enum {
  SP_FIELD_FLAG,     // transpose_a
  SP_FIELD_NUMBER,   // axis=1
  SP_FIELD_PER_AXIS, // start=[0,2]: one number for each axis of the first operand
  SP_FIELD_SPATIAL,  // stride=[2,2]: one for each of its spatial axes
  SP_FIELD_AXES,     // axes=[0,2]
  SP_FIELD_GROUPS,   // groups=[[0,1],[2,3]]
} sp_field_kind;

typedef struct sp_field {
  const char *name;
  sp_field_kind kind;
  size_t offset, size; // Of the member of sp_attributes, or of its first entry.
  bool optional;
  int fallback; // Each of an optional field's numbers, when the text leaves it out.
} sp_field;

enum { SP_MAX_FIELDS = 6 };

typedef struct sp_syntax {
  bool names_function;                       // After the opcode, as in "reduce add".
  const sp_field *fields[SP_MAX_FIELDS + 1]; // Ends with NULL.
} sp_syntax;

const sp_syntax *sp_syntax_of(sp_opcode op);

// How many numbers the field has in this instruction. A flag and a set of axes are one number, and
// groups are none.
int sp_field_length(const sp_field *field, const sp_instr *instr);
int64_t sp_field_get(const sp_field *field, const sp_instr *instr, int index);
// False if the value does not fit.
bool sp_field_set(const sp_field *field, sp_instr *instr, int index, int64_t value);

// The word between two blocks of a while or a case.
static inline const char *sp_block_joint(sp_opcode op) { return op == SP_OP_WHILE ? "do" : "or"; }
