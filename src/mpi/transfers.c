// Messages and transfers between two hosts. Receives meet offers here, not in MPI, whose tags are
// short and whose sends cannot be taken back.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/link.h"

static _Noreturn void cannot_hold(sp_hosts *h, int host, size_t size) {
  sp_hosts_fault(h, SP_HOST " has no memory for %zu bytes from host %d",
                 SP_HOST_OF(h, h->transport.host), size, host);
}

// ---- Messages ----

static sp_request *create_message(int host, size_t size) {
  sp_request *message = sp_request_create(host, 0);
  void *data = message ? malloc(size ? size : 1) : NULL;
  if (!data) {
    free(message);
    return NULL;
  }
  message->data = data;
  message->size = size;
  return message;
}

static void deliver(sp_hosts *h, sp_request *message) {
  sp_request_queue_add(&h->inbox, message);
  pthread_cond_broadcast(&h->message_arrived);
}

void sp_message_arrived(sp_hosts *h, const sp_note *note, const void *payload) {
  sp_request *message = create_message(note->host, note->size);
  if (!message) cannot_hold(h, note->host, note->size);
  if (note->wire_tag) sp_payload_receive(h, message, note->wire_tag);
  else memcpy(message->data, payload, note->size);
  deliver(h, message);
}

static sp_status *post_to_self(sp_hosts *h, const void *data, size_t size) {
  sp_request *message = create_message(h->transport.host, size);
  if (!message) return sp_out_of_memory();
  if (size) memcpy(message->data, data, size);
  pthread_mutex_lock(&h->mutex);
  deliver(h, message);
  pthread_mutex_unlock(&h->mutex);
  return NULL;
}

static sp_status *post(sp_transport *transport, int host, const void *data, size_t size) {
  sp_hosts *h = (sp_hosts *)transport;
  assert(host >= 0 && host < transport->host_count);
  if (host == transport->host) return post_to_self(h, data, size);
  sp_request *copy = NULL;
  if (size > SP_NOTE_PAYLOAD) {
    if (!(copy = sp_request_create(host, size))) return sp_out_of_memory();
    data = memcpy(copy->extra, data, size);
  }
  pthread_mutex_lock(&h->mutex);
  sp_status *status = sp_note_send(h, host, (sp_note){SP_NOTE_MESSAGE, .size = size}, data, copy);
  if (copy) sp_request_orphan(h, copy);
  h->traffic.messages++;
  h->traffic.message_bytes += size;
  h->last_used = h->clock;
  pthread_mutex_unlock(&h->mutex);
  return status;
}

static bool has_message_or_never_will(sp_hosts *h, void *unused) {
  (void)unused;
  return h->inbox.first ? sp_request_is_done(h->inbox.first) : h->peers[0].has_left;
}

static sp_status *next(sp_transport *transport, sp_cancel *cancel, sp_message *out) {
  sp_hosts *h = (sp_hosts *)transport;
  sp_status *status = NULL;
  pthread_mutex_lock(&h->mutex);
  if (!sp_hosts_await(h, SP_FOR_MESSAGE, has_message_or_never_will, NULL, cancel)) {
    status = sp_cancel_check(cancel);
  } else if (!h->inbox.first) {
    status = sp_host_left_error(h, 0);
  } else {
    sp_request *message = sp_request_queue_take(&h->inbox, NULL);
    *out = (sp_message){message->host, message->data, message->size};
    free(message);
  }
  pthread_mutex_unlock(&h->mutex);
  return status;
}

// ---- Transfers ----

static sp_request *take_tagged(sp_request_queue *queue, sp_tag tag) {
  for (sp_request *before = NULL, *r = queue->first; r; before = r, r = r->next)
    if (r->tag.epoch == tag.epoch && r->tag.number == tag.number)
      return sp_request_queue_take(queue, before);
  return NULL;
}

// Only a receive ends a send.
static void discard_payload(sp_hosts *h, int host, int wire_tag, size_t size) {
  sp_request *drain = sp_request_create(host, size);
  if (!drain) cannot_hold(h, host, size);
  drain->data = drain->extra;
  drain->size = size;
  sp_payload_receive(h, drain, wire_tag);
  sp_request_orphan(h, drain);
}

static void meet(sp_hosts *h, sp_request *receive, int wire_tag, const void *payload, size_t size) {
  if (size != receive->size) {
    receive->failure = sp_error(SP_INTERNAL, SP_HOST " sent %zu bytes where %zu were expected",
                                SP_HOST_OF(h, receive->host), size, receive->size);
    if (wire_tag) discard_payload(h, receive->host, wire_tag, size);
  } else if (wire_tag) {
    sp_payload_receive(h, receive, wire_tag);
  } else if (size) {
    memcpy(receive->data, payload, size);
  }
}

// It has been taken from its queue.
static void end_search(sp_hosts *h, sp_request *receive) {
  receive->is_unmet = false;
  h->unmet_count--;
  pthread_cond_broadcast(&h->changed);
}

void sp_offer_arrived(sp_hosts *h, const sp_note *note, const void *payload) {
  sp_peer *peer = &h->peers[note->host];
  sp_request *receive = take_tagged(&peer->receives, note->tag);
  if (receive) {
    end_search(h, receive);
    meet(h, receive, note->wire_tag, payload, note->size);
    return;
  }
  size_t inside = note->wire_tag ? 0 : note->size;
  sp_request *offer = sp_request_create(note->host, inside);
  if (!offer) cannot_hold(h, note->host, inside);
  offer->tag = note->tag;
  offer->wire_tag = note->wire_tag;
  offer->size = note->size;
  memcpy(offer->extra, payload, inside);
  sp_request_queue_add(&peer->offers, offer);
}

static sp_status *start_send(sp_transport *transport, int host, sp_tag tag, const void *data,
                             size_t size, sp_request **out) {
  sp_hosts *h = (sp_hosts *)transport;
  assert(host >= 0 && host < transport->host_count && host != transport->host);
  sp_request *request = sp_request_create(host, 0);
  if (!request) return sp_out_of_memory();
  sp_note note = {SP_NOTE_OFFER, .tag = tag, .size = size};
  pthread_mutex_lock(&h->mutex);
  sp_status *status = sp_note_send(h, host, note, data, request);
  h->traffic.transfers++;
  h->traffic.transfer_bytes += size;
  h->last_used = h->clock;
  pthread_mutex_unlock(&h->mutex);
  if (status) free(request);
  else *out = request;
  return status;
}

static sp_status *start_receive(sp_transport *transport, int host, sp_tag tag, void *data,
                                size_t size, sp_request **out) {
  sp_hosts *h = (sp_hosts *)transport;
  assert(host >= 0 && host < transport->host_count && host != transport->host);
  sp_request *request = sp_request_create(host, 0);
  if (!request) return sp_out_of_memory();
  request->tag = tag;
  request->data = data;
  request->size = size;
  pthread_mutex_lock(&h->mutex);
  sp_peer *peer = &h->peers[host];
  sp_request *offer = take_tagged(&peer->offers, tag);
  if (offer) {
    meet(h, request, offer->wire_tag, offer->extra, offer->size);
  } else if (peer->has_left) {
    request->failure = sp_host_left_error(h, host);
  } else {
    request->is_unmet = true;
    h->unmet_count++;
    sp_request_queue_add(&peer->receives, request);
  }
  h->last_used = h->clock;
  pthread_mutex_unlock(&h->mutex);
  free(offer);
  *out = request;
  return NULL;
}

// ---- Transfers that will never meet ----

void sp_transfer_withdraw(sp_hosts *h, sp_request *request) {
  if (request->is_send && request->pieces)
    sp_note_tell(h, request->host, SP_NOTE_WITHDRAWAL, request->wire_tag, NULL);
  if (!request->is_unmet) return;
  sp_request_queue *queue = &h->peers[request->host].receives;
  sp_request *before = NULL;
  for (sp_request *r = queue->first; r != request; r = r->next) before = r;
  end_search(h, sp_request_queue_take(queue, before));
}

void sp_offer_withdrawn(sp_hosts *h, int host, int wire_tag) {
  sp_request_queue *queue = &h->peers[host].offers;
  for (sp_request *before = NULL, *r = queue->first; r; before = r, r = r->next) {
    if (r->wire_tag != wire_tag) continue;
    discard_payload(h, host, wire_tag, r->size);
    free(sp_request_queue_take(queue, before));
    return;
  }
}

void sp_transfers_fail_from(sp_hosts *h, int host) {
  for (sp_request_queue *queue = &h->peers[host].receives; queue->first;) {
    sp_request *receive = sp_request_queue_take(queue, NULL);
    receive->failure = sp_host_left_error(h, host);
    end_search(h, receive);
  }
}

// Large offers go when they are withdrawn.
void sp_offers_drop_before(sp_hosts *h, uint64_t epoch) {
  for (int host = 0; host < h->transport.host_count; host++) {
    sp_request_queue *queue = &h->peers[host].offers;
    for (sp_request *before = NULL, *r = queue->first, *after; r; r = after) {
      after = r->next;
      uint64_t own = r->tag.epoch & ~SP_OWN_EPOCH;
      if (own && own < epoch && !r->wire_tag) free(sp_request_queue_take(queue, before));
      else before = r;
    }
  }
}

// ---- The transport's own exchanges ----

static sp_status *gather(sp_hosts *h, const int *hosts, int count, sp_tag tag, const void *mine,
                         size_t size, char *all, sp_cancel *cancel) {
  for (int i = 0; i < count; i++, all += size) {
    int host = hosts ? hosts[i] : i;
    sp_request *request = NULL;
    if (host == h->transport.host) memcpy(all, mine, size);
    else SP_TRY(start_receive(&h->transport, host, tag, all, size, &request));
    pthread_mutex_lock(&h->mutex);
    sp_status *status = sp_requests_finish(h, SP_FOR_OTHERS, &request, 1, cancel);
    pthread_mutex_unlock(&h->mutex);
    sp_hosts_abandon(&h->transport, &request, 1, NULL, NULL);
    if (status) return status;
  }
  return NULL;
}

sp_status *sp_hosts_exchange(sp_hosts *h, const int *hosts, int count, sp_tag tag, const void *mine,
                             size_t size, void *all, sp_cancel *cancel) {
  assert(size <= SP_NOTE_PAYLOAD);
  tag.epoch |= SP_OWN_EPOCH;
  sp_note note = {SP_NOTE_OFFER, .tag = tag, .size = size};
  pthread_mutex_lock(&h->mutex);
  for (int i = 0; i < count; i++) {
    int host = hosts ? hosts[i] : i;
    // The others may count on this note, with no way to cancel their wait.
    if (host != h->transport.host && sp_note_send(h, host, note, mine, NULL))
      sp_hosts_fault(h, SP_HOST " ran out of memory", SP_HOST_OF(h, h->transport.host));
  }
  pthread_mutex_unlock(&h->mutex);
  return all ? gather(h, hosts, count, tag, mine, size, all, cancel) : NULL;
}

static sp_traffic traffic(sp_transport *transport) {
  sp_hosts *h = (sp_hosts *)transport;
  pthread_mutex_lock(&h->mutex);
  sp_traffic counts = h->traffic;
  pthread_mutex_unlock(&h->mutex);
  return counts;
}

void sp_transfers_install(sp_transport *transport) {
  transport->post = post;
  transport->next = next;
  transport->send = start_send;
  transport->receive = start_receive;
  transport->traffic = traffic;
}

void sp_transfers_free(sp_hosts *h) {
  while (h->inbox.first) {
    sp_request *message = sp_request_queue_take(&h->inbox, NULL);
    free(message->data);
    free(message);
  }
  for (int host = 0; h->peers && host < h->transport.host_count; host++)
    while (h->peers[host].offers.first) free(sp_request_queue_take(&h->peers[host].offers, NULL));
}
