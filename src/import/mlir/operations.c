// Operations in their generic form, with their regions and the names of their values.
#include <inttypes.h>

#include "import/mlir/syntax.h"

// ---- Values ----

// "%name:count".
typedef struct {
  sp_bytes name;
  int64_t count;
  mlir_value *const *values;
} value_group;

static void define(mlir_reader *r, value_group group) {
  if (sp_map_get(&r->values, group.name.data, group.name.size))
    MLIR_FAIL(r, group.name.data, "%.*s is defined twice", MLIR_SHOW(group.name));
  value_group *kept = MLIR_NEW(r, value_group);
  *kept = group;
  sp_mlir_put(r, &r->values, group.name, kept);
  MLIR_PUSH(r, &r->scope, group.name);
}

static sp_bytes parse_value_name(mlir_reader *r) {
  if (sp_mlir_peek(r) != '%') sp_mlir_expected(r, "a value such as %0");
  return sp_mlir_sigil_name(r);
}

static mlir_value *parse_use(mlir_reader *r) {
  sp_bytes name = parse_value_name(r);
  const value_group *group = sp_map_get(&r->values, name.data, name.size);
  if (!group) MLIR_FAIL(r, name.data, "%.*s is not defined before this use", MLIR_SHOW(name));
  int64_t index = sp_mlir_accept(r, "#") ? sp_mlir_count(r) : 0;
  if (index >= group->count)
    MLIR_FAIL(r, name.data, "%.*s has %" PRId64 " values, so it has no #%" PRId64, MLIR_SHOW(name),
              group->count, index);
  return group->values[index];
}

void sp_mlir_parse_operands(mlir_reader *r, mlir_op *op) {
  if (sp_mlir_peek(r) != '%') return;
  do {
    mlir_value *value = parse_use(r);
    MLIR_PUSH(r, &op->operands, value);
  } while (sp_mlir_accept(r, ","));
}

static void add_value(mlir_reader *r, mlir_values *values, const mlir_type *type) {
  mlir_value *value = MLIR_NEW(r, mlir_value);
  value->type = type;
  MLIR_PUSH(r, values, value);
}

void sp_mlir_add_result(mlir_reader *r, mlir_op *op, const mlir_type *type) {
  add_value(r, &op->results, type);
}

void sp_mlir_apply_function_type(mlir_reader *r, mlir_op *op, const mlir_type *type) {
  if (type->kind != MLIR_FUNCTION)
    MLIR_FAIL(r, op->at, "this op's type must have the form (operands) -> results");
  if (type->inputs.count != op->operands.count)
    MLIR_FAIL(r, op->at, "this op has %d operands, but its type lists %d", op->operands.count,
              type->inputs.count);
  for (int i = 0; i < type->inputs.count; i++) {
    const mlir_type *listed = type->inputs.items[i], *defined = op->operands.items[i]->type;
    if (listed->kind != defined->kind || listed->dtype != defined->dtype)
      MLIR_FAIL(r, op->at, "operand %d was defined with another type than this op lists", i);
  }
  for (int i = 0; i < type->results.count; i++) sp_mlir_add_result(r, op, type->results.items[i]);
}

// ---- Operations ----

mlir_op *sp_mlir_new_op(mlir_reader *r, const char *at, sp_bytes name) {
  mlir_op *op = MLIR_NEW(r, mlir_op);
  *op = (mlir_op){at, sp_mlir_line(r, at), name};
  return op;
}

static _Noreturn void refuse_blocks(mlir_reader *r) {
  MLIR_REFUSE(r, r->at, "branches between blocks are not supported; use tf.If and tf.While");
}

mlir_op *sp_mlir_parse_generic(mlir_reader *r) {
  const char *at = sp_mlir_here(r);
  mlir_op *op = sp_mlir_new_op(r, at, sp_mlir_string(r, &r->scratch));
  sp_mlir_expect(r, "(");
  sp_mlir_parse_operands(r, op);
  sp_mlir_expect(r, ")");
  if (sp_mlir_peek(r) == '[') refuse_blocks(r);
  if (sp_mlir_accept(r, "<")) {
    sp_mlir_parse_dictionary(r, &op->attrs);
    sp_mlir_expect(r, ">");
  }
  if (sp_mlir_accept(r, "("))
    while (sp_mlir_more(r, op->regions.count, ")")) sp_mlir_parse_region(r, op);
  sp_mlir_parse_dictionary(r, &op->attrs);
  sp_mlir_expect(r, ":");
  sp_mlir_apply_function_type(r, op, sp_mlir_parse_type(r));
  sp_mlir_skip_location(r);
  return op;
}

typedef SP_VECTOR(value_group) value_groups;

static void parse_result_names(mlir_reader *r, value_groups *groups) {
  do {
    value_group group = {parse_value_name(r), 1};
    if (sp_mlir_accept(r, ":")) group.count = sp_mlir_count(r);
    MLIR_PUSH(r, groups, group);
  } while (sp_mlir_accept(r, ","));
  sp_mlir_expect(r, "=");
}

static void name_results(mlir_reader *r, const mlir_op *op, const value_groups *groups) {
  int named = 0, i = 0;
  for (; i < groups->count && groups->items[i].count <= op->results.count - named; i++) {
    value_group group = groups->items[i];
    if (!group.count) break;
    group.values = op->results.items + named;
    define(r, group);
    named += (int)group.count;
  }
  if (i < groups->count || named < op->results.count)
    MLIR_FAIL(r, op->at, "this op has %d results, but another number is named", op->results.count);
}

static void parse_statement(mlir_reader *r, mlir_region *region) {
  value_groups groups = {0};
  if (sp_mlir_peek(r) == '%') parse_result_names(r, &groups);
  mlir_op *op = sp_mlir_peek(r) == '"' ? sp_mlir_parse_generic(r) : sp_mlir_parse_custom(r);
  if (groups.count) name_results(r, op, &groups);
  MLIR_PUSH(r, &region->ops, op);
}

// ---- Regions ----

mlir_region *sp_mlir_open_region(mlir_reader *r, int *mark) {
  *mark = r->scope.count;
  return MLIR_NEW(r, mlir_region);
}

void sp_mlir_parse_argument(mlir_reader *r, mlir_region *region) {
  sp_bytes name = parse_value_name(r);
  sp_mlir_expect(r, ":");
  add_value(r, &region->arguments, sp_mlir_parse_type(r));
  sp_mlir_parse_dictionary(r, &(mlir_entries){0});
  sp_mlir_skip_location(r);
  mlir_value **alone = MLIR_NEW(r, mlir_value *); // The vector's items move as it grows.
  *alone = region->arguments.items[region->arguments.count - 1];
  define(r, (value_group){name, 1, alone});
}

static void parse_block_label(mlir_reader *r, mlir_region *region) {
  sp_mlir_sigil_name(r);
  if (sp_mlir_accept(r, "("))
    for (int i = 0; sp_mlir_more(r, i, ")"); i++) sp_mlir_parse_argument(r, region);
  sp_mlir_expect(r, ":");
}

void sp_mlir_forget_names(mlir_reader *r, int mark) {
  while (r->scope.count > mark) sp_mlir_put(r, &r->values, r->scope.items[--r->scope.count], NULL);
}

void sp_mlir_close_region(mlir_reader *r, mlir_op *op, mlir_region *region, int mark) {
  sp_mlir_descend(r);
  sp_mlir_expect(r, "{");
  if (sp_mlir_peek(r) == '^') parse_block_label(r, region);
  while (!sp_mlir_accept(r, "}")) {
    if (sp_mlir_peek(r) == '^') refuse_blocks(r);
    parse_statement(r, region);
  }
  sp_mlir_ascend(r);
  sp_mlir_forget_names(r, mark);
  MLIR_PUSH(r, &op->regions, region);
}

mlir_region *sp_mlir_parse_region(mlir_reader *r, mlir_op *op) {
  int mark;
  mlir_region *region = sp_mlir_open_region(r, &mark);
  sp_mlir_close_region(r, op, region, mark);
  return region;
}

const mlir_op *sp_mlir_terminator(mlir_reader *r, const mlir_op *parent, const mlir_region *region,
                                  const char *name) {
  const mlir_op *last = region->ops.count ? region->ops.items[region->ops.count - 1] : NULL;
  if (!last || !sp_mlir_is(last->name, name))
    MLIR_FAIL(r, parent->at, "the body of this %.*s must end with %s", MLIR_SHOW(parent->name),
              name);
  return last;
}

// ---- The file ----

static void parse_alias(mlir_reader *r) {
  sp_bytes name = sp_mlir_sigil_name(r);
  sp_mlir_expect(r, "=");
  if (*name.data == '#') {
    sp_mlir_put(r, &r->aliases, name, sp_mlir_parse_attr(r));
    return;
  }
  sp_mlir_accept_word(r, "type");
  sp_mlir_put(r, &r->aliases, name, sp_mlir_parse_type(r));
}

mlir_region *sp_mlir_parse_file(mlir_reader *r) {
  mlir_region *file = MLIR_NEW(r, mlir_region);
  while (sp_mlir_here(r) < r->end) {
    if (*r->at == '#' || *r->at == '!') parse_alias(r);
    else if (*r->at == '{') sp_mlir_skip_brackets(r); // Metadata: {-# ... #-}.
    else parse_statement(r, file);
  }
  return file;
}
