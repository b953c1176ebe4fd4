#include "api/engines.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "base/words.h"
#include "cpu/cpu.h"
#include "pjrt/client.h"
#include "pjrt/engine.h"
#include "reference/reference.h"
#include "softpod/tools.h"

enum { ALL_OPTIMISATIONS = (1 << SP_OPTIMISATION_COUNT) - 1 };

typedef struct {
  const char *name, *summary;
  sp_status *(*create)(sp_pool *pool, sp_settings settings, sp_engine **out);
  bool spans_hosts;
  unsigned disables;
  // Set instead of `create` for a plugin's engine, whose name begins so and may go on with options.
  const char *prefix;
} engine_kind;

// A variable on a device is donated, not patched, and XLA chooses for itself what to compute again.
enum { NOT_FOR_PLUGINS = SP_OPT_PATCH | SP_OPT_RECOMPUTE };

// The reference keeps `prune`, which changes no value that is used.
static const engine_kind kinds[] = {
    {"cpu", "compiles for this machine's CPUs", sp_cpu_engine_create, .spans_hosts = true},
    {"reference", "evaluates one instruction at a time, without optimisations",
     sp_reference_engine_create, .disables = ALL_OPTIMISATIONS & ~SP_OPT_PRUNE},
    {"cuda", "runs on NVIDIA GPUs, through an installed PJRT plugin", .disables = NOT_FOR_PLUGINS,
     .prefix = "cuda,"},
    {"pjrt:PLUGIN.so", "runs on the devices of that PJRT plugin", .disables = NOT_FOR_PLUGINS,
     .prefix = "pjrt:"},
};

const char *sp_engine_name(const char *name) { return name ? name : kinds->name; }

static bool is_of_kind(const char *name, const engine_kind *kind) {
  return !strcmp(name, kind->name) || (kind->prefix && sp_starts_with(name, kind->prefix));
}

static sp_status *find_kind(const char *name, const engine_kind **out) {
  for (*out = kinds; *out < kinds + SP_LENGTH(kinds); ++*out)
    if (is_of_kind(sp_engine_name(name), *out))
      return (*out)->prefix ? sp_pjrt_check_name(name) : NULL;
  sp_text text = {0};
  sp_text_format(&text, "there is no engine '%s'; choose one of these:", name);
  for (int i = 0; i < SP_LENGTH(kinds); i++)
    sp_text_format(&text, "\n  %-14s %s", kinds[i].name, kinds[i].summary);
  return sp_text_to_error(&text, SP_INVALID_ARGUMENT);
}

sp_status *sp_validate_engine_name(const char *name) {
  const engine_kind *kind;
  return find_kind(name, &kind);
}

sp_status *sp_settle_for_engine(const char *name, const sp_hosts *hosts, sp_settings *settings) {
  const engine_kind *kind;
  SP_TRY(find_kind(name, &kind));
  if (hosts && !kind->spans_hosts)
    return sp_error(SP_UNIMPLEMENTED, "the engine '%s' runs only on one host; run without mpirun",
                    name);
  settings->disabled |= kind->disables;
  return NULL;
}

sp_status *sp_engine_create(const char *name, sp_pool *pool, sp_settings settings,
                            sp_engine **out) {
  const engine_kind *kind;
  SP_TRY(find_kind(name, &kind));
  if (kind->prefix) return sp_pjrt_engine_create(name, pool, settings, out);
  return kind->create(pool, settings, out);
}
