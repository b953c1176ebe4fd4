// Parsing, by recursive descent. Each instruction is verified where it stands.
#include <string.h>

#include "base/map.h"
#include "ir/scanner.h"
#include "ir/syntax.h"
#include "ir/text.h"
#include "ir/verify.h"

#include "base/c_locale.h"

enum { MAX_REPLICAS = 1 << 16 };

typedef struct {
  sp_scanner scanner;
  sp_program *program;
  sp_arena scratch;
  sp_map values;             // By name; NULL once out of scope.
  SP_VECTOR(sp_bytes) names; // Those in scope, innermost last.
} parser;

static sp_status *allocated(bool success) { return success ? NULL : sp_out_of_memory(); }

#define ERROR_AT(p, token, ...)                                                                    \
  sp_at_token(&(p)->scanner, token, sp_error(SP_INVALID_ARGUMENT, __VA_ARGS__))

// ---- Names ----

static sp_status *bind_name(parser *p, sp_token name, sp_instr *instr) {
  if (sp_map_get(&p->values, name.text.data, name.text.size))
    return sp_token_error(&p->scanner, name, "there is already a value named");
  return allocated(sp_map_put(&p->values, &p->scratch, name.text.data, name.text.size, instr) &&
                   SP_PUSH(&p->scratch, &p->names, name.text));
}

static sp_status *unbind_down_to(parser *p, int count) {
  while (p->names.count > count) {
    sp_bytes name = p->names.items[--p->names.count];
    SP_TRY(allocated(sp_map_put(&p->values, &p->scratch, name.data, name.size, NULL)));
  }
  return NULL;
}

static sp_status *read_name(parser *p, sp_token *out) {
  *out = p->scanner.token;
  if (out->kind != SP_TOKEN_VALUE) return sp_unexpected_token(&p->scanner, "a value such as %x");
  sp_take_token(&p->scanner);
  return NULL;
}

// Whether a value comes next, other than the name of another instruction.
static bool at_use(sp_scanner ahead) {
  return sp_take_token(&ahead).kind == SP_TOKEN_VALUE && !sp_token_is(ahead.token, ":") &&
         !sp_token_is(ahead.token, "=");
}

static sp_status *read_uses(parser *p, sp_arena *arena, sp_instrs *out) {
  if (!at_use(p->scanner)) return NULL;
  do {
    sp_token name;
    SP_TRY(read_name(p, &name));
    sp_instr *value = sp_map_get(&p->values, name.text.data, name.text.size);
    if (!value) return sp_token_error(&p->scanner, name, "no value in scope is named");
    SP_TRY(allocated(SP_PUSH(arena, out, value)));
  } while (sp_accept_token(&p->scanner, ","));
  return NULL;
}

// ---- Attributes ----

typedef SP_VECTOR(int32_t) replica_ids;

static sp_status *read_group(parser *p, replica_ids *members) {
  SP_TRY(sp_expect_token(&p->scanner, "["));
  for (int count = 0;; count++) {
    bool more;
    SP_TRY(sp_continue_list(&p->scanner, count, "]", &more));
    if (!more) return NULL;
    int32_t member;
    SP_TRY(sp_read_number(&p->scanner, SP_I32, &member));
    SP_TRY(allocated(SP_PUSH(&p->scratch, members, member)));
  }
}

static sp_status *read_groups(parser *p, sp_groups *groups) {
  replica_ids members = {0};
  SP_TRY(sp_expect_token(&p->scanner, "["));
  for (;; groups->count++) {
    bool more;
    SP_TRY(sp_continue_list(&p->scanner, groups->count, "]", &more));
    if (!more) return NULL;
    sp_token first = p->scanner.token;
    int before = members.count;
    SP_TRY(read_group(p, &members));
    if (groups->count && members.count - before != groups->size)
      return ERROR_AT(p, first, "every group must have %d members", groups->size);
    groups->size = members.count - before;
    groups->members = members.items;
  }
}

static sp_status *store_axes(parser *p, sp_token at, const int64_t *axes, int count, sp_axes *out) {
  for (int i = 0; i < count; i++) {
    if (axes[i] < 0 || axes[i] >= SP_MAX_RANK || *out >> axes[i] & 1)
      return ERROR_AT(p, at, "axes must be distinct, and from 0 to %d", SP_MAX_RANK - 1);
    *out |= 1u << axes[i];
  }
  return NULL;
}

// Reads what follows the field's name.
static sp_status *read_field(parser *p, const sp_field *field, sp_instr *instr) {
  sp_scanner *s = &p->scanner;
  if (field->kind != SP_FIELD_FLAG) SP_TRY(sp_expect_token(s, "="));
  if (field->kind == SP_FIELD_GROUPS) return read_groups(p, &instr->attrs.groups);
  sp_token first = s->token;
  int64_t numbers[SP_MAX_RANK] = {true};
  int count = 1;
  if (field->kind == SP_FIELD_NUMBER) SP_TRY(sp_read_number(s, SP_I64, numbers));
  else if (field->kind != SP_FIELD_FLAG) SP_TRY(sp_read_integers(s, numbers, &count));
  if (field->kind == SP_FIELD_AXES) return store_axes(p, first, numbers, count, &instr->attrs.axes);
  if (count != sp_field_length(field, instr))
    return ERROR_AT(p, first, "%s needs %d numbers", field->name, sp_field_length(field, instr));
  for (int i = 0; i < count; i++)
    if (!sp_field_set(field, instr, i, numbers[i]))
      return ERROR_AT(p, first, "%s is out of range", field->name);
  return NULL;
}

// The position of the field that the token names, or of the list's terminator.
static int find_field(const sp_syntax *syntax, sp_token token) {
  int i = 0;
  while (syntax->fields[i] && !sp_token_is(token, syntax->fields[i]->name)) i++;
  return i;
}

static sp_status *read_fields(parser *p, sp_instr *instr, sp_token opcode) {
  const sp_syntax *syntax = sp_syntax_of(instr->op);
  sp_scanner *s = &p->scanner;
  bool given[SP_MAX_FIELDS] = {0};
  for (int i = find_field(syntax, s->token); syntax->fields[i]; i = find_field(syntax, s->token)) {
    if (given[i]) return sp_token_error(s, s->token, "there is a second");
    given[i] = true;
    sp_take_token(s);
    SP_TRY(read_field(p, syntax->fields[i], instr));
  }
  if (s->token.kind == SP_TOKEN_WORD && !sp_token_is(s->token, "from") &&
      !sp_token_is(s->token, "yield") && !sp_token_is(s->token, "return"))
    return sp_token_error(s, s->token, "the instruction has no attribute");
  for (int i = 0; syntax->fields[i]; i++) {
    const sp_field *field = syntax->fields[i];
    if (given[i]) continue;
    if (!field->optional)
      return ERROR_AT(p, opcode, "%s needs the attribute %s", sp_instr_name(instr), field->name);
    for (int j = 0; j < sp_field_length(field, instr); j++)
      sp_field_set(field, instr, j, field->fallback);
  }
  return NULL;
}

// ---- Instructions ----

static bool accept_function(sp_scanner *s, sp_function *out) {
  for (int function = 0; function <= SP_FN_REPLACE; function++) {
    if (!sp_accept_token(s, sp_function_name((sp_function)function))) continue;
    *out = (sp_function)function;
    return true;
  }
  return false;
}

static sp_status *read_operation(sp_scanner *s, sp_instr *instr) {
  instr->op = SP_OP_APPLY;
  if (accept_function(s, &instr->attrs.function)) return NULL;
  for (int op = 0; op < SP_OPCODE_COUNT; op++) {
    if (op == SP_OP_PARAMETER || op == SP_OP_APPLY) continue;
    if (!sp_accept_token(s, sp_opcode_name((sp_opcode)op))) continue;
    instr->op = (sp_opcode)op;
    if (!sp_syntax_of(instr->op)->names_function || accept_function(s, &instr->attrs.function))
      return NULL;
    return sp_unexpected_token(s, "a function such as add");
  }
  return sp_unexpected_token(s, "an instruction");
}

static sp_status *read_block(parser *p, sp_block *block, int depth);

static sp_status *read_blocks(parser *p, sp_instr *instr, int depth) {
  SP_VECTOR(sp_block) blocks = {0};
  do {
    sp_block block = {0};
    SP_TRY(read_block(p, &block, depth + 1));
    SP_TRY(allocated(SP_PUSH(&p->program->arena, &blocks, block)));
  } while (sp_accept_token(&p->scanner, sp_block_joint(instr->op)));
  instr->blocks = blocks.items;
  instr->block_count = blocks.count;
  return NULL;
}

// The type of an instruction whose text gives none. The verifier refuses a wrong guess.
static sp_type implied_type(const sp_instr *instr) {
  if (instr->op == SP_OP_REPLICA_ID) return SP_SCALAR(SP_I32);
  if (!instr->operand_count || instr->block_count) return SP_SCALAR(SP_NO_DTYPE);
  const sp_instr *source = instr->operands[0];
  if (instr->op == SP_OP_RESULT && source->block_count) {
    const sp_instrs *yields = sp_yields_of(source);
    int index = instr->attrs.index;
    if (index >= 0 && index < yields->count) source = yields->items[index];
  }
  if (instr->op != SP_OP_APPLY) return source->type;
  sp_type type = instr->operands[instr->operand_count - 1]->type;
  type.dtype = sp_function_result(instr->attrs.function, type.dtype);
  return type;
}

static sp_stage stage_of(const sp_instr *instr) {
  bool constant = sp_opcode_is(instr->op, SP_IS_PURE);
  for (int i = 0; i < instr->operand_count; i++)
    constant &= instr->operands[i]->stage == SP_STAGE_CONSTANT;
  return constant ? SP_STAGE_CONSTANT : SP_STAGE_RUNNING;
}

// Verifies a copy of `model`, names it and adds it to `list`.
static sp_status *define(parser *p, sp_token name, const sp_instr *model, sp_instrs *list) {
  SP_TRY(sp_at_token(&p->scanner, name, sp_verify_instr(model, p->program->replica_count)));
  sp_instr *instr = sp_instr_create(p->program, model);
  if (!instr || !SP_PUSH(&p->program->arena, list, instr)) return sp_out_of_memory();
  instr->stage = stage_of(instr);
  return bind_name(p, name, instr);
}

static sp_status *read_origin(parser *p, sp_instr *instr) {
  sp_token token = p->scanner.token;
  sp_bytes name = {0};
  SP_TRY(sp_read_quoted(&p->scanner, &p->program->arena, &name));
  if (name.size && memchr(name.data, 0, name.size))
    return sp_token_error(&p->scanner, token, "there is a zero byte in the node's name");
  instr->origin = name.size ? name.data : NULL;
  return NULL;
}

static sp_status *read_instr(parser *p, sp_block *block, int depth) {
  sp_scanner *s = &p->scanner;
  sp_arena *arena = &p->program->arena;
  sp_token name = sp_take_token(s);
  sp_instr instr = {0};
  if (sp_accept_token(s, ":")) SP_TRY(sp_read_type(s, &instr.type));
  SP_TRY(sp_expect_token(s, "="));
  sp_token opcode = s->token;
  SP_TRY(read_operation(s, &instr));
  if (instr.op == SP_OP_CONSTANT) SP_TRY(sp_read_constant(s, &instr.type, arena, &instr.value));

  sp_instrs operands = {0};
  SP_TRY(read_uses(p, &p->scratch, &operands));
  instr.operands = operands.items;
  instr.operand_count = operands.count;
  SP_TRY(read_fields(p, &instr, opcode));
  if (instr.op == SP_OP_WHILE || instr.op == SP_OP_CASE) SP_TRY(read_blocks(p, &instr, depth));

  if (sp_accept_token(s, "from")) SP_TRY(read_origin(p, &instr));
  if (instr.type.dtype == SP_NO_DTYPE) instr.type = implied_type(&instr);
  return define(p, name, &instr, &block->instrs);
}

// ---- Blocks ----

static sp_status *read_parameters(parser *p, sp_block *block) {
  if (!sp_accept_token(&p->scanner, "(")) return NULL;
  for (int index = 0;; index++) {
    bool more;
    SP_TRY(sp_continue_list(&p->scanner, index, ")", &more));
    if (!more) return NULL;
    sp_token name;
    sp_instr parameter = {.op = SP_OP_PARAMETER, .attrs.index = index};
    SP_TRY(read_name(p, &name));
    SP_TRY(sp_expect_token(&p->scanner, ":"));
    SP_TRY(sp_read_type(&p->scanner, &parameter.type));
    SP_TRY(define(p, name, &parameter, &block->parameters));
  }
}

static sp_status *read_replica_count(parser *p) {
  if (!sp_accept_token(&p->scanner, "replicas")) return NULL;
  SP_TRY(sp_expect_token(&p->scanner, "="));
  sp_token number = p->scanner.token;
  int32_t count;
  SP_TRY(sp_read_number(&p->scanner, SP_I32, &count));
  if (count < 1 || count > MAX_REPLICAS)
    return ERROR_AT(p, number, "there must be from 1 to %d replicas", MAX_REPLICAS);
  p->program->replica_count = count;
  return NULL;
}

static sp_status *read_block(parser *p, sp_block *block, int depth) {
  sp_scanner *s = &p->scanner;
  if (depth > SP_MAX_BLOCK_DEPTH)
    return ERROR_AT(p, s->token, "blocks nest more than %d deep", SP_MAX_BLOCK_DEPTH);
  int outer_names = p->names.count;
  SP_TRY(read_parameters(p, block));
  if (!depth) SP_TRY(read_replica_count(p));
  SP_TRY(sp_expect_token(s, "{"));
  while (s->token.kind == SP_TOKEN_VALUE) SP_TRY(read_instr(p, block, depth));
  SP_TRY(sp_expect_token(s, depth ? "yield" : "return"));
  SP_TRY(read_uses(p, &p->program->arena, &block->results));
  SP_TRY(sp_expect_token(s, "}"));
  return unbind_down_to(p, outer_names);
}

static sp_status *read_program(parser *p) {
  sp_scanner *s = &p->scanner;
  SP_TRY(sp_expect_token(s, "func"));
  SP_TRY(sp_expect_token(s, "main"));
  SP_TRY(read_block(p, &p->program->body, 0));
  if (s->token.kind != SP_TOKEN_END) return sp_unexpected_token(s, "the end of the text");
  return sp_at_token(s, s->token, sp_verify(p->program));
}

sp_status *sp_parse_program(sp_bytes text, sp_program **out) {
  parser p = {sp_scanner_of(text)};
  locale_t previous = uselocale(sp_c_locale());
  sp_status *status = sp_program_create(1, &p.program);
  if (!status) status = read_program(&p);
  uselocale(previous);
  sp_arena_free(&p.scratch);
  if (status) sp_program_free(p.program);
  else *out = p.program;
  return status;
}
