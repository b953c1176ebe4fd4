#include "cpu/hosts/link.h"

#include <stdlib.h>

#include "cpu/hosts/roll.h"

// A bucket of the party in hand.
typedef struct {
  sp_bucket bucket;
  sp_parcel *parcel; // From its first put to its last take.
  int puts, takes;   // That gangs have made.
} shipment;

struct sp_host_link {
  sp_passage passage;
  sp_gang *gangs;
  int gang_count;
  sp_standing *lanes;
  bool *is_admitted; // By gang: it is of the party, and has yet to enter the leg.

  sp_roll *roll;
  bool has_answered, needs_no_call;

  sp_party party;
  int party_gangs;
  shipment *shipments; // They start, and then arrive, in order.
  int shipment_count, started, arrived, emptied;
};

static const sp_host_port *port_at(const sp_gang *gang) {
  const sp_cpu_step *step = sp_gang_waiting_at(gang);
  return step && sp_is_port(step->instr) ? sp_port_of(gang->executable->itinerary, step->instr)
                                         : NULL;
}

// ---- Profiles ----

static void begin_span(const sp_host_link *link, sp_span *span, sp_work work) {
  const sp_replica_recording *recording = link->gangs->replicas->recording;
  sp_span_begin(span, recording ? recording->recorder : NULL, work);
}

static void end_span(const sp_host_link *link, sp_span *span, const char *action,
                     const sp_bucket *about) {
  if (!span->recorder) return;
  const sp_replica_run *replicas = link->gangs->replicas;
  for (int lane = 0; lane < link->passage.itinerary->lane_count; lane++)
    span->cores |= replicas[lane].recording->cores;
  const sp_collective *named =
      about && about->first->collective->origin_op ? about->first->collective : NULL;
  sp_span_end_as(span, action, replicas->recording->cluster, named ? named->origin : NULL,
                 named ? named->origin_op : NULL);
}

// ---- Shipments ----

// While anything is under way, the gangs keep the transport moving between their steps.
static void set_polling(const sp_host_link *link) {
  bool is_busy = link->has_answered || link->arrived < link->started;
  for (int i = 0; i < link->gang_count; i++)
    link->gangs[i].polled = is_busy ? link->passage.itinerary->transport : NULL;
}

static sp_status *await_oldest(sp_host_link *link) {
  shipment *s = &link->shipments[link->arrived++];
  sp_span span;
  begin_span(link, &span, SP_WORK_AWAITING_HOSTS);
  sp_status *status = sp_parcel_await(s->parcel);
  span.bytes = (double)s->bucket.bytes;
  end_span(link, &span, sp_opcode_name(s->bucket.first->collective->op), &s->bucket);
  set_polling(link);
  return status ? status : sp_parcel_unpack(s->parcel);
}

static sp_status *start_full_shipments(sp_host_link *link) {
  while (link->started < link->shipment_count) {
    shipment *s = &link->shipments[link->started];
    if (s->puts < s->bucket.count * link->party_gangs) break;
    SP_TRY(sp_parcel_start(s->parcel, link->party.present));
    link->started++;
    set_polling(link);
    if (!sp_optimises(link->passage.itinerary->settings, SP_OPT_OVERLAP))
      SP_TRY(await_oldest(link));
  }
  return NULL;
}

static int shipment_of(const sp_host_link *link, const sp_crossing *crossing, size_t *offset) {
  *offset = link->party.has_one_order ? crossing->offset : 0;
  return link->party.has_one_order ? crossing->bucket : crossing->number;
}

static sp_status *put(sp_host_link *link, const sp_gang *gang, const sp_crossing *crossing) {
  size_t offset;
  shipment *s = &link->shipments[shipment_of(link, crossing, &offset)];
  if (!s->parcel) SP_TRY(sp_parcel_create(&link->passage, s->bucket, &s->parcel));
  const sp_place *operand = &sp_gang_waiting_at(gang)->places[0];
  for (int lane = 0; lane < (crossing->is_reduced ? 1 : gang->executable->lanes); lane++)
    SP_TRY(sp_parcel_put(s->parcel, gang->first_replica + lane, offset,
                         sp_gang_address(gang, operand, lane), crossing->bytes));
  s->puts++;
  return start_full_shipments(link);
}

static void take(sp_host_link *link, const sp_gang *gang, const sp_crossing *crossing) {
  size_t offset;
  shipment *s = &link->shipments[shipment_of(link, crossing, &offset)];
  const sp_cpu_step *step = sp_gang_waiting_at(gang);
  for (int lane = 0; lane < step->lanes; lane++)
    sp_parcel_take(s->parcel, gang->first_replica + lane, offset,
                   sp_gang_address(gang, &step->places[0], lane),
                   sp_type_bytes(&step->instr->type));
  if (++s->takes < s->bucket.count * link->party_gangs) return;
  sp_parcel_free(s->parcel);
  s->parcel = NULL;
  link->emptied++;
}

// ---- Parties ----

static bool has_party(const sp_host_link *link) { return link->emptied < link->shipment_count; }

static sp_status *admit(sp_host_link *link, sp_party party) {
  const sp_leg *leg = party.leg;
  int count = party.has_one_order ? leg->buckets.count : leg->crossings.count;
  shipment *shipments = calloc((size_t)count, sizeof *shipments);
  if (!shipments) return sp_out_of_memory();
  for (int i = 0; i < count; i++) {
    const sp_crossing *alone = leg->crossings.items[i];
    shipments[i].bucket =
        party.has_one_order ? leg->buckets.items[i] : (sp_bucket){alone, 1, alone->bytes};
  }
  free(link->shipments);
  link->shipments = shipments;
  link->shipment_count = count;
  link->started = link->arrived = link->emptied = link->party_gangs = 0;
  link->party = party;
  const sp_itinerary *it = link->passage.itinerary;
  for (int i = 0; i < link->gang_count; i++) {
    link->is_admitted[i] = party.present[it->replica_of[i]];
    link->party_gangs += link->is_admitted[i];
  }
  return NULL;
}

static sp_status *answer_roll(sp_host_link *link) {
  link->has_answered = true;
  set_polling(link);
  return sp_roll_answer(link->roll, link->lanes, link->gangs->executable->lanes > 1);
}

static sp_status *hear_roll(sp_host_link *link) {
  sp_span span;
  begin_span(link, &span, SP_WORK_AWAITING_HOSTS);
  sp_status *status = link->has_answered ? NULL : answer_roll(link);
  if (!status) status = sp_roll_hear(link->roll);
  end_span(link, &span, "roll call", NULL);
  link->has_answered = false;
  link->needs_no_call = !status && sp_roll_is_last(link->roll);
  set_polling(link);
  return status;
}

// Returns whether any lane is at a leg, or else all have finished.
static bool take_stock(const sp_host_link *link) {
  bool any_at_leg = false, all_finished = true;
  for (int lane = 0; lane < link->passage.itinerary->lane_count; lane++) {
    const sp_gang *gang = &link->gangs[link->gang_count == 1 ? 0 : lane];
    link->lanes[lane].has_finished = !sp_gang_waiting_at(gang);
    any_at_leg |= link->lanes[lane].leg != NULL;
    all_finished &= link->lanes[lane].has_finished;
  }
  return any_at_leg || all_finished;
}

static void set_leg(const sp_host_link *link, const sp_gang *gang, const sp_leg *leg) {
  for (int lane = 0; lane < gang->executable->lanes; lane++) {
    sp_standing *standing = &link->lanes[gang->first_replica + lane];
    standing->visits += leg && !standing->leg;
    standing->leg = leg;
  }
}

sp_status *sp_link_await(sp_host_link *link, bool *progress) {
  if (has_party(link)) {
    *progress = link->arrived < link->started;
    return *progress ? await_oldest(link) : NULL;
  }
  if (!take_stock(link)) return NULL;
  for (;;) {
    sp_party party = link->has_answered ? (sp_party){0} : sp_roll_next_party(link->roll);
    *progress = party.leg;
    if (party.leg) return admit(link, party);
    if (link->needs_no_call) return NULL;
    SP_TRY(hear_roll(link));
  }
}

// ---- Ports ----

// A host's only gang answers the roll and goes on, as far as its first put.
static sp_status *enter(sp_host_link *link, int index, const sp_leg *leg, bool *passes) {
  set_leg(link, &link->gangs[index], leg);
  *passes = link->gang_count == 1 || link->is_admitted[index];
  return link->gang_count == 1 ? answer_roll(link) : NULL;
}

static sp_status *pass(sp_host_link *link, int index, const sp_host_port *port, bool *passes) {
  const sp_gang *gang = &link->gangs[index];
  size_t offset;
  switch (port->kind) {
  case SP_PORT_ENTER: return enter(link, index, port->leg, passes);
  case SP_PORT_PUT:
    *passes = has_party(link);
    return *passes ? put(link, gang, port->crossing) : NULL;
  default:
    *passes = shipment_of(link, port->crossing, &offset) < link->arrived;
    if (*passes) take(link, gang, port->crossing);
    return NULL;
  }
}

sp_status *sp_link_serve(sp_host_link *link, int index, bool *progress) {
  sp_gang *gang = &link->gangs[index];
  bool passes;
  sp_span span;
  begin_span(link, &span, SP_WORK_CORES);
  sp_status *status = pass(link, index, port_at(gang), &passes);
  end_span(link, &span, "between hosts", NULL);
  if (status || !passes) return status;
  if (link->is_admitted[index]) set_leg(link, gang, NULL);
  link->is_admitted[index] = false;
  gang->next_step++;
  *progress = true;
  return NULL;
}

// ---- Its life ----

sp_status *sp_link_create(sp_gang *gangs, int count, sp_host_link **out) {
  sp_host_link *link = *out = malloc(sizeof *link);
  if (!link) return sp_out_of_memory();
  const sp_itinerary *it = gangs->executable->itinerary;
  *link = (sp_host_link){{it, gangs->replicas->epoch, gangs->pool, gangs->cancel},
                         gangs,
                         count,
                         calloc((size_t)it->lane_count, sizeof(sp_standing)),
                         calloc((size_t)count, sizeof(bool))};
  if (!link->lanes || !link->is_admitted) return sp_out_of_memory();
  return sp_roll_create(&link->passage, &link->roll);
}

void sp_link_free(sp_host_link *link) {
  if (!link) return;
  for (int i = 0; i < link->shipment_count; i++) sp_parcel_free(link->shipments[i].parcel);
  sp_roll_free(link->roll);
  free(link->shipments);
  free(link->is_admitted);
  free(link->lanes);
  free(link);
}
