#include "api/settings.h"

#include <string.h>

#include "api/engines.h"
#include "base/text.h"

static const struct {
  const char *name, *effect;
} optimisations[] = {
#define X(NAME, name, text) {name, text},
    SP_OPTIMISATIONS(X)
#undef X
};

static bool is_word(const char *word, size_t size, const char *name) {
  return strlen(name) == size && !memcmp(word, name, size);
}

// Empty for an unknown name.
static unsigned set_named(const char *word, size_t size) {
  unsigned set = 0;
  for (int i = 0; i < SP_OPTIMISATION_COUNT; i++)
    if (is_word(word, size, optimisations[i].name) || is_word(word, size, "all")) set |= 1U << i;
  return set;
}

static sp_status *refuse_name(const char *word, size_t size) {
  sp_text text = {0};
  sp_text_format(&text, "there is no optimisation '");
  sp_text_append(&text, word, size);
  sp_text_format(&text, "'; disable 'all', or any of these:");
  for (int i = 0; i < SP_OPTIMISATION_COUNT; i++)
    sp_text_format(&text, "\n  %-9s %s", optimisations[i].name, optimisations[i].effect);
  return sp_text_to_error(&text, SP_INVALID_ARGUMENT);
}

static sp_status *parse_names(const char *names, unsigned *out) {
  *out = 0;
  for (size_t size; names && *names; names += size + (names[size] == ',')) {
    size = strcspn(names, ",");
    unsigned set = set_named(names, size);
    if (!set) return refuse_name(names, size);
    *out |= set;
  }
  return NULL;
}

sp_status *sp_validate_optimisation_names(const char *names) {
  return parse_names(names, &(unsigned){0});
}

sp_status *sp_settings_of(const sp_session_options *options, sp_settings *out) {
  if (options->precision != SP_PRECISION_FLOAT32 && options->precision != SP_PRECISION_TPU)
    return sp_error(SP_INVALID_ARGUMENT, "%d is not an sp_precision", (int)options->precision);
  *out = (sp_settings){.tpu_precision = options->precision == SP_PRECISION_TPU,
                       .fixed_sum_order = options->fixed_sum_order};
  SP_TRY(parse_names(options->disabled_optimisations, &out->disabled));
  return sp_settle_for_engine(options->engine, options->hosts, out);
}
