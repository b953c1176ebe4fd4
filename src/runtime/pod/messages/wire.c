#include "runtime/pod/messages/wire.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/pod/state.h"

enum {
  MOST_UNKEPT_BYTES = 64,       // Sending so little again costs less than keeping track of it.
  MOST_INLINE_BYTES = 32 << 10, // More goes straight from one tensor into the other.
};

// How an enclosure is described.
typedef enum {
  HELD, // By its number, since the receiver has it.
  LEFT, // By its number and type, since it stays with the sender.
  RUN,  // With its data, as one of several tensors of one type that lie side by side, as they will
        // again. Each has the number to keep it under, or zero.
} form;

struct sp_transfer {
  sp_transfer *next;
  sp_request *request;
  int count;
  sp_tensor *tensors[];
};

static bool is_handle(const sp_tensor *tensor) {
  return sp_dtype_in(tensor->type.dtype, SP_OBJECTS);
}

static size_t weight_of(const sp_tensor *tensor) {
  size_t bytes = sp_type_bytes(&tensor->type);
  if (tensor->type.dtype != SP_STRING) return bytes;
  for (int64_t i = sp_type_elements(&tensor->type); i-- > 0;)
    bytes += ((const sp_bytes *)tensor->data)[i].size;
  return bytes;
}

// ---- Sending ----

typedef struct {
  sp_pod *pod;
  int host;
  sp_tag tag;
  sp_packet envelope;
  sp_transfer **transfers;
  SP_VECTOR(sp_copies *) given; // The host holds them once the message is posted.
} sender;

static bool is_held(const sender *s, const sp_tensor *tensor) {
  return s->pod->ledger && sp_is_holder(sp_copies_of(s->pod->ledger, tensor), s->host);
}

static form form_of(const sender *s, const sp_enclosure *e) {
  if (s->pod->ledger) return is_held(s, e->tensor) ? HELD : RUN;
  if (is_handle(e->tensor) || e->passing == SP_PASS_REFERENCE) return LEFT;
  return e->passing == SP_PASS_CHEAPLY && weight_of(e->tensor) > SP_MOST_SMALL_BYTES ? LEFT : RUN;
}

// What a third host holds goes by way of the driver.
static sp_status *gather_data(const sender *s, sp_packet *packet) {
  for (int i = 0; i < packet->enclosures.count; i++) {
    sp_enclosure *e = &packet->enclosures.items[i];
    if (form_of(s, e) != RUN) continue;
    if (is_handle(e->tensor))
      return sp_error(SP_INVALID_ARGUMENT,
                      "host %d needs a %s that lives on another host, and cannot move; place the "
                      "nodes that make it and use it on one task",
                      s->host, sp_dtype_name(e->tensor->type.dtype));
    sp_tensor *present;
    SP_TRY(sp_tensor_fetch_once(e->tensor, &present));
    sp_tensor_release(e->tensor);
    e->tensor = present;
  }
  return NULL;
}

// Zero if the host is not to keep it.
static sp_tensor_id id_to_keep(sender *s, const sp_enclosure *e) {
  sp_ledger *ledger = s->pod->ledger;
  if (!ledger || e->passing == SP_PASS_DATA) return 0;
  if (e->passing == SP_PASS_CHEAPLY && weight_of(e->tensor) <= MOST_UNKEPT_BYTES) return 0;
  if (!sp_copies_of(ledger, e->tensor)) {
    sp_copies *fresh = sp_copies_create(ledger, sp_new_tensor_id(s->pod));
    if (!fresh) return 0;
    sp_attach_copies(e->tensor, fresh);
    sp_object_release(&fresh->object);
  }
  sp_copies *copies = sp_copies_of(ledger, e->tensor);
  return copies && SP_PUSH(&s->envelope.arena, &s->given, copies) ? copies->id : 0;
}

static int run_length(const sender *s, const sp_enclosure *first, int most) {
  const sp_type *type = &first->tensor->type;
  size_t bytes = sp_type_bytes(type);
  int length = 1;
  for (; length < most && sp_dtype_in(type->dtype, SP_PLAIN); length++) {
    const sp_tensor *next = first[length].tensor;
    if ((uintptr_t)next->data != (uintptr_t)first->tensor->data + (size_t)length * bytes ||
        !sp_same_type(&next->type, type) || form_of(s, &first[length]) != RUN)
      break;
  }
  return length;
}

static sp_status *start_transfer(sender *s, const sp_enclosure *run, int length, size_t bytes) {
  sp_transfer *transfer = calloc(1, sizeof *transfer + (size_t)length * sizeof(sp_tensor *));
  if (!transfer) return sp_out_of_memory();
  transfer->next = *s->transfers;
  *s->transfers = transfer;
  for (; transfer->count < length; transfer->count++)
    transfer->tensors[transfer->count] = sp_tensor_retain(run[transfer->count].tensor);
  sp_transport *transport = s->pod->transport;
  return transport->send(transport, s->host, s->tag, run->tensor->data, bytes, &transfer->request);
}

static sp_status *put_run(sender *s, const sp_enclosure *run, int length) {
  const sp_tensor *first = run->tensor;
  sp_put_type(&s->envelope, &first->type);
  sp_put_int(&s->envelope, length);
  size_t bytes = (size_t)length * sp_type_bytes(&first->type);
  if (first->type.dtype == SP_STRING) {
    for (int64_t i = 0, count = sp_type_elements(&first->type); i < count; i++)
      sp_put_blob(&s->envelope, ((const sp_bytes *)first->data)[i]);
  } else if (bytes <= MOST_INLINE_BYTES) {
    sp_put_blob(&s->envelope, (sp_bytes){first->data, bytes});
  } else {
    SP_TRY(start_transfer(s, run, length, bytes));
  }
  for (int i = 0; i < length; i++) sp_put_int(&s->envelope, id_to_keep(s, &run[i]));
  return NULL;
}

static sp_status *put_enclosures(sender *s, const sp_enclosure *enclosures, int count) {
  sp_put_int(&s->envelope, count);
  for (int i = 0, length; i < count; i += length) {
    const sp_enclosure *e = &enclosures[i];
    form how = form_of(s, e);
    length = how == RUN ? run_length(s, e, count - i) : 1;
    sp_put_int(&s->envelope, how);
    if (how == RUN) {
      SP_TRY(put_run(s, e, length));
    } else if (how == HELD) {
      sp_put_int(&s->envelope, sp_copies_of(s->pod->ledger, e->tensor)->id);
    } else {
      sp_tensor_id id = sp_new_tensor_id(s->pod);
      SP_TRY(sp_store_add(&s->pod->store, id, e->tensor));
      sp_put_int(&s->envelope, id);
      sp_put_type(&s->envelope, &e->tensor->type);
    }
  }
  return NULL;
}

static sp_status *post_locked(sender *s, sp_heading heading, const sp_packet *packet) {
  sp_peer *peer = &s->pod->peers[s->host];
  if (peer->is_dismissed) return sp_error(SP_CANCELLED, "the session is ending");
  peer->is_dismissed = heading.kind == SP_MESSAGE_FAREWELL;
  s->tag.number = ++peer->messages;
  sp_packet *envelope = &s->envelope;
  sp_put_int(envelope, heading.kind);
  sp_put_int(envelope, (int64_t)heading.number);
  sp_put_int(envelope, heading.detail);
  sp_put_int(envelope, (int64_t)s->tag.number);
  if (s->pod->ledger) sp_put_dropped_ids(s->pod->ledger, s->host, envelope);
  else sp_put_int(envelope, 0);
  SP_TRY(put_enclosures(s, packet->enclosures.items, packet->enclosures.count));
  sp_text_append(&envelope->bytes, sp_text_string(&packet->bytes), packet->bytes.size);
  SP_TRY(sp_packet_check(envelope));
  sp_transport *transport = s->pod->transport;
  SP_TRY(transport->post(transport, s->host, envelope->bytes.data, envelope->bytes.size));
  for (int i = 0; i < s->given.count; i++) sp_add_holder(s->given.items[i], s->host);
  return NULL;
}

sp_status *sp_send_message(sp_pod *pod, int host, sp_heading heading, sp_packet *packet,
                           sp_transfer **transfers) {
  sender s = {pod, host, .transfers = transfers};
  sp_status *status = sp_packet_check(packet);
  if (!status) status = gather_data(&s, packet);
  if (!status) {
    pthread_mutex_lock(&pod->peers[host].sending);
    status = post_locked(&s, heading, packet);
    pthread_mutex_unlock(&pod->peers[host].sending);
  }
  sp_packet_free(&s.envelope);
  sp_packet_free(packet);
  return status;
}

static void free_transfer(void *memory) {
  sp_transfer *transfer = memory;
  sp_tensor_release_all(transfer->tensors, transfer->count);
  free(transfer);
}

void sp_end_transfers(sp_pod *pod, sp_transfer *transfers, bool waits) {
  sp_transport *transport = pod->transport;
  while (transfers) {
    sp_transfer *transfer = transfers;
    transfers = transfer->next;
    if (waits) sp_status_free(transport->wait(transport, &transfer->request, 1, &pod->stopping));
    if (transfer->request)
      transport->abandon(transport, &transfer->request, 1, free_transfer, transfer);
    else free_transfer(transfer);
  }
}

// ---- Receiving ----

typedef struct {
  sp_pod *pod;
  int host;
  sp_tag tag;
  sp_packet *packet;
} receiver;

// Takes over the reference.
static sp_status *add_enclosure(const receiver *r, sp_tensor *tensor) {
  if (SP_PUSH(&r->packet->arena, &r->packet->enclosures, (sp_enclosure){tensor})) return NULL;
  sp_tensor_release(tensor);
  return sp_out_of_memory();
}

static void release_tensor(void *tensor) { sp_tensor_release(tensor); }

static sp_status *receive_transfer(const receiver *r, sp_tensor *tensor, size_t bytes) {
  sp_transport *transport = r->pod->transport;
  sp_request *request;
  SP_TRY(transport->receive(transport, r->host, r->tag, tensor->data, bytes, &request));
  sp_status *status = transport->wait(transport, &request, 1, &r->pod->stopping);
  if (request) transport->abandon(transport, &request, 1, release_tensor, sp_tensor_retain(tensor));
  return status;
}

static sp_status *take_data(const receiver *r, sp_tensor *tensor) {
  if (tensor->type.dtype == SP_STRING) {
    for (int64_t i = 0, count = sp_type_elements(&tensor->type); i < count; i++)
      SP_TRY(sp_tensor_set_string(tensor, i, sp_take_blob(r->packet)));
    return NULL;
  }
  size_t bytes = sp_type_bytes(&tensor->type);
  if (bytes > MOST_INLINE_BYTES) return receive_transfer(r, tensor, bytes);
  sp_bytes data = sp_take_blob(r->packet);
  r->packet->is_malformed |= data.size != bytes;
  if (data.size == bytes) memcpy(tensor->data, data.data, bytes);
  return sp_packet_check(r->packet);
}

static sp_status *share_out(const receiver *r, sp_tensor *whole, const sp_type *type, int length) {
  for (int i = 0; i < length; i++) {
    sp_tensor *part = length == 1 ? sp_tensor_retain(whole) : NULL;
    if (!part) SP_TRY(sp_tensor_view(whole, i * sp_type_elements(type), type, &part));
    SP_TRY(add_enclosure(r, part));
    sp_tensor_id id = sp_take_int(r->packet, 0, INT64_MAX);
    if (id) SP_TRY(sp_store_add(&r->pod->store, id, part));
  }
  return NULL;
}

static sp_status *take_run(const receiver *r, int most) {
  sp_type type = sp_take_type(r->packet);
  int length = (int)sp_take_int(r->packet, 1, most);
  r->packet->is_malformed |= sp_dtype_in(type.dtype, SP_OBJECTS);
  SP_TRY(sp_packet_check(r->packet));
  sp_tensor *whole;
  SP_TRY(sp_tensor_create(
      length == 1 ? &type : &SP_TYPE(type.dtype, length, sp_type_elements(&type)), &whole));
  sp_status *status = take_data(r, whole);
  if (!status) status = share_out(r, whole, &type, length);
  sp_tensor_release(whole);
  return status;
}

static sp_status *take_left(const receiver *r, sp_tensor_id id, sp_tensor **out) {
  sp_type type = sp_take_type(r->packet);
  r->packet->is_malformed |= !r->pod->ledger;
  SP_TRY(sp_packet_check(r->packet));
  sp_copies *copies = sp_copies_create(r->pod->ledger, id);
  if (!copies) return sp_out_of_memory();
  sp_add_holder(copies, r->host);
  sp_status *status = sp_remote_tensor(r->pod, copies, &type, out);
  sp_object_release(&copies->object);
  return status;
}

static sp_status *take_enclosures(const receiver *r) {
  sp_packet *packet = r->packet;
  for (int count = sp_take_count(packet); packet->enclosures.count < count;) {
    form how = (form)sp_take_int(packet, HELD, RUN);
    if (how == RUN) {
      SP_TRY(take_run(r, count - packet->enclosures.count));
      continue;
    }
    sp_tensor_id id = sp_take_int(packet, 1, INT64_MAX);
    SP_TRY(sp_packet_check(packet));
    sp_tensor *tensor = NULL;
    SP_TRY(how == HELD ? sp_store_find(&r->pod->store, id, &tensor) : take_left(r, id, &tensor));
    SP_TRY(add_enclosure(r, tensor));
  }
  return sp_packet_check(packet);
}

// Dropping comes first, so that a patch can find itself the only holder of what it changes.
sp_status *sp_open_message(sp_pod *pod, sp_message message, sp_heading *heading,
                           sp_packet *packet) {
  *packet = (sp_packet){.bytes = {message.data, message.size, message.size}};
  heading->kind = (sp_message_kind)sp_take_int(packet, SP_MESSAGE_REQUEST, SP_MESSAGE_FAREWELL);
  heading->number = (uint64_t)sp_take_int(packet, 0, INT64_MAX);
  heading->detail = (int)sp_take_int(packet, 0, INT_MAX);
  receiver r = {pod, message.host, {0, (uint64_t)sp_take_int(packet, 0, INT64_MAX)}, packet};
  for (int count = sp_take_count(packet); count > 0; count--)
    sp_store_drop(&pod->store, sp_take_int(packet, 0, INT64_MAX));
  return take_enclosures(&r);
}
