#include "ir/verify.h"
#include "passes/passes.h"

sp_status *sp_optimise(sp_program *program, sp_settings settings) {
  if (sp_optimises(settings, SP_OPT_MERGE)) SP_TRY(sp_merge_equal_values(program));
  if (sp_optimises(settings, SP_OPT_PRUNE)) SP_TRY(sp_remove_dead_values(program));
  return sp_verify(program);
}
