#include "inspect/outing.h"

#include <string.h>

// The nodes that an outing runs.
typedef struct {
  sp_describer *describer;
  const sp_roles *roles;
  sp_outing *outing;
  enum { UNSEEN, LOADED, FED, REACHED } * state; // By id.
  bool *is_init;
  sp_vertices reached;
  int followed; // The edges of this many have been followed.
  unsigned traits;
} walk;

static void reach(walk *w, sp_vertex *vertex) {
  if (!vertex || w->state[vertex->id] >= FED) return;
  w->state[vertex->id] = REACHED;
  w->traits |= w->roles->of[vertex->id].own_traits;
  SP_NOTE_PUSH(w->describer->book, &w->reached, vertex);
}

static sp_vertex *named(const walk *w, const char *name) {
  return sp_body_find_tensor(w->describer->editor->graph, name).vertex;
}

static void follow_edges(walk *w) {
  for (; w->followed < w->reached.count; w->followed++) {
    const sp_vertex *vertex = w->reached.items[w->followed];
    for (int i = 0; i < vertex->inputs.count; i++) reach(w, vertex->inputs.items[i].vertex);
    for (int i = 0; i < vertex->controls.count; i++) reach(w, vertex->controls.items[i]);
    reach(w, w->roles->of[vertex->id].next_member);
  }
}

// Loading a SavedModel runs its init op.
static void mark_loaded(walk *w) {
  const char *init_op = w->describer->model->init_op;
  if (init_op) reach(w, named(w, init_op));
  follow_edges(w);
  for (int i = 0; i < w->reached.count; i++) w->state[w->reached.items[i]->id] = LOADED;
  w->reached.count = w->followed = 0;
  w->traits = 0;
}

static void reach_purpose(walk *w) {
  const sp_outing *o = w->outing;
  for (size_t i = 0; o->signature && i < o->signature->input_count; i++) {
    const sp_vertex *input = named(w, o->signature->input_tensors[i]);
    if (input) w->state[input->id] = FED;
  }
  for (int i = 0; i < o->fetches.count; i++) reach(w, named(w, o->fetches.items[i]));
  for (int i = 0; i < o->targets.count; i++) reach(w, named(w, o->targets.items[i]));
  follow_edges(w);
}

static const char *supply_infeed(walk *w) {
  if (!(w->traits & SP_TAKES_INFEED) || (w->traits & SP_FILLS_INFEED)) return NULL;
  const sp_vertices *all = &w->describer->editor->graph->vertices;
  for (int id = 0; id < all->count; id++) {
    const sp_role *role = &w->roles->of[id];
    if (role->has_users ||
        (role->traits & (SP_FILLS_INFEED | SP_USES_TPU | SP_MAY_BE_DEAD)) != SP_FILLS_INFEED)
      continue;
    SP_NOTE_PUSH(w->describer->book, &w->outing->targets, all->items[id]->name);
    reach(w, all->items[id]);
  }
  follow_edges(w);
  return w->traits & SP_FILLS_INFEED ? NULL
                                     : "it waits for an infeed or a transfer that no node fills";
}

// ---- Resources ----

static const char *supply_resource(walk *w, const sp_vertex *handle, const sp_resource_role *role) {
  const sp_describer *s = w->describer;
  const sp_checkpoint_info *checkpoint = &s->part->checkpoint;
  if (role->is_saved &&
      (s->model->variables_prefix || (checkpoint->prefix && !checkpoint->problem))) {
    w->outing->restores = !s->model->variables_prefix;
    return NULL;
  }
  if (role->initialiser) {
    if (w->state[role->initialiser->id] != UNSEEN) return NULL;
    sp_vertex *group = w->roles->of[role->initialiser->id].group;
    sp_vertex *init = group ? group : role->initialiser;
    w->is_init[init->id] = true;
    reach(w, init);
    follow_edges(w);
    return NULL;
  }
  // A function may set it. A SavedModel's init op does, and so by convention does a node "init".
  sp_vertex *init = named(w, "init");
  if (init && !s->model->init_op) {
    w->is_init[init->id] = true;
    reach(w, init);
    follow_edges(w);
  }
  if (init || !sp_vertex_among(handle, SP_VARIABLE_OPS) || (s->model->init_op && !role->is_saved))
    return NULL;
  const char *lack =
      sp_note_format(s->book, "the variable '%s' has neither an initialiser nor a checkpoint",
                     sp_resource_name(handle));
  if (!role->is_saved) return lack;
  w->outing->restores = true;
  if (!w->outing->lack) w->outing->lack = checkpoint->problem ? checkpoint->problem : lack;
  return NULL;
}

// One that another node needs would run twice, and each start of an iterator outdates the last.
static void drop_implied_inits(walk *w) {
  for (int i = 0; i < w->reached.count; i++) {
    const sp_vertex *vertex = w->reached.items[i];
    for (int k = 0; k < vertex->inputs.count; k++)
      w->is_init[vertex->inputs.items[k].vertex->id] = false;
    for (int k = 0; k < vertex->controls.count; k++)
      w->is_init[vertex->controls.items[k]->id] = false;
  }
}

static void list_inits(walk *w, unsigned iterator_trait) {
  const sp_vertices *all = &w->describer->editor->graph->vertices;
  for (int id = 0; id < all->count; id++)
    if (w->is_init[id] && (w->roles->of[id].traits & SP_STARTS_ITERATOR) == iterator_trait)
      SP_NOTE_PUSH(w->describer->book, &w->outing->inits, all->items[id]->name);
}

static const char *supply_resources(walk *w) {
  for (int i = 0; i < w->reached.count; i++) {
    const sp_resource_role *role = sp_resource_role_of(w->roles, w->reached.items[i]);
    const char *obstacle = role ? supply_resource(w, w->reached.items[i], role) : NULL;
    if (obstacle) return obstacle;
  }
  drop_implied_inits(w);
  // Iterators come last, since their datasets may read the rest.
  list_inits(w, 0);
  w->outing->inits_before_data = w->outing->inits.count;
  list_inits(w, SP_STARTS_ITERATOR);
  return NULL;
}

// ---- Feeds and paths ----

static void note_url(walk *w, const sp_vertex *constant) {
  static const char scheme[] = "gs://";
  const Sp__AttrValue *value = sp_vertex_attr(constant, "value");
  if (!value || value->value_case != SP__ATTR_VALUE__VALUE_TENSOR || !value->tensor->n_string_val)
    return;
  sp_bytes text = sp_proto_bytes(value->tensor->string_val[0]);
  if (text.size < sizeof scheme || memcmp(text.data, scheme, strlen(scheme)) != 0) return;
  const char *end = memchr(text.data + strlen(scheme), '/', text.size - strlen(scheme));
  int size = (int)(end ? (size_t)(end - text.data) : text.size);
  w->outing->url = sp_note_format(w->describer->book, "%.*s", size, text.data);
}

static const char *supply_feeds(walk *w) {
  sp_notebook *book = w->describer->book;
  const sp_vertices *all = &w->describer->editor->graph->vertices;
  for (int id = 0; id < all->count; id++) {
    if (w->state[id] != REACHED) continue;
    if (!w->outing->url && sp_vertex_is(all->items[id], "Const")) note_url(w, all->items[id]);
    if (sp_vertex_among(all->items[id], SP_PLACEHOLDER_OPS))
      SP_NOTE_PUSH(book, &w->outing->feeds,
                   sp_trace_value(w->describer, (sp_outlet){all->items[id], 0}));
  }
  for (int i = 0; i < w->outing->feeds.count; i++) {
    const sp_value_info *feed = &w->outing->feeds.items[i];
    sp_dtype dtype = feed->dtype ? sp_dtype_named(feed->dtype, strlen(feed->dtype)) : SP_NO_DTYPE;
    w->outing->needs_real_feeds |= !dtype || strpbrk(feed->name, ",=") ||
                                   (dtype == SP_STRING && (w->traits & SP_INTERPRETS_STRINGS));
    if (sp_dtype_in(dtype, SP_OBJECTS))
      return sp_note_format(book, "the input '%s' is a %s, which no file can hold", feed->name,
                            feed->dtype);
  }
  return NULL;
}

// ---- The trial ----

static const char *try_outing(sp_describer *s, const sp_outing *o) {
  sp_words feeds = {0}, targets = {0};
  for (int i = 0; i < o->feeds.count; i++) SP_NOTE_PUSH(s->book, &feeds, o->feeds.items[i].tensor);
  for (int i = 0; i < o->targets.count; i++) SP_NOTE_PUSH(s->book, &targets, o->targets.items[i]);
  for (int i = 0; i < o->inits.count; i++) SP_NOTE_PUSH(s->book, &targets, o->inits.items[i]);
  sp_step_spec spec = {sizeof spec,
                       feeds.items,
                       (size_t)feeds.count,
                       o->fetches.items,
                       (size_t)o->fetches.count,
                       targets.items,
                       (size_t)targets.count};
  return sp_note_status(s->book, s->inspector->try_step(s->model, &spec));
}

const char *sp_complete_outing(sp_describer *s, const sp_roles *roles, sp_outing *outing) {
  int count = s->editor->graph->vertices.count;
  walk w = {s, roles, outing, sp_note_alloc(s->book, (size_t)count, sizeof *w.state),
            SP_NOTE_NEW(s->book, bool, count)};
  if (!w.state || !w.is_init) return "out of memory";
  mark_loaded(&w);
  reach_purpose(&w);
  const char *infeed = supply_infeed(&w), *resources = supply_resources(&w),
             *feeds = supply_feeds(&w);
  outing->may_wait_long = w.traits & SP_MAY_WAIT_LONG;
  // A fault of the program matters more than something that it lacks.
  const char *fault = try_outing(s, outing);
  return fault ? fault : feeds ? feeds : infeed ? infeed : resources;
}
