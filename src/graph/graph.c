#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"

sp_node *sp_graph_add_node(sp_graph *graph, sp_arena *arena, const char *name, const char *op_name,
                           int output_count) {
  sp_node *node = SP_NEW(arena, sp_node, 1);
  sp_dtype *output_types = SP_NEW(arena, sp_dtype, output_count);
  if (!node || !output_types || !name) return NULL;
  *node = (sp_node){.name = name,
                    .op_name = op_name,
                    .device = "",
                    .id = graph->nodes.count,
                    .output_count = output_count,
                    .output_types = output_types};
  return SP_PUSH(arena, &graph->nodes, node) ? node : NULL;
}

sp_node *sp_graph_add_parameter(sp_graph *graph, sp_arena *arena, const char *name,
                                sp_dtype dtype) {
  sp_node *node = sp_graph_add_node(graph, arena, name, "_Arg", 1);
  if (!node || !SP_PUSH(arena, &graph->parameters, node)) return NULL;
  node->output_types[0] = dtype;
  node->position = -1;
  node->is_parameter = true;
  return node;
}

bool sp_node_is(const sp_node *node, const char *op_name) {
  return !strcmp(node->op_name, op_name);
}

bool sp_node_among(const sp_node *node, const char *ops) {
  return sp_is_among(sp_bytes_of(node->op_name), ops);
}

bool sp_node_touches(const sp_node *node, unsigned set) {
  for (int i = 0; i < node->inputs.count; i++)
    if (sp_dtype_in(sp_port_type(node->inputs.items[i]), set)) return true;
  for (int i = 0; i < node->output_count; i++)
    if (sp_dtype_in(node->output_types[i], set)) return true;
  return false;
}

sp_status *sp_at_node(sp_status *status, const sp_node *node) {
  return sp_annotate(status, "node '%s' (%s)", node->name, node->op_name);
}

sp_status *sp_node_error(const sp_node *node, sp_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  sp_status *status = sp_error_va(code, format, args);
  va_end(args);
  return sp_at_node(status, node);
}

typedef enum { UNNEEDED, NEEDED, OPEN, PLACED } visit_state;

// Everything is indexed by node id, or is a stack that holds each node at most once.
typedef struct {
  visit_state *states;
  int *edges_seen;
  sp_node **stack, **sorted;
  int stack_count, sorted_count;
} sorter;

static void need(sorter *s, sp_node *node) {
  if (s->states[node->id] != UNNEEDED) return;
  s->states[node->id] = NEEDED;
  s->stack[s->stack_count++] = node;
}

static void mark_needed(sorter *s, const sp_graph *graph) {
  for (int i = 0; i < graph->parameters.count; i++) need(s, graph->parameters.items[i]);
  for (int i = 0; i < graph->results.count; i++) need(s, graph->results.items[i].node);
  for (int i = 0; i < graph->targets.count; i++) need(s, graph->targets.items[i]);
  for (int i = 0; i < graph->cluster_members.count; i++) need(s, graph->cluster_members.items[i]);
  while (s->stack_count) {
    const sp_node *node = s->stack[--s->stack_count];
    for (int edge = 0; edge < sp_edge_count(node); edge++) need(s, sp_source_of_edge(node, edge));
  }
}

static sp_status *place_after_sources(sorter *s, sp_node *root) {
  s->states[root->id] = OPEN;
  s->stack[s->stack_count++] = root;
  while (s->stack_count) {
    sp_node *node = s->stack[s->stack_count - 1];
    if (s->edges_seen[node->id] == sp_edge_count(node)) {
      s->states[node->id] = PLACED;
      s->sorted[s->sorted_count++] = node;
      s->stack_count--;
      continue;
    }
    sp_node *source = sp_source_of_edge(node, s->edges_seen[node->id]++);
    // The back edge of a TensorFlow 1 loop is the one cycle that a graph may have.
    if (s->states[source->id] == PLACED || sp_node_is(source, "NextIteration") ||
        sp_node_is(source, "RefNextIteration"))
      continue;
    if (s->states[source->id] == OPEN)
      return sp_node_error(source, SP_INVALID_ARGUMENT,
                           "it depends on itself through '%s', and the cycle is not a while loop",
                           node->name);
    s->states[source->id] = OPEN;
    s->stack[s->stack_count++] = source;
  }
  return NULL;
}

static int by_position(const void *left, const void *right) {
  const sp_node *a = *(sp_node *const *)left, *b = *(sp_node *const *)right;
  return a->position != b->position ? (a->position < b->position ? -1 : 1) : a->id - b->id;
}

static sp_status *sort(sorter *s, sp_nodes *nodes) {
  qsort(nodes->items, (size_t)nodes->count, sizeof(sp_node *), by_position);
  for (int i = 0; i < nodes->count; i++)
    if (s->states[nodes->items[i]->id] == NEEDED) SP_TRY(place_after_sources(s, nodes->items[i]));
  nodes->count = s->sorted_count;
  for (int i = 0; i < nodes->count; i++) {
    nodes->items[i] = s->sorted[i];
    nodes->items[i]->id = i;
  }
  return NULL;
}

static int64_t inlined_size_of(const sp_node *node) {
  int64_t size = 1;
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++)
      if (attr->funcs[j]) size += attr->funcs[j]->inlined_size;
  }
  return size;
}

static sp_status *measure(sp_graph *graph) {
  int64_t size = 0;
  for (int i = 0; i < graph->nodes.count; i++) {
    size += inlined_size_of(graph->nodes.items[i]);
    if (size > SP_MAX_INLINED_NODES)
      return sp_node_error(graph->nodes.items[i], SP_RESOURCE_EXHAUSTED,
                           "the graph has more than %d nodes once calls are inlined; repeat work "
                           "with a loop instead",
                           SP_MAX_INLINED_NODES);
  }
  graph->inlined_size = (int)size;
  return NULL;
}

sp_status *sp_graph_finish(sp_graph *graph) {
  int count = graph->nodes.count;
  if (!count) return NULL;
  sp_arena scratch = {0};
  sorter s = {SP_NEW(&scratch, visit_state, count), SP_NEW(&scratch, int, count),
              SP_NEW(&scratch, sp_node *, count), SP_NEW(&scratch, sp_node *, count)};
  sp_status *status = sp_out_of_memory();
  if (s.states && s.edges_seen && s.stack && s.sorted) {
    mark_needed(&s, graph);
    status = sort(&s, &graph->nodes);
  }
  sp_arena_free(&scratch);
  return status ? status : measure(graph);
}
