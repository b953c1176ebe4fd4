// Candidates for --inputs and --outputs, and a `softpod convert` line that uses them.
#include <stdlib.h>
#include <string.h>

#include "inspect/phrases.h"
#include "inspect/speller.h"

enum { LONGEST_DETOUR = 8 };

static sp_words list_pairs(sp_notebook *book, const sp_cut_candidates *candidates) {
  sp_words pairs = {0};
  for (int i = 0; i < candidates->count; i++)
    SP_NOTE_PUSH(
        book, &pairs,
        sp_note_format(book, "%s=%s", candidates->items[i].key, candidates->items[i].tensor));
  return pairs;
}

static sp_vertex *first_user(const sp_vertices *users, sp_outlet tensor) {
  const sp_vertices *all = &users[tensor.vertex->id];
  for (int i = 0; i < all->count; i++) {
    sp_vertex *user = all->items[i];
    for (int k = 0; k < user->inputs.count && !sp_vertex_among(user, "Shape* Size Rank"); k++)
      if (user->inputs.items[k].vertex == tensor.vertex &&
          user->inputs.items[k].index == tensor.index)
        return user;
  }
  return NULL;
}

// An infeed's components have no names, but what reads one tells ids from a mask.
static const char *first_use(sp_describer *s, const sp_vertices *users, const char *name) {
  sp_outlet tensor = sp_body_find_tensor(s->editor->graph, name);
  sp_vertex *user = tensor.vertex ? first_user(users, tensor) : NULL;
  for (int i = 0; user && i < LONGEST_DETOUR; i++) {
    if (!sp_vertex_among(
            user, "Identity Cast Reshape ExpandDims Squeeze Transpose OneHot TPUReplicatedInput"))
      break;
    sp_vertex *next = first_user(users, (sp_outlet){user, 0});
    if (!next) break;
    user = next;
  }
  if (!user) return NULL;
  for (int i = 0; i < user->inputs.count; i++) {
    sp_value_info operand = sp_trace_value(s, user->inputs.items[i]);
    const sp_vertex *source = sp_body_find(s->editor->graph, operand.name);
    if (source && sp_vertex_among(source, SP_VARIABLE_OPS))
      return sp_note_format(s->book, "%s with %s", user->op, operand.name);
  }
  return user->name;
}

static int by_key(const void *a, const void *b) {
  return strverscmp(((const sp_cut_candidate *)a)->key, ((const sp_cut_candidate *)b)->key);
}

static void explain_inputs(sp_describer *s) {
  sp_cut_candidates *inputs = &s->part->cut.inputs;
  const sp_vertices *users = inputs->count ? sp_body_users(s->editor->graph) : NULL;
  if (!users) return;
  qsort(inputs->items, (size_t)inputs->count, sizeof *inputs->items, by_key);
  for (int i = 0; i < inputs->count; i++)
    SP_NOTE_PUSH(s->book, &s->part->input_uses, first_use(s, users, inputs->items[i].tensor));
}

static void spell_weights(const sp_speller *p) {
  const sp_describer *s = p->describer;
  if (s->model->variables_prefix || !s->part->variables.count) return;
  bool can_restore = s->model->restore_op || s->part->checkpoint.prefix;
  if (!can_restore && s->weight_inits.count) sp_spell_each(p, "--init", &s->weight_inits);
  else sp_spell_restore(p);
}

void sp_describe_forward_pass(sp_describer *s) {
  const sp_speller p = {s, &s->part->conversion};
  const sp_cut_suggestion *cut = &s->part->cut;
  if (sp_note_status(s->book, sp_suggest_cut(s->model, &s->book->arena, &s->part->cut)) ||
      !cut->outputs.count)
    return;
  explain_inputs(s);
  sp_words inputs = list_pairs(s->book, &cut->inputs), outputs = list_pairs(s->book, &cut->outputs);
  sp_cut_options options = {
      sizeof options,        inputs.items,     (size_t)inputs.count,     outputs.items,
      (size_t)outputs.count, cut->has_dropout, cut->has_batch_statistics};
  p.command->obstacle = sp_note_status(s->book, s->inspector->try_cut(s->model, &options));
  if (p.command->obstacle) return;
  sp_spell_model(&p, "convert");
  spell_weights(&p);
  sp_spell_list(&p, "--inputs", &inputs);
  sp_spell_list(&p, "--outputs", &outputs);
  if (cut->has_dropout) sp_spell_word(&p, "--remove-dropout");
  if (cut->has_batch_statistics) sp_spell_word(&p, "--moving-averages");
  sp_spell_flag(&p, "--out", "forward_pass");
  p.command->line = sp_shell_line(s->book, &p.command->words);
}
