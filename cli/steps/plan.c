#include "cli/steps/plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/report.h"
#include "cli/common/text.h"

#define DEFAULT_SIGNATURE "serving_default"

// ---- Names ----

static int compare_keys(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// A name that is not one of the sorted keys is taken for a tensor of the graph.
static const char *look_up(const char *name, const char *const *keys, const char *const *tensors,
                           size_t count) {
  const char *const *key = count ? bsearch(&name, keys, count, sizeof *keys, compare_keys) : NULL;
  return key ? tensors[key - keys] : name;
}

static bool add_results(plan *p, const char *const *keys, size_t count) {
  const sp_signature *s = p->signature;
  for (size_t i = 0; i < count; i++) {
    const char *key = keys[i];
    const char *tensor = s ? look_up(key, s->output_keys, s->output_tensors, s->output_count) : key;
    if (!names_add(&p->result_keys, key) || !names_add(&p->result_tensors, tensor)) return false;
  }
  return true;
}

static bool name_results(plan *p) {
  const run_options *o = p->options;
  bool ok = p->signature && !o->fetches.count
                ? add_results(p, p->signature->output_keys, p->signature->output_count)
                : add_results(p, o->fetches.items, o->fetches.count);
  p->fetch_count = p->result_keys.count;
  return ok && add_results(p, o->finals.items, o->finals.count);
}

static bool name_feeds(plan *p, const npz_arrays *feeds) {
  const sp_signature *s = p->signature;
  for (size_t i = 0; i < feeds->count; i++) {
    const char *key = feeds->keys[i];
    const char *tensor = s ? look_up(key, s->input_keys, s->input_tensors, s->input_count) : key;
    if (!names_add(&p->feed_tensors, tensor)) return false;
  }
  return true;
}

// Whether every --fetch is a key of the default signature, as when there is none.
static bool fetches_default_outputs(const run_options *o, const sp_model *model) {
  const sp_signature *s = NULL;
  sp_status_free(sp_model_find_signature(model, DEFAULT_SIGNATURE, &s));
  for (size_t i = 0; i < o->fetches.count; i++) {
    const char *name = o->fetches.items[i];
    if (!s || look_up(name, s->output_keys, s->output_tensors, s->output_count) == name)
      return false;
  }
  return true;
}

static bool choose_signature(plan *p, const sp_model *model) {
  const run_options *o = p->options;
  const char *name = o->signature;
  p->model_has_signatures = sp_model_signature_count(model) > 0;
  if (!name && p->model_has_signatures && !o->targets.count && fetches_default_outputs(o, model))
    name = DEFAULT_SIGNATURE;
  return !name || succeeded(sp_model_find_signature(model, name, &p->signature));
}

static int check_usage(const plan *p) {
  const run_options *o = p->options;
  bool has_other_work = o->command == FOR_RUN && (o->inits.count || o->save);
  if (!p->result_keys.count && !o->targets.count && !has_other_work) {
    report(SP_OK, "nothing to run in %s; name a result with --fetch or a node with --target",
           o->model);
    return EXIT_USAGE;
  }
  size_t *first = names_first_occurrences(&p->result_keys), i = 0;
  if (!first) return EXIT_FAILURE;
  while (i < p->result_keys.count && first[i] == i) i++;
  free(first);
  if (i == p->result_keys.count) return EXIT_SUCCESS;
  report(SP_OK, "'%s' would name both a result of the steps and a --final; spell one as NODE:0",
         p->result_keys.items[i]);
  return EXIT_USAGE;
}

int plan_resolve_names(const run_options *options, const sp_model *model, const npz_arrays *feeds,
                       plan *out) {
  *out = (plan){.options = options};
  bool ok = choose_signature(out, model) && name_feeds(out, feeds) && name_results(out);
  return ok ? check_usage(out) : EXIT_FAILURE;
}

// ---- Steps ----

static void put_keys(const char *heading, const char *const *keys, size_t count) {
  fputs(heading, stderr);
  for (size_t i = 0; i < count; i++) {
    fputs(i ? ", " : " ", stderr);
    put_escaped(keys[i], strlen(keys[i]), stderr);
  }
  fputs(count ? "\n" : " none\n", stderr);
}

static bool create_step(const plan *p, sp_session *session, sp_step_spec spec, sp_step **out) {
  spec.struct_size = sizeof spec;
  spec.feeds = p->feed_tensors.items;
  spec.feed_count = p->feed_tensors.count;
  sp_status *status = sp_step_create(session, &spec, out);
  // The library knows tensors, not keys, and a wrong or missing key is the likely mistake.
  bool explain_keys = sp_status_code(status) == SP_INVALID_ARGUMENT;
  if (succeeded(status)) return true;
  if (explain_keys && p->signature) {
    put_keys("  the signature's inputs:", p->signature->input_keys, p->signature->input_count);
    put_keys("  its outputs:", p->signature->output_keys, p->signature->output_count);
  } else if (explain_keys && p->model_has_signatures) {
    fputs("  names were read as the graph's own; for a signature's keys, add --signature NAME\n",
          stderr);
  }
  return false;
}

static bool check_all_at_once(const plan *p, sp_session *session) {
  const run_options *o = p->options;
  name_list targets = {0};
  bool ok = true;
  for (size_t i = 0; ok && i < o->inits.count; i++) ok = names_add(&targets, o->inits.items[i]);
  for (size_t i = 0; ok && i < o->targets.count; i++) ok = names_add(&targets, o->targets.items[i]);
  sp_step *step = NULL;
  ok = ok && names_drop_repeats(&targets) &&
       create_step(p, session,
                   (sp_step_spec){.fetches = p->result_tensors.items,
                                  .fetch_count = p->result_tensors.count,
                                  .targets = targets.items,
                                  .target_count = targets.count},
                   &step);
  sp_step_free(step);
  free(targets.items);
  return ok;
}

static bool create_inits(plan *p, sp_session *session) {
  const name_list *nodes = &p->options->inits;
  p->first_inits = names_first_occurrences(nodes);
  p->inits = p->first_inits ? allocate(nodes->count, sizeof(sp_step *)) : NULL;
  if (!p->inits) return false;
  for (size_t i = 0; i < nodes->count; i++) {
    sp_step_spec spec = {.targets = &nodes->items[i], .target_count = 1};
    if (p->first_inits[i] != i) p->inits[i] = p->inits[p->first_inits[i]];
    else if (!create_step(p, session, spec, &p->inits[i])) return false;
  }
  return true;
}

bool plan_create_steps(plan *p, sp_session *session) {
  const run_options *o = p->options;
  bool has_step = p->fetch_count || o->targets.count;
  size_t step_count = o->inits.count + has_step + (o->finals.count > 0);
  if (step_count > 1 && !check_all_at_once(p, session)) return false;
  if (!create_inits(p, session)) return false;

  sp_step_spec step = {.fetches = p->result_tensors.items,
                       .fetch_count = p->fetch_count,
                       .targets = o->targets.items,
                       .target_count = o->targets.count};
  if (has_step && !create_step(p, session, step, &p->step)) return false;
  if (!o->finals.count) return true;
  sp_step_spec final = {.fetches = p->result_tensors.items + p->fetch_count,
                        .fetch_count = o->finals.count};
  return create_step(p, session, final, &p->final);
}

void plan_free(plan *p) {
  for (size_t i = 0; p->inits && i < p->options->inits.count; i++)
    if (p->first_inits[i] == i) sp_step_free(p->inits[i]);
  sp_step_free(p->step);
  sp_step_free(p->final);
  free(p->inits);
  free(p->first_inits);
  free(p->feed_tensors.items);
  free(p->result_keys.items);
  free(p->result_tensors.items);
}
