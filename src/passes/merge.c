#include "base/map.h"
#include "ir/trips.h"
#include "passes/passes.h"

// Larger constants are equal only if they are one tensor.
enum { MOST_COMPARED_BYTES = 256 };

typedef struct scope {
  const struct scope *outer;
  sp_map by_hash;
} scope;

typedef struct {
  sp_arena scratch;
  sp_instr **replacements; // By id.
} merger;

static uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) hash = mix(hash, ((const uint8_t *)bytes)[i]);
  return hash;
}

static bool is_compared_by_content(const sp_instr *constant) {
  return sp_dtype_in(constant->type.dtype, SP_PLAIN) &&
         sp_type_bytes(&constant->type) <= MOST_COMPARED_BYTES;
}

static uint64_t hash_of(const sp_instr *instr) {
  const sp_attributes *attrs = &instr->attrs;
  uint64_t hash = mix(mix(instr->op, instr->type.dtype), attrs->function);
  hash = mix(mix(mix(hash, attrs->axes), (uint64_t)attrs->axis), (uint64_t)attrs->index);
  for (int i = 0; i < instr->operand_count; i++) hash = mix(hash, (uint64_t)instr->operands[i]->id);
  for (int axis = 0; axis < instr->type.rank; axis++) {
    hash = mix(hash, (uint64_t)instr->type.dims[axis]);
    if (instr->op == SP_OP_SLICE) hash = mix(hash, (uint64_t)attrs->lattice.start[axis]);
    if (instr->op == SP_OP_BROADCAST) hash = mix(hash, (uint64_t)attrs->map[axis]);
  }
  if (instr->op != SP_OP_CONSTANT) return hash;
  return is_compared_by_content(instr)
             ? mix_bytes(hash, instr->value->data, sp_type_bytes(&instr->type))
             : mix(hash, (uintptr_t)instr->value);
}

static bool computes_the_same(const sp_instr *a, const sp_instr *b) {
  if (!sp_same_attributes(a, b) || !sp_same_type(&a->type, &b->type) ||
      a->operand_count != b->operand_count)
    return false;
  for (int i = 0; i < a->operand_count; i++)
    if (a->operands[i] != b->operands[i]) return false;
  return a->op != SP_OP_CONSTANT || sp_tensor_equal(a->value, b->value);
}

// Two different values with one hash only cost a missed merge.
static sp_status *find_twin(merger *m, scope *inner, sp_instr *instr) {
  uint64_t hash = hash_of(instr);
  for (const scope *s = inner; s; s = s->outer) {
    sp_instr *earlier = sp_map_get(&s->by_hash, &hash, sizeof hash);
    if (earlier && computes_the_same(earlier, instr)) {
      m->replacements[instr->id] = earlier;
      return NULL;
    }
  }
  void *key = sp_arena_copy(&m->scratch, &hash, 1, sizeof hash);
  bool added = key && sp_map_put(&inner->by_hash, &m->scratch, key, sizeof hash, instr);
  return added ? NULL : sp_out_of_memory();
}

static void substitute(const merger *m, sp_instr **values, int count) {
  for (int i = 0; i < count; i++)
    if (m->replacements[values[i]->id]) values[i] = m->replacements[values[i]->id];
}

static void replace_invariants(merger *m, const sp_instr *loop) {
  const sp_block *condition = &loop->blocks[0], *body = &loop->blocks[1];
  for (int i = 0; i < loop->operand_count; i++) {
    if (body->results.items[i] != body->parameters.items[i]) continue;
    m->replacements[body->parameters.items[i]->id] = loop->operands[i];
    m->replacements[condition->parameters.items[i]->id] = loop->operands[i];
  }
}

// Counters with the same start and step are one. Every list that a loop fills brings its own.
static sp_status *replace_twin_counters(merger *m, const sp_instr *loop) {
  sp_loop_parts parts = sp_parts_of_loop(loop);
  sp_map counters = {0};
  for (int i = 0; i < loop->operand_count; i++) {
    int64_t key[2] = {loop->operands[i]->id};
    if (!sp_step_of(&parts, i, &key[1]) || !key[1]) continue;
    const sp_instr *first = sp_map_get(&counters, key, sizeof key);
    for (int j = 0; first && j < loop->block_count; j++) {
      sp_instr **parameters = loop->blocks[j].parameters.items;
      m->replacements[parameters[i]->id] = parameters[first->attrs.index];
    }
    if (first) continue;
    void *kept = sp_arena_copy(&m->scratch, key, 1, sizeof key);
    if (!kept ||
        !sp_map_put(&counters, &m->scratch, kept, sizeof key, parts.body->parameters.items[i]))
      return sp_out_of_memory();
  }
  return NULL;
}

// What a `result` is known to equal without running its loop, or NULL.
static sp_instr *unchanged_result(const sp_instr *result) {
  const sp_instr *control = result->operands[0];
  int index = result->attrs.index;
  bool unchanged =
      control->op == SP_OP_WHILE && sp_yields_of(control)->items[index] == control->operands[index];
  return unchanged ? control->operands[index] : NULL;
}

static sp_status *merge_block(merger *m, sp_block *block, const scope *outer) {
  scope inner = {outer};
  int kept = 0;
  for (int i = 0; i < block->instrs.count; i++) {
    sp_instr *instr = block->instrs.items[i];
    substitute(m, instr->operands, instr->operand_count);
    if (instr->op == SP_OP_WHILE) {
      replace_invariants(m, instr);
      SP_TRY(replace_twin_counters(m, instr));
    }
    for (int j = 0; j < instr->block_count; j++) SP_TRY(merge_block(m, &instr->blocks[j], &inner));

    if (instr->op == SP_OP_RESULT) m->replacements[instr->id] = unchanged_result(instr);
    bool repeatable = !instr->block_count && instr->op != SP_OP_HOST_CALL &&
                      !sp_opcode_is(instr->op, SP_IS_COLLECTIVE);
    if (repeatable && !m->replacements[instr->id]) SP_TRY(find_twin(m, &inner, instr));
    if (!m->replacements[instr->id]) block->instrs.items[kept++] = instr;
  }
  block->instrs.count = kept;
  substitute(m, block->results.items, block->results.count);
  return NULL;
}

sp_status *sp_merge_equal_values(sp_program *program) {
  merger m = {0};
  m.replacements = SP_NEW(&m.scratch, sp_instr *, program->id_limit);
  sp_status *status = m.replacements ? merge_block(&m, &program->body, NULL) : sp_out_of_memory();
  sp_arena_free(&m.scratch);
  return status;
}
