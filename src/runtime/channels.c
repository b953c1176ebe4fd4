#include "runtime/channels.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/runtime.h"

typedef struct message {
  struct message *next;
  int count;
  sp_tensor *tensors[];
} message;

typedef struct sp_channel {
  struct sp_channel *next;
  message *oldest, **end;
} channel;

typedef struct sp_receiver {
  struct sp_receiver *next;
  const channel *channel;
} receiver;

void sp_channels_init(sp_channels *channels) {
  *channels = (sp_channels){0};
  pthread_mutex_init(&channels->mutex, NULL);
  pthread_cond_init(&channels->changed, NULL);
}

static message *take_oldest(channel *from) {
  message *oldest = from->oldest;
  from->oldest = oldest->next;
  if (!from->oldest) from->end = &from->oldest;
  return oldest;
}

static void free_message(message *gone) {
  sp_tensor_release_all(gone->tensors, gone->count);
  sp_memory_free(gone);
}

void sp_channels_clear(sp_channels *channels) {
  for (channel *c = channels->all; c; c = c->next)
    while (c->oldest) free_message(take_oldest(c));
}

void sp_channels_destroy(sp_channels *channels) {
  sp_channels_clear(channels);
  sp_arena_free(&channels->arena);
  pthread_cond_destroy(&channels->changed);
  pthread_mutex_destroy(&channels->mutex);
}

static channel *add_channel(sp_channels *channels, const sp_text *name) {
  channel *added = SP_NEW(&channels->arena, channel, 1);
  const char *key = sp_arena_string(&channels->arena, name->data, name->size);
  if (!added || !key || !sp_map_put_name(&channels->by_name, &channels->arena, key, added))
    return NULL;
  *added = (channel){channels->all, NULL, &added->oldest};
  return channels->all = added;
}

// The caller holds the mutex. NULL without memory.
static channel *find_channel(sp_channels *channels, sp_channel_id id) {
  sp_text name = {0};
  sp_text_format(&name, "%d %s:%s", id.core, id.kind, id.key);
  channel *found = name.failed ? NULL : sp_map_get_name(&channels->by_name, name.data);
  if (!found && !name.failed) found = add_channel(channels, &name);
  sp_text_free(&name);
  return found;
}

sp_status *sp_channel_send(const sp_context *context, sp_channel_id id, sp_tensor *const *tensors,
                           int count) {
  sp_channels *channels = context->runtime->channels;
  message *sent = sp_memory_alloc(sizeof *sent + (size_t)count * sizeof(sp_tensor *));
  if (!sent) return sp_out_of_memory();
  sent->next = NULL;
  sent->count = count;
  for (int i = 0; i < count; i++) sent->tensors[i] = sp_tensor_retain(tensors[i]);

  pthread_mutex_lock(&channels->mutex);
  channel *to = find_channel(channels, id);
  if (to) {
    *to->end = sent;
    to->end = &sent->next;
    pthread_cond_broadcast(&channels->changed);
  }
  pthread_mutex_unlock(&channels->mutex);
  if (to) return NULL;
  free_message(sent);
  return sp_out_of_memory();
}

void sp_count_working_threads(const sp_context *context, int change) {
  if (!context->activity) return;
  sp_channels *channels = context->runtime->channels;
  pthread_mutex_lock(&channels->mutex);
  context->activity->working_threads += change;
  if (!context->activity->working_threads) pthread_cond_broadcast(&channels->changed);
  pthread_mutex_unlock(&channels->mutex);
}

static bool is_stuck(const sp_activity *activity) {
  if (!activity || activity->working_threads) return false;
  for (const receiver *r = activity->receivers; r; r = r->next)
    if (r->channel->oldest) return false;
  return true;
}

static void await_message(const sp_context *context, const channel *from) {
  sp_channels *channels = context->runtime->channels;
  sp_activity *activity = context->activity;
  receiver self = {activity ? activity->receivers : NULL, from};
  if (activity) {
    activity->receivers = &self;
    activity->working_threads--;
  }
  while (!from->oldest && !sp_is_cancelled(context->cancel) && !is_stuck(activity))
    pthread_cond_wait(&channels->changed, &channels->mutex);
  if (!activity) return;
  receiver **link = &activity->receivers;
  while (*link != &self) link = &(*link)->next;
  *link = self.next;
  activity->working_threads++;
}

// NULL with *known set if there is none yet.
static message *take(const sp_context *context, sp_channel_id id, bool waits, bool *known) {
  sp_channels *channels = context->runtime->channels;
  pthread_mutex_lock(&channels->mutex);
  channel *from = find_channel(channels, id);
  if (from && waits) await_message(context, from);
  message *taken = from && from->oldest ? take_oldest(from) : NULL;
  pthread_mutex_unlock(&channels->mutex);
  *known = from;
  return taken;
}

sp_status *sp_channel_receive(const sp_context *context, sp_channel_id id, sp_tensor **tensors,
                              int count) {
  sp_channels *channels = context->runtime->channels;
  bool known;
  message *received = take(context, id, false, &known);
  if (!received && known) {
    sp_watcher watcher;
    sp_before_blocking(context);
    sp_cancel_watch(context->cancel, &watcher, &channels->mutex, &channels->changed);
    received = take(context, id, true, &known);
    sp_cancel_unwatch(&watcher);
  }
  if (!known) return sp_out_of_memory();
  if (!received) {
    SP_TRY(sp_cancel_check(context->cancel));
    return sp_error(SP_OUT_OF_RANGE,
                    "the %s of core %d is empty, and nothing in this step is left to fill it; "
                    "enqueue more first, or run the nodes that do in the same step",
                    id.kind, id.core);
  }
  int sent = received->count;
  for (int i = 0; sent == count && i < count; i++)
    tensors[i] = sp_tensor_retain(received->tensors[i]);
  free_message(received);
  if (sent == count) return NULL;
  return sp_error(SP_INVALID_ARGUMENT, "the %s of core %d holds a tuple of %d, but %d are dequeued",
                  id.kind, id.core, sent, count);
}
