#include "ir/ir.h"

typedef struct {
  sp_program *copy;
  sp_instr **twins; // By id.
} copier;

static bool copy_block(const copier *c, sp_block *block);

// Replaces each of `values`, which is then a list of the copy's own, by its twin.
static bool use_twins(const copier *c, sp_instr ***values, int count) {
  *values = sp_arena_copy(&c->copy->arena, *values, (size_t)count, sizeof(sp_instr *));
  for (int i = 0; *values && i < count; i++) (*values)[i] = c->twins[(*values)[i]->id];
  return *values;
}

static bool use_twins_in_list(const copier *c, sp_instrs *list) {
  list->capacity = list->count;
  return use_twins(c, &list->items, list->count);
}

static bool copy_instrs(const copier *c, sp_instrs *list) {
  for (int i = 0; i < list->count; i++) {
    sp_instr *twin = sp_arena_copy(&c->copy->arena, list->items[i], 1, sizeof *twin);
    if (!twin || !use_twins(c, &twin->operands, twin->operand_count)) return false;
    c->twins[twin->id] = twin;
    if (!twin->block_count) continue;
    twin->blocks =
        sp_arena_copy(&c->copy->arena, twin->blocks, (size_t)twin->block_count, sizeof(sp_block));
    for (int j = 0; j < twin->block_count; j++)
      if (!twin->blocks || !copy_block(c, &twin->blocks[j])) return false;
  }
  return use_twins_in_list(c, list);
}

static bool copy_block(const copier *c, sp_block *block) {
  return copy_instrs(c, &block->parameters) && copy_instrs(c, &block->instrs) &&
         use_twins_in_list(c, &block->results);
}

sp_status *sp_program_copy(const sp_program *program, sp_program **out) {
  sp_arena scratch = {0};
  copier c = {NULL, SP_NEW(&scratch, sp_instr *, program->id_limit)};
  sp_status *status = c.twins ? sp_program_create(0, &c.copy) : sp_out_of_memory();
  if (!status) {
    *c.copy = *program;
    c.copy->arena = (sp_arena){0};
    if (!copy_block(&c, &c.copy->body)) status = sp_out_of_memory();
  }
  sp_arena_free(&scratch);
  if (status) sp_program_free(c.copy);
  else *out = c.copy;
  return status;
}
