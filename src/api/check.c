#include "check/check.h"

#include "api/ops.h"
#include "api/session.h"
#include "check/report.h"
#include "graph/op_index.h"

sp_status *sp_model_check(const sp_model *model, const sp_check_options *given,
                          sp_check_report **out) {
  SP_REQUIRE_POINTERS(model && out);
  sp_check_options options;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_check_options"));
  SP_TRY(sp_require_strings(options.fetches, options.fetch_count, "fetches"));
  SP_TRY(sp_require_strings(options.targets, options.target_count, "targets"));
  SP_TRY(sp_require_strings(options.inputs, options.input_count, "inputs"));
  SP_REQUIRE_POINTERS(options.input_specs || !options.input_count);
  sp_arena scratch = {0};
  sp_map ops = {0};
  sp_findings findings = {0};
  sp_status *status = sp_index_ops(sp_all_ops, &scratch, &ops) ? NULL : sp_out_of_memory();
  if (!status) status = sp_check_model(model, &options, &ops, &findings);
  sp_arena_free(&scratch);
  if (!status) return sp_make_check_report(&findings, out);
  sp_arena_free(&findings.arena);
  return status;
}
