#include "split/outline.h"

#include <string.h>

// XLA would parse, hash and fold a larger constant for each program, and keep a copy in each.
enum { MOST_CONSTANT_BYTES = 4096 };

struct sp_twin {
  sp_instr *instr;
  int segment; // In which it is, from 1 on.
};

typedef struct {
  sp_outliner *shared;
  sp_outline *out;
  bool knows_replica, failed;
} copier;

static bool is_filled(const sp_tensor *tensor) {
  size_t size = sp_dtype_size(tensor->type.dtype);
  return !memcmp(tensor->data, (const char *)tensor->data + size,
                 sp_type_bytes(&tensor->type) - size);
}

static bool comes_from_host(const copier *c, const sp_instr *x) {
  if (x->op == SP_OP_REPLICA_ID) return !c->knows_replica;
  return x->op == SP_OP_CONSTANT && sp_type_bytes(&x->type) > MOST_CONSTANT_BYTES &&
         !is_filled(x->value);
}

static void push(copier *c, sp_instrs *list, sp_instr *x) {
  c->failed |= !x || !SP_PUSH(&c->out->program->arena, list, x);
}

static sp_instr *add_twin(copier *c, const sp_instr *x, const sp_instr *model, sp_instrs *list) {
  sp_instr *twin = c->failed ? NULL : sp_instr_create(c->out->program, model);
  push(c, list, twin);
  c->shared->twins[x->id] = (struct sp_twin){twin, c->shared->segment_count};
  return twin;
}

static sp_instr *add_parameter(copier *c, const sp_instr *x, sp_block *block) {
  sp_instr model = {SP_OP_PARAMETER, .type = x->type, .stage = SP_STAGE_RUNNING,
                    .attrs.index = block->parameters.count};
  return add_twin(c, x, &model, &block->parameters);
}

static sp_instr *copy_instr(copier *c, const sp_instr *x, sp_block *block);

// What is not in the segment yet goes into its body, where every later instruction can see it.
static sp_instr *twin_of(copier *c, sp_instr *x) {
  const struct sp_twin *twin = &c->shared->twins[x->id];
  if (twin->segment == c->shared->segment_count) return twin->instr;
  sp_block *body = &c->out->program->body;
  if (sp_is_made_anywhere(x) ? !comes_from_host(c, x) : sp_is_copied(c->shared->places, x))
    return copy_instr(c, x, body);
  c->failed |= !SP_PUSH(c->shared->scratch, &c->out->taken, x);
  return add_parameter(c, x, body);
}

static void copy_block(copier *c, const sp_block *from, sp_block *to) {
  for (int i = 0; i < from->parameters.count; i++) add_parameter(c, from->parameters.items[i], to);
  for (int i = 0; i < from->instrs.count; i++)
    if (!comes_from_host(c, from->instrs.items[i])) copy_instr(c, from->instrs.items[i], to);
  for (int i = 0; i < from->results.count; i++)
    push(c, &to->results, twin_of(c, from->results.items[i]));
}

static sp_instr *copy_instr(copier *c, const sp_instr *x, sp_block *block) {
  sp_instr model = *x;
  model.operands = SP_NEW(c->shared->scratch, sp_instr *, x->operand_count);
  model.blocks = SP_NEW(&c->out->program->arena, sp_block, x->block_count);
  c->failed |= !model.operands || !model.blocks;
  if (c->failed) return NULL;
  if (x->op != SP_OP_CONSTANT) {
    model.value = NULL;
    model.stage = SP_STAGE_RUNNING;
  }
  for (int i = 0; i < x->operand_count; i++) model.operands[i] = twin_of(c, x->operands[i]);
  for (int i = 0; i < x->block_count; i++) copy_block(c, &x->blocks[i], &model.blocks[i]);
  return add_twin(c, x, &model, &block->instrs);
}

sp_status *sp_outline_segment(sp_outliner *outliner, const sp_program *original,
                              const sp_instrs *instrs, bool is_joint, sp_outline *out) {
  if (!outliner->twins)
    outliner->twins = SP_NEW(outliner->scratch, struct sp_twin, original->id_limit);
  if (!outliner->twins) return sp_out_of_memory();
  outliner->segment_count++;
  *out = (sp_outline){0};
  SP_TRY(sp_program_create(is_joint ? original->replica_count : 1, &out->program));
  copier c = {outliner, out, out->program->replica_count == original->replica_count};
  sp_block *body = &out->program->body;
  for (int i = 0; i < instrs->count; i++) {
    sp_instr *x = instrs->items[i], *twin = copy_instr(&c, x, body);
    if (!sp_is_exported(&outliner->places[x->id])) continue;
    push(&c, &body->results, twin);
    c.failed |= !SP_PUSH(outliner->scratch, &out->given, x);
  }
  if (!c.failed) return NULL;
  sp_program_free(out->program);
  return sp_out_of_memory();
}

// ---- Comparing. Equal segments are copied in the same order, so their ids agree. ----

static bool same_ids(sp_instr *const *a, sp_instr *const *b, int count) {
  for (int i = 0; i < count; i++)
    if (a[i]->id != b[i]->id) return false;
  return true;
}

static bool same_blocks(const sp_block *a, const sp_block *b);

static bool same_instrs(const sp_instrs *a, const sp_instrs *b) {
  if (a->count != b->count || !same_ids(a->items, b->items, a->count)) return false;
  for (int i = 0; i < a->count; i++) {
    const sp_instr *x = a->items[i], *y = b->items[i];
    if (!sp_same_attributes(x, y) || !sp_same_type(&x->type, &y->type) ||
        x->operand_count != y->operand_count || x->block_count != y->block_count ||
        !same_ids(x->operands, y->operands, x->operand_count) ||
        (x->op == SP_OP_CONSTANT && !sp_tensor_equal(x->value, y->value)))
      return false;
    for (int j = 0; j < x->block_count; j++)
      if (!same_blocks(&x->blocks[j], &y->blocks[j])) return false;
  }
  return true;
}

static bool same_blocks(const sp_block *a, const sp_block *b) {
  return same_instrs(&a->parameters, &b->parameters) && same_instrs(&a->instrs, &b->instrs) &&
         a->results.count == b->results.count &&
         same_ids(a->results.items, b->results.items, a->results.count);
}

bool sp_same_outlines(const sp_program *a, const sp_program *b) {
  return a->replica_count == b->replica_count && a->id_limit == b->id_limit &&
         same_blocks(&a->body, &b->body);
}
