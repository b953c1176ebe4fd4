#include "fold/fold.h"

#include "fold/accumulators.h"
#include "fold/folding.h"
#include "ir/verify.h"
#include "passes/distribute.h"
#include "passes/passes.h"

typedef struct {
  sp_arena scratch;
  const bool *shared_parameters;
  // These go by id.
  sp_form *forms;
  bool *varying;
  bool can_fold;
} survey;

static sp_status *take_survey(survey *s, const sp_program *program) {
  s->forms = SP_NEW(&s->scratch, sp_form, program->id_limit);
  s->varying = SP_NEW(&s->scratch, bool, program->id_limit);
  if (!s->forms || !s->varying) return sp_out_of_memory();
  SP_TRY(sp_choose_forms(program, s->shared_parameters, s->forms, &s->can_fold));
  for (int id = 0; id < program->id_limit; id++) s->varying[id] = s->forms[id] != SP_SHARED;
  return NULL;
}

static const sp_folded_place *places_of(const survey *s, const sp_instrs *values, int lanes,
                                        sp_program *folded) {
  sp_folded_place *places = SP_NEW(&folded->arena, sp_folded_place, values->count);
  for (int i = 0, next = 0; places && i < values->count; i++) {
    places[i] = (sp_folded_place){next, s->forms[values->items[i]->id] == SP_SHARED};
    next += places[i].is_shared ? 1 : lanes;
  }
  return places;
}

static sp_passage passage_at_edge(const sp_folding *f, const sp_instr *x) {
  return (sp_passage){sp_is_shared(f, x) ? SP_SHARED : SP_SEPARATE};
}

static sp_status *build(survey *s, const sp_program *program, sp_program *folded) {
  int devices = folded->replica_count;
  int32_t *device_ids = SP_NEW(&s->scratch, int32_t, devices);
  sp_builder b = {folded};
  sp_folding f = {.b = &b,
                  .lanes = program->replica_count / devices,
                  .devices = devices,
                  .all_devices = {1, devices, device_ids},
                  .forms = s->forms,
                  .varying = s->varying,
                  .uses = sp_count_uses(program, &s->scratch),
                  .values = SP_NEW(&s->scratch, sp_lane_values, program->id_limit)};
  if (!device_ids || !f.uses || !f.values) return sp_out_of_memory();
  for (int i = 0; i < devices; i++) device_ids[i] = i;

  const sp_instrs *parameters = &program->body.parameters, *results = &program->body.results;
  for (int i = 0; i < parameters->count; i++)
    sp_receive_lanes(&f, parameters->items[i], passage_at_edge(&f, parameters->items[i]));
  sp_fold_block(&f, &program->body);
  for (int i = 0; i < results->count; i++)
    sp_yield_lanes(&f, results->items[i], passage_at_edge(&f, results->items[i]));
  return b.status;
}

static bool absorbs_sum(const sp_instr *x, const bool *varying) {
  return sp_can_sum_lanes(x, varying) || (varying[x->id] && sp_is_accumulated(x));
}

// Moves all-reduces up to the instructions that can sum over the lanes as they go.
static sp_status *sum_early(survey *s, sp_program *program, int devices) {
  enum { MOST_NESTED_LOOPS = 3 };
  for (int depth = 0;; depth++) {
    bool enters_loops = devices == 1 && depth < MOST_NESTED_LOOPS, changed = false;
    SP_TRY(sp_distribute_all_reduces(program, s->varying,
                                     enters_loops ? absorbs_sum : sp_can_sum_lanes));
    SP_TRY(take_survey(s, program));
    if (enters_loops) SP_TRY(sp_sum_inside_loops(program, s->forms, &changed));
    if (!changed) return NULL;
    SP_TRY(take_survey(s, program));
  }
}

// `program` is a copy that may be changed.
static sp_status *fold_lanes(survey *s, sp_program *program, sp_settings settings,
                             sp_program *folded) {
  if (sp_optimises(settings, SP_OPT_DISTRIBUTE))
    SP_TRY(sum_early(s, program, folded->replica_count));
  SP_TRY(build(s, program, folded));
  // Whatever the settings: building leaves forms that nothing uses, among them whole products.
  SP_TRY(sp_merge_equal_values(folded));
  SP_TRY(sp_remove_dead_values(folded));
  return sp_verify(folded);
}

// `copy` is set even on failure, as is out->program.
static sp_status *fold(survey *s, const sp_program *program, int device_count, sp_settings settings,
                       sp_program **copy, sp_folded *out) {
  SP_TRY(take_survey(s, program));
  if (!s->can_fold) return NULL;
  if (out->lanes == 1) {
    SP_TRY(sp_program_copy(program, &out->program));
  } else {
    SP_TRY(sp_program_copy(program, copy));
    SP_TRY(sp_program_create(device_count, &out->program));
    SP_TRY(fold_lanes(s, *copy, settings, out->program));
    program = *copy;
  }
  out->parameters = places_of(s, &program->body.parameters, out->lanes, out->program);
  out->results = places_of(s, &program->body.results, out->lanes, out->program);
  return out->parameters && out->results ? NULL : sp_out_of_memory();
}

sp_status *sp_fold_replicas(const sp_program *program, const bool *shared_parameters,
                            int device_count, sp_settings settings, sp_folded *out) {
  survey s = {.shared_parameters = shared_parameters};
  sp_program *copy = NULL;
  sp_folded folded = {.lanes = program->replica_count / device_count};
  sp_status *status = fold(&s, program, device_count, settings, &copy, &folded);
  sp_program_free(copy);
  sp_arena_free(&s.scratch);
  if (status) sp_program_free(folded.program);
  else *out = folded;
  return sp_annotate(status, "folding %d replicas onto %d devices", program->replica_count,
                     device_count);
}
