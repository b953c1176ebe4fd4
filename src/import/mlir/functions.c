// FunctionDefs: the module's own functions, and those that the regions of control flow become.
#include "import/mlir/translate.h"

// Every branch takes what any of them captures.
enum { MAX_CAPTURED_ARGUMENTS = 1 << 20 };

// A body that has been translated. Its signature waits until all captures are known.
typedef struct {
  mlir_body body;
  const mlir_op *parent;
  char *name;
  mlir_values arguments, results;
} draft;

Sp__NodeDef **sp_mlir_node_defs(const mlir_body *body) {
  Sp__NodeDef **defs = MLIR_KEEP(body->module->reader, Sp__NodeDef *, body->nodes.count);
  for (int i = 0; i < body->nodes.count; i++) defs[i] = body->nodes.items[i]->def;
  return defs;
}

static void append_values(mlir_reader *r, mlir_values *list, const mlir_values *more) {
  for (int i = 0; i < more->count; i++) MLIR_PUSH(r, list, more->items[i]);
}

static void translate_draft(draft *d, const mlir_region *region, const char *terminator) {
  mlir_reader *r = d->body.module->reader;
  append_values(r, &d->arguments, &region->arguments);
  for (int i = 0; i < d->arguments.count; i++) {
    mlir_value *argument = d->arguments.items[i];
    *argument =
        (mlir_value){argument->type, &d->body, MLIR_NEW(r, mlir_node), MLIR_FORMAT(r, "arg%d", i)};
  }
  const mlir_op *last = sp_mlir_translate_body(&d->body, d->parent, region, terminator);
  for (int i = 0; i < last->operands.count; i++) {
    mlir_value *result = sp_mlir_use(&(mlir_place){r, &d->body}, last, last->operands.items[i]);
    MLIR_PUSH(r, &d->results, result);
  }
}

static Sp__OpDef__ArgDef *describe_argument(const draft *d, char *name, const mlir_value *value) {
  mlir_reader *r = d->body.module->reader;
  if (value->type->kind != MLIR_TENSOR)
    MLIR_FAIL(r, d->parent->at, "a function's arguments and results must be tensors");
  Sp__OpDef__ArgDef *argument = sp_mlir_message(r, &sp__op_def__arg_def__descriptor);
  argument->name = name;
  argument->type = value->type->dtype;
  return argument;
}

static Sp__StringEntry *string_entry(mlir_reader *r, char *key, char *value) {
  Sp__StringEntry *entry = sp_mlir_message(r, &sp__string_entry__descriptor);
  entry->key = key;
  entry->value = value;
  return entry;
}

static void describe_targets(const draft *d, Sp__FunctionDef *def) {
  mlir_reader *r = d->body.module->reader;
  const mlir_nodes *targets = &d->body.targets;
  Sp__OpDef *signature = def->signature;
  def->control_ret = MLIR_KEEP(r, Sp__StringEntry *, targets->count);
  signature->control_output = MLIR_KEEP(r, char *, targets->count);
  for (int i = 0; i < targets->count; i++) {
    if (!targets->items[i]->def) continue;
    char *key = MLIR_FORMAT(r, "effect%d", i);
    signature->control_output[signature->n_control_output++] = key;
    def->control_ret[def->n_control_ret++] = string_entry(r, key, targets->items[i]->def->name);
  }
  signature->is_stateful = def->n_control_ret > 0;
}

static void finish_draft(const draft *d) {
  mlir_module *module = d->body.module;
  mlir_reader *r = module->reader;
  Sp__FunctionDef *def = sp_mlir_message(r, &sp__function_def__descriptor);
  Sp__OpDef *signature = def->signature = sp_mlir_message(r, &sp__op_def__descriptor);
  signature->name = d->name;
  signature->n_input_arg = (size_t)d->arguments.count;
  signature->input_arg = MLIR_KEEP(r, Sp__OpDef__ArgDef *, d->arguments.count);
  for (int i = 0; i < d->arguments.count; i++)
    signature->input_arg[i] =
        describe_argument(d, d->arguments.items[i]->input, d->arguments.items[i]);

  def->n_ret = signature->n_output_arg = (size_t)d->results.count;
  signature->output_arg = MLIR_KEEP(r, Sp__OpDef__ArgDef *, d->results.count);
  def->ret = MLIR_KEEP(r, Sp__StringEntry *, d->results.count);
  for (int i = 0; i < d->results.count; i++) {
    char *key = MLIR_FORMAT(r, "result%d", i);
    signature->output_arg[i] = describe_argument(d, key, d->results.items[i]);
    def->ret[i] = string_entry(r, key, d->results.items[i]->input);
  }
  def->n_node_def = (size_t)d->body.nodes.count;
  def->node_def = sp_mlir_node_defs(&d->body);
  describe_targets(d, def);
  if (!SP_PUSH(r->arena, &module->library, def)) sp_mlir_out_of_memory(r);
}

// In a GraphDef a function hides the op of the same name. In MLIR it does not.
char *sp_mlir_function_name(mlir_reader *r, const char *symbol) {
  return sp_find_op_signature(symbol) ? MLIR_FORMAT(r, "@%s", symbol) : (char *)symbol;
}

void sp_mlir_add_function(mlir_module *module, const mlir_op *function) {
  draft *d = MLIR_NEW(module->reader, draft);
  const char *symbol = sp_mlir_find_string(&function->attrs, "sym_name").data;
  *d = (draft){{module}, function, sp_mlir_function_name(module->reader, symbol)};
  translate_draft(d, function->regions.items[0], "func.return");
  finish_draft(d);
}

// ---- Outlining ----

static draft *outline_region(const mlir_place *place, const mlir_op *op, int index,
                             mlir_captures *captures) {
  mlir_module *module = place->body->module;
  bool is_inside_cluster = place->body->is_inside_cluster || sp_mlir_cluster_of(place, op).size;
  draft *d = MLIR_NEW(place->reader, draft);
  *d = (draft){{module, .is_inside_cluster = is_inside_cluster, .captures = captures}, op};
  do d->name = MLIR_FORMAT(place->reader, "line%d_region%d_%d", op->line, index, ++module->serial);
  while (sp_map_get_name(&module->functions, d->name));
  translate_draft(d, op->regions.items[index], "tf.Yield");
  return d;
}

// A loop carries its captures round, unchanged.
static void adapt_loop(mlir_reader *r, draft *condition, draft *body, const mlir_captures *captures,
                       mlir_op *loop) {
  // The condition may hand the loop's values on to the body.
  for (int i = 1; i < condition->results.count; i++)
    if (i > condition->arguments.count ||
        condition->results.items[i] != condition->arguments.items[i - 1])
      MLIR_REFUSE(r, loop->at,
                  "this loop's condition changes the loop's values; do that in its body");
  if (condition->results.count) condition->results.count = 1;
  append_values(r, &body->results, &captures->inner);
  for (int i = 0; i < captures->inner.count; i++)
    sp_mlir_add_result(r, loop, captures->inner.items[i]->type);
}

static void refer_to(mlir_reader *r, mlir_entries *entries, const char *key, const draft *d) {
  mlir_entry entry = {sp_bytes_of(key), sp_mlir_string_attr(r, MLIR_SYMBOL, sp_bytes_of(d->name))};
  MLIR_PUSH(r, entries, entry);
}

mlir_op *sp_mlir_outline(const mlir_place *place, const mlir_op *op) {
  mlir_reader *r = place->reader;
  bool is_loop = sp_mlir_is(op->name, "tf.WhileRegion"),
       is_case = sp_mlir_is(op->name, "tf.CaseRegion");
  if (is_case ? !op->regions.count : op->regions.count != 2)
    MLIR_FAIL(r, op->at, "%.*s cannot have %d regions", MLIR_SHOW(op->name), op->regions.count);

  mlir_op *flat = MLIR_NEW(r, mlir_op);
  *flat = (mlir_op){op->at, op->line, {op->name.data, op->name.size - (sizeof "Region" - 1)}};
  for (int i = 0; i < op->attrs.count; i++) MLIR_PUSH(r, &flat->attrs, op->attrs.items[i]);
  append_values(r, &flat->operands, &op->operands);
  append_values(r, &flat->results, &op->results);

  mlir_captures *captures = MLIR_NEW(r, mlir_captures);
  draft **drafts = sp_mlir_allocated(r, SP_NEW(&r->scratch, draft *, op->regions.count));
  for (int i = 0; i < op->regions.count; i++) drafts[i] = outline_region(place, op, i, captures);
  if ((int64_t)op->regions.count * captures->inner.count > MAX_CAPTURED_ARGUMENTS)
    MLIR_REFUSE(r, op->at, "this op's branches need more than %d arguments in all",
                MAX_CAPTURED_ARGUMENTS);
  append_values(r, &flat->operands, &captures->outer);
  if (is_loop) adapt_loop(r, drafts[0], drafts[1], captures, flat);
  for (int i = 0; i < op->regions.count; i++) {
    append_values(r, &drafts[i]->arguments, &captures->inner);
    finish_draft(drafts[i]);
  }

  if (is_case) {
    mlir_attr *branches = MLIR_NEW(r, mlir_attr);
    branches->kind = MLIR_ARRAY;
    for (int i = 0; i < op->regions.count; i++) refer_to(r, &branches->entries, "", drafts[i]);
    MLIR_PUSH(r, &flat->attrs, (mlir_entry){sp_bytes_of("branches"), branches});
  } else {
    refer_to(r, &flat->attrs, is_loop ? "cond" : "then_branch", drafts[0]);
    refer_to(r, &flat->attrs, is_loop ? "body" : "else_branch", drafts[1]);
  }
  return flat;
}
