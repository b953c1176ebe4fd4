#include "numerics/diff.h"

#include <stdlib.h>
#include <string.h>

#include "api/engines.h"
#include "api/session.h"
#include "api/settings.h"
#include "softpod/tools.h"

// These act in input pipelines, which run once, or between hosts.
enum { UNCOMPARED = SP_OPT_GROUP | SP_OPT_BUCKET | SP_OPT_OVERLAP };

static sp_status *check_request(const sp_runtime *runtime, const sp_diff_options *options) {
  if (runtime->pod)
    return sp_error(SP_UNIMPLEMENTED, "ways can be compared only on one host; run without mpirun");
  if (runtime->monitor)
    return sp_error(SP_FAILED_PRECONDITION,
                    "the session already compares ways, checks numerics or exports");
  if (!(options->rtol >= 0 && options->atol >= 0))
    return sp_error(SP_INVALID_ARGUMENT,
                    "rtol and atol cannot be negative or NaN, but are %g and %g", options->rtol,
                    options->atol);
  return NULL;
}

static sp_status *check_ways_differ(const sp_machine *machine, const char *engine,
                                    sp_settings second) {
  unsigned changed = second.disabled ^ machine->settings.disabled;
  if (strcmp(engine, machine->engine_name) != 0 || (changed & ~(unsigned)UNCOMPARED) ||
      second.tpu_precision != machine->settings.tpu_precision)
    return NULL;
  if (!changed)
    return sp_error(SP_INVALID_ARGUMENT, "the two ways are the same; give the second another "
                                         "engine or precision, or disable an optimisation");
  return sp_error(SP_INVALID_ARGUMENT,
                  "'group', 'bucket' and 'overlap' act in input pipelines or between hosts, which "
                  "are not compared; run the model twice instead");
}

static void name_way(const char *engine, sp_settings settings, sp_text *out) {
  static const char *const names[] = {
#define X(NAME, name, text) name,
      SP_OPTIMISATIONS(X)
#undef X
  };
  sp_text_format(out, "engine %s, precision %s", engine,
                 settings.tpu_precision ? "tpu" : "float32");
  sp_settings usual = {0};
  sp_status_free(sp_settle_for_engine(engine, NULL, &usual));
  unsigned disabled = settings.disabled & ~usual.disabled;
  if (disabled == (1U << SP_OPTIMISATION_COUNT) - 1) {
    sp_text_format(out, ", without optimisations");
    return;
  }
  for (int i = 0; i < SP_OPTIMISATION_COUNT; i++)
    if (disabled >> i & 1)
      sp_text_format(out, "%s%s", disabled & ((1U << i) - 1) ? ", " : ", without ", names[i]);
}

static sp_status *start(sp_runtime *runtime, const sp_diff_options *options, sp_text names[2]) {
  const sp_machine *machine = runtime->machine;
  const char *engine = sp_engine_name(options->engine);
  sp_way second;
  SP_TRY(sp_settings_of(
      &(sp_session_options){.engine = engine,
                            .precision = options->precision,
                            .disabled_optimisations = options->disabled_optimisations,
                            .fixed_sum_order = machine->settings.fixed_sum_order},
      &second.settings));
  SP_TRY(check_ways_differ(machine, engine, second.settings));
  name_way(machine->engine_name, machine->settings, &names[0]);
  name_way(engine, second.settings, &names[1]);
  for (int way = 0; way < 2; way++) SP_TRY(sp_text_check(&names[way]));
  SP_TRY(sp_engine_create(engine, runtime->pool, second.settings, &second.engine));
  return sp_start_comparison(runtime, second, (sp_tolerance){options->rtol, options->atol},
                             (const char *[]){names[0].data, names[1].data});
}

sp_status *sp_session_start_diff(sp_session *session, const sp_diff_options *given) {
  SP_REQUIRE_POINTERS(session);
  sp_diff_options options;
  SP_TRY(sp_read_options(given, &options, sizeof options, "sp_diff_options"));
  if (!given)
    options =
        (sp_diff_options){.engine = "reference", .rtol = SP_DEFAULT_RTOL, .atol = SP_DEFAULT_ATOL};
  SP_TRY(check_request(session->runtime, &options));
  sp_text names[2] = {0};
  sp_status *status = start(session->runtime, &options, names);
  for (int way = 0; way < 2; way++) sp_text_free(&names[way]);
  return status;
}

typedef struct {
  sp_diff shown;
  sp_text text, json;
} report;

sp_status *sp_session_read_diff(sp_session *session, sp_diff **out) {
  SP_REQUIRE_POINTERS(session && out);
  report *own = calloc(1, sizeof *own);
  if (!own) return sp_out_of_memory();
  bool parted = false;
  sp_status *status = sp_report_comparison(session->runtime, &parted, &own->text, &own->json);
  own->shown = (sp_diff){parted, own->text.data, own->json.data};
  if (status) sp_diff_free(&own->shown);
  else *out = &own->shown;
  return status;
}

void sp_diff_free(sp_diff *diff) {
  report *own = (report *)diff;
  if (!own) return;
  sp_text_free(&own->text);
  sp_text_free(&own->json);
  free(own);
}
