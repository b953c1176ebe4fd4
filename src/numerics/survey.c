// Both ways run at once, on two threads. Whichever reaches a tap first leaves a copy of its value,
// and the other compares with that and frees it. One that gets far ahead waits, so memory does not
// grow with the size of the program.
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "numerics/comparison.h"
#include "numerics/rerun.h"

enum { MOST_BYTES_AHEAD = 32 << 20, SECONDS_TO_START = 1 };

typedef struct copy {
  struct copy *next;
  int number;
  size_t size;
  _Alignas(16) char data[];
} copy;

typedef struct {
  double latest;        // Its relative error.
  double before, after; // When it added the most.
} tap_error;

// One participant's taps, in the order in which they pass.
typedef struct {
  copy *oldest, *newest;
  int leader; // The way that made the copies.
  int64_t compared;
  bool has_strayed;  // The ways took different paths, so nothing more can be compared.
  tap_error *errors; // By the first way's positions.
} stream;

typedef struct {
  struct surveyor *surveyor;
  sp_rerun rerun;
  sp_status *status;
  size_t bytes_ahead;
  bool waits, has_started, is_late, has_ended;
} side;

typedef struct surveyor {
  const sp_compared_launch *compared;
  sp_arena *arena;
  sp_survey *out;
  side sides[2];
  pthread_mutex_t mutex; // Guards all but the reruns.
  pthread_cond_t changed;
  stream *streams;
  int64_t first_time;
  int first_participant;
} surveyor;

static const sp_taps *taps_of(const surveyor *s, int way, int participant) {
  return s->sides[way].rerun.compiled[participant].lowered->taps;
}

// ---- Comparing ----

static double worst_source(const surveyor *s, const sp_taps *taps, const sp_tap *tap,
                           int participant) {
  double worst = 0;
  for (int i = 0; i < tap->sources.count; i++) {
    int position =
        sp_find_tap(taps_of(s, 0, participant), taps->all.items[tap->sources.items[i].tap]->number);
    if (position >= 0) worst = fmax(worst, s->streams[participant].errors[position].latest);
  }
  return worst;
}

static void note_error(const surveyor *s, int participant, int position, double error) {
  const sp_taps *taps = taps_of(s, 0, participant);
  const sp_tap *tap = taps->all.items[position];
  tap_error *own = &s->streams[participant].errors[position];
  double before = worst_source(s, taps, tap, participant);
  for (int other = 0;
       tap->crosses_replicas && before < error && other < s->compared->launch->replica_count;
       other++)
    before = fmax(before, worst_source(s, taps, tap, other));
  own->latest = error;
  if (error - before > own->after - own->before) *own = (tap_error){error, before, error};
}

// The earliest in its own replica wins, since a collective passes a difference on to later taps.
static bool is_earliest(const surveyor *s, int participant) {
  int64_t time = s->streams[participant].compared;
  return !s->out->first.locus.node || time < s->first_time ||
         (time == s->first_time && participant < s->first_participant);
}

static void compare(surveyor *s, const sp_sighting *seen, const void *first, const void *second) {
  stream *own = &s->streams[seen->participant];
  int position = sp_find_tap(taps_of(s, 0, seen->participant), seen->tap->number);
  sp_gap gap = sp_measure_gap(&seen->tap->type, first, second, s->compared->comparison->tolerance);
  own->compared++;
  note_error(s, seen->participant, position, gap.relative);
  if (!gap.parted) return;
  s->out->ends_apart |= seen->tap->kind == SP_TAP_SENT;
  if (!is_earliest(s, seen->participant)) return;
  s->first_time = own->compared;
  s->first_participant = seen->participant;
  s->out->first = (sp_parting){sp_locus_of_tap(s->compared->launch, seen->participant, seen->taps,
                                               seen->tap, seen->trips, s->arena),
                               seen->tap->type, gap};
}

// ---- Meeting ----

static void drop_oldest(surveyor *s, stream *own) {
  copy *gone = own->oldest;
  own->oldest = gone->next;
  s->sides[own->leader].bytes_ahead -= sizeof *gone + gone->size;
  free(gone);
}

static void catch_up(surveyor *s, int way, const sp_sighting *seen) {
  stream *own = &s->streams[seen->participant];
  const void *other = own->oldest->data;
  own->has_strayed = own->oldest->number != seen->tap->number;
  if (!own->has_strayed) compare(s, seen, way ? other : seen->data, way ? seen->data : other);
  do drop_oldest(s, own);
  while (own->has_strayed && own->oldest);
  if (s->sides[!way].waits && s->sides[!way].bytes_ahead <= MOST_BYTES_AHEAD)
    pthread_cond_broadcast(&s->changed);
}

// The two may take their replicas in different orders, so they must never both wait.
// And on a device that runs one launch at a time, the other cannot start until this one has ended.
static void wait_if_far_ahead(surveyor *s, side *self, side *other) {
  if (other->waits || self->bytes_ahead <= MOST_BYTES_AHEAD) return;
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += SECONDS_TO_START;
  self->waits = true;
  while (self->bytes_ahead > MOST_BYTES_AHEAD && !other->has_ended) {
    if (other->has_started) pthread_cond_wait(&s->changed, &s->mutex);
    else if (other->is_late) break;
    else other->is_late = pthread_cond_timedwait(&s->changed, &s->mutex, &deadline) == ETIMEDOUT;
  }
  self->waits = false;
}

static sp_status *go_ahead(surveyor *s, int way, const sp_sighting *seen) {
  stream *own = &s->streams[seen->participant];
  size_t size = sp_type_bytes(&seen->tap->type);
  copy *left = malloc(sizeof *left + size);
  if (!left) return sp_out_of_memory();
  *left = (copy){NULL, seen->tap->number, size};
  memcpy(left->data, seen->data, size);
  *(own->oldest ? &own->newest->next : &own->oldest) = left;
  own->newest = left;
  own->leader = way;
  s->sides[way].bytes_ahead += sizeof *left + size;
  wait_if_far_ahead(s, &s->sides[way], &s->sides[!way]);
  return NULL;
}

static bool has_counterpart(const sp_taps *others, const sp_tap *tap) {
  int position = sp_find_tap(others, tap->number);
  const sp_tap *other = position < 0 ? NULL : others->all.items[position];
  return other && other->kind == tap->kind && sp_same_type(&other->type, &tap->type);
}

static sp_status *on_tap(void *context, const sp_sighting *seen) {
  surveyor *s = ((side *)context)->surveyor;
  int way = context == &s->sides[1];
  if (!has_counterpart(taps_of(s, !way, seen->participant), seen->tap)) return NULL;
  const stream *own = &s->streams[seen->participant];
  sp_status *status = NULL;
  pthread_mutex_lock(&s->mutex);
  s->sides[way].has_started = true;
  if (own->oldest && own->leader != way) catch_up(s, way, seen);
  else if (!own->has_strayed && !s->sides[!way].has_ended) status = go_ahead(s, way, seen);
  pthread_mutex_unlock(&s->mutex);
  return status;
}

static void *run_side(void *context) {
  side *self = context;
  self->status = sp_run_rerun(&self->rerun);
  pthread_mutex_lock(&self->surveyor->mutex);
  self->has_ended = true;
  pthread_cond_broadcast(&self->surveyor->changed);
  pthread_mutex_unlock(&self->surveyor->mutex);
  return NULL;
}

// ---- Conclusions ----

static bool results_part(const surveyor *s, int participant) {
  const sp_rerun *first = &s->sides[0].rerun, *second = &s->sides[1].rerun;
  int count = sp_result_count(&first->compiled[participant]);
  if (count != sp_result_count(&second->compiled[participant])) return true;
  for (int i = 0; i < count; i++) {
    const sp_tensor *a = first->runs[participant].results[i],
                    *b = second->runs[participant].results[i];
    if (!sp_same_type(&a->type, &b->type) ||
        sp_measure_gap(&a->type, a->data, b->data, s->compared->comparison->tolerance).parted)
      return true;
  }
  return false;
}

static bool is_made_by_node(const sp_tap *tap) {
  return tap->kind == SP_TAP_OUTPUT || tap->kind == SP_TAP_VARIABLE;
}

static sp_status *offer_contributors(const surveyor *s, int participant) {
  const sp_taps *taps = taps_of(s, 0, participant);
  for (int i = 0; i < taps->all.count; i++) {
    const tap_error *error = &s->streams[participant].errors[i];
    if (error->after == 0 || !is_made_by_node(taps->all.items[i])) continue;
    sp_arena scratch = {0};
    sp_locus locus =
        sp_locus_of_tap(s->compared->launch, participant, taps, taps->all.items[i], NULL, &scratch);
    sp_status *status = sp_offer_contributor(s->compared->comparison,
                                             &(sp_contributor){locus, error->before, error->after});
    sp_arena_free(&scratch);
    SP_TRY(status);
  }
  return NULL;
}

static void describe_taps(const surveyor *s, sp_tapping tapping) {
  const sp_taps *taps = taps_of(s, 0, s->first_participant);
  const sp_tap *ends[2] = {0};
  for (int i = 0; i < taps->all.count; i++) {
    const sp_tap *tap = taps->all.items[i];
    s->out->end_number = tap->number + 1;
    if (tap->number < tapping.first_hidden || tap->number >= tapping.end_hidden ||
        !is_made_by_node(tap))
      continue;
    if (!ends[0]) ends[0] = tap;
    ends[1] = tap;
  }
  for (int i = 0; ends[0] && i < 2; i++)
    *(i ? &s->out->last_hidden : &s->out->first_hidden) =
        sp_locus_of_tap(s->compared->launch, s->first_participant, taps, ends[i], NULL, s->arena);
}

static sp_status *take_status(side *own) {
  sp_status *status = own->status;
  own->status = NULL;
  return status;
}

static sp_status *run(surveyor *s, sp_tapping tapping, bool ranks) {
  int count = s->compared->launch->replica_count;
  for (int way = 0; way < 2; way++) SP_TRY(sp_prepare_rerun(&s->sides[way].rerun));
  sp_arena *arena = &s->sides[0].rerun.arena;
  if (!(s->streams = SP_NEW(arena, stream, count))) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    if (!(s->streams[i].errors = SP_NEW(arena, tap_error, taps_of(s, 0, i)->all.count)))
      return sp_out_of_memory();
  pthread_t helper;
  SP_TRY(sp_thread_start("softpod-diff", run_side, &s->sides[1], &helper));
  run_side(&s->sides[0]);
  pthread_join(helper, NULL);

  for (side *own = s->sides; own < s->sides + 2; own++) {
    if (sp_ends_comparison(own->status)) return take_status(own);
    s->out->ends_apart |= own->status != NULL;
  }
  for (int i = 0; i < count && !s->out->ends_apart; i++) s->out->ends_apart = results_part(s, i);
  for (int i = 0; i < count && ranks; i++) SP_TRY(offer_contributors(s, i));
  describe_taps(s, tapping);
  return NULL;
}

sp_status *sp_survey_launch(const sp_compared_launch *compared, sp_tapping tapping, bool ranks,
                            sp_arena *arena, sp_survey *out) {
  *out = (sp_survey){0};
  surveyor s = {compared, arena, out, .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER};
  for (int way = 0; way < 2; way++)
    s.sides[way] =
        (side){&s,
               {compared->launch, compared->tape,
                way ? compared->comparison->second : sp_way_of(compared->launch),
                compared->inputs[way], &tapping, .on_tap = on_tap, .context = &s.sides[way]}};
  sp_status *status = run(&s, tapping, ranks);
  for (int i = 0; s.streams && i < compared->launch->replica_count; i++)
    while (s.streams[i].oldest) drop_oldest(&s, &s.streams[i]);
  for (int way = 0; way < 2; way++) {
    sp_status_free(s.sides[way].status);
    sp_end_rerun(&s.sides[way].rerun);
  }
  pthread_cond_destroy(&s.changed);
  pthread_mutex_destroy(&s.mutex);
  return status;
}
