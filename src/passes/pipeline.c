#include "ir/verify.h"
#include "passes/passes.h"

static sp_status *tidy(sp_program *program, sp_settings settings) {
  if (sp_optimises(settings, SP_OPT_MERGE)) SP_TRY(sp_merge_equal_values(program));
  return sp_optimises(settings, SP_OPT_PRUNE) ? sp_remove_dead_values(program) : NULL;
}

sp_status *sp_optimise(sp_program *program, sp_settings settings) {
  SP_TRY(tidy(program, settings));
  int tidy_ids = program->id_limit;
  if (sp_optimises(settings, SP_OPT_STACK)) SP_TRY(sp_stack_accumulated_products(program));
  if (sp_optimises(settings, SP_OPT_EXCHANGE)) SP_TRY(sp_exchange_sparse_rows(program));
  if (sp_optimises(settings, SP_OPT_SPARSE)) SP_TRY(sp_update_touched_rows(program));
  bool changed = false;
  if (sp_optimises(settings, SP_OPT_WINDOW)) SP_TRY(sp_simplify_windows(program, &changed));
  if (changed || program->id_limit > tidy_ids) SP_TRY(tidy(program, settings));
  if (sp_optimises(settings, SP_OPT_RECOMPUTE)) SP_TRY(sp_recompute_cheap_values(program));
  return sp_verify(program);
}
