// The second way through a launch. Both ways' programs run untouched, so they are the very ones
// that `softpod run` would use, and only what leaves them is compared.
#include "numerics/comparison.h"
#include "numerics/rerun.h"
#include "runtime/executor/plan.h"

typedef struct {
  sp_compared_launch compared;
  sp_arena arena;
  sp_map operands; // The first way's arguments, by address.
  sp_rerun second;
  bool differs;
  sp_parting parting; // The first to be seen.
} both_ways;

// The references also keep patches from overwriting the arguments.
static sp_status *hold_arguments(both_ways *w, sp_cluster_inputs *own, sp_cluster_inputs *second) {
  int count = w->compared.launch->cluster->parameter_count + 1;
  sp_tensor **values = sp_arena_copy(&w->arena, own->values, (size_t)count, sizeof(sp_tensor *));
  sp_tensor **twins = SP_NEW(&w->arena, sp_tensor *, count);
  if (!values || !twins) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    if (!sp_arena_hold_tensor(&w->arena, sp_tensor_retain(values[i])) ||
        !sp_arena_hold_tensor(&w->arena,
                              twins[i] = sp_twin_of(w->compared.comparison, values[i])) ||
        !sp_map_put(&w->operands, &w->arena, &values[i], sizeof(sp_tensor *), values[i]))
      return sp_out_of_memory();
  own->values = values;
  second->values = twins;
  return NULL;
}

static sp_status *gather_inputs(both_ways *w) {
  const sp_monitored_launch *launch = w->compared.launch;
  sp_cluster_inputs *inputs[2];
  for (int way = 0; way < 2; way++) {
    w->compared.inputs[way] = inputs[way] =
        sp_arena_copy(&w->arena, launch->arguments->replicas, (size_t)launch->replica_count,
                      sizeof(sp_cluster_inputs));
    if (!inputs[way]) return sp_out_of_memory();
  }
  for (int i = 0; i < launch->replica_count; i++)
    SP_TRY(hold_arguments(w, &inputs[0][i], &inputs[1][i]));
  return NULL;
}

static sp_locus locus_of_call(both_ways *w, int participant, const char *name, const char *op) {
  sp_tap tap = {.kind = SP_TAP_SENT, .core = -1, .name = name, .op = op, .loop = -1};
  return sp_locus_of_tap(w->compared.launch, participant, NULL, &tap, NULL, &w->arena);
}

static sp_status *compare_sent(void *context, int participant, const sp_instr *instr,
                               const void *const *operands, sp_tensor *const *taped) {
  both_ways *w = context;
  for (int i = 0; i < instr->operand_count && taped[i] && !w->parting.locus.node; i++) {
    const sp_type *type = &taped[i]->type;
    sp_gap gap =
        sp_measure_gap(type, taped[i]->data, operands[i], w->compared.comparison->tolerance);
    w->differs |= gap.differing > 0;
    if (gap.parted)
      w->parting =
          (sp_parting){locus_of_call(w, participant, instr->origin, instr->origin_op), *type, gap};
  }
  return NULL;
}

static sp_status *compare_result(both_ways *w, int participant, int index) {
  const sp_monitored_launch *launch = w->compared.launch;
  sp_tensor **own = &launch->runs[participant].results[index];
  sp_tensor *twin = w->second.runs[participant].results[index];
  if (participant && index < sp_result_count(&w->second.compiled[participant - 1]) &&
      *own == launch->runs[participant - 1].results[index] &&
      twin == w->second.runs[participant - 1].results[index])
    return NULL;
  sp_parting found = {.type = (*own)->type};
  bool is_operand = sp_map_get(&w->operands, own, sizeof(sp_tensor *));
  if (sp_same_type(&found.type, &twin->type))
    SP_TRY(sp_pair_twins(w->compared.comparison, own, is_operand, twin, &found.gap));
  else found.failure = "its result has another shape";
  w->differs |= found.gap.differing > 0;
  if (w->parting.locus.node || (!found.failure && !found.gap.parted)) return NULL;
  found.locus = sp_locus_of_result(launch, participant, index, &w->arena);
  w->parting = found;
  return NULL;
}

static sp_status *run_second_way(both_ways *w) {
  sp_comparison *c = w->compared.comparison;
  const sp_monitored_launch *launch = w->compared.launch;
  w->second = (sp_rerun){
      launch,      w->compared.tape, c->second, w->compared.inputs[1], .on_host_call = compare_sent,
      .context = w};
  SP_TRY(sp_program_cache_shadow(launch->call->plan->caches[launch->cluster->index], c->second,
                                 &w->second.cache));
  SP_TRY(sp_prepare_rerun(&w->second));
  SP_TRY(sp_run_rerun(&w->second));
  for (int participant = 0; participant < launch->replica_count; participant++) {
    int count = sp_result_count(&w->second.compiled[participant]);
    if (count > sp_result_count(&launch->compiled[participant]))
      return sp_error(SP_ABORTED, "it writes other variables");
    for (int i = 0; i < count; i++) SP_TRY(compare_result(w, participant, i));
  }
  return NULL;
}

// That only the second way fails is a finding. It then goes on from the first way's results.
static sp_status *absorb_failure(both_ways *w, sp_status *failure) {
  if (!failure || sp_ends_comparison(failure)) return failure;
  atomic_fetch_add(&w->compared.comparison->failed_launches, 1);
  const sp_node *node = w->compared.launch->call->node;
  const char *message = sp_arena_format(&w->arena, "%s", sp_status_message(failure));
  sp_status_free(failure);
  if (!w->parting.locus.node)
    w->parting = (sp_parting){locus_of_call(w, 0, node->name, node->op_name), .failure = message};
  return message ? NULL : sp_out_of_memory();
}

static sp_status *note_writes(const both_ways *w) {
  const sp_monitored_launch *launch = w->compared.launch;
  for (int i = 0; i < launch->cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &launch->cluster->arguments.items[i];
    for (int replica = 0; replica < (argument->per_replica ? launch->replica_count : 1);
         replica++) {
      if (launch->compiled[replica].lowered->first_written[i] < 0) continue;
      for (int piece = 0; piece < argument->tiling.piece_count; piece++)
        SP_TRY(sp_note_written(
            w->compared.comparison,
            launch->arguments->variables[sp_input_of_piece(argument, replica, piece)]));
    }
  }
  return NULL;
}

// Even where the ways agree, one launch of each cluster shows which nodes add the error.
static sp_status *survey_once(both_ways *w) {
  sp_comparison *c = w->compared.comparison;
  const char *name = w->compared.launch->cluster->body.name;
  pthread_mutex_lock(&c->mutex);
  bool is_new = !sp_map_get_name(&c->surveyed_clusters, name);
  char *key = is_new ? sp_arena_format(&c->arena, "%s", name) : NULL;
  bool noted = key && sp_map_put_name(&c->surveyed_clusters, &c->arena, key, key);
  pthread_mutex_unlock(&c->mutex);
  if (!noted) return is_new ? sp_out_of_memory() : NULL;
  return sp_survey_launch(&w->compared, (sp_tapping){0}, true, &w->arena, &(sp_survey){0});
}

static sp_status *run_both_ways(both_ways *w) {
  sp_comparison *c = w->compared.comparison;
  const sp_monitored_launch *launch = w->compared.launch;
  sp_tape *tape;
  SP_TRY(gather_inputs(w));
  SP_TRY(sp_start_tape(launch, (sp_taping){.keeps_operands = true}, &w->arena, &tape));
  w->compared.tape = tape;
  SP_TRY(launch->run(launch));
  SP_TRY(launch->apply_patches(launch));
  sp_status *status = run_second_way(w);
  if (w->second.launch) sp_end_rerun(&w->second);
  SP_TRY(absorb_failure(w, status));
  atomic_fetch_add(&c->launches, 1);
  SP_TRY(note_writes(w));
  if (!w->parting.locus.node)
    return w->differs && !atomic_load(&c->has_parted) ? survey_once(w) : NULL;
  if (atomic_exchange(&c->has_parted, true)) return NULL;
  // What is known already must survive a search that is interrupted.
  w->parting.is_unlocalised = true;
  SP_TRY(sp_record_parting(c, &w->parting));
  SP_TRY(sp_localise(&w->compared, &w->arena, &w->parting));
  return sp_record_parting(c, &w->parting);
}

sp_status *sp_compare_launch(sp_monitor *monitor, const sp_monitored_launch *launch) {
  both_ways w = {{(sp_comparison *)monitor, launch}};
  sp_sweep_notes(&w.compared.comparison->twins);
  sp_status *status = run_both_ways(&w);
  sp_arena_free(&w.arena);
  return status;
}
