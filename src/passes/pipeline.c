#include "ir/verify.h"
#include "passes/passes.h"

sp_status *sp_optimise(sp_program *program) {
  SP_TRY(sp_merge_equal_values(program));
  SP_TRY(sp_remove_dead_values(program));
  return sp_verify(program);
}
