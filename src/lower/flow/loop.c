// While. A loop carries its state and then its inputs, each as the leaves of an item.
//
// The form of a list is only known once the body has been lowered: that tells the shape of its
// elements, whether its length changes and how many rows it needs. So the body is lowered again
// until the forms settle. Each loop remembers its own, so an inner loop settles at once when an
// outer one goes round again, and the cost does not multiply with nesting.
#include "lower/flow/carried.h"
#include "lower/flow/control.h"
#include "lower/flow/repeated_rows.h"
#include "lower/lower.h"

enum { MOST_PASSES = 64 };

typedef struct {
  sp_call *call;
  sp_site *site;
  sp_state state;
  int count;
  sp_item *first, *next; // Before and after the first trip; blank for what is not carried.
  sp_block *blocks;
  int first_id;
  SP_VECTOR(sp_value) initial;
  sp_trips trips;
} loop;

static sp_loop_parts parts_of(const loop *l) {
  return (sp_loop_parts){l->initial.items, &l->blocks[0], &l->blocks[1], l->first_id};
}

// A value that the body hands on unchanged is not carried, so a constant stays one.
static bool is_carried(const sp_call *call, int index) {
  if (call->inputs[index].variable) return false;
  const sp_graph *body = sp_attr_func(call->node, "body");
  if (index >= body->results.count || index >= body->parameters.count) return true;
  return sp_source_of(body->results.items[index].node) != body->parameters.items[index];
}

// ---- One pass ----

static sp_value make_parameter(sp_builder *b, const sp_leaf_visitor *self, sp_value x, sp_value y) {
  (void)self, (void)y;
  return sp_parameter(b, &x->type);
}

// Repeated rows are taken to stay as they are, which is checked afterwards.
static sp_value make_rows(sp_builder *b, const sp_leaf_visitor *self, sp_value x, sp_value y) {
  sp_value parameter = make_parameter(b, self, x, y);
  return sp_repeated_row(x) ? x : parameter;
}

static sp_value check_rows(sp_builder *b, const sp_leaf_visitor *self, sp_value x, sp_value y) {
  (void)b;
  *(bool *)self->context |= sp_repeated_row(x) && x != y;
  return x;
}

static sp_value list_initial(sp_builder *b, const sp_leaf_visitor *self, sp_value x, sp_value y) {
  (void)y;
  loop *l = self->context;
  return SP_PUSH(&b->program->arena, &l->initial, x) ? x : sp_fail_with(b, sp_out_of_memory());
}

// Returns the arguments of the block's function.
static sp_item *begin_block(sp_builder *b, const loop *l) {
  sp_item *items = SP_SCRATCH(b, sp_item, l->count);
  if (!items) return NULL;
  for (int i = 0; i < l->count; i++) {
    bool trusts_rows = l->first[i].compound && !l->site->writes_repeats;
    sp_leaf_visitor visitor = {trusts_rows ? make_rows : make_parameter, make_parameter};
    if (i >= l->state.count && sp_is_blank(l->first[i]))
      items[i] = l->call->inputs[i - l->state.count];
    else items[i] = sp_map_leaves(b, l->first[i], &visitor);
  }
  sp_begin_state(&l->state, items);
  return items + l->state.count;
}

static void lower_condition(sp_builder *b, const loop *l) {
  const sp_call *call = l->call;
  sp_item *arguments = begin_block(b, l), result = {0};
  sp_lower_function(call, sp_attr_func(call->node, "cond"), arguments, sp_input_count(call),
                    &result, 1);
  if (sp_require(b, result.value, "the loop's condition must yield a tensor"))
    sp_yield(b, sp_truth_of(b, result.value));
  for (int i = 0; i < l->state.count; i++) {
    const sp_variable_slot *slot = l->state.slots[i].slot;
    if (slot->written && slot != call->random_state)
      sp_fail(b, SP_UNIMPLEMENTED, "the loop's condition writes variable '%s'; do that in its body",
              slot->name);
  }
}

static void check_result(sp_builder *b, int index, const sp_item *argument, const sp_item *result) {
  if ((argument->variable || argument->host) && sp_same_handle(argument, result)) return;
  if (!sp_require_yieldable(b, result) || !sp_require_yieldable(b, argument)) return;
  if (argument->value && result->value &&
      !sp_same_type(&result->value->type, &argument->value->type))
    sp_fail(b, SP_INVALID_ARGUMENT,
            "loop variable %d changes from %s to %s, but on a TPU core its shape is fixed", index,
            sp_type_text(&argument->value->type).text, sp_type_text(&result->value->type).text);
}

static void lower_body(sp_builder *b, loop *l) {
  int count = sp_input_count(l->call);
  sp_item *arguments = begin_block(b, l), *results = l->next + l->state.count;
  sp_lower_function(l->call, sp_attr_func(l->call->node, "body"), arguments, count, results, count);
  sp_end_state(b, &l->state, l->next);
  for (int i = 0; i < count && !sp_failed(b); i++) check_result(b, i, &arguments[i], &results[i]);
  for (int i = 0; i < l->count; i++) {
    if (sp_is_blank(l->first[i])) l->next[i] = (sp_item){0};
    l->next[i] = sp_cover(b, l->next[i], l->first[i], (sp_covering){.keeps_reach = true});
  }
}

// Leaves the body without its results.
static void lower_blocks(sp_builder *b, loop *l) {
  l->blocks = SP_SCRATCH(b, sp_block, 2);
  if (!l->blocks) return;
  l->first_id = b->program->id_limit;
  sp_block *outer = sp_enter_block(b, &l->blocks[0]);
  lower_condition(b, l);
  sp_leave_block(b, outer);
  outer = sp_enter_block(b, &l->blocks[1]);
  lower_body(b, l);
  sp_leave_block(b, outer);
}

// Whether any of the first values had to change to hold its match in `models`.
static bool cover_first(sp_builder *b, loop *l, const sp_item *models) {
  bool changed = false;
  for (int i = 0; i < l->count; i++)
    if (l->first[i].compound || l->next == models)
      l->first[i] = sp_cover(b, l->first[i], models[i],
                             (sp_covering){.keeps_reach = true, .changed = &changed});
  return changed;
}

static bool trusted_rows_wrongly(sp_builder *b, const loop *l) {
  if (l->site->writes_repeats) return false;
  sp_leaf_visitor check = {check_rows, .context = &l->site->writes_repeats};
  for (int i = 0; i < l->count; i++)
    if (l->first[i].compound) sp_zip_leaves(b, l->first[i], l->next[i], &check);
  return l->site->writes_repeats;
}

static void join_ends(sp_builder *b, loop *l) {
  l->initial.count = 0;
  sp_block *outer = sp_enter_block(b, &l->blocks[1]);
  for (int i = 0; i < l->count; i++) {
    sp_map_leaves(b, l->first[i], &(sp_leaf_visitor){list_initial, .context = l});
    sp_yield_leaves(b, l->next[i]);
  }
  sp_leave_block(b, outer);
  sp_loop_parts parts = parts_of(l);
  if (!sp_failed(b)) l->trips = sp_count_trips(b, &parts, false);
}

// ---- Lists with no declared bound ----

static int64_t most_trips(sp_builder *b, loop *l) {
  sp_loop_parts parts = parts_of(l);
  if (!l->trips.exact) l->trips = sp_count_trips(b, &parts, true);
  sp_require(b, l->trips.most >= 0,
             "the loop adds to a list or stack that has no bound, and its number of trips is not "
             "known when the cluster is compiled; set maximum_iterations on tf.while_loop (with "
             "AutoGraph, tf.autograph.experimental.set_loop_options), or the list's "
             "max_num_elements");
  return l->trips.most;
}

// `next` with the reach that its lists have after the last trip, and rows for that.
static sp_item after_all_trips(sp_builder *b, loop *l, sp_item first, sp_item next) {
  if (sp_failed(b) || !next.compound) return next;
  sp_compound last = *next.compound;
  if (last.kind == SP_LIST) {
    int64_t start = first.compound->reach, growth = last.growable ? last.reach - start : 0;
    int64_t trips = growth > 0 ? most_trips(b, l) : 0;
    sp_require(b, trips <= 0 || growth <= (INT32_MAX - start) / trips,
               "a list would outgrow %d elements; set a lower maximum_iterations", INT32_MAX);
    if (sp_failed(b)) return next;
    last.reach = start + growth * trips;
    return sp_with_capacity(b, sp_make_compound(b, &last), last.reach);
  }
  sp_item *parts = SP_SCRATCH(b, sp_item, last.part_count);
  for (int i = 0; parts && i < last.part_count; i++)
    parts[i] = i < first.compound->part_count
                   ? after_all_trips(b, l, first.compound->parts[i], last.parts[i])
                   : last.parts[i];
  last.parts = parts;
  return sp_make_compound(b, &last);
}

// Whether the rows were too few. What it adds to the body is only a model, and unused.
static bool make_room(sp_builder *b, loop *l) {
  sp_block *outer = sp_enter_block(b, &l->blocks[1]);
  for (int i = 0; i < l->count; i++) l->next[i] = after_all_trips(b, l, l->first[i], l->next[i]);
  sp_leave_block(b, outer);
  return cover_first(b, l, l->next);
}

static void settle(sp_builder *b, loop *l) {
  sp_site *site = l->site;
  if (site->carried_count == l->count) cover_first(b, l, site->carried);
  sp_scope *scope = l->call->scope;
  int host_calls = scope->host.sites.count, bounds = scope->bounds.count;
  for (int pass = 1;; pass++) {
    scope->host.sites.count = host_calls;
    scope->bounds.count = bounds;
    lower_blocks(b, l);
    if (sp_failed(b)) return;
    if (!cover_first(b, l, l->next) && !trusted_rows_wrongly(b, l)) {
      join_ends(b, l);
      if (!make_room(b, l)) break;
    }
    sp_require(b, pass < MOST_PASSES,
               "the loop's lists and optionals have no fixed form after %d trips", MOST_PASSES);
  }
  site->carried = l->first;
  site->carried_count = l->count;
}

// ---- Results ----

typedef struct {
  const loop *loop;
  sp_value instr;
  int next;
  bool follows_length; // The leaf is the rows of a list of tensors, just after its length.
} result_reader;

static sp_value read_result(sp_builder *b, const sp_leaf_visitor *self, sp_value x, sp_value y) {
  (void)y;
  result_reader *reader = self->context;
  int index = reader->next++;
  sp_loop_parts parts = parts_of(reader->loop);
  if (x == parts.initial[index]) return x;
  sp_value repeats = reader->follows_length ? sp_repeat_pushed_row(b, &parts, index) : NULL;
  return repeats ? repeats : sp_result(b, reader->instr, index);
}

// A length that can be worked out stays known, so that the list can be stacked.
static sp_value read_length(sp_builder *b, const sp_leaf_visitor *self, sp_value x, sp_value y) {
  (void)x, (void)y;
  result_reader *reader = self->context;
  const loop *l = reader->loop;
  sp_loop_parts parts = parts_of(l);
  int64_t step;
  if (!sp_step_of(&parts, reader->next, &step) || (step && !l->trips.exact))
    return sp_result(b, reader->instr, reader->next++);
  return sp_add(b, l->initial.items[reader->next++],
                sp_int_scalar(b, SP_I32, step * l->trips.most));
}

// A TensorList, or a Stack's slot, whose leaves are a length and rows.
static bool is_one_plain_list(const sp_compound *x) {
  if (x && x->kind == SP_OPTIONAL && !x->length && x->part_count == 1) x = x->parts[0].compound;
  return x && x->kind == SP_LIST && x->length && x->parts[0].value;
}

static void emit_loop(sp_builder *b, loop *l) {
  result_reader reader = {l, sp_while(b, l->initial.items, l->initial.count, l->blocks)};
  for (int i = 0; i < l->count; i++) {
    reader.follows_length = is_one_plain_list(l->next[i].compound);
    l->next[i] =
        sp_map_leaves(b, l->next[i], &(sp_leaf_visitor){read_result, read_length, &reader});
  }
}

void sp_lower_while(sp_builder *b, sp_call *call) {
  loop l = {call, sp_site_of(call, NULL), sp_track_state(b, call)};
  l.count = l.state.count + sp_input_count(call);
  l.first = SP_SCRATCH(b, sp_item, l.count);
  l.next = SP_SCRATCH(b, sp_item, l.count);
  if (sp_failed(b)) return;
  sp_state_before(&l.state, l.first);
  for (int i = 0; i < sp_input_count(call); i++)
    if (is_carried(call, i)) l.first[l.state.count + i] = call->inputs[i];
  settle(b, &l);
  if (!sp_failed(b)) emit_loop(b, &l);
  sp_adopt_state(b, &l.state, l.next);
  for (int i = 0; i < sp_input_count(call) && !sp_failed(b); i++)
    call->outputs[i] = is_carried(call, i) ? l.next[l.state.count + i] : call->inputs[i];
}
