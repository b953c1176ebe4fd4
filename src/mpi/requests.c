// The life of a request, which may outlast its owner's interest in it.
#include <stdlib.h>

#include "mpi/link.h"

sp_request *sp_request_create(int host, size_t extra) {
  sp_request *request = malloc(sizeof *request + extra);
  if (request) *request = (sp_request){.host = host};
  return request;
}

void sp_request_queue_add(sp_request_queue *queue, sp_request *request) {
  request->next = NULL;
  *(queue->last ? &queue->last->next : &queue->first) = request;
  queue->last = request;
}

sp_request *sp_request_queue_take(sp_request_queue *queue, sp_request *before) {
  sp_request **link = before ? &before->next : &queue->first, *request = *link;
  *link = request->next;
  if (queue->last == request) queue->last = before;
  return request;
}

// ---- Orphans ----

static void free_orphan(sp_hosts *h, sp_request *request) {
  *request->link = request->older;
  if (request->older) request->older->link = request->link;
  sp_status_free(request->failure);
  sp_keepsake *keepsake = request->keepsake;
  if (keepsake && !--keepsake->users) {
    keepsake->next = h->unused_keepsakes;
    h->unused_keepsakes = keepsake;
  }
  if (!keepsake || keepsake->home != request) free(request);
}

void sp_request_orphan(sp_hosts *h, sp_request *request) {
  request->is_orphan = true;
  request->older = h->orphans;
  request->link = &h->orphans;
  if (request->older) request->older->link = &request->older;
  h->orphans = request;
  if (sp_request_is_done(request)) free_orphan(h, request);
}

void sp_keepsakes_release(sp_keepsake *list) {
  for (sp_keepsake *next; list; list = next) {
    next = list->next;
    if (list->release) list->release(list->memory);
    free(list->home);
  }
}

void sp_orphans_free(sp_hosts *h) {
  for (sp_request *request = h->orphans, *older; request; request = older) {
    older = request->older;
    free_orphan(h, request);
  }
  sp_keepsakes_release(h->unused_keepsakes);
}

void sp_hosts_abandon(sp_transport *transport, sp_request **requests, size_t count,
                      void (*release)(void *memory), void *memory) {
  sp_hosts *h = (sp_hosts *)transport;
  sp_keepsake *keepsake = NULL;
  pthread_mutex_lock(&h->mutex);
  for (size_t i = 0; i < count; i++) {
    sp_request *request = requests[i];
    if (!request) continue;
    requests[i] = NULL;
    if (!request->team) sp_transfer_withdraw(h, request);
    if (!sp_request_is_done(request)) {
      if (!keepsake) {
        keepsake = &request->own_keepsake;
        *keepsake = (sp_keepsake){.home = request, .release = release, .memory = memory};
      }
      request->keepsake = keepsake;
      keepsake->users++;
    }
    sp_request_orphan(h, request);
  }
  pthread_mutex_unlock(&h->mutex);
  if (!keepsake && release) release(memory);
}

// ---- Pieces ----

void sp_piece_started(sp_hosts *h, sp_request *request, const char *error) {
  if (error) sp_wire_failed(h, request, error);
  request->pieces++;
  h->pieces++;
  h->collective_pieces += request->team != NULL;
}

// Heartbeats may queue behind bulk data, so its arrival is a sign of life too.
static void note_signs_of_life(sp_hosts *h, const sp_request *request) {
  const sp_team *team = request->team;
  for (int m = 0; team && m < team->count; m++) h->peers[team->hosts[m]].heard = h->clock;
  if (!team && request->wire_tag) h->peers[request->host].heard = h->clock;
}

void sp_piece_finished(sp_hosts *h, sp_request *request) {
  note_signs_of_life(h, request);
  h->pieces--;
  h->collective_pieces -= request->team != NULL;
  if (--request->pieces) return;
  if (request->is_send) h->wire_tag_in_use[request->wire_tag] = false;
  if (request == h->inbox.first) pthread_cond_broadcast(&h->message_arrived);
  else if (request->is_orphan) free_orphan(h, request);
  else pthread_cond_broadcast(&h->changed);
}
