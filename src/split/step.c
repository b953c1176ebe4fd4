// The evaluator steps the skeletons, and its errands become runs of segments.
#include "split/skeleton.h"

typedef struct {
  const sp_stepped_replica *replicas;
  int count;
  const sp_stepping *stepping;
  sp_arena arena;
  SP_VECTOR(bool) is_spent;
} stepper;

typedef struct {
  stepper *stepper;
  int replica;
} host;

static sp_status *call_host(void *context, const sp_instr *instr, const void *const *operands,
                            void *result) {
  const host *h = context;
  const sp_stepping *stepping = h->stepper->stepping;
  return stepping->call_host(stepping->context, h->replica, instr, operands, result);
}

// Never so for a launch's argument or a constant, since the caller or the program has it too.
static bool has_one_holder(sp_tensor *tensor) {
  return atomic_load_explicit(&tensor->references, memory_order_acquire) == 1;
}

static sp_status *run_errand(void *context, const sp_errand_run *run) {
  stepper *s = ((host *)context)->stepper;
  const sp_stepped_replica *replicas = &s->replicas[run->first_replica];
  const sp_split *split = replicas->split;
  const sp_segment_use *use = &split->skeleton->uses.items[run->index];
  int each = split->segments[use->segment].program->body.parameters.count;
  // While other replicas have work to do, the launch may yet fail.
  const int *last_parameters = run->replica_count == s->count ? use->last_parameters : NULL;
  s->is_spent.count = 0;
  for (int replica = 0; replica < run->replica_count; replica++) {
    const bool *may_spend = last_parameters ? replicas[replica].may_spend : NULL;
    for (int i = 0; i < each; i++) {
      bool is_spent = has_one_holder(run->operands[replica * each + i]) ||
                      (may_spend && last_parameters[i] >= 0 && may_spend[last_parameters[i]]);
      if (!SP_PUSH(&s->arena, &s->is_spent, is_spent)) return sp_out_of_memory();
    }
  }
  return s->stepping->run_segment(
      s->stepping->context,
      &(sp_segment_run){use->segment, run->first_replica, run->replica_count, run->operands,
                        s->is_spent.items, run->results, last_parameters});
}

static sp_status *step(stepper *s) {
  sp_evaluated_replica *evaluated = SP_NEW(&s->arena, sp_evaluated_replica, s->count);
  host *hosts = SP_NEW(&s->arena, host, s->count);
  if (!evaluated || !hosts) return sp_out_of_memory();
  for (int i = 0; i < s->count; i++) {
    const sp_skeleton *skeleton = s->replicas[i].split->skeleton;
    hosts[i] = (host){s, i};
    evaluated[i] = (sp_evaluated_replica){.program = skeleton->program,
                                          .arguments = s->replicas[i].arguments,
                                          .results = s->replicas[i].results,
                                          .call_host = s->stepping->call_host ? call_host : NULL,
                                          .host = &hosts[i],
                                          .lifetimes = skeleton->lifetimes,
                                          .errands = skeleton->errands.items,
                                          .run_errand = run_errand};
  }
  return sp_evaluate_replicas(evaluated, s->count, s->stepping->pool, s->stepping->cancel);
}

sp_status *sp_step_replicas(const sp_stepped_replica *replicas, int count,
                            const sp_stepping *stepping) {
  stepper s = {replicas, count, stepping};
  sp_status *status = step(&s);
  sp_arena_free(&s.arena);
  return status;
}
