// Sending notes, and acting on those that arrive.
#include <stdlib.h>
#include <string.h>

#include "mpi/link.h"

// A thread holds the mutex for no more than so many completions, however fast they come.
enum { MOST_COLLECTED = 256 };

static int piece_at(const sp_hosts *h, size_t size, size_t offset) {
  size_t most = (size_t)h->wire->piece_bytes;
  return (int)(size - offset < most ? size - offset : most);
}

// A tag is free again once its send has been received. 0 if there is none.
static int take_wire_tag(sp_hosts *h) {
  for (int tries = 1; tries < SP_WIRE_TAGS; tries++) {
    int tag = h->last_wire_tag = h->last_wire_tag % (SP_WIRE_TAGS - 1) + 1;
    if (h->wire_tag_in_use[tag]) continue;
    h->wire_tag_in_use[tag] = true;
    return tag;
  }
  return 0;
}

static void send_payload(sp_hosts *h, sp_request *bulk, const sp_note *note, const char *payload) {
  bulk->is_send = true;
  bulk->wire_tag = note->wire_tag;
  for (size_t at = 0; at < note->size; at += (size_t)h->wire->piece_bytes)
    sp_piece_started(h, bulk,
                     h->wire->send(h->wire, bulk->host, note->wire_tag, payload + at,
                                   piece_at(h, note->size, at), bulk));
}

void sp_payload_receive(sp_hosts *h, sp_request *request, int wire_tag) {
  request->wire_tag = wire_tag;
  for (size_t at = 0; at < request->size; at += (size_t)h->wire->piece_bytes)
    sp_piece_started(h, request,
                     h->wire->receive(h->wire, request->host, wire_tag, (char *)request->data + at,
                                      piece_at(h, request->size, at), request));
}

sp_status *sp_note_send(sp_hosts *h, int host, sp_note note, const void *payload,
                        sp_request *bulk) {
  bool is_large = note.size > SP_NOTE_PAYLOAD;
  size_t inside = is_large ? 0 : note.size;
  sp_request *request = sp_request_create(host, sizeof note + inside);
  if (!request) return sp_out_of_memory();
  note.host = h->transport.host;
  note.wire_tag = is_large ? take_wire_tag(h) : 0;
  if (is_large && !note.wire_tag) {
    free(request);
    return sp_error(SP_RESOURCE_EXHAUSTED, "a host may have at most %d large sends under way",
                    SP_WIRE_TAGS - 1);
  }
  memcpy(request->extra, &note, sizeof note);
  if (inside) memcpy(request->extra + sizeof note, payload, inside);
  int size = (int)(sizeof note + inside);
  sp_piece_started(h, request, h->wire->send(h->wire, host, 0, request->extra, size, request));
  sp_request_orphan(h, request);
  if (is_large) send_payload(h, bulk, &note, payload);
  return NULL;
}

void sp_note_tell(sp_hosts *h, int host, sp_note_kind kind, int number, const char *text) {
  if (h->stage >= SP_ENDING) return; // The last note has gone.
  sp_note note = {kind, .number = number, .size = text ? strnlen(text, SP_REASON_SIZE) : 0};
  bool to_all = host == SP_WIRE_ANY_HOST;
  int end = to_all ? h->transport.host_count : host + 1;
  for (int to = to_all ? 0 : host; to < end; to++)
    if (to != h->transport.host && sp_note_send(h, to, note, text, NULL))
      sp_hosts_fault(h, SP_HOST " ran out of memory", SP_HOST_OF(h, h->transport.host));
}

// No receive is left posted after the last host's last note, as MPI_Finalize requires.
void sp_notes_listen(sp_hosts *h) {
  if (h->ended_count == h->transport.host_count - 1) return;
  const char *error = h->wire->receive(h->wire, SP_WIRE_ANY_HOST, 0, h->listener->extra,
                                       sizeof(sp_note) + SP_NOTE_PAYLOAD, h->listener);
  if (error) sp_wire_failed(h, NULL, error);
}

static void act_on(sp_hosts *h, const sp_note *note, const char *payload) {
  sp_peer *peer = &h->peers[note->host];
  peer->heard = h->clock;
  switch ((sp_note_kind)note->kind) {
  case SP_NOTE_MESSAGE: sp_message_arrived(h, note, payload); break;
  case SP_NOTE_OFFER: sp_offer_arrived(h, note, payload); break;
  case SP_NOTE_WITHDRAWAL: sp_offer_withdrawn(h, note->host, note->number); break;
  case SP_NOTE_HEARTBEAT: break;
  case SP_NOTE_ROLL_CALL: sp_note_tell(h, note->host, SP_NOTE_PRESENT, 0, NULL); break;
  case SP_NOTE_PRESENT: peer->is_present = true; break;
  case SP_NOTE_INTERRUPT: h->interrupt = note->number; break;
  case SP_NOTE_FAULT: sp_hosts_fault(h, "%.*s", (int)note->size, payload);
  case SP_NOTE_LEAVING: sp_host_is_leaving(h, note, payload); break;
  case SP_NOTE_LAST:
    peer->has_ended = true;
    h->ended_count++;
    break;
  }
}

void sp_hosts_progress(sp_hosts *h) {
  for (int i = 0; i < MOST_COLLECTED; i++) {
    void *cookie;
    const char *error = h->wire->collect(h->wire, &cookie);
    if (error) sp_wire_failed(h, cookie == h->listener ? NULL : cookie, error);
    if (!cookie) return;
    if (cookie != h->listener) {
      sp_piece_finished(h, cookie);
      continue;
    }
    sp_note note;
    memcpy(&note, h->listener->extra, sizeof note);
    act_on(h, &note, h->listener->extra + sizeof note);
    sp_notes_listen(h);
  }
}
