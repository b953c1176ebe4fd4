#include "api/machine.h"

#include <string.h>

#include "api/core_count.h"
#include "api/engines.h"
#include "api/session.h"
#include "api/settings.h"
#include "base/allowance.h"
#include "graph/cluster.h"

enum { MOST_THREADS = 1024 };

static sp_status *create(const sp_model *model, const sp_session_options *options,
                         sp_settings settings, sp_machine **out) {
  int cores = options->cores, threads = options->threads;
  if (cores < 0 || cores > SP_MAX_CORES)
    return sp_error(SP_INVALID_ARGUMENT, "a system has 1 to %d cores, not %d", SP_MAX_CORES, cores);
  if (threads < 0 || threads > MOST_THREADS)
    return sp_error(SP_INVALID_ARGUMENT, "a session has 1 to %d threads, not %d", MOST_THREADS,
                    threads);
  if (!cores) SP_TRY(sp_default_core_count(model->graph, &cores));
  if (!threads) threads = options->hosts ? sp_hosts_cpus(options->hosts) : sp_usable_cpus();
  return sp_machine_create(cores, threads, settings, sp_engine_create,
                           sp_engine_name(options->engine), out);
}

// The name of an option that asks for what the machine is not, or NULL.
static const char *disagreement(const sp_machine *machine, const sp_session_options *options,
                                sp_settings settings) {
  if (options->cores && options->cores != sp_system_cores(machine->system)) return "cores";
  if (options->threads && options->threads != machine->threads) return "threads";
  if (options->engine && strcmp(options->engine, machine->engine_name) != 0) return "engine";
  if (settings.tpu_precision && !machine->settings.tpu_precision) return "precision";
  if (settings.fixed_sum_order && !machine->settings.fixed_sum_order) return "fixed_sum_order";
  if (settings.disabled && settings.disabled != machine->settings.disabled)
    return "disabled_optimisations";
  return NULL;
}

static sp_status *share(const sp_session *other, const sp_session_options *options,
                        sp_settings settings, sp_machine **out) {
  if (options->hosts || other->runtime->pod)
    return sp_error(SP_INVALID_ARGUMENT, "a session with hosts cannot share a system");
  if (options->one_step_at_a_time || other->one_step_at_a_time)
    return sp_error(SP_INVALID_ARGUMENT,
                    "a session with one_step_at_a_time cannot share a system, since another "
                    "session could fill the queue that it waits for");
  const char *name = disagreement(other->runtime->machine, options, settings);
  if (name)
    return sp_error(SP_INVALID_ARGUMENT,
                    "the option '%s' differs from that of the system to share; leave it zero",
                    name);
  *out = sp_machine_retain(other->runtime->machine);
  return NULL;
}

sp_status *sp_machine_for(const sp_model *model, const sp_session_options *options,
                          sp_machine **out) {
  sp_settings settings;
  SP_TRY(sp_settings_of(options, &settings));
  if (!options->shares_system_with) return create(model, options, settings, out);
  return share(options->shares_system_with, options, settings, out);
}
