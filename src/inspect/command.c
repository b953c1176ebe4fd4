// A `softpod run` line that would work, or the reason why none would.
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "edit/meta.h"
#include "inspect/outing.h"
#include "inspect/phrases.h"
#include "inspect/speller.h"

// Each costs a pass over the graph.
enum { MOST_TRIALS = 4 };

static const char DEFAULT_SIGNATURE[] = "serving_default";

// ---- Choosing what to run ----

// What loading a SavedModel does must work too.
static const char *try_loading(sp_describer *s) {
  const sp_model *model = s->model;
  sp_words feeds = {0}, targets = {0};
  for (int i = 0; i < model->asset_count; i++)
    SP_NOTE_PUSH(s->book, &feeds, model->assets[i].tensor);
  if (model->init_op) SP_NOTE_PUSH(s->book, &targets, model->init_op);
  if (model->variables_prefix) {
    SP_NOTE_PUSH(s->book, &feeds, model->saver_prefix_tensor);
    SP_NOTE_PUSH(s->book, &targets, model->restore_op);
  }
  sp_step_spec spec = {sizeof spec, feeds.items, (size_t)feeds.count, .targets = targets.items,
                       .target_count = (size_t)targets.count};
  return targets.count ? sp_note_status(s->book, s->inspector->try_step(model, &spec)) : NULL;
}

static sp_outing signature_outing(sp_describer *s, int index) {
  sp_outing outing = {&s->model->signatures[index]};
  const sp_signature_info *info = &s->part->signatures.items[index];
  for (int i = 0; i < info->inputs.count; i++)
    SP_NOTE_PUSH(s->book, &outing.feeds, info->inputs.items[i]);
  for (int i = 0; i < info->outputs.count; i++)
    SP_NOTE_PUSH(s->book, &outing.fetches, info->outputs.items[i].tensor);
  if (s->model->entry_function && !info->outputs.count)
    SP_NOTE_PUSH(s->book, &outing.targets, "main");
  return outing;
}

static sp_outing node_outing(sp_describer *s, const sp_roles *roles, sp_vertex *purpose) {
  sp_outing outing = {0};
  bool is_fetch = sp_is_fetchable(purpose);
  SP_NOTE_PUSH(s->book, is_fetch ? &outing.fetches : &outing.targets, purpose->name);
  sp_vertex *loss = sp_body_find(s->editor->graph, "loss");
  if (!is_fetch && loss && sp_is_fetchable(loss) && !(roles->of[loss->id].traits & SP_MAY_BE_DEAD))
    SP_NOTE_PUSH(s->book, &outing.fetches, loss->name);
  return outing;
}

static sp_outing estimator_outing(sp_describer *s) {
  static const char *const keys[] = {"_tpu_train_op", "_tpu_enqueue_ops"};
  sp_outing outing = {.is_estimator = true};
  for (int k = 0; k < SP_LENGTH(keys); k++) {
    const Sp__CollectionDef *collection = sp_editor_collection(s->editor, keys[k]);
    if (!collection || collection->kind_case != SP__COLLECTION_DEF__KIND_NODE_LIST) continue;
    for (size_t i = 0; i < collection->node_list->n_value; i++) {
      const char *name = collection->node_list->value[i];
      SP_NOTE_PUSH(s->book, &outing.targets,
                   sp_note_format(s->book, "%.*s", (int)strcspn(name, ":"), name));
    }
  }
  return outing;
}

// Gives the first candidate's obstacle if none works.
static const char *choose_outing(sp_describer *s, const sp_roles *roles, sp_outing *out) {
  const sp_model *model = s->model;
  if (sp_is_estimator_graph(model->meta)) {
    *out = estimator_outing(s);
    return sp_complete_outing(s, roles, out);
  }
  int count = model->signature_count ? model->signature_count : roles->steps.count, start = 0;
  for (int i = 0; i < model->signature_count; i++)
    if (!strcmp(model->signatures[i].name, DEFAULT_SIGNATURE)) start = i;
  const char *first_obstacle = NULL;
  for (int i = 0; i < sp_min_i64(count, MOST_TRIALS); i++) {
    *out = model->signature_count ? signature_outing(s, (start + i) % count)
                                  : node_outing(s, roles, roles->steps.items[i]);
    const char *obstacle = out->fetches.count + out->targets.count
                               ? sp_complete_outing(s, roles, out)
                               : "its signature has no outputs";
    if (!obstacle) return NULL;
    if (!first_obstacle) first_obstacle = obstacle;
  }
  return first_obstacle ? first_obstacle : "the graph has no result to fetch, and no node to run";
}

// ---- Spelling it ----

// As --feed takes it: 0, [0], [[0]].
static const char *typed_zero(sp_notebook *book, const sp_value_info *feed, int rank) {
  const char *zero = !strcmp(feed->dtype, "string") ? "\"\""
                     : !strcmp(feed->dtype, "bool") ? "false"
                                                    : "0";
  for (int axis = 0; axis < rank; axis++) zero = sp_note_format(book, "[%s]", zero);
  return sp_note_format(book, "%s=%s", feed->name, zero);
}

static void spell_feeds(const sp_speller *p, const sp_outing *o) {
  sp_notebook *book = p->describer->book;
  p->command->feeds = o->feeds;
  p->command->makes_up_feeds = o->feeds.count && !o->needs_real_feeds;
  if (o->needs_real_feeds) sp_spell_flag(p, "--feeds", "feeds.npz");
  if (!p->command->makes_up_feeds) return;
  sp_words names = {0};
  for (int i = 0; i < o->feeds.count; i++) {
    const sp_value_info *feed = &o->feeds.items[i];
    if (feed->rank < 0) sp_spell_flag(p, "--feed", typed_zero(book, feed, o->open_rank));
    else SP_NOTE_PUSH(book, &names, feed->name);
  }
  sp_spell_list(p, "--make-up", &names);
  if (o->batch > 1) sp_spell_flag(p, "--batch-size", sp_note_format(book, "%" PRId64, o->batch));
}

static void spell_outing(const sp_speller *p, const sp_outing *o) {
  const sp_describer *s = p->describer;
  if (o->url && !s->options->path_mapping_count) {
    p->command->url = o->url;
    sp_spell_flag(p, "--map-path", sp_note_format(s->book, "%s=data", o->url));
  }
  bool is_implied =
      o->signature && !strcmp(o->signature->name, DEFAULT_SIGNATURE) && !o->targets.count;
  if (o->signature && !is_implied) sp_spell_flag(p, "--signature", o->signature->name);
  if (o->restores) sp_spell_restore(p);
  spell_feeds(p, o);
  // An estimator's tables, iterators and local variables start by themselves.
  if (!o->is_estimator || !o->restores) sp_spell_each(p, "--init", &o->inits);
  if (o->is_estimator) return;
  sp_spell_each(p, "--target", &o->targets);
  if (!o->signature) sp_spell_each(p, "--fetch", &o->fetches);
}

void sp_describe_command(sp_describer *s) {
  const sp_speller p = {s, &s->part->command};
  sp_command_info *command = p.command;
  sp_roles roles;
  sp_outing outing = {0};
  if (!sp_find_roles(s, &roles)) return;
  command->obstacle = try_loading(s);
  if (!command->obstacle) command->obstacle = choose_outing(s, &roles, &outing);
  if (!command->obstacle && s->model->entry_function && !s->part->source->is_default)
    command->obstacle =
        s->part->faults.count
            ? s->part->faults.items[0].message
            : "softpod run reads another module of this file; copy this one to its own";
  if (command->obstacle && sp_map_get_name(&s->part->unsupported.by_key, SP_ELIDED_OP))
    command->obstacle = "the file leaves out the value of a constant; print it in full";
  if (command->obstacle) return;
  command->obstacle = s->model->variables_prefix ? s->part->checkpoint.problem : outing.lack;
  if (!outing.needs_real_feeds) outing.needs_real_feeds = !sp_guess_shapes(s, &outing);
  s->weight_inits = outing.inits;
  s->weight_inits.count = outing.inits_before_data;
  sp_spell_model(&p, "run");
  spell_outing(&p, &outing);
  command->may_wait_long = outing.may_wait_long;
  if (command->may_wait_long)
    sp_spell_flag(&p, "--timeout", sp_note_format(s->book, "%d", SP_LONG_WAIT_SECONDS));
  command->line = sp_shell_line(s->book, &command->words);
}
