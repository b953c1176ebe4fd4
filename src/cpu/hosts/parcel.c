#include "cpu/hosts/parcel.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/map.h"
#include "engine/transport.h"
#include "eval/eval.h"
#include "eval/movement.h"

// Hosts start their parcels in one order, so one tag serves them all.
static const uint64_t PIECES_TAG = UINT64_MAX;

// The values that make up a result: joined, or if the collective reduces, combined into the first.
typedef struct {
  char **items; // NULL for zeros.
  int count;
} pieces;

// A group with a member on this host.
typedef struct {
  const int32_t *members;
  // The members whose operands count: for a reduction in no fixed order, one from each host, which
  // holds what that host has combined.
  SP_VECTOR(int32_t) senders;
  SP_VECTOR(int) hosts; // Rising.
  SP_VECTOR(int) own;   // The positions of this host's members.
} group;

// Groups on the same hosts share a message.
typedef SP_VECTOR(const group *) bundle;

struct sp_parcel {
  sp_arena arena;
  const sp_passage *passage;
  const sp_itinerary *it;
  const sp_crossing *kind;
  const sp_collective *collective;
  size_t bytes, piece_bytes;
  char **operands;  // By lane.
  pieces **results; // By lane; lanes may share one.
  size_t *cursors;  // By host, for laying out messages.
  SP_VECTOR(pieces *) uncombined;
  SP_VECTOR(sp_request *) requests;
};

static char *new_buffer(sp_parcel *p, size_t bytes) {
  char *buffer = sp_buffer_alloc(bytes);
  return buffer && sp_arena_defer(&p->arena, sp_buffer_free, buffer) ? buffer : NULL;
}

static pieces *new_pieces(sp_parcel *p, int count) {
  pieces fresh = {SP_NEW(&p->arena, char *, count), count};
  pieces *out = fresh.items ? sp_arena_copy(&p->arena, &fresh, 1, sizeof fresh) : NULL;
  bool combines = count > 1 && sp_reduces(p->collective->op);
  return out && (!combines || SP_PUSH(&p->arena, &p->uncombined, out)) ? out : NULL;
}

static sp_request **new_request(sp_parcel *p) {
  return SP_PUSH(&p->arena, &p->requests, NULL) ? &p->requests.items[p->requests.count - 1] : NULL;
}

static void copy(const sp_parcel *p, void *to, const void *from, size_t bytes) {
  sp_copy_dense(&SP_TYPE(SP_U8, (int64_t)bytes), to, from, p->passage->pool);
}

static size_t elements_in(const sp_parcel *p, size_t bytes) {
  return bytes / sp_dtype_size(p->kind->dtype);
}

// In their order, with the evaluator's arithmetic.
static sp_status *combine(sp_parcel *p, pieces values, size_t bytes) {
  if (values.count == 1) return NULL;
  int32_t *order = SP_NEW(&p->arena, int32_t, values.count);
  void **results = SP_NEW(&p->arena, void *, values.count);
  if (!order || !results) return sp_out_of_memory();
  for (int i = 0; i < values.count; i++) {
    order[i] = i;
    results[i] = values.items[0];
  }
  sp_instr sum = {.op = SP_OP_ALL_REDUCE,
                  .type = SP_TYPE(p->kind->dtype, (int64_t)elements_in(p, bytes)),
                  .operands = (sp_instr *[]){&sum},
                  .attrs = {p->collective->function, .groups = {1, values.count, order}}};
  return sp_eval_collective(&sum, values.count, 0, (const void *const *)values.items, results,
                            p->passage->pool);
}

// ---- Groups ----

static int host_of(const sp_parcel *p, int replica) { return p->it->host_of[replica]; }

// NULL for a replica of another host.
static char *operand_of(const sp_parcel *p, int replica) {
  int lane = p->it->lane_of[replica];
  return lane < 0 ? NULL : p->operands[p->kind->is_reduced ? 0 : lane];
}

static pieces **result_of(const sp_parcel *p, int replica) {
  return &p->results[p->it->lane_of[replica]];
}

static bool reduces_within_hosts(const sp_parcel *p) {
  return sp_reduces(p->collective->op) && !p->it->settings.fixed_sum_order;
}

static int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static bool survey_group(sp_parcel *p, group *g) {
  size_t *seen = p->cursors;
  int size = p->collective->groups.size;
  for (int i = 0; i < size; i++) seen[host_of(p, g->members[i])] = false;
  for (int i = 0; i < size; i++) {
    int host = host_of(p, g->members[i]);
    bool sends = !seen[host] || !reduces_within_hosts(p);
    if ((sends && !SP_PUSH(&p->arena, &g->senders, g->members[i])) ||
        (!seen[host] && !SP_PUSH(&p->arena, &g->hosts, host)) ||
        (host == p->it->host && !SP_PUSH(&p->arena, &g->own, i)))
      return false;
    seen[host] = true;
  }
  qsort(g->hosts.items, (size_t)g->hosts.count, sizeof(int), by_value);
  return true;
}

// Into the operand of its first member here.
static sp_status *reduce_within_host(sp_parcel *p, const group *g) {
  if (!reduces_within_hosts(p) || p->kind->is_reduced) return NULL;
  pieces own = {SP_NEW(&p->arena, char *, g->own.count), g->own.count};
  if (!own.items) return sp_out_of_memory();
  for (int i = 0; i < own.count; i++) own.items[i] = operand_of(p, g->members[g->own.items[i]]);
  return combine(p, own, p->bytes);
}

static char *own_partial(const sp_parcel *p, const group *g) {
  return operand_of(p, g->members[g->own.items[0]]);
}

static void give_to_all(const sp_parcel *p, const group *g, pieces *result) {
  for (int i = 0; i < g->own.count; i++) *result_of(p, g->members[g->own.items[i]]) = result;
}

// ---- The transport's collectives ----

typedef struct {
  sp_combination combiner;
  sp_numeric number;
} arithmetic;

// Whether the transport may do the arithmetic. Its minimum and maximum could lose a NaN.
static bool find_arithmetic(const sp_parcel *p, arithmetic *out) {
  if (!reduces_within_hosts(p)) return false;
  switch (p->kind->dtype) {
  case SP_F32: out->number = SP_NUMERIC_F32; break;
  case SP_F64: out->number = SP_NUMERIC_F64; break;
  case SP_I32: out->number = SP_NUMERIC_I32; break;
  case SP_I64: out->number = SP_NUMERIC_I64; break;
  case SP_U32: out->number = SP_NUMERIC_U32; break;
  case SP_U64: out->number = SP_NUMERIC_U64; break;
  default: return false;
  }
  switch (p->collective->function) {
  case SP_FN_ADD: out->combiner = SP_COMBINE_ADD; return true;
  case SP_FN_MUL: out->combiner = SP_COMBINE_MULTIPLY; return true;
  case SP_FN_MIN: out->combiner = SP_COMBINE_MINIMUM; break;
  case SP_FN_MAX: out->combiner = SP_COMBINE_MAXIMUM; break;
  default: return false;
  }
  return p->kind->dtype != SP_F32 && p->kind->dtype != SP_F64;
}

static sp_status *all_reduce(sp_parcel *p, bundle b, sp_team *team, arithmetic how) {
  size_t bytes = (size_t)b.count * p->bytes;
  char *data = b.count == 1 ? own_partial(p, b.items[0]) : new_buffer(p, bytes);
  sp_request **request = new_request(p);
  if (!data || !request) return sp_out_of_memory();
  for (int i = 0; i < b.count; i++) {
    pieces *result = new_pieces(p, 1);
    if (!result) return sp_out_of_memory();
    result->items[0] = data + (size_t)i * p->bytes;
    copy(p, result->items[0], own_partial(p, b.items[i]), p->bytes);
    give_to_all(p, b.items[i], result);
  }
  sp_transport *transport = p->it->transport;
  return transport->all_reduce(transport, team, how.combiner, how.number, data, data,
                               elements_in(p, bytes), request);
}

// Room for a piece for each sender, or each member, of the groups, sorted by host. Leaves each
// host's cursor at its first, and sets *sizes to the hosts' bytes.
static char *lay_out_by_host(sp_parcel *p, bundle b, bool for_members, size_t **sizes) {
  const int *hosts = b.items[0]->hosts.items, host_count = b.items[0]->hosts.count;
  if (!(*sizes = SP_NEW(&p->arena, size_t, host_count))) return NULL;
  for (int i = 0; i < host_count; i++) p->cursors[hosts[i]] = 0;
  for (int i = 0; i < b.count; i++) {
    const group *g = b.items[i];
    for (int j = 0; j < (for_members ? p->collective->groups.size : g->senders.count); j++)
      p->cursors[host_of(p, for_members ? g->members[j] : g->senders.items[j])] += p->piece_bytes;
  }
  size_t total = 0;
  for (int i = 0; i < host_count; i++) {
    (*sizes)[i] = p->cursors[hosts[i]];
    p->cursors[hosts[i]] = total;
    total += (*sizes)[i];
  }
  return new_buffer(p, total);
}

static char *next_piece(const sp_parcel *p, char *data, int replica) {
  size_t *cursor = &p->cursors[host_of(p, replica)];
  *cursor += p->piece_bytes;
  return data + *cursor - p->piece_bytes;
}

// Without a team, the groups are within this host.
static sp_status *all_gather(sp_parcel *p, bundle b, sp_team *team) {
  size_t *sizes = NULL;
  char *data = team ? lay_out_by_host(p, b, false, &sizes) : NULL;
  sp_request **request = new_request(p);
  if ((team && !data) || !request) return sp_out_of_memory();
  for (int i = 0; i < b.count; i++) {
    const group *g = b.items[i];
    pieces *result = new_pieces(p, g->senders.count);
    if (!result) return sp_out_of_memory();
    for (int j = 0; j < g->senders.count; j++) {
      char *operand = operand_of(p, g->senders.items[j]);
      result->items[j] = team ? next_piece(p, data, g->senders.items[j]) : operand;
      if (operand) copy(p, result->items[j], operand, p->bytes);
    }
    give_to_all(p, g, result);
  }
  return team ? p->it->transport->all_gather(p->it->transport, team, data, sizes, request) : NULL;
}

static sp_status *reduce_scatter(sp_parcel *p, bundle b, sp_team *team, arithmetic how) {
  size_t *counts, own_count = 0;
  for (int i = 0; i < b.count; i++) own_count += (size_t)b.items[i]->own.count;
  char *input = lay_out_by_host(p, b, true, &counts);
  char *output = new_buffer(p, own_count * p->piece_bytes), *next = output;
  sp_request **request = new_request(p);
  if (!input || !output || !request) return sp_out_of_memory();
  for (int i = 0; i < b.count; i++) {
    const group *g = b.items[i];
    for (int j = 0; j < p->collective->groups.size; j++)
      copy(p, next_piece(p, input, g->members[j]), own_partial(p, g) + (size_t)j * p->piece_bytes,
           p->piece_bytes);
    for (int j = 0; j < g->own.count; j++, next += p->piece_bytes) {
      pieces *result = *result_of(p, g->members[g->own.items[j]]) = new_pieces(p, 1);
      if (!result) return sp_out_of_memory();
      result->items[0] = next;
    }
  }
  for (int i = 0; i < b.items[0]->hosts.count; i++) counts[i] = elements_in(p, counts[i]);
  sp_transport *transport = p->it->transport;
  return transport->reduce_scatter(transport, team, how.combiner, how.number, input, output, counts,
                                   request);
}

// ---- Pieces from host to host ----

// A piece that leaves has a `from`, and one that arrives a `to`.
typedef struct {
  int peer, position;
  char *from, **to;
} move;

typedef SP_VECTOR(move) moves;

static bool add_move(sp_parcel *p, moves *list, int sender, size_t part, int receiver, int place) {
  char *from = operand_of(p, sender);
  if (from) from += part * p->piece_bytes;
  bool arrives = host_of(p, receiver) == p->it->host;
  char **to = arrives ? &(*result_of(p, receiver))->items[place] : NULL;
  if (from && to) *to = from;
  return !from == !to || SP_PUSH(&p->arena, list,
                                 (move){host_of(p, to ? sender : receiver), list->count, from, to});
}

static bool add_scattered_parts(sp_parcel *p, const group *g, moves *list) {
  for (int i = 0; i < g->own.count; i++)
    if (!(*result_of(p, g->members[g->own.items[i]]) = new_pieces(p, g->senders.count)))
      return false;
  for (int i = 0; i < g->senders.count; i++) {
    bool is_own = host_of(p, g->senders.items[i]) == p->it->host;
    for (int j = 0; j < (is_own ? p->collective->groups.size : g->own.count); j++) {
      int part = is_own ? j : g->own.items[j];
      if (!add_move(p, list, g->senders.items[i], (size_t)part, g->members[part], i)) return false;
    }
  }
  return true;
}

static int by_direction_and_peer(const void *left, const void *right) {
  const move *a = left, *b = right;
  if (!a->to != !b->to) return a->to ? -1 : 1;
  return a->peer != b->peer ? a->peer - b->peer : a->position - b->position;
}

// The moves have one peer and one direction.
static sp_status *transfer(sp_parcel *p, const move *first, int count) {
  size_t bytes = (size_t)count * p->piece_bytes;
  char *data = count == 1 && first->from ? first->from : new_buffer(p, bytes);
  sp_request **request = new_request(p);
  if (!data || !request) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    char *piece = data + (size_t)i * p->piece_bytes;
    if (first[i].to) *first[i].to = piece;
    else copy(p, piece, first[i].from, p->piece_bytes);
  }
  sp_transport *transport = p->it->transport;
  sp_tag tag = {p->passage->epoch, PIECES_TAG};
  return first->to ? transport->receive(transport, first->peer, tag, data, bytes, request)
                   : transport->send(transport, first->peer, tag, data, bytes, request);
}

static sp_status *make_moves(sp_parcel *p, moves list) {
  if (list.count) qsort(list.items, (size_t)list.count, sizeof(move), by_direction_and_peer);
  for (int first = 0, end = 1; first < list.count; end++) {
    const move *a = &list.items[first], *b = &list.items[end];
    if (end < list.count && a->peer == b->peer && !a->to == !b->to) continue;
    SP_TRY(transfer(p, a, end - first));
    first = end;
  }
  return NULL;
}

static sp_status *permute(sp_parcel *p) {
  for (int lane = 0; lane < p->it->lane_count; lane++)
    if (!(p->results[lane] = new_pieces(p, 1))) return sp_out_of_memory();
  moves list = {0};
  const int32_t *pair = p->collective->groups.members;
  for (int i = 0; i < p->collective->groups.count; i++, pair += 2)
    if (!add_move(p, &list, pair[0], 0, pair[1], 0)) return sp_out_of_memory();
  return make_moves(p, list);
}

// ---- Starting ----

static sp_status *start_bundle(sp_parcel *p, bundle b, moves *list) {
  const group *first = b.items[0];
  arithmetic how = {0};
  bool has_arithmetic = first->hosts.count > 1 && find_arithmetic(p, &how);
  bool scatters = sp_scatters(p->collective->op);
  if (scatters && !has_arithmetic) {
    for (int i = 0; i < b.count; i++)
      if (!add_scattered_parts(p, b.items[i], list)) return sp_out_of_memory();
    return NULL;
  }
  sp_transport *transport = p->it->transport;
  sp_team *team = NULL;
  if (first->hosts.count > 1)
    SP_TRY(transport->team(transport, p->passage->epoch, first->hosts.items, first->hosts.count,
                           p->passage->cancel, &team));
  if (!has_arithmetic) return all_gather(p, b, team);
  return scatters ? reduce_scatter(p, b, team, how) : all_reduce(p, b, team, how);
}

typedef struct {
  SP_VECTOR(bundle *) list; // By their first groups, which is one order on every host.
  sp_map by_hosts;
} bundles;

static sp_status *add_group(sp_parcel *p, const int32_t *members, bundles *all) {
  group *g = sp_arena_copy(&p->arena, &(group){members}, 1, sizeof *g);
  if (!g || !survey_group(p, g)) return sp_out_of_memory();
  size_t key_size = (size_t)g->hosts.count * sizeof(int);
  bundle *b = sp_map_get(&all->by_hosts, g->hosts.items, key_size);
  if (!b && (!(b = SP_NEW(&p->arena, bundle, 1)) || !SP_PUSH(&p->arena, &all->list, b) ||
             !sp_map_put(&all->by_hosts, &p->arena, g->hosts.items, key_size, b)))
    return sp_out_of_memory();
  return SP_PUSH(&p->arena, b, g) ? reduce_within_host(p, g) : sp_out_of_memory();
}

sp_status *sp_parcel_start(sp_parcel *p, const bool *present) {
  if (!p->bytes) return NULL;
  if (p->collective->op == SP_OP_PERMUTE) return permute(p);
  sp_groups groups = p->collective->groups;
  bundles all = {0};
  for (const int32_t *members = groups.members; groups.count--; members += groups.size) {
    bool is_here = false;
    for (int i = 0; i < groups.size; i++) is_here |= host_of(p, members[i]) == p->it->host;
    if (is_here && present[members[0]]) SP_TRY(add_group(p, members, &all));
  }
  moves list = {0};
  for (int i = 0; i < all.list.count; i++) SP_TRY(start_bundle(p, *all.list.items[i], &list));
  return make_moves(p, list);
}

// ---- The rest of its life ----

static void release(void *parcel) {
  sp_arena_free(&((sp_parcel *)parcel)->arena);
  free(parcel);
}

sp_status *sp_parcel_create(const sp_passage *passage, sp_bucket bucket, sp_parcel **out) {
  sp_parcel *p = malloc(sizeof *p);
  if (!p) return sp_out_of_memory();
  const sp_collective *collective = bucket.first->collective;
  size_t parts = sp_scatters(collective->op) ? (size_t)collective->groups.size : 1;
  *p = (sp_parcel){{0},        passage,      passage->itinerary,  bucket.first,
                   collective, bucket.bytes, bucket.bytes / parts};
  p->operands = SP_NEW(&p->arena, char *, p->it->lane_count);
  p->results = SP_NEW(&p->arena, pieces *, p->it->lane_count);
  p->cursors = SP_NEW(&p->arena, size_t, p->it->host_count);
  if (!p->operands || !p->results || !p->cursors) {
    release(p);
    return sp_out_of_memory();
  }
  *out = p;
  return NULL;
}

void sp_parcel_free(sp_parcel *p) {
  if (!p) return;
  sp_transport *transport = p->it->transport;
  if (!transport || !p->requests.count) {
    release(p);
    return;
  }
  transport->abandon(transport, p->requests.items, (size_t)p->requests.count, release, p);
}

sp_status *sp_parcel_put(sp_parcel *p, int lane, size_t offset, const void *data, size_t bytes) {
  if (!bytes) return NULL;
  if (!p->operands[lane] && !(p->operands[lane] = new_buffer(p, p->bytes)))
    return sp_out_of_memory();
  copy(p, p->operands[lane] + offset, data, bytes);
  return NULL;
}

sp_status *sp_parcel_await(sp_parcel *p) {
  sp_transport *transport = p->it->transport;
  if (transport && p->requests.count)
    SP_TRY(transport->wait(transport, p->requests.items, (size_t)p->requests.count,
                           p->passage->cancel));
  p->requests.count = 0;
  return NULL;
}

sp_status *sp_parcel_unpack(sp_parcel *p) {
  for (int i = 0; i < p->uncombined.count; i++)
    SP_TRY(combine(p, *p->uncombined.items[i], p->piece_bytes));
  return NULL;
}

void sp_parcel_take(const sp_parcel *p, int lane, size_t offset, void *data, size_t bytes) {
  if (!bytes) return;
  const pieces *result = p->results[lane];
  size_t count = sp_joins(p->collective->op) ? (size_t)result->count : 1, each = bytes / count;
  for (size_t i = 0; i < count; i++) {
    if (result->items[i]) copy(p, (char *)data + i * each, result->items[i] + offset, each);
    else memset(data, 0, bytes);
  }
}
