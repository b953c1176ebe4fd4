// Walks the whole-tensor program and writes the per-core one in its place.
#include "ir/trips.h"
#include "spmd/partitioner.h"

enum { MOST_PARTICIPANTS = 1 << 16 };

static const sp_spread whole;

// ---- Instructions ----

static sp_value tile_collective(sp_partitioner *p, sp_job *job) {
  return sp_copy_collective(p, &job->local);
}

static sp_value tile_replica_id(sp_partitioner *p, sp_job *job) {
  (void)job;
  if (p->replicas == 1) return sp_int_scalar(p->b, SP_I32, 0);
  return sp_div(p->b, sp_replica_id(p->b), sp_int_scalar(p->b, SP_I32, p->mesh.cores));
}

static sp_value tile_host_call(sp_partitioner *p, sp_job *job) {
  // An empty result is a token, which keeps its call alive and in order.
  if (!sp_type_elements(&job->local.type)) return sp_emit_local(p, job);
  job->out.held.pending = p->mesh.all;
  return sp_contribute_once(p, p->mesh.all, sp_emit_local(p, job), job->out.combine);
}

static sp_tile_rule *rule_for(sp_opcode op) {
  switch (op) {
  case SP_OP_SLICE: return sp_tile_slice;
  case SP_OP_PAD: return sp_tile_pad;
  case SP_OP_REVERSE: return sp_tile_reverse;
  case SP_OP_CONCAT: return sp_tile_concat;
  case SP_OP_REDUCE:
  case SP_OP_DOT: return sp_tile_sum;
  case SP_OP_ARGREDUCE: return sp_tile_argreduce;
  case SP_OP_SCAN: return sp_tile_scan;
  case SP_OP_PHILOX: return sp_tile_philox;
  case SP_OP_GATHER: return sp_tile_gather;
  case SP_OP_SCATTER: return sp_tile_scatter;
  case SP_OP_CONV:
  case SP_OP_CONV_FILTER_GRAD:
  case SP_OP_POOL: return sp_tile_window;
  case SP_OP_CONV_INPUT_GRAD:
  case SP_OP_POOL_GRAD: return sp_tile_window_grad;
  case SP_OP_REPLICA_ID: return tile_replica_id;
  case SP_OP_HOST_CALL: return tile_host_call;
  default: return sp_opcode_is(op, SP_IS_COLLECTIVE) ? tile_collective : sp_emit_local;
  }
}

// The operand as a partial sum that nothing else needs, or NULL.
static const sp_tiled *partial_sum(const sp_partitioner *p, const sp_instr *operand) {
  const sp_versions *versions = &p->versions[operand->id];
  if (p->uses[operand->id] != 1 || !versions->forms.count ||
      versions->place.block != p->place.block)
    return NULL;
  const sp_tiled *form = &versions->forms.items[0];
  return form->held.pending && form->combine == SP_FN_ADD ? form : NULL;
}

// Partial sums are added before they are combined, which saves a collective.
static bool add_partial_sums(sp_partitioner *p, const sp_instr *old, sp_tiled *sum) {
  sp_function function = old->attrs.function;
  if (old->op != SP_OP_APPLY || (function != SP_FN_ADD && function != SP_FN_SUB)) return false;
  const sp_tiled *x = partial_sum(p, old->operands[0]), *y = partial_sum(p, old->operands[1]);
  if (!x || !y || x->held.pending != y->held.pending ||
      !sp_same_spread(&x->held.spread, &y->held.spread))
    return false;
  *sum = *x;
  sum->tile = sp_binary(p->b, function, x->tile, y->tile);
  return true;
}

static sp_value fetch_with_zero_padding(sp_partitioner *p, const sp_instr *old,
                                        const sp_tiles *tiles) {
  sp_spread spread = tiles ? sp_spread_of(&p->mesh, tiles, &old->type) : whole;
  sp_tiled x = sp_fetch(p, old, &spread);
  return sp_mask_padding(p, &x, ~0U, sp_sum_of(old->type.dtype));
}

static sp_tiled partition_value(sp_partitioner *p, const sp_instr *old) {
  sp_tiled y = {NULL, old->type, {p->slots[old->id]->spread}};
  sp_tiles tiles = sp_tiles_of(old);
  sp_job job;
  switch (old->op) {
  case SP_OP_SHARD: return sp_fetch(p, old->operands[0], &y.held.spread);
  case SP_OP_ENTER_MANUAL: y.tile = fetch_with_zero_padding(p, old->operands[0], &tiles); return y;
  case SP_OP_LEAVE_MANUAL: y.tile = sp_fetch(p, old->operands[0], &whole).tile; return y;
  case SP_OP_RESULT:
    y.tile = sp_result(p->b, p->versions[old->operands[0]->id].control, old->attrs.index);
    return y;
  default:
    if (add_partial_sums(p, old, &y) || !sp_prepare_job(p, old, &job)) return y;
    job.out.tile = rule_for(old->op)(p, &job);
    return job.out;
  }
}

// ---- Blocks ----

static void speak_for(sp_builder *b, const sp_instr *old) {
  b->origin = old->origin;
  b->origin_op = old->origin_op;
}

static void partition_block(sp_partitioner *p, const sp_block *old);

// Whether every replica is sure to run its blocks equally often.
static bool is_counted_loop(sp_builder *b, const sp_instr *control) {
  if (control->op != SP_OP_WHILE) return false;
  sp_loop_parts loop = sp_parts_of_loop(control);
  return sp_count_trips(b, &loop, false).exact;
}

static sp_value partition_control(sp_partitioner *p, const sp_instr *old) {
  sp_builder *b = p->b;
  bool is_loop = old->op == SP_OP_WHILE;
  const sp_slot *yields = p->slots[old->id];
  sp_instr control = *old;
  control.operands = SP_MESH_NEW(&p->mesh, sp_value, old->operand_count);
  control.blocks = SP_SCRATCH(b, sp_block, old->block_count);
  for (int i = 0; i < old->operand_count && !sp_failed(b); i++)
    control.operands[i] = sp_fetch(p, old->operands[i], is_loop ? &yields[i].spread : &whole).tile;

  sp_place outer = p->place;
  bool optional = outer.optional || (p->replicas > 1 && !is_counted_loop(b, old));
  for (int i = 0; i < old->block_count && !sp_failed(b); i++) {
    const sp_instrs *results = &old->blocks[i].results;
    sp_go_to(p, (sp_place){&control.blocks[i], outer.in_loop || is_loop, optional});
    partition_block(p, &old->blocks[i]);
    speak_for(b, old);
    for (int j = 0; j < results->count; j++)
      sp_yield(b, sp_fetch(p, results->items[j], is_loop && !i ? &whole : &yields[j].spread).tile);
  }
  sp_go_to(p, outer);
  return sp_emit(b, &control);
}

static void partition_block(sp_partitioner *p, const sp_block *old) {
  for (int i = 0; i < old->parameters.count; i++) {
    const sp_instr *parameter = old->parameters.items[i];
    const sp_spread *spread = &p->slots[parameter->id]->spread;
    sp_type tile = sp_local_type(&parameter->type, spread);
    speak_for(p->b, parameter);
    p->versions[parameter->id].place = p->place;
    sp_define(p, parameter, &(sp_tiled){sp_parameter(p->b, &tile), parameter->type, {*spread}});
  }
  for (int i = 0; i < old->instrs.count && !sp_failed(p->b); i++) {
    const sp_instr *instr = old->instrs.items[i];
    speak_for(p->b, instr);
    p->versions[instr->id].place = p->place;
    if (instr->block_count) {
      p->versions[instr->id].control = partition_control(p, instr);
    } else if (!sp_is_remade(instr)) {
      sp_tiled value = partition_value(p, instr);
      sp_define(p, instr, &value);
    }
  }
}

static void partition_body(sp_partitioner *p, const sp_partitioning *how) {
  sp_program *program = p->b->program;
  sp_block old = program->body;
  program->body = (sp_block){0};
  program->replica_count *= how->cores;
  partition_block(p, &old);
  if (sp_failed(p->b) && p->b->origin)
    p->b->status = sp_annotate(p->b->status, "partitioning node '%s'", p->b->origin);
  for (int i = 0; i < old.results.count; i++) {
    const sp_instr *result = old.results.items[i];
    speak_for(p->b, result);
    sp_yield(p->b, fetch_with_zero_padding(p, result, how->results ? &how->results[i] : NULL));
  }
}

sp_status *sp_partition(sp_program *program, const sp_partitioning *how,
                        sp_partition_report *report) {
  if (how->cores < 1 || how->cores > MOST_PARTICIPANTS / program->replica_count)
    return sp_error(SP_INVALID_ARGUMENT, "%d replicas of %d cores are not from 1 to %d cores",
                    program->replica_count, how->cores, MOST_PARTICIPANTS);
  if (report) *report = (sp_partition_report){0};
  sp_builder b = {program};
  sp_partitioner p = {&b, .replicas = program->replica_count, .report = report,
                      .least_bytes = how->least_bytes};
  sp_mesh_init(&p.mesh, &b, how->cores);
  p.versions = SP_MESH_NEW(&p.mesh, sp_versions, program->id_limit);
  p.uses = sp_count_uses(program, &p.mesh.arena);
  if (!p.uses) sp_fail_with(&b, sp_out_of_memory());
  p.members = SP_MESH_NEW(&p.mesh, int32_t, 2 * p.replicas * how->cores);
  if (!sp_failed(&b)) p.slots = sp_propagate(&p.mesh, program, how);
  if (!sp_failed(&b)) partition_body(&p, how);
  sp_arena_free(&p.mesh.arena);
  return b.status;
}
