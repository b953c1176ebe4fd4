// Teams, and their collectives.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/link.h"

// ---- Forming ----

// A ballot is how many collectives the member has started on the team's group, or one of these.
#define NO_GROUP (UINT64_MAX - 1)
#define GIVING_UP UINT64_MAX

enum { ARRIVAL, BALLOT };

static sp_tag tag_of(const sp_team *team, uint64_t epoch, int round) {
  uint64_t hash = 0;
  for (int m = 0; m < team->count; m++) {
    hash = (hash + (uint64_t)team->hosts[m] + 1) * UINT64_C(0x9e3779b97f4a7c15);
    hash ^= hash >> 29;
  }
  return (sp_tag){epoch, hash << 1 | (uint64_t)round};
}

static sp_team *find_or_add(sp_hosts *h, const int *hosts, int count) {
  size_t size = (size_t)count * sizeof *hosts;
  for (sp_team *team = h->teams; team; team = team->next)
    if (team->count == count && !memcmp(team->hosts, hosts, size)) return team;
  sp_team *team = malloc(sizeof *team + size);
  if (!team) return NULL;
  *team = (sp_team){.next = h->teams, .started = NO_GROUP, .count = count, .member = -1};
  memcpy(team->hosts, hosts, size);
  for (int m = 0; m < count; m++)
    if (hosts[m] == h->transport.host) team->member = m;
  assert(team->member >= 0);
  return h->teams = team;
}

// Making a group blocks and cannot be cancelled, so it takes a unanimous vote. A member votes for
// it only once all have arrived, and whoever has arrived will vote.
static sp_status *vote(sp_hosts *h, const sp_team *team, uint64_t epoch, sp_cancel *cancel,
                       uint64_t *ballots) {
  sp_status *status = sp_hosts_exchange(h, team->hosts, team->count, tag_of(team, epoch, ARRIVAL),
                                        &epoch, sizeof epoch, ballots, cancel);
  uint64_t mine = status ? GIVING_UP : team->started;
  sp_status *second = sp_hosts_exchange(h, team->hosts, team->count, tag_of(team, epoch, BALLOT),
                                        &mine, sizeof mine, status ? NULL : ballots, NULL);
  if (status || second) return status ? status : second;
  for (int m = 0; m < team->count; m++)
    if (ballots[m] == GIVING_UP)
      return sp_error(SP_CANCELLED, SP_HOST " gave up the launch", SP_HOST_OF(h, team->hosts[m]));
  return NULL;
}

// A group serves the next epoch too, unless a failure left its members out of step.
static sp_status *meet(sp_hosts *h, sp_team *team, uint64_t epoch, sp_cancel *cancel) {
  uint64_t *ballots = calloc((size_t)team->count, sizeof *ballots);
  if (!ballots) return sp_out_of_memory();
  sp_status *status = vote(h, team, epoch, cancel, ballots);
  bool in_step = team->started != NO_GROUP;
  for (int m = 0; m < team->count; m++) in_step &= ballots[m] == team->started;
  free(ballots);
  if (status) return status;
  if (!in_step) {
    const char *error = h->wire->make_group(h->wire, team->hosts, team->count, &team->group);
    pthread_mutex_lock(&h->mutex);
    if (error) sp_wire_failed(h, NULL, error);
    team->started = 0;
    pthread_mutex_unlock(&h->mutex);
  }
  team->epoch = epoch;
  return NULL;
}

static sp_status *get_team(sp_transport *transport, uint64_t epoch, const int *hosts, int count,
                           sp_cancel *cancel, sp_team **out) {
  sp_hosts *h = (sp_hosts *)transport;
  assert(epoch && epoch < SP_OWN_EPOCH);
  pthread_mutex_lock(&h->team_mutex);
  if (epoch > h->epoch) {
    pthread_mutex_lock(&h->mutex);
    sp_offers_drop_before(h, h->epoch = epoch);
    pthread_mutex_unlock(&h->mutex);
  }
  sp_team *team = find_or_add(h, hosts, count);
  sp_status *status = team ? NULL : sp_out_of_memory();
  if (team && team->epoch != epoch) status = meet(h, team, epoch, cancel);
  pthread_mutex_unlock(&h->team_mutex);
  if (!status) *out = team;
  return status;
}

// ---- Collectives ----

// Takes the mutex if it succeeds. The request has `extra` bytes for what the wire goes on reading.
static sp_request *begin(sp_hosts *h, sp_team *team, size_t extra, size_t bytes) {
  sp_request *request = sp_request_create(-1, extra);
  if (!request) return NULL;
  request->team = team;
  pthread_mutex_lock(&h->mutex);
  team->started++;
  h->traffic.collectives++;
  h->traffic.collective_bytes += bytes;
  h->last_used = h->clock;
  return request;
}

static sp_status *end(sp_hosts *h, sp_request *request, sp_request **out) {
  pthread_mutex_unlock(&h->mutex);
  *out = request;
  return NULL;
}

static size_t sum_of(const size_t *parts, int count) {
  size_t sum = 0;
  for (int i = 0; i < count; i++) sum += parts[i];
  return sum;
}

static int at_most(size_t count, size_t most) { return (int)(count < most ? count : most); }

// Reduces to one member, or to all if `root` is negative.
static void reduce_in_pieces(sp_hosts *h, sp_request *request, sp_wire_reduction whole,
                             size_t count, int root) {
  sp_wire *wire = h->wire;
  sp_wire_group *group = request->team->group;
  size_t size = sp_numeric_size(whole.type), most = (size_t)wire->piece_bytes / size;
  bool is_mine = root < 0 || root == request->team->member;
  for (size_t at = 0; at < count; at += most) {
    sp_wire_reduction piece = {whole.how, whole.type, (const char *)whole.input + at * size,
                               is_mine ? (char *)whole.output + at * size : NULL};
    int length = at_most(count - at, most);
    sp_piece_started(h, request,
                     root < 0 ? wire->all_reduce(wire, group, piece, length, request)
                              : wire->reduce(wire, group, piece, length, root, request));
  }
}

static sp_status *all_reduce(sp_transport *transport, sp_team *team, sp_combination how,
                             sp_numeric type, const void *input, void *output, size_t count,
                             sp_request **out) {
  sp_hosts *h = (sp_hosts *)transport;
  size_t bytes = count * sp_numeric_size(type);
  // Open MPI gives so short an array to its ring algorithm, which it avoids using in place.
  size_t copied = count < (size_t)team->count ? bytes : 0;
  sp_request *request = begin(h, team, copied, bytes);
  if (!request) return sp_out_of_memory();
  if (copied) input = memcpy(request->extra, input, copied);
  reduce_in_pieces(h, request, (sp_wire_reduction){how, type, input, output}, count, -1);
  return end(h, request, out);
}

static sp_status *reduce_scatter(sp_transport *transport, sp_team *team, sp_combination how,
                                 sp_numeric type, const void *input, void *output,
                                 const size_t *counts, sp_request **out) {
  sp_hosts *h = (sp_hosts *)transport;
  size_t size = sp_numeric_size(type), total = sum_of(counts, team->count) * size;
  sp_request *request = begin(h, team, (size_t)team->count * sizeof(int), total);
  if (!request) return sp_out_of_memory();
  sp_wire_reduction reduction = {how, type, input, output};
  if (total > (size_t)h->wire->piece_bytes) {
    for (int m = 0; m < team->count; m++) {
      reduce_in_pieces(h, request, reduction, counts[m], m);
      reduction.input = (const char *)reduction.input + counts[m] * size;
    }
  } else if (total) {
    int *narrow = (int *)request->extra;
    for (int m = 0; m < team->count; m++) narrow[m] = (int)counts[m];
    // MPI refuses buffers that coincide, as an empty one might.
    if (!counts[team->member]) reduction.output = request->extra;
    sp_piece_started(h, request,
                     h->wire->reduce_scatter(h->wire, team->group, reduction, narrow, request));
  }
  return end(h, request, out);
}

static void broadcast_parts(sp_hosts *h, sp_request *request, char *data, const size_t *sizes) {
  const sp_team *team = request->team;
  size_t most = (size_t)h->wire->piece_bytes;
  for (int m = 0; m < team->count; data += sizes[m++])
    for (size_t at = 0; at < sizes[m]; at += most)
      sp_piece_started(h, request,
                       h->wire->broadcast(h->wire, team->group, data + at,
                                          at_most(sizes[m] - at, most), m, request));
}

static sp_status *all_gather(sp_transport *transport, sp_team *team, void *data,
                             const size_t *sizes, sp_request **out) {
  sp_hosts *h = (sp_hosts *)transport;
  size_t total = sum_of(sizes, team->count);
  sp_request *request = begin(h, team, 2 * (size_t)team->count * sizeof(int), sizes[team->member]);
  if (!request) return sp_out_of_memory();
  if (total > (size_t)h->wire->piece_bytes) {
    broadcast_parts(h, request, data, sizes);
  } else if (total) {
    int *narrow = (int *)request->extra, *offsets = narrow + team->count;
    for (int m = 0, offset = 0; m < team->count; offset += narrow[m++]) {
      narrow[m] = (int)sizes[m];
      offsets[m] = offset;
    }
    sp_piece_started(h, request,
                     h->wire->all_gather(h->wire, team->group, data, narrow, offsets, request));
  }
  return end(h, request, out);
}

void sp_teams_install(sp_transport *transport) {
  transport->team = get_team;
  transport->all_reduce = all_reduce;
  transport->all_gather = all_gather;
  transport->reduce_scatter = reduce_scatter;
}
