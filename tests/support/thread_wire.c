#include "support/thread_wire.h"

#include <stdlib.h>
#include <string.h>

typedef enum {
  SEND,
  RECEIVE,
  ALL_REDUCE,
  REDUCE_SCATTER,
  REDUCE,
  ALL_GATHER,
  BROADCAST
} operation_kind;

typedef struct operation {
  struct operation *next;
  operation_kind kind;
  int host, other, tag, count; // `other` is also a collective's root.
  sp_wire_reduction buffers;
  const int *counts, *offsets;
  void *cookie;
} operation;

typedef struct {
  sp_wire wire;
  thread_network *network;
  operation *sends, *receives; // Unmet, and addressed to this host.
  operation *finished;
} end;

struct sp_wire_group {
  sp_wire_group *next;
  int count, arrived, *hosts;
  operation **started; // A list for each member.
};

struct thread_network {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  int host_count, closed_count;
  sp_wire_group *groups;
  end ends[];
};

static void *zeroed(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) abort();
  return memory;
}

static void append(operation **list, operation *op) {
  while (*list) list = &(*list)->next;
  op->next = NULL;
  *list = op;
}

static operation *take(operation **link) {
  operation *op = *link;
  *link = op->next;
  return op;
}

static void finish(thread_network *n, operation *op) {
  op->next = n->ends[op->host].finished;
  n->ends[op->host].finished = op;
}

// Locks the network.
static operation *begin(sp_wire *wire, operation description) {
  operation *op = zeroed(1, sizeof *op);
  *op = description;
  op->host = wire->host;
  pthread_mutex_lock(&((end *)wire)->network->mutex);
  return op;
}

// ---- Between two hosts ----

static const char *start_transfer(sp_wire *wire, operation description) {
  thread_network *n = ((end *)wire)->network;
  operation *op = begin(wire, description);
  bool is_send = op->kind == SEND;
  end *receiver = &n->ends[is_send ? op->other : op->host];
  operation **link = is_send ? &receiver->receives : &receiver->sends;
  for (; *link; link = &(*link)->next) {
    operation *send = is_send ? op : *link, *receive = is_send ? *link : op;
    if (send->tag != receive->tag ||
        (receive->other != SP_WIRE_ANY_HOST && receive->other != send->host))
      continue;
    if (send->count > receive->count) abort();
    memcpy(receive->buffers.output, send->buffers.input, (size_t)send->count);
    break;
  }
  if (*link) {
    finish(n, take(link));
    finish(n, op);
  } else {
    append(is_send ? &receiver->sends : &receiver->receives, op);
  }
  pthread_mutex_unlock(&n->mutex);
  return NULL;
}

static const char *start_send(sp_wire *wire, int host, int tag, const void *data, int size,
                              void *cookie) {
  return start_transfer(wire, (operation){.kind = SEND,
                                          .other = host,
                                          .tag = tag,
                                          .count = size,
                                          .buffers.input = data,
                                          .cookie = cookie});
}

static const char *start_receive(sp_wire *wire, int host, int tag, void *data, int most,
                                 void *cookie) {
  return start_transfer(wire, (operation){.kind = RECEIVE,
                                          .other = host,
                                          .tag = tag,
                                          .count = most,
                                          .buffers.output = data,
                                          .cookie = cookie});
}

static const char *collect(sp_wire *wire, void **cookie) {
  end *e = (end *)wire;
  pthread_mutex_lock(&e->network->mutex);
  operation *op = e->finished ? take(&e->finished) : NULL;
  pthread_mutex_unlock(&e->network->mutex);
  *cookie = op ? op->cookie : NULL;
  free(op);
  return NULL;
}

// ---- Collectives ----

static const char *make_group(sp_wire *wire, const int *hosts, int count, sp_wire_group **out) {
  thread_network *n = ((end *)wire)->network;
  size_t size = (size_t)count * sizeof *hosts;
  pthread_mutex_lock(&n->mutex);
  sp_wire_group *g = n->groups;
  while (g && (g->count != count || g->arrived == count || memcmp(g->hosts, hosts, size) != 0))
    g = g->next;
  if (!g) {
    g = zeroed(1, sizeof *g);
    *g = (sp_wire_group){n->groups, count, 0, memcpy(zeroed(1, size), hosts, size),
                         zeroed((size_t)count, sizeof(operation *))};
    n->groups = g;
  }
  g->arrived++;
  pthread_cond_broadcast(&n->changed);
  while (g->arrived < count) pthread_cond_wait(&n->changed, &n->mutex);
  pthread_mutex_unlock(&n->mutex);
  *out = g;
  return NULL;
}

// Sums and products are taken in `wrapping`, which does not overflow.
#define COMBINE(type, wrapping)                                                                    \
  for (size_t i = 0; i < count; i++) {                                                             \
    type a = ((type *)sum)[i], b = ((const type *)r.input)[i];                                     \
    ((type *)sum)[i] = r.how == SP_COMBINE_ADD        ? (type)((wrapping)a + (wrapping)b)          \
                       : r.how == SP_COMBINE_MULTIPLY ? (type)((wrapping)a * (wrapping)b)          \
                       : (r.how == SP_COMBINE_MINIMUM) == (a < b) ? a                              \
                                                                  : b;                             \
  }

static void combine(void *sum, sp_wire_reduction r, size_t count) {
  switch (r.type) {
  case SP_NUMERIC_F32: COMBINE(float, float) break;
  case SP_NUMERIC_F64: COMBINE(double, double) break;
  case SP_NUMERIC_I32: COMBINE(int32_t, uint32_t) break;
  case SP_NUMERIC_I64: COMBINE(int64_t, uint64_t) break;
  case SP_NUMERIC_U32: COMBINE(uint32_t, uint32_t) break;
  case SP_NUMERIC_U64: COMBINE(uint64_t, uint64_t) break;
  }
}

// From the last member to the first, so that nothing can rely on the natural order.
static void do_reduction(operation *const *ops, int members) {
  const operation *first = ops[0];
  size_t count = (size_t)first->count, size = sp_numeric_size(first->buffers.type);
  for (int m = 0; first->counts && m < members; m++) count += (size_t)first->counts[m];
  char *sum = memcpy(zeroed(count, size), ops[members - 1]->buffers.input, count * size);
  for (int m = members - 2; m >= 0; m--) combine(sum, ops[m]->buffers, count);
  size_t offset = 0;
  for (int m = 0; m < members; m++) {
    size_t bytes = (first->counts ? (size_t)first->counts[m] : count) * size;
    if (first->kind != REDUCE || m == first->other)
      memcpy(ops[m]->buffers.output, sum + offset, bytes);
    if (first->counts) offset += bytes;
  }
  free(sum);
}

static void do_copies(operation *const *ops, int members) {
  for (int from = 0; from < members; from++) {
    const operation *op = ops[from];
    if (op->kind == BROADCAST && from != op->other) continue;
    int offset = op->counts ? op->offsets[from] : 0;
    for (int to = 0; to < members; to++)
      memmove((char *)ops[to]->buffers.output + offset, (char *)op->buffers.output + offset,
              (size_t)(op->counts ? op->counts[from] : op->count));
  }
}

static const char *start_collective(sp_wire *wire, sp_wire_group *g, operation description) {
  thread_network *n = ((end *)wire)->network;
  operation *op = begin(wire, description);
  int member = 0;
  while (g->hosts[member] != wire->host) member++;
  append(&g->started[member], op);
  bool is_complete = true;
  for (int m = 0; m < g->count; m++) is_complete &= g->started[m] != NULL;
  const char *error = NULL;
  for (int m = 0; is_complete && m < g->count; m++)
    if (g->started[m]->kind != g->started[0]->kind || g->started[m]->count != g->started[0]->count)
      error = "the members of a team started different collectives";
  if (is_complete && !error) {
    (g->started[0]->kind >= ALL_GATHER ? do_copies : do_reduction)(g->started, g->count);
    for (int m = 0; m < g->count; m++) finish(n, take(&g->started[m]));
  }
  pthread_mutex_unlock(&n->mutex);
  return error;
}

static const char *all_reduce(sp_wire *wire, sp_wire_group *g, sp_wire_reduction r, int count,
                              void *cookie) {
  return start_collective(
      wire, g, (operation){.kind = ALL_REDUCE, .count = count, .buffers = r, .cookie = cookie});
}

static const char *reduce_scatter(sp_wire *wire, sp_wire_group *g, sp_wire_reduction r,
                                  const int *counts, void *cookie) {
  return start_collective(
      wire, g,
      (operation){.kind = REDUCE_SCATTER, .buffers = r, .counts = counts, .cookie = cookie});
}

static const char *reduce(sp_wire *wire, sp_wire_group *g, sp_wire_reduction r, int count, int root,
                          void *cookie) {
  return start_collective(
      wire, g,
      (operation){.kind = REDUCE, .other = root, .count = count, .buffers = r, .cookie = cookie});
}

static const char *all_gather(sp_wire *wire, sp_wire_group *g, void *data, const int *sizes,
                              const int *offsets, void *cookie) {
  return start_collective(wire, g,
                          (operation){.kind = ALL_GATHER,
                                      .buffers.output = data,
                                      .counts = sizes,
                                      .offsets = offsets,
                                      .cookie = cookie});
}

static const char *broadcast(sp_wire *wire, sp_wire_group *g, void *data, int size, int root,
                             void *cookie) {
  return start_collective(wire, g,
                          (operation){.kind = BROADCAST,
                                      .other = root,
                                      .count = size,
                                      .buffers.output = data,
                                      .cookie = cookie});
}

// ---- The network ----

static void close_wire(sp_wire *wire) {
  thread_network *n = ((end *)wire)->network;
  pthread_mutex_lock(&n->mutex);
  n->closed_count++;
  pthread_cond_broadcast(&n->changed);
  while (n->closed_count < n->host_count) pthread_cond_wait(&n->changed, &n->mutex);
  pthread_mutex_unlock(&n->mutex);
}

thread_network *thread_network_create(int host_count, int piece_bytes) {
  thread_network *n = zeroed(1, sizeof *n + (size_t)host_count * sizeof(end));
  pthread_mutex_init(&n->mutex, NULL);
  pthread_cond_init(&n->changed, NULL);
  n->host_count = host_count;
  for (int host = 0; host < host_count; host++)
    n->ends[host] =
        (end){{host, host_count, piece_bytes, start_send, start_receive, collect, make_group,
               all_reduce, reduce_scatter, reduce, all_gather, broadcast, close_wire},
              n};
  return n;
}

static void free_list(operation **list) {
  while (*list) free(take(list));
}

void thread_network_free(thread_network *n) {
  for (int host = 0; host < n->host_count; host++) {
    free_list(&n->ends[host].sends);
    free_list(&n->ends[host].receives);
    free_list(&n->ends[host].finished);
  }
  for (sp_wire_group *g = n->groups, *next; g; g = next) {
    next = g->next;
    for (int m = 0; m < g->count; m++) free_list(&g->started[m]);
    free(g->started);
    free(g->hosts);
    free(g);
  }
  pthread_mutex_destroy(&n->mutex);
  pthread_cond_destroy(&n->changed);
  free(n);
}

sp_wire *thread_network_wire(thread_network *n, int host) { return &n->ends[host].wire; }

int thread_network_group_count(thread_network *n) {
  int count = 0;
  pthread_mutex_lock(&n->mutex);
  for (const sp_wire_group *g = n->groups; g; g = g->next) count++;
  pthread_mutex_unlock(&n->mutex);
  return count;
}
