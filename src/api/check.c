#include "check/check.h"

#include "api/ops.h"
#include "api/session.h"
#include "check/report.h"

static sp_status *map_ops(sp_arena *arena, sp_map *out) {
  for (const sp_op *const *const *list = sp_all_ops; *list; list++)
    for (const sp_op *const *table = *list; *table; table++)
      for (const sp_op *op = *table; op->name; op++)
        if (!sp_map_put_name(out, arena, op->name, (void *)op)) return sp_out_of_memory();
  return NULL;
}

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
  sp_status *status = map_ops(&scratch, &ops);
  if (!status) status = sp_check_model(model, &options, &ops, &findings);
  sp_arena_free(&scratch);
  if (!status) return sp_make_check_report(&findings, out);
  sp_arena_free(&findings.arena);
  return status;
}
