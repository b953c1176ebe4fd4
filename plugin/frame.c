#include "frame.h"

#include <stdlib.h>

static void free_frame(const program *p, frame *f) {
  for (int i = p->attrs.feeds.count; f->feeds && i < f->input_count; i++)
    sp_tensor_release(f->feeds[i]);
  for (int i = 0; f->loans && i < f->input_count; i++) end_loan(f->loans[i]);
  free(f->feeds);
  free(f->inputs);
  free(f->outputs);
  free(f->loans);
  free(f->is_updated);
  free(f->crossings);
  free(f);
}

static bool allocate_tables(frame *f) {
  size_t inputs = (size_t)f->input_count + 1, outputs = (size_t)f->output_count + 1;
  f->crossing_capacity = 4;
  while (f->crossing_capacity < 2 * (inputs + outputs)) f->crossing_capacity *= 2;
  f->feeds = calloc(inputs, sizeof(sp_tensor *));
  f->inputs = calloc(inputs, sizeof(sp_tensor *));
  f->outputs = calloc(outputs, sizeof(sp_tensor *));
  f->loans = calloc(inputs, sizeof(loan *));
  f->is_updated = calloc(inputs, sizeof *f->is_updated);
  f->crossings = calloc(f->crossing_capacity, sizeof *f->crossings);
  return f->feeds && f->inputs && f->outputs && f->loans && f->is_updated && f->crossings;
}

static bool fill(frame *f, const launch_attrs *a, TF_Status *status) {
  f->input_count = a->feeds.count + a->variables.count;
  f->output_count = a->fetches.count + a->updated.count;
  if (!allocate_tables(f)) return tf_out_of_memory(status);
  for (int i = 0; i < a->updated.count; i++) f->is_updated[a->updated.items[i]] = true;
  for (int i = 0; i < a->variables.count; i++)
    if (!tf_check(sp_variable_create(a->variable_names.items[i], (sp_dtype)a->value_types.items[i],
                                     &f->feeds[a->feeds.count + i]),
                  status))
      return false;
  return true;
}

frame *take_frame(program *p, TF_Status *status) {
  pthread_mutex_lock(&p->mutex);
  frame *f = p->idle_frames;
  if (f) p->idle_frames = f->next;
  pthread_mutex_unlock(&p->mutex);
  if (f) return f;

  f = calloc(1, sizeof *f);
  if (f ? fill(f, &p->attrs, status) : tf_out_of_memory(status)) return f;
  if (f) free_frame(p, f);
  return NULL;
}

static void release_all(sp_tensor **tensors, int count) {
  for (int i = 0; i < count; i++) {
    sp_tensor_release(tensors[i]);
    tensors[i] = NULL;
  }
}

static void forget_crossings(frame *f) {
  for (crossing *c = f->crossings; c < f->crossings + f->crossing_capacity; c++) {
    if (!c->tensor) continue;
    if (c->converted) tf.DeleteTensor(c->converted);
    *c = (crossing){0};
  }
}

void put_back_frame(program *p, frame *f) {
  int arguments = p->attrs.feeds.count;
  for (int i = 0; i < arguments; i++) {
    end_loan(f->loans[i]);
    f->loans[i] = NULL;
  }
  for (int i = arguments; i < f->input_count; i++)
    sp_status_free(sp_variable_set(f->feeds[i], NULL));
  release_all(f->inputs, f->input_count);
  release_all(f->outputs, f->output_count);
  forget_crossings(f);

  pthread_mutex_lock(&p->mutex);
  f->next = p->idle_frames;
  p->idle_frames = f;
  pthread_mutex_unlock(&p->mutex);
}

void free_idle_frames(program *p) {
  while (p->idle_frames) {
    frame *f = p->idle_frames;
    p->idle_frames = f->next;
    free_frame(p, f);
  }
}

crossing *crossing_of(const frame *f, const sp_tensor *tensor) {
  size_t mask = f->crossing_capacity - 1;
  size_t at = (size_t)((uint64_t)(uintptr_t)tensor * UINT64_C(0x9e3779b97f4a7c15) >> 32) & mask;
  while (f->crossings[at].tensor && f->crossings[at].tensor != tensor) at = (at + 1) & mask;
  return &f->crossings[at];
}
