// Rewriting collectives and their groups for the replicas of one host.
#include "cpu/hosts/itinerary.h"
#include "engine/transport.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

typedef struct {
  sp_itinerary *itinerary;
  bool in_lockstep;
  sp_groups all_lanes;
  const sp_collective **written; // By id.
} sharer;

static int member_count(sp_groups groups) { return groups.count * groups.size; }

static const sp_collective *note_collective(sp_builder *b, const sp_instr *instr) {
  sp_collective *out = SP_SCRATCH(b, sp_collective, 1);
  if (!out) return NULL;
  const sp_attributes *attrs = &instr->attrs;
  const sp_type *x = &instr->operands[0]->type;
  int64_t words[] = {
      instr->op,          attrs->function, attrs->axis, attrs->concat_axis,
      attrs->groups.size, x->dtype,        x->rank,     instr->origin ? -1 : instr->id};
  uint64_t hash = 0;
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) hash = sp_mix(hash, (uint64_t)words[i]);
  for (int i = 0; i < x->rank; i++) hash = sp_mix(hash, (uint64_t)x->dims[i]);
  for (int i = 0; i < member_count(attrs->groups); i++)
    hash = sp_mix(hash, (uint64_t)attrs->groups.members[i]);
  for (const char *c = instr->origin; c && *c; c++) hash = sp_mix(hash, (uint8_t)*c);
  *out = (sp_collective){instr->op,     attrs->function,  attrs->groups, *x,
                         instr->origin, instr->origin_op, hash};
  return out;
}

// ---- Groups ----

// With a fixed order every collective crosses, so that the program is the same for any spread.
static bool crosses(const sp_itinerary *it, sp_groups groups) {
  for (int i = 0; i < member_count(groups); i++)
    if (it->host_of[groups.members[i]] != it->host_of[groups.members[i - i % groups.size]])
      return true;
  return it->settings.fixed_sum_order;
}

static bool has_all_lanes_in_one_group(const sp_itinerary *it, sp_groups groups) {
  int group = -1;
  for (int i = 0; i < member_count(groups); i++) {
    if (it->lane_of[groups.members[i]] < 0) continue;
    if (group >= 0 && group != i / groups.size) return false;
    group = i / groups.size;
  }
  return true;
}

// Each group is on one host.
static void keep_own_groups(sp_builder *b, const sp_itinerary *it, sp_groups *groups) {
  int32_t *lanes = SP_SCRATCH(b, int32_t, 2 * it->lane_count);
  int count = 0;
  for (int i = 0; lanes && i < member_count(*groups); i++)
    if (it->lane_of[groups->members[i]] >= 0) lanes[count++] = it->lane_of[groups->members[i]];
  *groups = (sp_groups){count ? count / groups->size : 0, groups->size, lanes};
}

// ---- Crossings ----

// Sees x as [outer, inner, rest], and swaps the first two axes.
static sp_value swap_leading(sp_builder *b, sp_value x, int64_t outer, int64_t inner) {
  int64_t elements = sp_type_elements(&x->type);
  if (!elements || outer == 1 || inner == 1) return x;
  x = sp_reshape(b, x, &SP_TYPE(x->type.dtype, outer, inner, elements / outer / inner));
  return sp_transpose(b, x, (int[]){1, 0, 2});
}

static sp_value prepare_operand(sp_builder *b, const sp_instr *instr) {
  sp_value x = instr->operands[0];
  bool is_half = x->type.dtype == SP_F16 || x->type.dtype == SP_BF16;
  if (sp_reduces(instr->op) && instr->attrs.function == SP_FN_ADD && is_half)
    x = sp_convert(b, x, SP_F32);
  return x;
}

static sp_value finish_result(sp_builder *b, const sp_instr *instr, sp_value y) {
  const sp_attributes *attrs = &instr->attrs;
  if (sp_joins(instr->op)) {
    int axis = instr->op == SP_OP_ALL_GATHER ? attrs->axis : attrs->concat_axis;
    y = swap_leading(b, y, attrs->groups.size, sp_type_span(&instr->type, 0, axis));
    y = sp_reshape(b, y, &instr->type);
  }
  return y->type.dtype == instr->type.dtype ? y : sp_convert(b, y, instr->type.dtype);
}

sp_instr *sp_create_port(sp_program *program, sp_itinerary *itinerary, sp_host_port port,
                         sp_instr *operand, const sp_type *type) {
  sp_instr model = {.op = SP_OP_HOST_CALL,
                    .type = type ? *type : SP_TYPE(SP_U8, 0),
                    .operand_count = operand != NULL,
                    .operands = &operand,
                    .stage = SP_STAGE_RUNNING,
                    .attrs = {.index = ~itinerary->ports.count, .has_effect = true}};
  return SP_PUSH(&program->arena, &itinerary->ports, port) ? sp_instr_create(program, &model)
                                                           : NULL;
}

static sp_value add_port(sp_builder *b, const sharer *s, sp_host_port port, sp_value operand,
                         const sp_type *type) {
  sp_value instr = sp_create_port(b->program, s->itinerary, port, operand, type);
  if (!instr || !SP_PUSH(&b->program->arena, &b->block->instrs, instr))
    return sp_fail_with(b, sp_out_of_memory());
  instr->origin = b->origin;
  instr->origin_op = b->origin_op;
  return instr;
}

static sp_value cross(sp_builder *b, const sharer *s, const sp_instr *instr,
                      const sp_collective *collective) {
  sp_crossing *crossing = SP_SCRATCH(b, sp_crossing, 1);
  if (!crossing) return NULL;
  const sp_attributes *attrs = &instr->attrs;
  bool is_one_group = instr->op != SP_OP_PERMUTE && s->in_lockstep &&
                      has_all_lanes_in_one_group(s->itinerary, attrs->groups);
  bool is_reduced = is_one_group && sp_reduces(instr->op);
  sp_value x = prepare_operand(b, instr);
  if (is_reduced) x = sp_all_reduce(b, attrs->function, x, s->all_lanes);
  if (sp_scatters(instr->op))
    x = swap_leading(b, x, sp_type_span(&x->type, 0, attrs->axis), attrs->groups.size);
  *crossing = (sp_crossing){collective, x->type.dtype, sp_type_bytes(&x->type), is_reduced};

  sp_type result = instr->type;
  result.dtype = x->type.dtype;
  add_port(b, s, (sp_host_port){SP_PORT_PUT, .crossing = crossing}, x, NULL);
  sp_value y = add_port(b, s, (sp_host_port){SP_PORT_TAKE, .crossing = crossing}, NULL, &result);
  if (sp_failed(b)) return NULL;
  if (is_one_group && !sp_scatters(instr->op)) y->attrs.groups = s->all_lanes;
  return finish_result(b, instr, y);
}

static sp_value share_collective(sp_builder *b, sp_instr *instr, void *context) {
  const sharer *s = context;
  if (!sp_opcode_is(instr->op, SP_IS_COLLECTIVE)) return NULL;
  const sp_collective *collective = note_collective(b, instr);
  if (!collective) return NULL;
  b->origin_op = instr->origin_op;
  if (crosses(s->itinerary, instr->attrs.groups)) return cross(b, s, instr, collective);
  s->written[instr->id] = collective;
  keep_own_groups(b, s->itinerary, &instr->attrs.groups);
  return NULL;
}

// ---- The program ----

static sp_status *place_replicas(sp_itinerary *it, const sp_host_map *spread, sp_arena *arena) {
  int32_t *host_of = SP_NEW(arena, int32_t, it->replica_count);
  bool *has_replicas = SP_NEW(arena, bool, it->host_count);
  it->host_of = host_of;
  it->lane_of = SP_NEW(arena, int32_t, it->replica_count);
  it->replica_of = SP_NEW(arena, int32_t, it->replica_count);
  if (!host_of || !has_replicas || !it->lane_of || !it->replica_of) return sp_out_of_memory();
  for (int replica = 0; replica < it->replica_count; replica++) {
    int host = host_of[replica] = spread ? spread->hosts[replica] : 0;
    if (host < 0 || host >= it->host_count)
      return sp_error(SP_INTERNAL, "replica %d is on host %d of %d", replica, host, it->host_count);
    has_replicas[host] = true;
    it->lane_of[replica] = host == it->host ? it->lane_count : -1;
    if (host == it->host) it->replica_of[it->lane_count++] = replica;
  }
  for (int host = 0; host < it->host_count; host++)
    if (has_replicas[host] && !SP_PUSH(arena, &it->hosts, host)) return sp_out_of_memory();
  return it->lane_count ? NULL : sp_error(SP_INTERNAL, "host %d has no replica", it->host);
}

static sp_status *share(sp_program *program, sp_itinerary *it, const bool **shared_parameters,
                        sp_arena *scratch) {
  int ids = program->id_limit;
  bool *varying = SP_NEW(scratch, bool, ids);
  int32_t *lanes = SP_NEW(&program->arena, int32_t, it->lane_count);
  sharer s = {it, false, {1, it->lane_count, lanes}, SP_NEW(scratch, const sp_collective *, ids)};
  if (!varying || !lanes || !s.written) return sp_out_of_memory();
  for (int lane = 0; lane < it->lane_count; lane++) lanes[lane] = lane;
  // Kernels split their sums by shape, so merged lanes would make the bits depend on the spread.
  s.in_lockstep = it->lane_count > 1 && *shared_parameters && !it->settings.fixed_sum_order &&
                  sp_optimises(it->settings, SP_OPT_LOCKSTEP) &&
                  !sp_find_varying(program, *shared_parameters, varying);
  if (!s.in_lockstep) *shared_parameters = NULL;
  program->replica_count = it->lane_count;
  SP_TRY(sp_rewrite_program(program, share_collective, &s));
  return sp_form_legs(program, s.written, ids, it);
}

sp_status *sp_take_share(sp_program *program, const sp_host_map *spread, sp_settings settings,
                         const bool **shared_parameters, const sp_itinerary **out) {
  sp_itinerary *it = SP_NEW(&program->arena, sp_itinerary, 1);
  if (!it) return sp_out_of_memory();
  sp_transport *transport = spread ? spread->transport : NULL;
  *it = (sp_itinerary){transport, settings, transport ? transport->host : 0,
                       transport ? transport->host_count : 1, program->replica_count};
  SP_TRY(place_replicas(it, spread, &program->arena));
  *out = it;
  sp_arena scratch = {0};
  sp_status *status = share(program, it, shared_parameters, &scratch);
  sp_arena_free(&scratch);
  return status;
}
