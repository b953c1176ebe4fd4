#include "runtime/pod/remote.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "runtime/pod/state.h"

// Values that differ usually do so at once, so a comparison starts with a small piece.
enum { FIRST_COMPARED_BYTES = 4 << 10, MOST_COMPARED_BYTES = 4 << 20, WHOLE = -1 };

typedef struct {
  sp_absence absence;
  sp_pod *pod;
  _Atomic(sp_tensor *) fetched;
} remote;

static sp_copies *copies_of(const sp_tensor *tensor) {
  return (sp_copies *)atomic_load(&tensor->copies);
}

bool sp_host_holds(const sp_pod *pod, int host, const sp_tensor *tensor) {
  return host == SP_DRIVER ? !sp_tensor_is_absent(tensor)
                           : sp_is_holder(sp_copies_of(pod->ledger, tensor), host);
}

int sp_home_of(const sp_tensor *tensor) {
  return sp_tensor_is_absent(tensor) ? sp_first_holder(copies_of(tensor)) : SP_DRIVER;
}

int64_t sp_held_tensor_count(sp_pod *pod) { return sp_store_count(&pod->store); }

// ---- Fetching ----

// The whole tensor if `count` is WHOLE, and otherwise a vector of some of its elements.
static sp_status *piece_of(sp_tensor *tensor, int64_t first, int64_t count, sp_tensor **out) {
  if (count != WHOLE)
    return sp_tensor_view(tensor, first, &SP_TYPE(tensor->type.dtype, count), out);
  *out = sp_tensor_retain(tensor);
  return NULL;
}

sp_status *sp_handle_fetch(const sp_context *context, int asker, sp_packet *request,
                           sp_packet *reply) {
  (void)context, (void)asker;
  sp_tensor *tensor = sp_take_tensor(request, false), *piece;
  int64_t elements = tensor ? sp_type_elements(&tensor->type) : 0;
  int64_t first = sp_take_int(request, 0, elements);
  int64_t count = sp_take_int(request, WHOLE, elements - first);
  if (!tensor || request->is_malformed) return sp_packet_check(request);
  SP_TRY(piece_of(tensor, first, count, &piece));
  sp_put_tensor(reply, piece, SP_PASS_DATA);
  sp_tensor_release(piece);
  return NULL;
}

static sp_status *ask_for_piece(sp_tensor *tensor, int64_t first, int64_t count, sp_tensor **out) {
  sp_packet request = {0}, reply = {0};
  sp_put_tensor(&request, tensor, SP_PASS_CHEAPLY);
  sp_put_int(&request, first);
  sp_put_int(&request, count);
  sp_pod *pod = ((remote *)tensor->owner)->pod;
  SP_TRY(sp_ask(pod, sp_home_of(tensor), SP_TOPIC_FETCH, &request, NULL, &reply));
  *out = sp_tensor_retain(sp_take_tensor(&reply, false));
  sp_status *status = sp_packet_check(&reply);
  sp_packet_free(&reply);
  return status;
}

static sp_status *fetch(sp_tensor *tensor, bool remembers, sp_tensor **out) {
  remote *self = tensor->owner;
  if (sp_dtype_in(tensor->type.dtype, SP_OBJECTS))
    return sp_error(SP_INVALID_ARGUMENT, "the %s lives on host %d, and cannot leave it",
                    sp_dtype_name(tensor->type.dtype), sp_home_of(tensor));
  sp_tensor *known = atomic_load(&self->fetched), *fresh = NULL;
  if (!known) {
    SP_TRY(ask_for_piece(tensor, 0, WHOLE, &fresh));
    sp_attach_copies(fresh, copies_of(tensor));
    if (!remembers) {
      *out = fresh;
      return NULL;
    }
    if (atomic_compare_exchange_strong(&self->fetched, &known, fresh)) known = fresh;
    else sp_tensor_release(fresh);
  }
  *out = sp_tensor_retain(known);
  return NULL;
}

static void free_remote(void *absence) {
  sp_tensor_release(atomic_load(&((remote *)absence)->fetched));
  free(absence);
}

sp_status *sp_remote_tensor(sp_pod *pod, sp_copies *copies, const sp_type *type, sp_tensor **out) {
  remote *self = malloc(sizeof *self);
  if (!self) return sp_out_of_memory();
  *self = (remote){{fetch}, pod};
  sp_status *status = sp_tensor_create_absent(type, &self->absence, free_remote, out);
  if (status) free(self);
  else sp_attach_copies(*out, copies);
  return status;
}

// ---- Comparing ----

bool sp_are_copies(const sp_tensor *a, const sp_tensor *b) {
  return a == b || (copies_of(a) && copies_of(a) == copies_of(b));
}

static sp_tensor *piece_or_null(sp_tensor *tensor, int64_t first, int64_t count) {
  sp_tensor *piece = NULL;
  sp_status_free(sp_tensor_is_absent(tensor) ? ask_for_piece(tensor, first, count, &piece)
                                             : piece_of(tensor, first, count, &piece));
  return piece;
}

bool sp_compare_remotely(sp_tensor *a, sp_tensor *b) {
  int64_t elements = sp_type_elements(&a->type), size = (int64_t)sp_dtype_size(a->type.dtype);
  bool are_equal = true;
  for (int64_t first = 0, bytes = FIRST_COMPARED_BYTES; first < elements && are_equal;) {
    int64_t count = sp_min_i64(bytes / size, elements - first);
    sp_tensor *pieces[] = {piece_or_null(a, first, count), piece_or_null(b, first, count)};
    are_equal = pieces[0] && pieces[1] && sp_tensor_equal(pieces[0], pieces[1]);
    sp_tensor_release_all(pieces, 2);
    first += count;
    bytes = sp_min_i64(32 * bytes, MOST_COMPARED_BYTES);
  }
  return are_equal;
}

// ---- Pushing and moving ----

// Opening the request has stored its tensor.
sp_status *sp_handle_hold(const sp_context *context, int asker, sp_packet *request,
                          sp_packet *reply) {
  (void)context, (void)asker, (void)request, (void)reply;
  return NULL;
}

sp_status *sp_push_tensor(sp_pod *pod, sp_tensor *tensor, int host) {
  if (sp_host_holds(pod, host, tensor)) return NULL;
  if (host == SP_DRIVER) {
    sp_tensor *present;
    SP_TRY(sp_tensor_fetch(tensor, &present));
    sp_tensor_release(present);
    return NULL;
  }
  sp_packet request = {0};
  sp_put_tensor(&request, tensor, SP_PASS_REFERENCE);
  return sp_ask(pod, host, SP_TOPIC_HOLD, &request, NULL, NULL);
}

static sp_status *move(sp_pod *pod, sp_tensor *tensor, int host, sp_tensor **out) {
  SP_TRY(sp_push_tensor(pod, tensor, host));
  if (!sp_host_holds(pod, host, tensor)) return sp_out_of_memory();
  return sp_remote_tensor(pod, copies_of(tensor), &tensor->type, out);
}

sp_status *sp_move_tensor(sp_pod *pod, sp_tensor *tensor, int host, sp_tensor **out) {
  if (host == SP_DRIVER) return sp_tensor_fetch_once(tensor, out);
  if (copies_of(tensor) == sp_copies_of(pod->ledger, tensor)) return move(pod, tensor, host, out);
  // An earlier session recorded its copies, so this one needs a tensor of its own.
  sp_tensor *view;
  SP_TRY(sp_tensor_view(tensor, 0, &tensor->type, &view));
  sp_status *status = move(pod, view, host, out);
  sp_tensor_release(view);
  return status;
}
