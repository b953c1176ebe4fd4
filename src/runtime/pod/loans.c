#include "runtime/pod/loans.h"

#include <stdlib.h>

#include "runtime/pod/remote.h"
#include "runtime/runtime.h"

enum { PLAIN, LENT, HOLLOW };

// ---- The borrower's side ----

typedef struct {
  sp_object object;
  int64_t number;
} loan;

static void destroy_loan(sp_object *object) { free(object); }

static const sp_object_class loan_class = {"handle on another host", destroy_loan};

static sp_object *object_in(const sp_tensor *tensor) {
  bool is_handle =
      sp_dtype_in(tensor->type.dtype, SP_OBJECTS) && sp_type_elements(&tensor->type) == 1;
  return is_handle ? *(sp_object **)tensor->data : NULL;
}

bool sp_is_loan(const sp_tensor *tensor) {
  return object_in(tensor) && object_in(tensor)->class == &loan_class;
}

bool sp_is_anchored(const sp_tensor *tensor) {
  if (!sp_dtype_in(tensor->type.dtype, SP_OBJECTS)) return false;
  return sp_type_elements(&tensor->type) > 1 || object_in(tensor);
}

static sp_status *borrow(int64_t number, sp_tensor **out) {
  loan *token = malloc(sizeof *token);
  if (!token) return sp_out_of_memory();
  sp_object_init(&token->object, &loan_class);
  token->number = number;
  return sp_tensor_of_object(SP_RESOURCE, &token->object, out);
}

// ---- The driver's side ----

typedef struct {
  const void *identity; // The object, or the tensor if that is absent.
  sp_tensor *handle;
  int number;
} entry;

typedef struct sp_loans {
  pthread_mutex_t mutex;
  sp_arena arena;
  SP_VECTOR(entry *) entries;
  sp_map by_identity;
} ledger;

static void destroy_ledger(void *object) {
  ledger *l = object;
  sp_arena_free(&l->arena);
  pthread_mutex_destroy(&l->mutex);
}

sp_status *sp_start_loans(sp_runtime *runtime) {
  ledger *l = runtime->loans = SP_NEW(&runtime->arena, ledger, 1);
  if (!l) return sp_out_of_memory();
  pthread_mutex_init(&l->mutex, NULL);
  return sp_arena_defer(&runtime->arena, destroy_ledger, l) ? NULL : sp_out_of_memory();
}

// NULL without memory.
static const entry *find_or_enter(ledger *l, sp_tensor *handle) {
  const void *identity = sp_tensor_is_absent(handle) ? (void *)handle : (void *)object_in(handle);
  entry *e = sp_map_get(&l->by_identity, (const void *)&identity, sizeof identity);
  if (e) return e;
  e = SP_NEW(&l->arena, entry, 1);
  if (!e || !sp_arena_hold_tensor(&l->arena, sp_tensor_retain(handle))) return NULL;
  *e = (entry){identity, handle, l->entries.count};
  bool ok = SP_PUSH(&l->arena, &l->entries, e) &&
            sp_map_put(&l->by_identity, &l->arena, (const void *)&e->identity, sizeof identity, e);
  return ok ? e : NULL;
}

static sp_status *lend(sp_runtime *runtime, sp_tensor *handle, int64_t *number) {
  ledger *l = runtime->loans;
  pthread_mutex_lock(&l->mutex);
  const entry *e = find_or_enter(l, handle);
  pthread_mutex_unlock(&l->mutex);
  if (!e) return sp_out_of_memory();
  *number = e->number;
  return NULL;
}

static sp_status *redeem(sp_runtime *runtime, int64_t number, sp_tensor **out) {
  ledger *l = runtime->loans;
  pthread_mutex_lock(&l->mutex);
  *out = number < l->entries.count ? sp_tensor_retain(l->entries.items[number]->handle) : NULL;
  pthread_mutex_unlock(&l->mutex);
  return *out ? NULL : sp_error(SP_INTERNAL, "a host gave back a handle that was never lent");
}

// ---- Packets ----

sp_status *sp_put_or_lend(sp_runtime *runtime, sp_packet *packet, sp_tensor *tensor, int receiver) {
  if (sp_dtype_in(tensor->type.dtype, SP_OBJECTS) && !sp_is_anchored(tensor)) {
    sp_put_int(packet, HOLLOW);
    sp_put_type(packet, &tensor->type);
    return NULL;
  }
  bool is_elsewhere =
      receiver != SP_DRIVER && sp_is_anchored(tensor) && sp_home_of(tensor) != receiver;
  if (!is_elsewhere && !sp_is_loan(tensor)) {
    sp_put_int(packet, PLAIN);
    sp_put_tensor(packet, tensor, SP_PASS_CHEAPLY);
    return NULL;
  }
  if (tensor->type.dtype != SP_RESOURCE || !object_in(tensor))
    return sp_error(SP_INVALID_ARGUMENT,
                    "host %d needs a %s that lives on host %d and cannot move; place the node "
                    "that makes it on the same task",
                    receiver, sp_type_text(&tensor->type).text, sp_home_of(tensor));
  int64_t number = 0;
  if (is_elsewhere) SP_TRY(lend(runtime, tensor, &number));
  else number = ((const loan *)object_in(tensor))->number;
  sp_put_int(packet, LENT);
  sp_put_int(packet, number);
  return NULL;
}

sp_status *sp_take_or_borrow(sp_runtime *runtime, sp_packet *packet, sp_tensor **out) {
  int64_t kind = sp_take_int(packet, PLAIN, HOLLOW);
  if (kind == PLAIN) {
    *out = sp_tensor_retain(sp_take_tensor(packet, false));
    return *out ? NULL : sp_packet_check(packet);
  }
  if (kind == HOLLOW) {
    sp_type type = sp_take_type(packet);
    SP_TRY(sp_packet_check(packet));
    return sp_tensor_create(&type, out);
  }
  int64_t number = sp_take_int(packet, 0, INT32_MAX);
  SP_TRY(sp_packet_check(packet));
  return sp_pod_host(runtime->pod) == SP_DRIVER ? redeem(runtime, number, out)
                                                : borrow(number, out);
}
