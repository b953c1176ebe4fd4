#include "runtime/pod/launch/program_wire.h"

#include <limits.h>
#include <string.h>

#include "graph/cluster.h"
#include "ir/verify.h"

// ---- Writing ----

static void put_ids(sp_packet *packet, sp_instr *const *instrs, int count) {
  sp_put_int(packet, count);
  for (int i = 0; i < count; i++) sp_put_int(packet, instrs[i]->id);
}

static void put_name(sp_packet *packet, const char *name) {
  sp_put_blob(packet, sp_bytes_of(name ? name : ""));
}

// All hosts run one build, so attributes go as they lie in memory, less the zeros at their end.
static void put_attributes(sp_packet *packet, sp_attributes attrs) {
  sp_groups groups = attrs.groups;
  attrs.groups.members = NULL;
  sp_bytes bytes = {(const char *)&attrs, sizeof attrs};
  while (bytes.size && !bytes.data[bytes.size - 1]) bytes.size--;
  sp_put_blob(packet, bytes);
  size_t count = groups.members ? (size_t)groups.count * (size_t)groups.size : 0;
  sp_put_blob(packet, (sp_bytes){(const char *)groups.members, count * sizeof(int32_t)});
}

static void put_instrs(sp_packet *packet, const sp_instrs *list) {
  sp_put_int(packet, list->count);
  for (int i = 0; i < list->count; i++) sp_put_instr(packet, list->items[i]);
}

static void put_block(sp_packet *packet, const sp_block *block) {
  put_instrs(packet, &block->parameters);
  put_instrs(packet, &block->instrs);
  put_ids(packet, block->results.items, block->results.count);
}

void sp_put_instr(sp_packet *packet, const sp_instr *instr) {
  sp_put_int(packet, instr->op);
  sp_put_int(packet, instr->id);
  sp_put_int(packet, instr->stage);
  put_ids(packet, instr->operands, instr->operand_count);
  put_name(packet, instr->origin);
  put_name(packet, instr->origin_op);
  put_attributes(packet, instr->attrs);
  sp_put_tensor(packet, instr->value, SP_PASS_CHEAPLY);
  sp_put_int(packet, instr->block_count);
  if (!instr->block_count) sp_put_type(packet, &instr->type);
  for (int i = 0; i < instr->block_count; i++) put_block(packet, &instr->blocks[i]);
}

void sp_put_program(sp_packet *packet, const sp_program *program) {
  sp_put_int(packet, program->replica_count);
  sp_put_int(packet, program->id_limit);
  put_block(packet, &program->body);
  size_t steady_count = program->steady_parameters ? (size_t)program->body.parameters.count : 0;
  sp_put_blob(packet, (sp_bytes){(const char *)program->steady_parameters, steady_count});
}

// ---- Reading ----

static sp_status *require(const sp_program_reader *r, bool holds) {
  r->packet->is_malformed |= !holds;
  return sp_packet_check(r->packet);
}

static int take_id(const sp_program_reader *r) {
  return (int)sp_take_int(r->packet, 0, r->program->id_limit - 1);
}

static sp_status *take_ids(const sp_program_reader *r, sp_instr ***instrs, int *count) {
  *count = sp_take_count(r->packet);
  *instrs = SP_NEW(&r->program->arena, sp_instr *, *count);
  if (!*instrs) return sp_out_of_memory();
  for (int i = 0; i < *count; i++) SP_TRY(require(r, ((*instrs)[i] = r->by_id[take_id(r)])));
  return NULL;
}

// A terminated copy in the program, or NULL if it is empty.
static sp_status *take_copy(const sp_program_reader *r, const char **out, size_t *size) {
  sp_bytes bytes = sp_take_blob(r->packet);
  char *copy = bytes.size ? sp_arena_alloc(&r->program->arena, bytes.size + 1, 1) : NULL;
  if (copy) memcpy(copy, bytes.data, bytes.size);
  *out = copy;
  if (size) *size = bytes.size;
  return copy || !bytes.size ? NULL : sp_out_of_memory();
}

static sp_status *take_attributes(const sp_program_reader *r, sp_attributes *attrs) {
  sp_bytes bytes = sp_take_blob(r->packet);
  SP_TRY(require(r, bytes.size <= sizeof *attrs));
  memcpy(attrs, bytes.data, bytes.size);
  const char *members;
  size_t size;
  SP_TRY(take_copy(r, &members, &size));
  sp_groups *groups = &attrs->groups;
  groups->members = (const void *)members;
  return require(r,
                 !size || size == (size_t)groups->count * (size_t)groups->size * sizeof(int32_t));
}

static sp_status *take_block(const sp_program_reader *r, int depth, sp_block *block);

static sp_status *take_instr(const sp_program_reader *r, int depth, sp_instr **out) {
  sp_arena *arena = &r->program->arena;
  sp_instr *instr = *out = SP_NEW(arena, sp_instr, 1);
  if (!instr) return sp_out_of_memory();
  instr->op = (sp_opcode)sp_take_int(r->packet, 0, SP_OPCODE_COUNT - 1);
  instr->id = take_id(r);
  instr->stage = (sp_stage)sp_take_int(r->packet, SP_STAGE_CONSTANT, SP_STAGE_RUNNING);
  SP_TRY(take_ids(r, &instr->operands, &instr->operand_count));
  SP_TRY(take_copy(r, &instr->origin, NULL));
  SP_TRY(take_copy(r, &instr->origin_op, NULL));
  SP_TRY(take_attributes(r, &instr->attrs));
  instr->value = sp_tensor_retain(sp_take_tensor(r->packet, instr->op != SP_OP_CONSTANT));
  if (instr->value && !sp_arena_hold_tensor(arena, instr->value)) return sp_out_of_memory();
  instr->block_count = sp_take_count(r->packet);
  if (!instr->block_count) instr->type = sp_take_type(r->packet);
  else if (!(instr->blocks = SP_NEW(arena, sp_block, instr->block_count)))
    return sp_out_of_memory();
  for (int i = 0; i < instr->block_count; i++) SP_TRY(take_block(r, depth + 1, &instr->blocks[i]));
  r->by_id[instr->id] = instr;
  return sp_packet_check(r->packet);
}

static sp_status *take_instrs(const sp_program_reader *r, int depth, sp_instrs *list) {
  list->count = list->capacity = sp_take_count(r->packet);
  list->items = SP_NEW(&r->program->arena, sp_instr *, list->count);
  if (!list->items) return sp_out_of_memory();
  for (int i = 0; i < list->count; i++) SP_TRY(take_instr(r, depth, &list->items[i]));
  return NULL;
}

static sp_status *take_block(const sp_program_reader *r, int depth, sp_block *block) {
  SP_TRY(require(r, depth <= SP_MAX_BLOCK_DEPTH));
  SP_TRY(take_instrs(r, depth, &block->parameters));
  SP_TRY(take_instrs(r, depth, &block->instrs));
  SP_TRY(take_ids(r, &block->results.items, &block->results.count));
  block->results.capacity = block->results.count;
  return NULL;
}

sp_status *sp_take_program(sp_program_reader *r) {
  SP_TRY(sp_program_create((int)sp_take_int(r->packet, 1, SP_MAX_CORES), &r->program));
  sp_program *program = r->program;
  program->id_limit = (int)sp_take_int(r->packet, 0, INT_MAX - 1);
  // A malformed id reads as 0, even in a program that has no instructions.
  r->by_id = SP_NEW(&program->arena, sp_instr *, program->id_limit + 1);
  if (!r->by_id) return sp_out_of_memory();
  SP_TRY(take_block(r, 0, &program->body));
  const char *steady;
  size_t count;
  SP_TRY(take_copy(r, &steady, &count));
  SP_TRY(require(r, !count || count == (size_t)program->body.parameters.count));
  program->steady_parameters = (const bool *)steady;
  return sp_verify(program);
}

sp_status *sp_take_instr(sp_program_reader *r, const sp_instr **out) {
  sp_instr *instr;
  SP_TRY(take_instr(r, 0, &instr));
  *out = instr;
  return sp_verify_instr(instr, r->program->replica_count);
}
