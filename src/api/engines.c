#include "api/engines.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cpu/cpu.h"
#include "reference/reference.h"
#include "softpod/tools.h"

enum { ALL_OPTIMISATIONS = (1 << SP_OPTIMISATION_COUNT) - 1 };

typedef struct {
  const char *name, *summary;
  sp_status *(*create)(sp_pool *pool, sp_settings settings, sp_engine **out);
  bool spans_hosts;
  unsigned disables;
} engine_kind;

// The reference keeps `prune`, which changes no value that is used.
static const engine_kind kinds[] = {
    {"cpu", "compiles for this machine's CPUs", sp_cpu_engine_create, .spans_hosts = true},
    {"reference", "evaluates one instruction at a time, without optimisations",
     sp_reference_engine_create, .disables = ALL_OPTIMISATIONS & ~SP_OPT_PRUNE},
};

const char *sp_engine_name(const char *name) { return name ? name : kinds->name; }

static sp_status *find_kind(const char *name, const engine_kind **out) {
  for (*out = kinds; *out < kinds + SP_LENGTH(kinds); ++*out)
    if (!strcmp(sp_engine_name(name), (*out)->name)) return NULL;
  sp_text text = {0};
  sp_text_format(&text, "there is no engine '%s'; choose one of these:", name);
  for (int i = 0; i < SP_LENGTH(kinds); i++)
    sp_text_format(&text, "\n  %-9s %s", kinds[i].name, kinds[i].summary);
  return sp_text_to_error(&text, SP_INVALID_ARGUMENT);
}

sp_status *sp_check_engine_name(const char *name) {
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
  return kind->create(pool, settings, out);
}
