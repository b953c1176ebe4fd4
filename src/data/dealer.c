#include "data/dealer.h"

#include <inttypes.h>

#include "base/memory.h"
#include "engine/accelerator.h"
#include "io/file.h"
#include "runtime/runtime.h"

// One element, or the failure in its place.
typedef struct slot {
  struct slot *next;
  sp_status *failure;
  sp_tensor *element[];
} slot;

typedef struct {
  slot *first, *last;
  int64_t count;
  int readers; // How many are waiting.
  pthread_cond_t readable;
} shard_buffer;

struct sp_dealer {
  sp_object object;
  sp_data_session *session;
  int width, shard_count;
  int64_t max_buffer_size;
  bool feeds_replicas;
  sp_cancel cancel; // The producer's. Never request or watch it under the mutex.

  pthread_mutex_t mutex; // Guards the rest.
  sp_cursor *cursor;     // Until the producer takes it.
  bool producing, stopped;
  sp_status *ending;         // Why nothing more will come, if the data did not simply end.
  sp_status *shortage;       // Of memory for a slot. The producer waits until a reader takes it.
  shard_buffer *stalled_on;  // Where the producer sleeps.
  pthread_cond_t room, done; // What wakes the producer; that it has finished.
  shard_buffer shards[];
};

static void free_slots(slot *first, int width) {
  while (first) {
    slot *next = first->next;
    sp_status_free(first->failure);
    sp_tensor_release_all(first->element, width);
    sp_memory_free(first);
    first = next;
  }
}

// Elements that waiting readers are about to take do not count against the buffer.
static bool has_room(const sp_dealer *dealer, const shard_buffer *shard) {
  return shard->count - shard->readers < dealer->max_buffer_size;
}

static bool is_readable(const sp_dealer *dealer, const shard_buffer *shard) {
  return shard->first || dealer->shortage || !dealer->producing || dealer->stopped;
}

static void wake_all_readers(sp_dealer *dealer) {
  for (int i = 0; i < dealer->shard_count; i++) pthread_cond_broadcast(&dealer->shards[i].readable);
}

// ---- The producer ----

static sp_status *await_room(sp_dealer *dealer, shard_buffer *shard) {
  pthread_mutex_lock(&dealer->mutex);
  dealer->stalled_on = shard;
  while (!has_room(dealer, shard) && !sp_is_cancelled(&dealer->cancel))
    pthread_cond_wait(&dealer->room, &dealer->mutex);
  dealer->stalled_on = NULL;
  pthread_mutex_unlock(&dealer->mutex);
  return sp_cancel_check(&dealer->cancel);
}

// A lack of memory fails one read, not the iterator.
static sp_status *make_slot(sp_dealer *dealer, slot **out) {
  while (!(*out = sp_memory_zeroed(sizeof **out + (size_t)dealer->width * sizeof(sp_tensor *)))) {
    sp_status *shortage = sp_out_of_memory();
    pthread_mutex_lock(&dealer->mutex);
    dealer->shortage = shortage;
    wake_all_readers(dealer);
    while (dealer->shortage && !sp_is_cancelled(&dealer->cancel))
      pthread_cond_wait(&dealer->room, &dealer->mutex);
    pthread_mutex_unlock(&dealer->mutex);
    SP_TRY(sp_cancel_check(&dealer->cancel));
  }
  return NULL;
}

// False, with the slot still the caller's, once cancellation may have spoilt it.
static bool deliver(sp_dealer *dealer, shard_buffer *shard, slot *made) {
  pthread_mutex_lock(&dealer->mutex);
  bool wanted = !dealer->stopped && !sp_is_cancelled(&dealer->cancel);
  if (wanted) {
    *(shard->first ? &shard->last->next : &shard->first) = made;
    shard->last = made;
    shard->count++;
  }
  pthread_mutex_unlock(&dealer->mutex);
  // A signal could go to a reader that is leaving because it was cancelled.
  pthread_cond_broadcast(&shard->readable);
  return wanted;
}

static void send_ahead(const sp_dealer *dealer, sp_tensor *const *element, int shard) {
  const sp_runtime *runtime = dealer->session->runtime;
  for (int i = 0; runtime->accelerator && i < dealer->width; i++)
    runtime->accelerator->send_ahead(runtime->engine, element[i], shard, dealer->shard_count);
}

// Succeeds at the end of the data. A file that could not be read may bring that on early, and a
// round's shards are read at once. So *lost keeps such a failure for the rest of its round, or the
// step might report only the end, which nobody takes for a failure.
static sp_status *deal(sp_dealer *dealer, sp_cursor *cursor, sp_status **lost) {
  sp_context context = {.runtime = dealer->session->runtime, .cancel = &dealer->cancel};
  for (int turn = 0; !cursor->ended || (turn && *lost); turn = (turn + 1) % dealer->shard_count) {
    if (!turn) {
      sp_status_free(*lost);
      *lost = NULL;
    }
    shard_buffer *shard = &dealer->shards[turn];
    SP_TRY(await_room(dealer, shard));
    slot *made;
    SP_TRY(make_slot(dealer, &made));
    sp_span span;
    sp_span_begin(&span, sp_runtime_recorder(context.runtime), SP_WORK_PREPARING_INPUT);
    made->failure = sp_cursor_next(cursor, &context, made->element);
    if (dealer->feeds_replicas && !made->failure && !cursor->ended)
      send_ahead(dealer, made->element, turn);
    sp_span_end_as(&span, "produce", "", NULL, NULL);
    if (cursor->ended) made->failure = sp_status_copy(*lost);
    else if (!*lost && sp_is_passing_failure(made->failure)) *lost = sp_status_copy(made->failure);
    if ((cursor->ended && !*lost) || !deliver(dealer, shard, made)) free_slots(made, dealer->width);
  }
  return NULL;
}

static void produce(void *argument) {
  sp_dealer *dealer = argument;
  pthread_mutex_lock(&dealer->mutex);
  sp_cursor *cursor = dealer->cursor;
  dealer->cursor = NULL;
  pthread_mutex_unlock(&dealer->mutex);

  sp_watcher watcher;
  sp_cancel_watch(&dealer->cancel, &watcher, &dealer->mutex, &dealer->room);
  sp_status *lost = NULL, *ending = deal(dealer, cursor, &lost);
  sp_status_free(lost);
  sp_cancel_unwatch(&watcher);
  sp_cursor_close(cursor);

  pthread_mutex_lock(&dealer->mutex);
  dealer->producing = false;
  dealer->ending = ending;
  wake_all_readers(dealer);
  pthread_cond_broadcast(&dealer->done);
  pthread_mutex_unlock(&dealer->mutex);
  sp_object_release(&dealer->object);
}

// ---- Readers. The static functions run under the mutex. ----

static sp_status *start_producer_once(sp_dealer *dealer) {
  if (dealer->producing || !dealer->cursor) return NULL;
  SP_TRY(sp_data_thread_start(dealer->session, produce, dealer));
  sp_object_retain(&dealer->object);
  dealer->producing = true;
  return NULL;
}

static void offer_room(sp_dealer *dealer, const shard_buffer *shard) {
  if (dealer->stalled_on == shard && has_room(dealer, shard)) pthread_cond_signal(&dealer->room);
}

static sp_status *take_shortage(sp_dealer *dealer) {
  sp_status *shortage = dealer->shortage;
  dealer->shortage = NULL;
  pthread_cond_signal(&dealer->room);
  return shortage;
}

static sp_status *take(sp_dealer *dealer, shard_buffer *shard, sp_tensor **element) {
  if (dealer->stopped)
    return sp_error(SP_CANCELLED, "the iterator was initialised again or deleted during the read");
  slot *taken = shard->first;
  if (!taken && dealer->shortage) return take_shortage(dealer);
  if (!taken) return dealer->ending ? sp_status_copy(dealer->ending) : NULL;
  shard->first = taken->next;
  shard->count--;
  sp_status *failure = taken->failure;
  sp_element_move(element, taken->element, dealer->width);
  sp_memory_free(taken);
  return failure;
}

// The caller has counted itself among the shard's readers, and does not hold the mutex.
static sp_status *wait_and_take(sp_dealer *dealer, const sp_context *context, shard_buffer *shard,
                                sp_tensor **element) {
  sp_before_blocking(context);
  sp_watcher watcher;
  sp_cancel_watch(context->cancel, &watcher, &dealer->mutex, &shard->readable);
  pthread_mutex_lock(&dealer->mutex);
  while (!is_readable(dealer, shard) && !sp_is_cancelled(context->cancel))
    pthread_cond_wait(&shard->readable, &dealer->mutex);
  shard->readers--;
  sp_status *status = sp_cancel_check(context->cancel);
  if (!status) status = take(dealer, shard, element);
  pthread_mutex_unlock(&dealer->mutex);
  sp_cancel_unwatch(&watcher);
  return status;
}

sp_status *sp_dealer_read(sp_dealer *dealer, const sp_context *context, int64_t index,
                          sp_tensor **element) {
  if (index < 0 || index >= dealer->shard_count)
    return sp_error(SP_INVALID_ARGUMENT,
                    "shard_num is %" PRId64 ", but the iterator has shards 0 to %d", index,
                    dealer->shard_count - 1);
  SP_TRY(sp_cancel_check(context->cancel));
  shard_buffer *shard = &dealer->shards[index];

  pthread_mutex_lock(&dealer->mutex);
  sp_status *status = start_producer_once(dealer);
  bool must_wait = !status && !is_readable(dealer, shard);
  if (must_wait) shard->readers++;
  else if (!status) status = take(dealer, shard, element);
  offer_room(dealer, shard);
  pthread_mutex_unlock(&dealer->mutex);
  return must_wait ? wait_and_take(dealer, context, shard, element) : status;
}

sp_shard_state sp_dealer_inspect(sp_dealer *dealer, int index) {
  const shard_buffer *shard = &dealer->shards[index];
  pthread_mutex_lock(&dealer->mutex);
  sp_shard_state state = {shard->count, shard->readers,
                          dealer->stalled_on == shard && !has_room(dealer, shard)};
  pthread_mutex_unlock(&dealer->mutex);
  return state;
}

// ---- Beginning and end ----

void sp_dealer_stop(sp_dealer *dealer) {
  slot *dropped = NULL;
  sp_cursor *unread = NULL;
  pthread_mutex_lock(&dealer->mutex);
  dealer->stopped = true;
  if (!dealer->producing) {
    unread = dealer->cursor;
    dealer->cursor = NULL;
  }
  for (int i = 0; i < dealer->shard_count; i++) {
    shard_buffer *shard = &dealer->shards[i];
    if (!shard->first) continue;
    shard->last->next = dropped;
    dropped = shard->first;
    shard->first = NULL;
    shard->count = 0;
  }
  wake_all_readers(dealer);
  pthread_mutex_unlock(&dealer->mutex);

  sp_cancel_request(&dealer->cancel);
  free_slots(dropped, dealer->width);
  sp_cursor_close(unread);
}

sp_status *sp_dealer_await_stop(sp_dealer *dealer, const sp_context *context) {
  pthread_mutex_lock(&dealer->mutex);
  bool must_wait = dealer->producing;
  pthread_mutex_unlock(&dealer->mutex);
  if (!must_wait) return NULL;

  sp_before_blocking(context);
  sp_watcher watcher;
  sp_cancel_watch(context->cancel, &watcher, &dealer->mutex, &dealer->done);
  pthread_mutex_lock(&dealer->mutex);
  while (dealer->producing && !sp_is_cancelled(context->cancel))
    pthread_cond_wait(&dealer->done, &dealer->mutex);
  pthread_mutex_unlock(&dealer->mutex);
  sp_cancel_unwatch(&watcher);
  return sp_cancel_check(context->cancel);
}

static void destroy_dealer(sp_object *object) {
  sp_dealer *dealer = (sp_dealer *)object;
  for (int i = 0; i < dealer->shard_count; i++) pthread_cond_destroy(&dealer->shards[i].readable);
  sp_status_free(dealer->ending);
  sp_status_free(dealer->shortage);
  sp_cancel_destroy(&dealer->cancel);
  pthread_cond_destroy(&dealer->room);
  pthread_cond_destroy(&dealer->done);
  pthread_mutex_destroy(&dealer->mutex);
  sp_memory_free(dealer);
}

const sp_object_class sp_dealer_class = {"dealer", destroy_dealer};

sp_status *sp_dealer_create(sp_cursor *cursor, int shards, int64_t max_buffer_size,
                            sp_dealer **out) {
  sp_dealer *dealer = sp_memory_zeroed(sizeof *dealer + (size_t)shards * sizeof(shard_buffer));
  if (!dealer) {
    sp_cursor_close(cursor);
    return sp_out_of_memory();
  }
  sp_object_init(&dealer->object, &sp_dealer_class);
  dealer->session = cursor->session;
  dealer->width = sp_cursor_width(cursor);
  dealer->shard_count = shards;
  dealer->max_buffer_size = max_buffer_size;
  dealer->cursor = cursor;
  sp_cancel_init(&dealer->cancel, &cursor->session->ending);
  pthread_mutex_init(&dealer->mutex, NULL);
  pthread_cond_init(&dealer->room, NULL);
  pthread_cond_init(&dealer->done, NULL);
  for (int i = 0; i < shards; i++) pthread_cond_init(&dealer->shards[i].readable, NULL);
  *out = dealer;
  return NULL;
}

void sp_dealer_feed_replicas(sp_dealer *dealer) { dealer->feeds_replicas = true; }
