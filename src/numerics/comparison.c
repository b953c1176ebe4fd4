#include "numerics/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "numerics/diff.h"
#include "runtime/runtime.h"

// ---- Twins ----

sp_tensor *sp_twin_of(sp_comparison *c, sp_tensor *tensor) {
  sp_tensor *twin = sp_get_note(&c->twins, tensor).value;
  return twin ? twin : sp_tensor_retain(tensor);
}

static sp_status *replace_by_copy(sp_tensor **tensor) {
  sp_tensor *copy;
  SP_TRY(sp_tensor_create_from(&(*tensor)->type, (*tensor)->data, &copy));
  sp_tensor_release(*tensor);
  *tensor = copy;
  return NULL;
}

// A twin must not keep its own tensor alive, as a view of it would, nor outlast a lent feed.
static sp_status *put_twin(sp_comparison *c, sp_tensor *own, sp_tensor *twin) {
  sp_tensor_retain(twin);
  sp_status *status = sp_tensor_owns_data(twin) ? NULL : replace_by_copy(&twin);
  if (!status) status = sp_put_note(&c->twins, own, (sp_note){twin});
  sp_tensor_release(twin);
  return status;
}

sp_status *sp_pair_twins(sp_comparison *c, sp_tensor **own, bool is_operand, sp_tensor *twin,
                         sp_gap *gap) {
  *gap = sp_measure_gap(&twin->type, (*own)->data, twin->data, c->tolerance);
  sp_tensor *known = sp_twin_of(c, *own);
  bool is_right = known == twin || (known == *own && !gap->differing);
  sp_tensor_release(known);
  if (is_right) return NULL;
  if (is_operand) SP_TRY(replace_by_copy(own));
  return gap->differing ? put_twin(c, *own, twin) : NULL;
}

// ---- Findings ----

sp_status *sp_record_parting(sp_comparison *c, const sp_parting *parting) {
  pthread_mutex_lock(&c->mutex);
  sp_parting copy = *parting;
  bool kept = sp_keep_locus(&copy.locus, &c->arena) &&
              sp_keep_locus(&copy.first_hidden, &c->arena) &&
              sp_keep_locus(&copy.last_hidden, &c->arena) &&
              (!copy.failure || (copy.failure = sp_arena_format(&c->arena, "%s", copy.failure)));
  if (kept) c->parting = copy;
  else if (!c->parting.locus.node) c->has_parted = false; // Or the ways would seem to agree.
  pthread_mutex_unlock(&c->mutex);
  return kept ? NULL : sp_out_of_memory();
}

static double added_by(const sp_contributor *contributor) {
  return contributor->after - contributor->before;
}

static bool is_same_node(const sp_locus *a, const sp_locus *b) {
  return !strcmp(a->node, b->node) &&
         !strcmp(a->function ? a->function : "", b->function ? b->function : "");
}

// A node is listed once, with the most that it has added.
static bool rank(sp_comparison *c, sp_contributor offered) {
  int at = 0;
  while (at < c->contributor_count && !is_same_node(&c->contributors[at].locus, &offered.locus))
    at++;
  if (at == SP_MOST_CONTRIBUTORS) at--;
  if (at < c->contributor_count && added_by(&offered) <= added_by(&c->contributors[at]))
    return true;
  if (!sp_keep_locus(&offered.locus, &c->arena)) return false;
  if (at == c->contributor_count) c->contributor_count++;
  for (; at && added_by(&offered) > added_by(&c->contributors[at - 1]); at--)
    c->contributors[at] = c->contributors[at - 1];
  c->contributors[at] = offered;
  return true;
}

sp_status *sp_offer_contributor(sp_comparison *c, const sp_contributor *contributor) {
  if (!(added_by(contributor) > 0)) return NULL;
  pthread_mutex_lock(&c->mutex);
  bool kept = rank(c, *contributor);
  pthread_mutex_unlock(&c->mutex);
  return kept ? NULL : sp_out_of_memory();
}

static void release_object(void *object) { sp_object_release(object); }

static bool add_variable(sp_comparison *c, sp_variable *variable) {
  void *key = sp_arena_copy(&c->arena, &variable, 1, sizeof(sp_variable *));
  return key && sp_arena_defer(&c->arena, release_object, sp_object_retain(&variable->object)) &&
         SP_PUSH(&c->arena, &c->variables, variable) &&
         sp_map_put(&c->known_variables, &c->arena, key, sizeof(sp_variable *), variable);
}

sp_status *sp_note_written(sp_comparison *c, sp_variable *variable) {
  pthread_mutex_lock(&c->mutex);
  bool known = sp_map_get(&c->known_variables, &variable, sizeof(sp_variable *)) ||
               add_variable(c, variable);
  pthread_mutex_unlock(&c->mutex);
  return known ? NULL : sp_out_of_memory();
}

// ---- Steps ----

// NULL without memory.
static sp_outcome *outcome_named(sp_comparison *c, const char *name) {
  sp_outcome *outcome = sp_map_get_name(&c->fetches_by_name, name);
  if (outcome) return outcome;
  outcome = SP_NEW(&c->arena, sp_outcome, 1);
  bool added = outcome && (outcome->name = sp_arena_format(&c->arena, "%s", name)) &&
               sp_map_put_name(&c->fetches_by_name, &c->arena, outcome->name, outcome) &&
               SP_PUSH(&c->arena, &c->fetches, outcome);
  return added ? outcome : NULL;
}

static sp_status *compare_fetch(sp_comparison *c, sp_port port, sp_tensor *value) {
  if (!sp_dtype_in(value->type.dtype, SP_PLAIN)) return NULL;
  sp_tensor *twin = sp_twin_of(c, value);
  sp_gap gap = sp_measure_gap(&value->type, value->data, twin->data, c->tolerance);
  sp_tensor_release(twin);
  sp_text name = {0};
  sp_text_format(&name, "%s:%d", port.node->name, port.index);
  pthread_mutex_lock(&c->mutex);
  sp_outcome *outcome = name.failed ? NULL : outcome_named(c, name.data);
  if (outcome) *outcome = (sp_outcome){outcome->name, value->type, gap};
  pthread_mutex_unlock(&c->mutex);
  sp_text_free(&name);
  return outcome ? NULL : sp_out_of_memory();
}

static sp_status *compare_results(sp_monitor *monitor, const sp_context *context,
                                  const sp_graph *step, sp_tensor *const *results) {
  (void)context;
  sp_comparison *c = (sp_comparison *)monitor;
  sp_sweep_notes(&c->twins);
  for (int i = 0; i < step->results.count; i++)
    SP_TRY(compare_fetch(c, step->results.items[i], results[i]));
  return NULL;
}

static void destroy(sp_monitor *monitor) {
  sp_comparison *c = (sp_comparison *)monitor;
  sp_notes_destroy(&c->twins);
  sp_arena_free(&c->arena);
  pthread_mutex_destroy(&c->mutex);
  c->second.engine->destroy(c->second.engine);
  free(c);
}

sp_status *sp_start_comparison(sp_runtime *runtime, sp_way second, sp_tolerance tolerance,
                               const char *const names[2]) {
  sp_comparison *c = malloc(sizeof *c);
  if (!c) {
    second.engine->destroy(second.engine);
    return sp_out_of_memory();
  }
  *c = (sp_comparison){
      {sp_compare_launch, sp_compare_host_node, NULL, compare_results, destroy}, second, tolerance};
  c->second.settings.session_number = runtime->settings.session_number;
  sp_notes_init(&c->twins);
  pthread_mutex_init(&c->mutex, NULL);
  for (int way = 0; way < 2; way++) c->names[way] = sp_arena_format(&c->arena, "%s", names[way]);
  if (!c->names[0] || !c->names[1]) {
    destroy(&c->monitor);
    return sp_out_of_memory();
  }
  runtime->monitor = &c->monitor;
  return NULL;
}
