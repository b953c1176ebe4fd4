#include "cpu/rendezvous.h"

#include <string.h>

#include "eval/eval.h"

typedef struct {
  sp_gang *gangs;
  int count;
  sp_host_link *link;
  sp_pool *pool;
  // By replica.
  const sp_cpu_step **waiting; // NULL if it has ended, or has been looked at in this round.
  const void **operands;
  void **results;
  int32_t *everyone;
} meeting;

static sp_status *advance(void *gangs, int64_t replica) {
  return sp_gang_advance((sp_gang *)gangs + replica);
}

static const char *origin_of(const sp_instr *instr) { return instr->origin ? instr->origin : "?"; }

// Replicas with different batch sizes run different programs, lowered from the same nodes.
static bool is_at(const meeting *m, int replica, const sp_instr *collective, const sp_gang *first) {
  const sp_instr *other = m->waiting[replica] ? m->waiting[replica]->instr : NULL;
  if (!other || m->gangs[replica].executable == first->executable) return other == collective;
  return sp_same_attributes(other, collective) &&
         !strcmp(origin_of(other), origin_of(collective)) &&
         sp_same_type(&other->operands[0]->type, &collective->operands[0]->type);
}

static sp_status *meet(meeting *m, const sp_gang *first, const sp_instr *collective, int group,
                       const int32_t *members, int size, bool *progress) {
  int present = 0;
  for (int i = 0; i < size; i++) {
    int replica = members[i];
    if (!is_at(m, replica, collective, first)) continue;
    const sp_place *places = m->waiting[replica]->places;
    m->operands[replica] = sp_gang_address(&m->gangs[replica], &places[0], 0);
    m->results[replica] = sp_gang_address(&m->gangs[replica], &places[1], 0);
    m->waiting[replica] = NULL;
    present++;
  }
  if (present < size) return NULL;
  for (int i = 0; i < size; i++) m->gangs[members[i]].next_step++;
  *progress = true;
  return sp_eval_collective(collective, m->count, group, m->operands, m->results, m->pool);
}

static sp_status *carry_out_collectives(meeting *m, bool *progress) {
  for (int replica = 0; replica < m->count; replica++) {
    if (!m->waiting[replica]) continue;
    const sp_instr *collective = m->waiting[replica]->instr;
    sp_groups groups = collective->attrs.groups;
    if (collective->op == SP_OP_PERMUTE) groups = (sp_groups){1, m->count, m->everyone};
    for (int group = 0; group < groups.count; group++)
      SP_TRY(meet(m, &m->gangs[replica], collective, group,
                  &groups.members[(ptrdiff_t)group * groups.size], groups.size, progress));
  }
  return NULL;
}

static sp_status *make_host_calls(meeting *m, bool *progress) {
  for (int replica = 0; replica < m->count; replica++) {
    if (!m->waiting[replica] || m->waiting[replica]->kind != SP_STEP_HOST_CALL) continue;
    bool is_port = sp_is_port(m->waiting[replica]->instr);
    m->waiting[replica] = NULL;
    if (is_port) {
      SP_TRY(sp_link_serve(m->link, replica, progress));
      continue;
    }
    *progress = true;
    SP_TRY(sp_gang_call_host(&m->gangs[replica]));
  }
  return NULL;
}

static sp_status *describe_mismatch(const meeting *m, int stuck) {
  const sp_instr *collective = sp_gang_waiting_at(&m->gangs[stuck])->instr;
  for (int replica = 0; replica < m->count; replica++)
    m->waiting[replica] = sp_gang_waiting_at(&m->gangs[replica]);
  int absent = 0;
  while (absent < m->count - 1 && is_at(m, absent, collective, &m->gangs[stuck])) absent++;
  const sp_instr *other = m->waiting[absent] ? m->waiting[absent]->instr : NULL;
  return sp_error(
      SP_FAILED_PRECONDITION,
      "replica %d waits at the %s of node '%s' with %s, but replica %d %s%s%s%s; every "
      "member of a group must reach the same collectives in the same order",
      sp_gang_replica(&m->gangs[stuck], 0), sp_instr_name(collective), origin_of(collective),
      sp_type_text(&collective->operands[0]->type).text, sp_gang_replica(&m->gangs[absent], 0),
      other ? "waits at node '" : "has finished", other ? origin_of(other) : "",
      other && other->operand_count ? "' with "
      : other                       ? "'"
                                    : "",
      other && other->operand_count ? sp_type_text(&other->operands[0]->type).text : "");
}

static sp_status *run_rounds(meeting *m) {
  for (;;) {
    SP_TRY(sp_parallel_try(m->pool, m->count, advance, m->gangs));
    int first_waiting = -1;
    for (int replica = m->count - 1; replica >= 0; replica--) {
      m->waiting[replica] = sp_gang_waiting_at(&m->gangs[replica]);
      if (m->waiting[replica] && (first_waiting < 0 || !sp_is_port(m->waiting[replica]->instr)))
        first_waiting = replica;
    }
    bool progress = false;
    SP_TRY(make_host_calls(m, &progress));
    SP_TRY(carry_out_collectives(m, &progress));
    if (!progress && m->link) SP_TRY(sp_link_await(m->link, &progress));
    if (!progress) return first_waiting < 0 ? NULL : describe_mismatch(m, first_waiting);
  }
}

sp_status *sp_run_separate_gangs(sp_gang *gangs, int count, sp_host_link *link, sp_pool *pool) {
  sp_arena scratch = {0};
  meeting m = {gangs,
               count,
               link,
               pool,
               SP_NEW(&scratch, const sp_cpu_step *, count),
               SP_NEW(&scratch, const void *, count),
               SP_NEW(&scratch, void *, count),
               SP_NEW(&scratch, int32_t, count)};
  sp_status *status = sp_out_of_memory();
  if (m.waiting && m.operands && m.results && m.everyone) {
    for (int replica = 0; replica < count; replica++) m.everyone[replica] = replica;
    status = run_rounds(&m);
  }
  sp_arena_free(&scratch);
  return status;
}
