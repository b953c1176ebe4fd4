#include "runtime/system.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "proto/decode.h"
#include "proto/tpu.pb-c.h"

typedef struct {
  bool occupied;
  int64_t launches, occupied_since, busy_time;
  int calls;          // That hold a reservation.
  int64_t queued;     // Their expected nanoseconds.
  int64_t busy_since; // When the first of them should have begun.
} core;

// A launch whose cores are taken. It lives on that launch's stack.
typedef struct waiter {
  struct waiter *next;
  sp_core_set cores;
  bool has_cores;
} waiter;

struct sp_system {
  pthread_mutex_t mutex;
  pthread_cond_t vacated;
  waiter *waiters; // The earliest is first.
  bool is_shut_down;
  int next_turn; // The core at which the selector starts looking.
  int core_count;
  core cores[];
};

sp_status *sp_system_create(int cores, sp_system **out) {
  sp_system *system = calloc(1, sizeof *system + (size_t)cores * sizeof(core));
  if (!system) return sp_out_of_memory();
  pthread_mutex_init(&system->mutex, NULL);
  pthread_cond_init(&system->vacated, NULL);
  system->core_count = cores;
  *out = system;
  return NULL;
}

void sp_system_free(sp_system *system) {
  if (!system) return;
  pthread_cond_destroy(&system->vacated);
  pthread_mutex_destroy(&system->mutex);
  free(system);
}

int sp_system_cores(const sp_system *system) { return system->core_count; }

int64_t sp_system_launches(sp_system *system, int id) {
  pthread_mutex_lock(&system->mutex);
  int64_t launches = id >= 0 && id < system->core_count ? system->cores[id].launches : 0;
  pthread_mutex_unlock(&system->mutex);
  return launches;
}

int64_t sp_system_busy_time(sp_system *system, int id) {
  if (id < 0 || id >= system->core_count) return 0;
  pthread_mutex_lock(&system->mutex);
  const core *c = &system->cores[id];
  int64_t time = c->busy_time + (c->occupied ? sp_now() - c->occupied_since : 0);
  pthread_mutex_unlock(&system->mutex);
  return time;
}

static void set_shut_down(sp_system *system, bool is_shut_down) {
  pthread_mutex_lock(&system->mutex);
  system->is_shut_down = is_shut_down;
  pthread_mutex_unlock(&system->mutex);
}

void sp_system_start(sp_system *system) { set_shut_down(system, false); }
void sp_system_shut_down(sp_system *system) { set_shut_down(system, true); }

// Two cores on a chip if the count is even, and the chips in the squarest grid that they fill.
sp_status *sp_system_topology(const sp_system *system, int hosts, sp_arena *arena, sp_bytes *out) {
  int count = system->core_count, per_chip = count % 2 ? 1 : 2, chips = count / per_chip, width = 1;
  for (int divisor = 2; divisor * divisor <= chips; divisor++)
    if (chips % divisor == 0) width = divisor;

  int32_t mesh[] = {width, chips / width, 1, per_chip};
  int32_t(*places)[4] = sp_arena_alloc(arena, (size_t)count, sizeof *places);
  if (!places) return sp_out_of_memory();
  for (int id = 0; id < count; id++) {
    places[id][0] = id / per_chip % width;
    places[id][1] = id / per_chip / width;
    places[id][3] = id % per_chip;
  }
  Sp__TPUHardwareFeature no_embeddings = SP__TPUHARDWARE_FEATURE__INIT;
  Sp__TopologyProto topology = SP__TOPOLOGY_PROTO__INIT;
  topology.n_mesh_shape = SP_LENGTH(mesh);
  topology.mesh_shape = mesh;
  topology.num_tasks = count % hosts ? 1 : hosts;
  topology.num_tpu_devices_per_task = count / topology.num_tasks;
  topology.n_device_coordinates = 4 * (size_t)count;
  topology.device_coordinates = (int32_t *)places;
  topology.tpu_hardware_feature = &no_embeddings;
  return sp_proto_encode(&topology, arena, out);
}

// ---- Launches ----

static core *member_of(sp_system *system, sp_core_set set, int i) {
  return &system->cores[set.ids ? set.ids[i] : set.first + i];
}

static bool all_are_free(sp_system *system, sp_core_set set) {
  for (int i = 0; i < set.count; i++)
    if (member_of(system, set, i)->occupied) return false;
  return true;
}

static void take_cores(sp_system *system, sp_core_set set) {
  int64_t now = sp_now();
  for (int i = 0; i < set.count; i++) {
    core *c = member_of(system, set, i);
    c->occupied = true;
    c->occupied_since = now;
    c->launches++;
  }
}

bool sp_system_try_occupy(sp_system *system, sp_core_set cores) {
  pthread_mutex_lock(&system->mutex);
  bool can = !system->is_shut_down && all_are_free(system, cores);
  if (can) take_cores(system, cores);
  pthread_mutex_unlock(&system->mutex);
  return can;
}

static waiter **link_to(sp_system *system, const waiter *target) {
  waiter **link = &system->waiters;
  while (*link != target) link = &(*link)->next;
  return link;
}

// If waiters had to take the cores themselves, the thread that has just left would get back first.
static void hand_over_cores(sp_system *system) {
  for (waiter *w = system->waiters; w && !system->is_shut_down; w = w->next) {
    if (w->has_cores || !all_are_free(system, w->cores)) continue;
    take_cores(system, w->cores);
    w->has_cores = true;
  }
}

static sp_status *occupy_locked(sp_system *system, sp_core_set set, sp_cancel *cancel) {
  waiter self = {.cores = set};
  *link_to(system, NULL) = &self;
  while (!self.has_cores && !all_are_free(system, set) && !sp_is_cancelled(cancel))
    pthread_cond_wait(&system->vacated, &system->mutex);
  *link_to(system, &self) = self.next;
  if (self.has_cores) return NULL;
  SP_TRY(sp_cancel_check(cancel));
  if (system->is_shut_down)
    return sp_error(SP_FAILED_PRECONDITION,
                    "the TPU system has been shut down; run ConfigureDistributedTPU or "
                    "ConfigureAndInitializeGlobalTPU to start it again");
  take_cores(system, set);
  return NULL;
}

sp_status *sp_system_occupy(sp_system *system, sp_core_set cores, sp_cancel *cancel) {
  sp_watcher watcher;
  sp_cancel_watch(cancel, &watcher, &system->mutex, &system->vacated);
  pthread_mutex_lock(&system->mutex);
  sp_status *status = occupy_locked(system, cores, cancel);
  pthread_mutex_unlock(&system->mutex);
  sp_cancel_unwatch(&watcher);
  return status;
}

void sp_system_vacate(sp_system *system, sp_core_set cores) {
  pthread_mutex_lock(&system->mutex);
  int64_t now = sp_now();
  for (int i = 0; i < cores.count; i++) {
    core *c = member_of(system, cores, i);
    c->occupied = false;
    c->busy_time += now - c->occupied_since;
  }
  hand_over_cores(system);
  pthread_cond_broadcast(&system->vacated);
  pthread_mutex_unlock(&system->mutex);
}

// ---- The selector ----

// Each call counts for at least a nanosecond, so a core that is late, or whose calls have never
// been timed, still loses to an idle one and to one with a shorter queue. A core that is very
// late may be in a long loop, and is expected to be as late again.
static int64_t time_left(const core *c, int64_t now) {
  enum { VERY_LATE = 1000000000 };
  int64_t left = c->busy_since + c->queued - now;
  return c->calls + (c->calls && left < -VERY_LATE ? -left : sp_max_i64(left, 0));
}

static int64_t time_until_idle(const sp_system *system, int first, int count, int64_t now) {
  int64_t longest = 0;
  for (const core *c = &system->cores[first]; c < &system->cores[first + count]; c++)
    longest = sp_max_i64(longest, time_left(c, now));
  return longest;
}

static int choose_first_core(sp_system *system, int count, int64_t now) {
  int groups = system->core_count / count, start = (int)sp_ceil_div(system->next_turn, count),
      best = 0;
  int64_t soonest = INT64_MAX;
  for (int i = 0; i < groups && soonest; i++) {
    int first = (start + i) % groups * count;
    int64_t wait = time_until_idle(system, first, count, now);
    if (wait >= soonest) continue;
    soonest = wait;
    best = first;
  }
  system->next_turn = best + count;
  return best;
}

sp_status *sp_system_reserve(sp_system *system, int64_t ordinal, int count, int64_t nanoseconds,
                             sp_reservation *out) {
  if (count > system->core_count)
    return sp_error(SP_INVALID_ARGUMENT,
                    "the call needs %d cores, but the system has %d; raise --cores", count,
                    system->core_count);
  if (ordinal != SP_CHOOSE_LATER && (ordinal < 0 || ordinal > system->core_count - count))
    return sp_error(SP_INVALID_ARGUMENT,
                    "device_ordinal is %" PRId64
                    ", but a call on %d of %d cores must start at 0 to %d; "
                    "raise --cores, or take the ordinal from TPUOrdinalSelector",
                    ordinal, count, system->core_count, system->core_count - count);
  pthread_mutex_lock(&system->mutex);
  int64_t now = sp_now();
  bool chooses = ordinal == SP_CHOOSE_LATER;
  *out = (sp_reservation){chooses ? choose_first_core(system, count, now) : (int)ordinal, count,
                          chooses};
  for (core *c = &system->cores[out->first]; c < &system->cores[out->first + count]; c++) {
    if (!c->calls++) c->busy_since = now;
    c->queued += nanoseconds;
  }
  pthread_mutex_unlock(&system->mutex);
  return NULL;
}

void sp_system_release(sp_system *system, const sp_reservation *reservation, int64_t nanoseconds) {
  pthread_mutex_lock(&system->mutex);
  int64_t now = sp_now();
  for (int i = 0; i < reservation->count; i++) {
    core *c = &system->cores[reservation->first + i];
    c->calls--;
    c->queued -= nanoseconds;
    c->busy_since = now;
  }
  pthread_mutex_unlock(&system->mutex);
}
