// If and Case. Each branch yields the state and then its results, in a form that suits them all.
#include "lower/flow/carried.h"
#include "lower/flow/control.h"
#include "lower/flow/hoist.h"
#include "lower/lower.h"

typedef struct {
  sp_call *call;
  const sp_graph *const *functions;
  int count;
  sp_state state;
  int width;
  sp_item *yields;  // [count][width]
  sp_item *escapes; // By column: what leaves its branch as it is, and not as a yield.
  sp_block *blocks;
} choice;

static sp_item *yields_of(const choice *c, int branch) {
  return c->yields + (size_t)branch * (size_t)c->width;
}

static void lower_branch(sp_builder *b, choice *c, int branch) {
  sp_item *yields = yields_of(c, branch);
  sp_block *outer = sp_enter_block(b, &c->blocks[branch]);
  sp_state_before(&c->state, yields);
  sp_begin_state(&c->state, yields);
  sp_inline_call(c->call, c->functions[branch], 1, yields + c->state.count);
  sp_end_state(b, &c->state, yields);
  sp_leave_block(b, outer);
}

// A handle or list that every branch hands on is not yielded, which would copy it.
static bool passes_through(const choice *c, int column) {
  const sp_item *first = &c->yields[column];
  for (int branch = 1; branch < c->count; branch++) {
    const sp_item *other = &yields_of(c, branch)[column];
    if (other->compound != first->compound || !sp_same_handle(first, other)) return false;
  }
  return !first->value && !first->shards;
}

// ---- Results that only one branch of a TensorFlow 1 conditional has ----

static bool comes_from(const choice *c, int branch, int column, const char *op_name) {
  int result = column - c->state.count;
  return result >= 0 &&
         sp_node_is(sp_source_of(c->functions[branch]->results.items[result].node), op_name);
}

// A constant stays one, since the gradient's branch may need it as a shape. A handle stays itself;
// if the branch made the resource, as a loop's gradient makes stacks, its contents are yielded.
static void let_escape(sp_builder *b, choice *c, int column) {
  if (c->count != 2) return;
  int live = comes_from(c, 0, column, SP_DEAD_OP);
  if (!comes_from(c, !live, column, SP_DEAD_OP)) return;
  sp_item *item = &yields_of(c, live)[column];
  if (item->value && item->value->op == SP_OP_CONSTANT) {
    c->escapes[column].value = sp_constant(b, item->value->value);
    *item = (sp_item){0};
  } else if (item->variable) {
    c->escapes[column] = *item;
    *item = (sp_item){.compound = item->variable->listed ? NULL : item->variable->lists};
  }
  if (sp_is_blank(*item)) yields_of(c, !live)[column] = *item;
}

static sp_item take_escape(const choice *c, int column, sp_item yielded) {
  sp_item escape = c->escapes[column];
  if (escape.variable && yielded.compound) escape.variable->lists = yielded.compound;
  return escape.variable || escape.value ? escape : yielded;
}

// ---- Yields ----

// A FakeParam stands in for what only another branch computes, and may not know its shape.
static bool is_stand_in(const choice *c, int branch, int column) {
  return comes_from(c, branch, column, "FakeParam") || comes_from(c, branch, column, SP_DEAD_OP);
}

// What this adds to the current block is only a model.
static sp_item common_form(sp_builder *b, const choice *c, int column) {
  sp_item form = {0};
  for (int branch = 0; branch < c->count; branch++) {
    const sp_item *item = &yields_of(c, branch)[column];
    if (is_stand_in(c, branch, column) || !sp_require_yieldable(b, item)) continue;
    if (form.value && item->value && !sp_same_type(&form.value->type, &item->value->type))
      sp_fail(b, SP_INVALID_ARGUMENT,
              "result %d is %s in one branch and %s in another, but on a TPU core they must agree",
              column - c->state.count, sp_type_text(&form.value->type).text,
              sp_type_text(&item->value->type).text);
    form = sp_is_blank(form) ? *item : sp_cover(b, form, *item, (sp_covering){0});
  }
  return sp_is_blank(form) ? c->yields[column] : form;
}

static sp_item yield_column(sp_builder *b, const choice *c, int column) {
  sp_block unused = {0}, *outer = sp_enter_block(b, &unused);
  sp_item form = common_form(b, c, column);
  sp_leave_block(b, outer);
  for (int branch = 0; branch < c->count; branch++) {
    sp_item item = is_stand_in(c, branch, column) ? (sp_item){0} : yields_of(c, branch)[column];
    outer = sp_enter_block(b, &c->blocks[branch]);
    sp_yield_leaves(b, sp_cover(b, item, form, (sp_covering){0}));
    sp_leave_block(b, outer);
  }
  return form;
}

static sp_value read_result(sp_builder *b, const sp_leaf_visitor *self, sp_value x, sp_value y) {
  (void)b, (void)x, (void)y;
  sp_value **next = self->context;
  return *(*next)++;
}

// Turns each column's form into its result.
static void read_results(sp_builder *b, const choice *c, sp_value *leaves, sp_item *results) {
  for (int i = 0; i < c->width; i++)
    results[i] =
        passes_through(c, i)
            ? c->yields[i]
            : sp_map_leaves(b, results[i], &(sp_leaf_visitor){read_result, NULL, (void *)&leaves});
}

static void lower_running_choice(sp_builder *b, choice *c, sp_value index) {
  int first_id = b->program->id_limit;
  c->state = sp_track_state(b, c->call);
  c->width = c->state.count + c->call->node->output_count;
  c->yields = SP_SCRATCH(b, sp_item, (size_t)c->count * (size_t)c->width);
  c->escapes = SP_SCRATCH(b, sp_item, c->width);
  c->blocks = SP_SCRATCH(b, sp_block, c->count);
  sp_item *results = SP_SCRATCH(b, sp_item, c->width);
  for (int i = 0; i < c->count && !sp_failed(b); i++) lower_branch(b, c, i);
  sp_list_state(&c->state, true);
  for (int i = 0; i < c->width && !sp_failed(b); i++) let_escape(b, c, i);
  sp_list_state(&c->state, false);
  for (int i = 0; i < c->width && !sp_failed(b); i++)
    if (!passes_through(c, i)) results[i] = yield_column(b, c, i);
  if (!sp_failed(b))
    read_results(b, c, sp_finish_case(b, index, c->blocks, c->count, first_id), results);
  sp_adopt_state(b, &c->state, results);
  for (int i = c->state.count; i < c->width && !sp_failed(b); i++)
    c->call->outputs[i - c->state.count] = take_escape(c, i, results[i]);
}

static void lower_choice(sp_builder *b, sp_call *call, sp_value index,
                         const sp_graph *const *functions, int count) {
  if (count == 1) index = sp_int_scalar(b, SP_I32, 0);
  if (!sp_is_constant(index)) {
    lower_running_choice(b, &(choice){call, functions, count}, index);
    return;
  }
  const sp_tensor *known = sp_require_constant(b, index, "the branch");
  int64_t chosen = known ? sp_tensor_int(known, 0) : 0;
  sp_inline_call(call, functions[chosen >= 0 && chosen < count ? chosen : count - 1], 1,
                 call->outputs);
}

void sp_lower_if(sp_builder *b, sp_call *call) {
  const sp_graph *branches[] = {sp_attr_func(call->node, "else_branch"),
                                sp_attr_func(call->node, "then_branch")};
  lower_choice(b, call, sp_convert(b, sp_truth_of(b, sp_input(call, 0)), SP_I32), branches, 2);
}

void sp_lower_case(sp_builder *b, sp_call *call) {
  const sp_attr *branches = sp_attr_list(call->node, "branches");
  sp_value index = sp_input(call, 0);
  if (sp_require_rank(b, index, 0, "branch_index") &&
      sp_require(b, branches->count, "it has no branches"))
    lower_choice(b, call, index, (const sp_graph *const *)branches->funcs, branches->count);
}
