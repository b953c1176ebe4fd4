#include "program.h"

#include <stdlib.h>
#include <string.h>

#include "frame.h"
#include "softpod/tools.h"
#include "system.h"

static bool create_step(program *p, TF_Status *status) {
  const launch_attrs *a = &p->attrs;
  size_t arguments = (size_t)a->feeds.count, variables = (size_t)a->variables.count;
  const char **feeds = calloc(arguments + variables + 1, sizeof *feeds);
  if (!feeds) return tf_out_of_memory(status);
  memcpy(feeds, a->feeds.items, arguments * sizeof *feeds);
  memcpy(feeds + arguments, a->variables.items, variables * sizeof *feeds);
  sp_step_spec spec = {.struct_size = sizeof spec,
                       .feeds = feeds,
                       .feed_count = arguments + variables,
                       .fetches = a->fetches.items,
                       .fetch_count = (size_t)a->fetches.count,
                       .targets = a->targets.items,
                       .target_count = (size_t)a->targets.count};
  bool ok = tf_check(sp_step_create(p->session, &spec, &p->step), status);
  free(feeds);
  return ok;
}

static bool load(program *p, TF_OpKernelConstruction *node, TF_Status *status) {
  if (!read_launch_attrs(node, &p->attrs, status)) return false;
  sp_bytes *bytes = &p->attrs.program;
  if (!tf_check(sp_model_from_graph_def(bytes->data, bytes->size, &p->model), status)) return false;
  free((void *)bytes->data); // Its constants may be large.
  *bytes = (sp_bytes){0};
  p->session = open_session(p->model, status);
  return p->session && create_step(p, status);
}

// TensorFlow deletes a kernel that has failed, too.
void *create_program(TF_OpKernelConstruction *node) {
  TF_Status *status = tf.NewStatus();
  program *p = calloc(1, sizeof *p);
  if (p) pthread_mutex_init(&p->mutex, NULL);
  if (!(p ? load(p, node, status) : tf_out_of_memory(status)))
    tf.OpKernelConstruction_Failure(node, status);
  tf.DeleteStatus(status);
  return p;
}

void free_program(void *kernel) {
  program *p = kernel;
  if (!p) return;
  free_idle_frames(p);
  sp_step_free(p->step);
  sp_session_free(p->session);
  sp_model_free(p->model);
  free_launch_attrs(&p->attrs);
  pthread_mutex_destroy(&p->mutex);
  free(p);
}

bool run_program(program *p, sp_tensor *const *feeds, sp_tensor **results, sp_cancel *cancel,
                 TF_Status *status) {
  bool ok = tf_check(sp_step_run(p->step, feeds, results, cancel), status);
  // TensorFlow is about to take the new values, and keeps the old ones if this fails.
  if (ok && p->attrs.updated.count) ok = tf_check(sp_session_finish(p->session, cancel), status);
  // Runs that overlap may count in either order, and the sum is still right.
  int64_t compilations = sp_session_compile_count(p->session);
  count_run(compilations - atomic_exchange(&p->counted_compilations, compilations));
  return ok;
}
