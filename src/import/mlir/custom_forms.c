// The ops that have a syntax of their own. Those of the tf dialect have none.
#include "base/numbers.h"
#include "import/mlir/syntax.h"

enum { MAX_SWITCH_OUTPUTS = 4096 };

static const mlir_type control_type = {.kind = MLIR_CONTROL};
static const mlir_type loop_token_type = {.kind = MLIR_LOOP_TOKEN};
static const mlir_type index_type = {.dtype = SP__DATA_TYPE__DT_INT32};

static void add_attr(mlir_reader *r, mlir_op *op, const char *name, const mlir_attr *value) {
  MLIR_PUSH(r, &op->attrs, (mlir_entry){sp_bytes_of(name), value});
}

static void expect_word(mlir_reader *r, const char *word) {
  if (!sp_mlir_accept_word(r, word)) sp_mlir_expected(r, MLIR_FORMAT(r, "'%s'", word));
}

static void parse_enclosed_operands(mlir_reader *r, mlir_op *op) {
  if (!sp_mlir_accept(r, "(")) return;
  sp_mlir_parse_operands(r, op);
  sp_mlir_expect(r, ")");
}

// ": type", with the attributes on either side.
static const mlir_type *parse_trailing_type(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_dictionary(r, &op->attrs);
  sp_mlir_expect(r, ":");
  const mlir_type *type = sp_mlir_parse_type(r);
  while (sp_mlir_accept(r, ",")) sp_mlir_parse_type(r);
  sp_mlir_parse_dictionary(r, &op->attrs);
  return type;
}

// ---- builtin, func, arith and tensor ----

static void parse_module(mlir_reader *r, mlir_op *op) {
  if (sp_mlir_peek(r) == '@') sp_mlir_parse_symbol(r);
  if (sp_mlir_accept_word(r, "attributes")) sp_mlir_parse_dictionary(r, &op->attrs);
  sp_mlir_parse_region(r, op);
}

// The operands of the return say the same again.
static void skip_result_types(mlir_reader *r) {
  if (!sp_mlir_accept(r, "(")) {
    sp_mlir_parse_type(r);
    return;
  }
  for (int i = 0; sp_mlir_more(r, i, ")"); i++) {
    sp_mlir_parse_type(r);
    sp_mlir_parse_dictionary(r, &(mlir_entries){0});
  }
}

static void parse_function(mlir_reader *r, mlir_op *op) {
  if (sp_mlir_accept_word(r, "private") || sp_mlir_accept_word(r, "nested"))
    add_attr(r, op, "sym_visibility", sp_mlir_string_attr(r, MLIR_STRING, sp_bytes_of("private")));
  else sp_mlir_accept_word(r, "public");
  add_attr(r, op, "sym_name", sp_mlir_parse_symbol(r));

  int mark;
  mlir_region *body = sp_mlir_open_region(r, &mark);
  sp_mlir_expect(r, "(");
  for (int i = 0; sp_mlir_more(r, i, ")"); i++) {
    if (body->arguments.count || sp_mlir_peek(r) == '%') {
      sp_mlir_parse_argument(r, body);
    } else { // A declaration's arguments need no names.
      sp_mlir_parse_type(r);
      sp_mlir_parse_dictionary(r, &(mlir_entries){0});
    }
  }
  if (sp_mlir_accept(r, "->")) skip_result_types(r);
  if (sp_mlir_accept_word(r, "attributes")) sp_mlir_parse_dictionary(r, &op->attrs);
  if (sp_mlir_peek(r) == '{') sp_mlir_close_region(r, op, body, mark);
  else sp_mlir_forget_names(r, mark);
}

static void parse_terminator(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_dictionary(r, &op->attrs);
  sp_mlir_parse_operands(r, op);
  if (op->operands.count) parse_trailing_type(r, op);
}

static void parse_call(mlir_reader *r, mlir_op *op) {
  add_attr(r, op, "callee", sp_mlir_parse_symbol(r));
  parse_enclosed_operands(r, op);
  sp_mlir_apply_function_type(r, op, parse_trailing_type(r, op));
}

static void parse_constant(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_dictionary(r, &op->attrs);
  const mlir_attr *value = sp_mlir_parse_attr(r);
  if (!value->type) MLIR_FAIL(r, value->at, "a constant must be a number or a tensor");
  add_attr(r, op, "value", value);
  sp_mlir_add_result(r, op, value->type);
}

static void parse_cast(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_operands(r, op);
  parse_trailing_type(r, op);
  expect_word(r, "to");
  sp_mlir_add_result(r, op, sp_mlir_parse_type(r));
}

// ---- tf_executor ----

// The terminator may be left out if it has no operands. The op's results are its tensors.
static void finish_container(mlir_reader *r, mlir_op *op, mlir_region *body, const char *name) {
  if (!body->ops.count || !sp_mlir_is(body->ops.items[body->ops.count - 1]->name, name)) {
    mlir_op *implied = MLIR_NEW(r, mlir_op);
    *implied = (mlir_op){op->at, op->line, sp_bytes_of(name)};
    MLIR_PUSH(r, &body->ops, implied);
  }
  const mlir_values *given = &sp_mlir_terminator(r, op, body, name)->operands;
  for (int i = 0; i < given->count; i++)
    if (given->items[i]->type->kind != MLIR_CONTROL)
      sp_mlir_add_result(r, op, given->items[i]->type);
  sp_mlir_parse_dictionary(r, &op->attrs);
}

static void parse_graph(mlir_reader *r, mlir_op *op) {
  finish_container(r, op, sp_mlir_parse_region(r, op), "tf_executor.fetch");
}

static mlir_region *parse_wrapped(mlir_reader *r, mlir_op *island) {
  mlir_region *body = MLIR_NEW(r, mlir_region);
  mlir_op *wrapped = sp_mlir_parse_generic(r), *yield = MLIR_NEW(r, mlir_op);
  *yield = (mlir_op){island->at, island->line, sp_bytes_of("tf_executor.yield"), wrapped->results};
  MLIR_PUSH(r, &body->ops, wrapped);
  MLIR_PUSH(r, &body->ops, yield);
  MLIR_PUSH(r, &island->regions, body);
  return body;
}

static void parse_island(mlir_reader *r, mlir_op *op) {
  parse_enclosed_operands(r, op);
  bool wraps = sp_mlir_accept_word(r, "wraps");
  mlir_region *body = wraps ? parse_wrapped(r, op) : sp_mlir_parse_region(r, op);
  finish_container(r, op, body, "tf_executor.yield");
  sp_mlir_add_result(r, op, &control_type);
}

// The type is either the op's whole type, or that of its first `copies` results. Those are followed
// by `extra`, unless it is NULL, and a control token.
static void parse_results(mlir_reader *r, mlir_op *op, int copies, const mlir_type *extra) {
  const mlir_type *type = parse_trailing_type(r, op);
  if (type->kind == MLIR_FUNCTION) { // It may or may not list the control operands.
    for (int i = 0; i < type->results.count; i++) sp_mlir_add_result(r, op, type->results.items[i]);
    if (type->results.count && type->results.items[type->results.count - 1]->kind == MLIR_CONTROL)
      return;
  } else {
    for (int i = 0; i < copies; i++) sp_mlir_add_result(r, op, type);
    if (extra) sp_mlir_add_result(r, op, extra);
  }
  sp_mlir_add_result(r, op, &control_type);
}

static void parse_forwarder(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_operands(r, op);
  parse_results(r, op, 1, NULL);
}

static void parse_switch(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_operands(r, op);
  parse_results(r, op, 2, NULL);
}

static void parse_switch_n(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_operands(r, op);
  expect_word(r, "of");
  int64_t count = sp_mlir_count(r);
  if (count > MAX_SWITCH_OUTPUTS)
    MLIR_FAIL(r, op->at, "a switch may have at most %d outputs", MAX_SWITCH_OUTPUTS);
  parse_enclosed_operands(r, op);
  parse_results(r, op, (int)count, NULL);
}

static void parse_merge(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_operands(r, op);
  parse_results(r, op, 1, &index_type);
}

static void parse_enter(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_operands(r, op);
  expect_word(r, "frame");
  add_attr(r, op, "frame_name", sp_mlir_string_attr(r, MLIR_STRING, sp_mlir_string(r, r->arena)));
  if (sp_mlir_accept_word(r, "parallel_iterations"))
    add_attr(r, op, "parallel_iterations",
             sp_mlir_integer_attr(r, SP__DATA_TYPE__DT_INT64, sp_mlir_count(r)));
  if (sp_mlir_accept_word(r, "constant"))
    add_attr(r, op, "is_constant", sp_mlir_integer_attr(r, SP__DATA_TYPE__DT_BOOL, true));
  parse_results(r, op, 1, NULL);
}

static void parse_source(mlir_reader *r, mlir_op *op) { parse_results(r, op, 1, &loop_token_type); }

static void parse_sink(mlir_reader *r, mlir_op *op) {
  sp_mlir_expect(r, "[");
  sp_mlir_parse_operands(r, op);
  sp_mlir_expect(r, "]");
  sp_mlir_parse_operands(r, op);
  parse_trailing_type(r, op);
}

static void parse_control_trigger(mlir_reader *r, mlir_op *op) {
  sp_mlir_parse_operands(r, op);
  sp_mlir_parse_dictionary(r, &op->attrs);
  sp_mlir_add_result(r, op, &control_type);
}

// ---- The table ----

static const struct {
  const char *name;
  void (*parse)(mlir_reader *r, mlir_op *op);
  const char *brief_name; // Without the dialect, where that is allowed.
} custom_forms[] = {
    {"tf_executor.island", parse_island},
    {"tf_executor.graph", parse_graph},
    {"tf_executor.yield", parse_terminator},
    {"tf_executor.fetch", parse_terminator},
    {"tf_executor.Switch", parse_switch},
    {"tf_executor._SwitchN", parse_switch_n},
    {"tf_executor.Merge", parse_merge},
    {"tf_executor.Enter", parse_enter},
    {"tf_executor.Exit", parse_forwarder},
    {"tf_executor.LoopCond", parse_forwarder},
    {"tf_executor.NextIteration.Source", parse_source},
    {"tf_executor.NextIteration.Sink", parse_sink},
    {"tf_executor.ControlTrigger", parse_control_trigger},
    {"tf_device.return", parse_terminator},
    {"builtin.module", parse_module, "module"},
    {"func.func", parse_function, "func"},
    {"func.return", parse_terminator, "return"},
    {"func.call", parse_call, "call"},
    {"arith.constant", parse_constant, "constant"},
    {"tensor.cast", parse_cast},
};

mlir_op *sp_mlir_parse_custom(mlir_reader *r) {
  sp_bytes name = sp_mlir_word(r), rest = name;
  if (!name.size) sp_mlir_expected(r, "an op");
  for (int i = 0; i < SP_LENGTH(custom_forms); i++) {
    const char *brief_name = custom_forms[i].brief_name;
    if (!sp_mlir_is(name, custom_forms[i].name) && !(brief_name && sp_mlir_is(name, brief_name)))
      continue;
    mlir_op *op = sp_mlir_new_op(r, name.data, sp_bytes_of(custom_forms[i].name));
    custom_forms[i].parse(r, op);
    sp_mlir_skip_location(r);
    return op;
  }
  if (sp_mlir_strip(&rest, "tf."))
    MLIR_FAIL(r, name.data, "write this op's name in quotes: \"%.*s\"", MLIR_SHOW(name));
  MLIR_REFUSE(r, name.data,
              "the op %.*s is not supported; give a module of the tf and tf_executor dialects, "
              "from before the TPU bridge rewrites it",
              MLIR_SHOW(name));
}
