#include "cpu/hosts/roll.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/transport.h"

enum { AT_LEG = 1, AT_LAST_LEG = 2, FINISHED = 4, IN_LOCKSTEP = 8 };

// What a replica says. It has no padding.
typedef struct {
  uint64_t collectives_hash, order_hash;
  uint32_t collective_count, visits, flags, unused;
} answer;

struct sp_roll {
  sp_arena arena;
  const sp_passage *passage;
  const sp_itinerary *it;
  sp_team *team;
  sp_request *request;
  int calls;
  answer *answers, *earlier; // Host after host, so that each host's are together.
  int *place_of, *replica_at;
  size_t *sizes; // Of each host's part of a gather.
  // By lane.
  const sp_leg **legs;
  bool *unseated; // It is at a leg that has not been considered for a party.
  // By replica.
  int *leaders;
  bool *present;
};

static const answer *answer_of(const sp_roll *r, int replica) {
  return &r->answers[r->place_of[replica]];
}

static bool stand_together(const answer *a, const answer *b) {
  return a->collectives_hash == b->collectives_hash &&
         (a->flags & (AT_LEG | FINISHED)) == (b->flags & (AT_LEG | FINISHED));
}

static sp_status *start_gather(sp_roll *r, void *data, const size_t *sizes) {
  sp_transport *transport = r->it->transport;
  if (r->it->hosts.count == 1) return NULL;
  if (!r->team)
    SP_TRY(transport->team(transport, r->passage->epoch, r->it->hosts.items, r->it->hosts.count,
                           r->passage->cancel, &r->team));
  return transport->all_gather(transport, r->team, data, sizes, &r->request);
}

static sp_status *finish_gather(sp_roll *r) {
  sp_transport *transport = r->it->transport;
  return r->request ? transport->wait(transport, &r->request, 1, r->passage->cancel) : NULL;
}

// ---- Naming a mismatch ----

typedef struct {
  uint64_t hash;
  char text[568];
} description;

static void describe_leg(const sp_leg *leg, description *out) {
  for (int i = 0; leg && i < leg->collectives.count; i++) {
    const sp_collective *c = leg->collectives.items[i];
    out[i].hash = c->hash;
    (void)snprintf(out[i].text, sizeof out[i].text, "waits at the %s of node '%.200s' with %s",
                   sp_opcode_name(c->op), c->origin ? c->origin : "?",
                   sp_type_text(&c->operand).text);
  }
}

// Only a replica's host knows its leg, so each of the two tells the others.
static sp_status *share_descriptions(sp_roll *r, const int pair[2], description *lists[2]) {
  const sp_itinerary *it = r->it;
  size_t counts[] = {answer_of(r, pair[0])->collective_count,
                     answer_of(r, pair[1])->collective_count};
  description *all = SP_NEW(&r->arena, description, counts[0] + counts[1]);
  size_t *sizes = SP_NEW(&r->arena, size_t, it->hosts.count);
  if (!all || !sizes) return sp_out_of_memory();
  bool swaps = it->host_of[pair[0]] > it->host_of[pair[1]];
  lists[swaps] = all;
  lists[!swaps] = all + counts[swaps];
  for (int i = 0; i < 2; i++) {
    for (int j = 0; j < it->hosts.count; j++)
      if (it->hosts.items[j] == it->host_of[pair[i]]) sizes[j] += counts[i] * sizeof *all;
    if (it->lane_of[pair[i]] >= 0) describe_leg(r->legs[it->lane_of[pair[i]]], lists[i]);
  }
  SP_TRY(start_gather(r, all, sizes));
  return finish_gather(r);
}

static const char *text_at(const answer *a, const description *list, uint32_t index) {
  if (index < a->collective_count) return list[index].text;
  if (a->flags & FINISHED) return "has finished";
  if (a->flags & AT_LAST_LEG) return "has no collective left";
  return a->flags & AT_LEG ? "goes on to a loop or a branch"
                           : "waits for a replica of its own host";
}

static sp_status *describe_mismatch(sp_roll *r) {
  int last = r->it->replica_count - 1, pair[2] = {0, 0};
  while (pair[0] < last && !(answer_of(r, pair[0])->flags & AT_LEG)) pair[0]++;
  const answer *a = answer_of(r, pair[0]);
  while (pair[1] < last && stand_together(a, answer_of(r, pair[1]))) pair[1]++;
  const answer *b = answer_of(r, pair[1]);
  description *lists[2];
  SP_TRY(share_descriptions(r, pair, lists));
  uint32_t i = 0;
  while (i < a->collective_count && i < b->collective_count && lists[0][i].hash == lists[1][i].hash)
    i++;
  return sp_error(SP_FAILED_PRECONDITION,
                  "replica %d on host %d %s, but replica %d on host %d %s; every member of a group "
                  "must reach the same collectives in the same order, with the same shapes",
                  pair[0], r->it->host_of[pair[0]], text_at(a, lists[0], i), pair[1],
                  r->it->host_of[pair[1]], text_at(b, lists[1], i));
}

// ---- Calls ----

static answer answer_for(const sp_standing *lane, bool in_lockstep) {
  const sp_leg *leg = lane->leg;
  if (!leg) return (answer){.visits = lane->visits, .flags = lane->has_finished ? FINISHED : 0};
  return (answer){leg->collectives_hash, leg->order_hash, (uint32_t)leg->collectives.count,
                  lane->visits,
                  AT_LEG | (leg->is_last ? AT_LAST_LEG : 0) | (in_lockstep ? IN_LOCKSTEP : 0)};
}

sp_status *sp_roll_answer(sp_roll *r, const sp_standing *lanes, bool in_lockstep) {
  answer *spare = r->earlier;
  r->earlier = r->answers;
  r->answers = spare;
  r->calls++;
  for (int lane = 0; lane < r->it->lane_count; lane++) {
    r->legs[lane] = lanes[lane].leg;
    r->unseated[lane] = lanes[lane].leg;
    r->answers[r->place_of[r->it->replica_of[lane]]] = answer_for(&lanes[lane], in_lockstep);
  }
  return start_gather(r, r->answers, r->sizes);
}

sp_status *sp_roll_hear(sp_roll *r) {
  SP_TRY(finish_gather(r));
  size_t bytes = (size_t)r->it->replica_count * sizeof(answer);
  return r->calls > 1 && !memcmp(r->answers, r->earlier, bytes) ? describe_mismatch(r) : NULL;
}

bool sp_roll_is_last(const sp_roll *r) {
  for (int i = 0; i < r->it->replica_count; i++)
    if (!(r->answers[i].flags & (FINISHED | AT_LAST_LEG)) ||
        !stand_together(r->answers, &r->answers[i]))
      return false;
  return true;
}

// ---- Parties ----

static int leader_of(const sp_roll *r, int replica) {
  int *leaders = r->leaders;
  while (leaders[replica] != replica) replica = leaders[replica] = leaders[leaders[replica]];
  return replica;
}

static void tie(const sp_roll *r, int a, int b) { r->leaders[leader_of(r, a)] = leader_of(r, b); }

// Ties the replicas that can go through the leg only together.
static void tie_partners(const sp_roll *r, const sp_leg *leg) {
  const sp_itinerary *it = r->it;
  for (int replica = 0; replica < it->replica_count; replica++) r->leaders[replica] = replica;
  for (int place = 1; place < it->replica_count; place++) {
    int replica = r->replica_at[place], before = r->replica_at[place - 1];
    if (r->answers[place].flags & IN_LOCKSTEP && it->host_of[replica] == it->host_of[before])
      tie(r, replica, before);
  }
  for (int i = 0; i < leg->collectives.count; i++) {
    const sp_collective *c = leg->collectives.items[i];
    bool involves_all = c->op == SP_OP_PERMUTE;
    for (int j = 1; j < it->replica_count; j++)
      if (involves_all) tie(r, j, 0);
      else if (j % c->groups.size) tie(r, c->groups.members[j], c->groups.members[j - 1]);
  }
}

static void find_party(const sp_roll *r, const sp_leg *leg) {
  int count = r->it->replica_count;
  bool is_everyone = true;
  for (int replica = 0; replica < count; replica++) {
    const answer *a = answer_of(r, replica);
    r->present[replica] = a->flags & AT_LEG && a->collectives_hash == leg->collectives_hash;
    is_everyone &= r->present[replica];
  }
  if (is_everyone) return;
  tie_partners(r, leg);
  for (int replica = 0; replica < count; replica++)
    r->present[leader_of(r, replica)] &= r->present[replica];
  for (int replica = 0; replica < count; replica++)
    r->present[replica] = r->present[leader_of(r, replica)];
}

static bool has_one_order(const sp_roll *r, const sp_leg *leg) {
  for (int replica = 0; replica < r->it->replica_count; replica++)
    if (r->present[replica] && answer_of(r, replica)->order_hash != leg->order_hash) return false;
  return true;
}

// Hosts go through the parties that they share in one order, that of the hashes.
static const sp_leg *first_leg(const sp_roll *r) {
  const sp_leg *first = NULL;
  for (int lane = 0; lane < r->it->lane_count; lane++) {
    const sp_leg *leg = r->legs[lane];
    if (r->unseated[lane] && (!first || leg->collectives_hash < first->collectives_hash))
      first = leg;
  }
  return first;
}

sp_party sp_roll_next_party(sp_roll *r) {
  for (const sp_leg *first; (first = first_leg(r));) {
    find_party(r, first);
    const sp_leg *admitted = NULL;
    for (int lane = 0; lane < r->it->lane_count; lane++) {
      const sp_leg *leg = r->legs[lane];
      if (r->present[r->it->replica_of[lane]]) admitted = leg;
      if (leg && leg->collectives_hash == first->collectives_hash) r->unseated[lane] = false;
    }
    if (admitted) return (sp_party){admitted, r->present, has_one_order(r, admitted)};
  }
  return (sp_party){0};
}

// ---- Its life ----

static void release(void *roll) {
  sp_arena_free(&((sp_roll *)roll)->arena);
  free(roll);
}

static bool lay_out(sp_roll *r) {
  const sp_itinerary *it = r->it;
  int count = it->replica_count, *next = SP_NEW(&r->arena, int, it->host_count);
  r->answers = SP_NEW(&r->arena, answer, count);
  r->earlier = SP_NEW(&r->arena, answer, count);
  r->place_of = SP_NEW(&r->arena, int, count);
  r->replica_at = SP_NEW(&r->arena, int, count);
  r->leaders = SP_NEW(&r->arena, int, count);
  r->present = SP_NEW(&r->arena, bool, count);
  r->sizes = SP_NEW(&r->arena, size_t, it->hosts.count);
  r->legs = SP_NEW(&r->arena, const sp_leg *, it->lane_count);
  r->unseated = SP_NEW(&r->arena, bool, it->lane_count);
  if (!next || !r->answers || !r->earlier || !r->place_of || !r->replica_at || !r->leaders ||
      !r->present || !r->sizes || !r->legs || !r->unseated)
    return false;
  for (int replica = 0; replica < count; replica++) next[it->host_of[replica]]++;
  for (int i = 0, place = 0; i < it->hosts.count; i++) {
    int own = next[it->hosts.items[i]];
    r->sizes[i] = (size_t)own * sizeof(answer);
    next[it->hosts.items[i]] = place;
    place += own;
  }
  for (int replica = 0; replica < count; replica++) {
    r->place_of[replica] = next[it->host_of[replica]]++;
    r->replica_at[r->place_of[replica]] = replica;
  }
  return true;
}

sp_status *sp_roll_create(const sp_passage *passage, sp_roll **out) {
  sp_roll *r = malloc(sizeof *r);
  if (!r) return sp_out_of_memory();
  *r = (sp_roll){.passage = passage, .it = passage->itinerary};
  if (!lay_out(r)) {
    release(r);
    return sp_out_of_memory();
  }
  *out = r;
  return NULL;
}

void sp_roll_free(sp_roll *r) {
  if (!r) return;
  if (r->request) r->it->transport->abandon(r->it->transport, &r->request, 1, release, r);
  else release(r);
}
