// What can be said of taps only once the whole program is lowered.
#include "lower/taps.h"

// The search for one tap's sources visits at most this many values, which only a long list reaches.
enum { MOST_VISITED = 4096 };

typedef struct {
  sp_value value;
  bool is_carried;
} visit;

typedef struct {
  sp_builder *builder;
  sp_taps *taps;
  // By id, for the values that the lowering made.
  sp_value *owners; // Of a loop's parameter.
  int *seen_by;     // The position of the last tap whose search met it, plus one.
  visit *queue;
  int queued;
} linker;

static bool is_inexact(sp_value x) { return sp_dtype_in(x->type.dtype, SP_FLOATS | SP_COMPLEX); }

// ---- Loops and exits ----

static void tap_exits(const linker *l, sp_tap model, const sp_value *values, int count, int loop) {
  model.core = -1;
  for (model.index = 0; model.index < count; model.index++) {
    model.value = values[model.index];
    if (!sp_type_elements(&model.value->type)) continue;
    int position = sp_add_tap(l->builder, l->taps, &model);
    if (position >= 0) l->taps->all.items[position]->loop = loop;
  }
}

static void mark(sp_builder *b, sp_block *block, int index) {
  b->block = block;
  sp_call_host(b, index, true, NULL, 0, &SP_TYPE(SP_BOOL, 0));
}

static void link_block(const linker *l, sp_block *block, int loop);

static void link_loop(const linker *l, sp_block *around, sp_value control, int outer) {
  sp_builder *b = l->builder;
  int loop = l->taps->loops.count;
  sp_tapped_loop entry = {control->origin ? control->origin : "?", outer};
  if (!SP_PUSH(&b->program->arena, &l->taps->loops, entry)) sp_fail_with(b, sp_out_of_memory());
  mark(b, around, SP_LOOP_START_CALLS + loop);
  for (sp_block *block = control->blocks; block < control->blocks + 2; block++) {
    for (int i = 0; i < block->parameters.count; i++)
      l->owners[block->parameters.items[i]->id] = control;
    link_block(l, block, loop);
  }
  mark(b, &control->blocks[1], SP_LOOP_TRIP_CALLS + loop);
}

static void link_host_call(const linker *l, sp_value call, int loop) {
  if (call->attrs.index >= SP_TAP_CALLS)
    l->taps->all.items[call->attrs.index - SP_TAP_CALLS]->loop = loop;
  else
    tap_exits(l, (sp_tap){.kind = SP_TAP_SENT, .name = call->origin, .op = call->origin_op},
              call->operands, call->operand_count, loop);
}

static void link_block(const linker *l, sp_block *block, int loop) {
  sp_builder *b = l->builder;
  sp_instrs old = block->instrs;
  block->instrs = (sp_instrs){0};
  for (int i = 0; i < old.count && !sp_failed(b); i++) {
    sp_value instr = old.items[i];
    b->block = block;
    if (instr->op == SP_OP_HOST_CALL) link_host_call(l, instr, loop);
    if (instr->op == SP_OP_WHILE) link_loop(l, block, instr, loop);
    for (int j = 0; instr->op == SP_OP_CASE && j < instr->block_count; j++)
      link_block(l, &instr->blocks[j], loop);
    if (!SP_PUSH(&b->program->arena, &block->instrs, instr)) sp_fail_with(b, sp_out_of_memory());
  }
}

// ---- Sources ----

static void enqueue(linker *l, int position, sp_value x, bool is_carried) {
  if (!is_inexact(x) || l->seen_by[x->id] > position || l->queued == MOST_VISITED) return;
  l->seen_by[x->id] = position + 1;
  l->queue[l->queued++] = (visit){x, is_carried};
}

static void enqueue_yielded(linker *l, int position, sp_value control, int index) {
  bool is_loop = control->op == SP_OP_WHILE;
  if (is_loop) enqueue(l, position, control->operands[index], true);
  for (int i = is_loop; i < control->block_count; i++)
    enqueue(l, position, control->blocks[i].results.items[index], true);
}

static void look_behind(linker *l, int position, visit at) {
  sp_tap *tap = l->taps->all.items[position];
  sp_value x = at.value;
  tap->crosses_replicas |= sp_opcode_is(x->op, SP_IS_COLLECTIVE);
  if (x->op == SP_OP_HOST_CALL) tap->host_site = x->attrs.index;
  else if (x->op == SP_OP_RESULT) enqueue_yielded(l, position, x->operands[0], x->attrs.index);
  else if (l->owners[x->id]) enqueue_yielded(l, position, l->owners[x->id], x->attrs.index);
  else
    for (int i = 0; i < x->operand_count; i++) enqueue(l, position, x->operands[i], at.is_carried);
}

static void find_sources(linker *l, int position) {
  sp_tap *tap = l->taps->all.items[position];
  l->queued = 0;
  enqueue(l, position, tap->value, false);
  for (int i = 0; i < l->queued; i++) {
    sp_tap_source source = {sp_tap_of(l->taps, l->queue[i].value), l->queue[i].is_carried};
    // One of a node's outputs may be made from another, whose tap has yet to pass.
    bool is_ahead = source.tap > position && !source.is_carried;
    if (source.tap < 0 || source.tap == position || is_ahead) look_behind(l, position, l->queue[i]);
    else if (!SP_PUSH(&l->builder->program->arena, &tap->sources, source))
      sp_fail_with(l->builder, sp_out_of_memory());
  }
}

void sp_end_taps(const sp_call *root) {
  sp_builder *b = root->builder;
  if (!root->scope->taps || root->scope->taps->how.only_decisions) return;
  int ids = b->program->id_limit;
  linker l = {b, root->scope->taps, SP_SCRATCH(b, sp_value, ids), SP_SCRATCH(b, int, ids),
              SP_SCRATCH(b, visit, MOST_VISITED)};
  if (sp_failed(b)) return;
  sp_block *body = &b->program->body;
  link_block(&l, body, -1);
  b->block = NULL;
  if (l.taps->how.taps_exits)
    tap_exits(&l, (sp_tap){.kind = SP_TAP_RESULT}, body->results.items, body->results.count, -1);
  for (int i = 0; i < l.taps->all.count && !sp_failed(b); i++) find_sources(&l, i);
}
