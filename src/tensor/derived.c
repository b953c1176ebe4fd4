#include "tensor/derived.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

// The list only grows, at its head.
typedef struct sp_derived {
  struct sp_derived *next;
  sp_form form;
  atomic_bool claimed; // By the thread that makes it.
  _Atomic(void *) memory;
} sp_derived;

// If another thread has added a form meanwhile, this one is only noted at its next use.
static void note_first_use(sp_tensor *tensor, sp_derived *head, const sp_form *form) {
  sp_derived *fresh = malloc(sizeof *fresh);
  if (!fresh) return;
  *fresh = (sp_derived){head, *form};
  if (!atomic_compare_exchange_strong(&tensor->forms, &head, fresh)) free(fresh);
}

static void make_once(sp_derived *entry, sp_form_maker *make, const void *context) {
  if (atomic_exchange(&entry->claimed, true)) return;
  void *memory = sp_buffer_alloc((size_t)entry->form.bytes);
  sp_status *status = memory ? make(context, memory) : NULL;
  if (status) sp_buffer_free(memory);
  else atomic_store(&entry->memory, memory);
  sp_status_free(status);
}

const void *sp_tensor_form(sp_tensor *tensor, const sp_form *form, sp_form_maker *make,
                           const void *context) {
  sp_derived *head = atomic_load(&tensor->forms), *entry = head;
  int count = 0;
  for (; entry && memcmp(&entry->form, form, sizeof *form) != 0; entry = entry->next) count++;
  if (!entry) {
    if (count < SP_MOST_FORMS) note_first_use(tensor, head, form);
    return NULL;
  }
  if (!atomic_load(&entry->memory)) make_once(entry, make, context);
  return atomic_load(&entry->memory);
}

void sp_tensor_forget_forms(sp_tensor *tensor) {
  sp_derived *entry = atomic_exchange(&tensor->forms, NULL);
  while (entry) {
    sp_derived *next = entry->next;
    sp_buffer_free(entry->memory);
    free(entry);
    entry = next;
  }
}
