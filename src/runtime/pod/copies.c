#include "runtime/pod/copies.h"

#include <stdlib.h>

enum { WORD_BITS = 64, FIRST_CAPACITY = 64 };

typedef struct {
  sp_tensor_id *items;
  size_t count, capacity;
} id_list;

struct sp_ledger {
  sp_object object;
  int host_count;
  pthread_mutex_t mutex;
  id_list dropped[]; // By host.
};

static void destroy_ledger(sp_object *object) {
  sp_ledger *ledger = (sp_ledger *)object;
  for (int host = 0; host < ledger->host_count; host++) free(ledger->dropped[host].items);
  pthread_mutex_destroy(&ledger->mutex);
  free(ledger);
}

static const sp_object_class ledger_class = {"ledger", destroy_ledger};

sp_status *sp_ledger_create(int host_count, sp_ledger **out) {
  sp_ledger *ledger = calloc(1, sizeof *ledger + (size_t)host_count * sizeof(id_list));
  if (!ledger) return sp_out_of_memory();
  sp_object_init(&ledger->object, &ledger_class);
  ledger->host_count = host_count;
  pthread_mutex_init(&ledger->mutex, NULL);
  *out = ledger;
  return NULL;
}

// Without memory, the host keeps the tensor until the session ends.
static void append(id_list *list, sp_tensor_id id) {
  if (list->count == list->capacity) {
    size_t capacity = list->capacity ? 2 * list->capacity : FIRST_CAPACITY;
    sp_tensor_id *items = realloc(list->items, capacity * sizeof *items);
    if (!items) return;
    *list = (id_list){items, list->count, capacity};
  }
  list->items[list->count++] = id;
}

void sp_put_dropped_ids(sp_ledger *ledger, int host, sp_packet *packet) {
  id_list *list = &ledger->dropped[host];
  pthread_mutex_lock(&ledger->mutex);
  sp_put_int(packet, (int64_t)list->count);
  for (size_t i = 0; i < list->count; i++) sp_put_int(packet, list->items[i]);
  list->count = 0;
  pthread_mutex_unlock(&ledger->mutex);
}

static size_t word_count(const sp_ledger *ledger) {
  return ((size_t)ledger->host_count + WORD_BITS - 1) / WORD_BITS;
}

static void destroy_copies(sp_object *object) {
  sp_copies *copies = (sp_copies *)object;
  sp_ledger *ledger = copies->ledger;
  pthread_mutex_lock(&ledger->mutex);
  for (size_t word = 0; word < word_count(ledger); word++)
    for (uint64_t bits = copies->holders[word]; bits; bits &= bits - 1)
      append(&ledger->dropped[word * WORD_BITS + (size_t)__builtin_ctzll(bits)], copies->id);
  pthread_mutex_unlock(&ledger->mutex);
  sp_object_release(&ledger->object);
  free(copies);
}

static const sp_object_class copies_class = {"record of copies", destroy_copies};

sp_copies *sp_copies_create(sp_ledger *ledger, sp_tensor_id id) {
  sp_copies *copies = calloc(1, sizeof *copies + word_count(ledger) * sizeof *copies->holders);
  if (!copies) return NULL;
  sp_object_init(&copies->object, &copies_class);
  copies->ledger = (sp_ledger *)sp_object_retain(&ledger->object);
  copies->id = id;
  return copies;
}

void sp_add_holder(sp_copies *copies, int host) {
  copies->holders[host / WORD_BITS] |= UINT64_C(1) << (host % WORD_BITS);
}

bool sp_is_holder(const sp_copies *copies, int host) {
  return copies && (copies->holders[host / WORD_BITS] >> (host % WORD_BITS) & 1);
}

int sp_first_holder(const sp_copies *copies) {
  for (size_t word = 0; word < word_count(copies->ledger); word++)
    if (copies->holders[word])
      return (int)word * WORD_BITS + __builtin_ctzll(copies->holders[word]);
  return SP_DRIVER;
}

sp_copies *sp_copies_of(const sp_ledger *ledger, const sp_tensor *tensor) {
  sp_copies *copies = (sp_copies *)atomic_load(&tensor->copies);
  return copies && copies->object.class == &copies_class && copies->ledger == ledger ? copies
                                                                                     : NULL;
}

bool sp_attach_copies(sp_tensor *tensor, sp_copies *copies) {
  sp_object *none = NULL;
  if (!atomic_compare_exchange_strong(&tensor->copies, &none, &copies->object)) return false;
  sp_object_retain(&copies->object);
  return true;
}
