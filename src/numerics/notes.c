#include "numerics/notes.h"

#include <stdlib.h>

enum { LEAST_SLOTS = 64, LEAST_SWEPT_BYTES = 32 << 20 };

typedef struct sp_noted {
  sp_tensor *about;
  sp_note note;
} noted;

void sp_notes_init(sp_notes *notes) {
  *notes = (sp_notes){.sweep_at = LEAST_SWEPT_BYTES};
  pthread_mutex_init(&notes->mutex, NULL);
}

static void release(const noted *entry) {
  sp_tensor_release(entry->about);
  sp_tensor_release(entry->note.value);
}

void sp_notes_destroy(sp_notes *notes) {
  for (size_t i = 0; i < notes->slot_count; i++) release(&notes->slots[i]);
  free(notes->slots);
  pthread_mutex_destroy(&notes->mutex);
}

static noted *slot_for(const sp_notes *notes, const sp_tensor *about) {
  size_t mask = notes->slot_count - 1;
  size_t at = (size_t)((uint64_t)(uintptr_t)about * UINT64_C(0x9e3779b97f4a7c15) >> 32) & mask;
  while (notes->slots[at].about && notes->slots[at].about != about) at = (at + 1) & mask;
  return &notes->slots[at];
}

static void insert(sp_notes *notes, noted entry) {
  *slot_for(notes, entry.about) = entry;
  notes->count++;
  notes->held_bytes += sp_type_bytes(&entry.about->type);
}

// False, with nothing changed, without memory.
static bool rebuild(sp_notes *notes) {
  size_t old_count = notes->slot_count, slot_count = LEAST_SLOTS;
  while (slot_count < 4 * notes->count) slot_count *= 2;
  noted *old = notes->slots, *slots = calloc(slot_count, sizeof *slots);
  if (!slots) return false;
  notes->slots = slots;
  notes->slot_count = slot_count;
  notes->count = notes->held_bytes = 0;
  for (size_t i = 0; i < old_count; i++) {
    if (old[i].about && atomic_load(&old[i].about->references) > 1) insert(notes, old[i]);
    else release(&old[i]);
  }
  free(old);
  notes->sweep_at = notes->held_bytes + notes->held_bytes / 2 + LEAST_SWEPT_BYTES;
  return true;
}

sp_status *sp_put_note(sp_notes *notes, sp_tensor *about, sp_note note) {
  pthread_mutex_lock(&notes->mutex);
  bool has_room = 2 * notes->count < notes->slot_count && notes->held_bytes < notes->sweep_at;
  if (!has_room) has_room = rebuild(notes);
  if (has_room) {
    noted *slot = slot_for(notes, about);
    sp_tensor_retain(note.value);
    sp_tensor_release(slot->note.value);
    if (slot->about) slot->note = note;
    else insert(notes, (noted){sp_tensor_retain(about), note});
  }
  pthread_mutex_unlock(&notes->mutex);
  return has_room ? NULL : sp_out_of_memory();
}

sp_note sp_get_note(sp_notes *notes, const sp_tensor *about) {
  pthread_mutex_lock(&notes->mutex);
  sp_note note = notes->count && about ? slot_for(notes, about)->note : (sp_note){0};
  if (note.value) sp_tensor_retain(note.value);
  pthread_mutex_unlock(&notes->mutex);
  return note;
}

void sp_sweep_notes(sp_notes *notes) {
  pthread_mutex_lock(&notes->mutex);
  if (notes->count) rebuild(notes);
  pthread_mutex_unlock(&notes->mutex);
}
