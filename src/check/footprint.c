// Instructions run in their order, and a value is freed after its last reader. As in XLA's fusions,
// a view is never stored, nor is an elementwise value that has one reader.
#include "check/footprint.h"

#include "base/numbers.h"

// A tile is 128 lanes by 8 rows of 32 bits. A short axis gets a tile of fewer rows.
enum { LANES = 128, ROWS = 8, WORD = 4 };

static int64_t padded_rows(int64_t rows, int64_t element_size) {
  int64_t packing = sp_max_i64(1, WORD / element_size), tile = packing;
  while (tile < rows && tile < ROWS * packing) tile *= 2;
  return sp_round_up(rows, tile);
}

int64_t sp_padded_bytes(const sp_type *type) {
  if (!sp_dtype_in(type->dtype, SP_PLAIN)) return 0;
  int64_t size = (int64_t)sp_dtype_size(type->dtype), elements = sp_type_elements(type);
  if (type->rank < 2 || !elements) return sp_round_up(elements * size, (int64_t)LANES * WORD);
  int64_t least = INT64_MAX;
  for (int minor = 0; minor < type->rank; minor++) {
    for (int next = 0; next < type->rank; next++) {
      int64_t lanes = type->dims[minor], rows = type->dims[next];
      if (next != minor)
        least = sp_min_i64(least, elements / lanes / rows * sp_round_up(lanes, LANES) *
                                      padded_rows(rows, size));
    }
  }
  return least * size;
}

typedef struct {
  int readers;
  int time, last_use; // Instructions are numbered through all blocks, each after its own blocks.
  int depth;
  bool is_update;
} lifetime;

typedef struct {
  lifetime *of;   // By id.
  int64_t *freed; // By time.
  int now;
  int ends[SP_MAX_BLOCK_DEPTH + 1]; // By depth: the time of the instruction that is open there.
  sp_footprint *out;
} timeline;

static void number(timeline *t, const sp_block *block, int depth) {
  for (int i = 0; i < block->parameters.count; i++)
    t->of[block->parameters.items[i]->id].depth = depth;
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) number(t, &instr->blocks[j], depth + 1);
    for (int j = 0; j < instr->operand_count; j++) t->of[instr->operands[j]->id].readers++;
    t->of[instr->id].time = t->of[instr->id].last_use = ++t->now;
    t->of[instr->id].depth = depth;
  }
  for (int i = 0; i < block->results.count; i++) t->of[block->results.items[i]->id].readers += 2;
}

static bool is_fused(const timeline *t, const sp_instr *instr) {
  if (instr->op == SP_OP_RESHAPE || instr->op == SP_OP_IOTA || sp_opcode_is(instr->op, SP_IS_VIEW))
    return true;
  bool is_cheap = sp_opcode_is(instr->op, SP_IS_ELEMENTWISE) || instr->op == SP_OP_PHILOX ||
                  instr->op == SP_OP_PAD || instr->op == SP_OP_BITCAST;
  return is_cheap && t->of[instr->id].readers == 1;
}

// A value from outside a loop or branch lasts until that ends.
static void use(timeline *t, const sp_instr *value, int time, int depth) {
  lifetime *life = &t->of[value->id];
  if (life->depth < depth) time = (int)sp_max_i64(time, t->ends[life->depth]);
  if (time > life->last_use) life->last_use = time;
}

static void find_last_uses(timeline *t, const sp_block *block, int depth, int end) {
  for (int i = 0; i < block->results.count; i++) use(t, block->results.items[i], end, depth);
  for (int i = block->instrs.count; i--;) {
    const sp_instr *instr = block->instrs.items[i];
    const lifetime *life = &t->of[instr->id];
    int time = is_fused(t, instr) && !life->is_update ? life->last_use : life->time;
    for (int j = 0; j < instr->operand_count; j++) use(t, instr->operands[j], time, depth);
    t->ends[depth] = life->time;
    for (int j = 0; j < instr->block_count; j++)
      find_last_uses(t, &instr->blocks[j], depth + 1, life->time);
  }
}

// A variable is updated in place, also through a loop.
static void mark_update(timeline *t, const sp_instr *value) {
  bool is_known = t->of[value->id].is_update;
  t->of[value->id].is_update = true;
  if (is_known || value->op != SP_OP_RESULT) return;
  const sp_instr *control = value->operands[0];
  for (int i = control->op == SP_OP_WHILE; i < control->block_count; i++)
    mark_update(t, control->blocks[i].results.items[value->attrs.index]);
}

static void follow(timeline *t, const sp_block *block, int64_t *live) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    const lifetime *life = &t->of[instr->id];
    for (int j = 0; j < instr->block_count; j++) follow(t, &instr->blocks[j], live);
    int64_t bytes = is_fused(t, instr) || life->is_update ? 0 : sp_padded_bytes(&instr->type);
    if (bytes && (!t->out->largest || bytes > sp_padded_bytes(&t->out->largest->type)))
      t->out->largest = instr;
    *live = sp_saturating_add(*live, bytes);
    t->freed[life->last_use] = sp_saturating_add(t->freed[life->last_use], bytes);
    t->out->peak = sp_max_i64(t->out->peak, *live);
    *live -= t->freed[life->time];
  }
}

sp_status *sp_measure_footprint(sp_program *program, int first_update, sp_footprint *out) {
  *out = (sp_footprint){0};
  const sp_block *body = &program->body;
  timeline t = {SP_NEW(&program->arena, lifetime, program->id_limit),
                SP_NEW(&program->arena, int64_t, program->id_limit + 2), .out = out};
  if (!t.of || !t.freed) return sp_out_of_memory();
  for (int i = 0; i < body->parameters.count; i++) {
    const sp_instr *parameter = body->parameters.items[i];
    int64_t bytes = sp_padded_bytes(&parameter->type);
    out->arguments = sp_saturating_add(out->arguments, bytes);
    if (!out->largest || bytes > sp_padded_bytes(&out->largest->type)) out->largest = parameter;
  }
  number(&t, body, 0);
  for (int i = first_update; i < body->results.count; i++) mark_update(&t, body->results.items[i]);
  find_last_uses(&t, body, 0, t.now + 1);
  follow(&t, body, &(int64_t){0});
  return NULL;
}
