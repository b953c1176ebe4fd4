// A cluster runs as one unit, so nothing that it waits for may wait for any part of it. Finds such
// cycles by a depth-first search in which each cluster is one node.
#include "check/structure/survey.h"
#include "graph/op_families.h"

static const sp_rule host_cycle = {
    "host-cycle", SP_SEVERITY_ERROR, true,
    "move the ops in between into the cluster, with outside_compilation if they need the host, or "
    "split the cluster in two"};
static const sp_rule control_cycle = {
    "control-cycle", SP_SEVERITY_WARNING, true,
    "order the host's op before or after the whole cluster, or use outside_compilation"};

typedef struct {
  const sp_vertex *source, *user;
} edge;

// A cluster, or one node of the host.
typedef struct {
  SP_VECTOR(edge) needs;
  int followed;       // How many of `needs`.
  int depth;          // From 1 while it is on the stack, and otherwise 0.
  int latest_cluster; // The depth of the last cluster on the stack up to here, or 0.
  bool is_cluster, is_visited;
} unit;

typedef struct {
  const survey *survey;
  const sp_rule *rule;
  unit *units; // By node id. A cluster has that of one of its nodes.
  unit **stack;
} search;

static unit *unit_of(const search *s, const sp_vertex *vertex) {
  const marked_cluster *cluster = s->survey->cluster_of[vertex->id];
  const sp_vertex *leader = !cluster            ? NULL
                            : cluster->metadata ? cluster->metadata
                                                : cluster->first_member;
  unit *found = &s->units[(leader ? leader : vertex)->id];
  found->is_cluster = leader;
  return found;
}

// A TF1 loop's back edges, and the unmarked triggers that order its gradient, go with the loop.
static bool belongs_to_loop(const sp_vertex *source) {
  return sp_vertex_among(source, SP_NEXT_ITERATION_OPS) || sp_vertex_is(source, "ControlTrigger");
}

static void add_need(const search *s, const sp_vertex *source, const sp_vertex *user) {
  unit *needy = unit_of(s, user);
  if (!belongs_to_loop(source) && unit_of(s, source) != needy)
    SP_EDIT_PUSH(user->body->editor, &needy->needs, ((edge){source, user}));
}

static void add_needs(const search *s, const sp_vertex *user, bool with_controls) {
  for (int i = 0; i < user->inputs.count; i++)
    // The bridge copies a constant to where it is used.
    if (!sp_vertex_is(user->inputs.items[i].vertex, "Const"))
      add_need(s, user->inputs.items[i].vertex, user);
  // TPUStrategy makes boundary ops while it traces the cluster, so they can hang on its nodes.
  for (int i = 0; with_controls && !is_input_boundary(user) && i < user->controls.count; i++)
    add_need(s, user->controls.items[i], user);
}

static void push(const search *s, unit *next, int depth) {
  int below = depth > 1 ? s->stack[depth - 1]->latest_cluster : 0;
  next->is_visited = true;
  next->depth = depth;
  next->latest_cluster = next->is_cluster ? depth : below;
  s->stack[depth] = next;
}

static void report(const search *s, const unit *cluster) {
  edge first = cluster->needs.items[cluster->followed - 1];
  sp_find(s->survey->findings, s->rule, place_of(first.user, s->survey->cluster_of[first.user->id]),
          "it waits for '%s', which is outside its cluster and in turn waits for the cluster",
          first.source->name);
}

// Whether a cycle through a cluster was found.
static bool search_from(const search *s, unit *root) {
  bool found = false;
  int depth = 1;
  for (push(s, root, depth); depth;) {
    unit *top = s->stack[depth];
    if (top->followed == top->needs.count) {
      top->depth = 0;
      depth--;
      continue;
    }
    unit *next = unit_of(s, top->needs.items[top->followed++].source);
    if (!next->is_visited) {
      push(s, next, ++depth);
    } else if (next->depth && top->latest_cluster >= next->depth) {
      report(s, s->stack[top->latest_cluster]);
      found = true;
    }
  }
  return found;
}

static bool find_cycles(const survey *surveyed, const sp_rule *rule, bool with_controls) {
  sp_editor *editor = surveyed->body->editor;
  const sp_vertices *vertices = &surveyed->body->vertices;
  search s = {surveyed, rule, SP_EDIT_NEW(editor, unit, vertices->count),
              SP_EDIT_NEW(editor, unit *, vertices->count + 1)};
  if (!s.units || !s.stack) return false;
  for (int i = 0; i < vertices->count; i++) add_needs(&s, vertices->items[i], with_controls);
  bool found = false;
  for (int i = 0; i < vertices->count; i++)
    if (s.units[i].is_cluster && !s.units[i].is_visited) found |= search_from(&s, &s.units[i]);
  return found;
}

void sp_check_cluster_cycles(const survey *s) {
  if (s->clusters.count && !find_cycles(s, &host_cycle, false))
    find_cycles(s, &control_cycle, true);
}
