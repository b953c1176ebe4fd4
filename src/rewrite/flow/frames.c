// Finding the outermost loop frames of a graph, and moving each into a graph of its own.
//
// The Enter and Exit nodes stay outside, as identities. Each Merge of a loop variable becomes a
// parameter, each NextIteration a result, and each Switch an identity that waits for the pivot.
#include "rewrite/flow/outline.h"

typedef struct {
  const char *name;
  sp_node *test; // The LoopCond.
  sp_nodes merges;
  sp_loop loop;
  sp_map invariants; // A port outside the loop to its parameter's index.
} frame;

typedef enum {
  PLAIN, // Or part of an inner loop.
  FIRST_VALUE,
  INVARIANT,
  VARIABLE,
  BACK_EDGE,
  LOOP_SWITCH,
  LAST_VALUE, // An identity between a Switch and its Exit.
  LOOP_EXIT,
} part;

typedef struct {
  frame *frame; // The outermost one around the node.
  int depth;    // How many frames are around its outputs.
  part part;
} place;

typedef struct {
  sp_outliner *o;
  sp_graph *graph;
  place *places; // By node id.
  sp_map frames_by_name;
  SP_VECTOR(frame *) frames;
} finder;

static place *place_of(const finder *f, const sp_node *node) { return &f->places[node->id]; }

// The frame that a node will move into, or NULL.
static frame *home_of(const finder *f, const sp_node *node) {
  const place *at = place_of(f, node);
  return at->part == FIRST_VALUE || at->part == INVARIANT || !at->depth ? NULL : at->frame;
}

// ---- Where each node lies ----

static sp_status *inherit_place(const finder *f, const sp_node *node, const sp_node *source) {
  place *at = place_of(f, node);
  const place *from = place_of(f, source);
  if (sp_role_of(source) == SP_NEXT_ITERATION)
    return sp_node_error(node, SP_INVALID_ARGUMENT, "only a Merge may follow NextIteration '%s'",
                         source->name);
  if (!from->depth) return NULL;
  if (at->frame && at->frame != from->frame)
    return sp_node_error(node, SP_INVALID_ARGUMENT,
                         "it has inputs from two loop frames, '%s' and '%s'", at->frame->name,
                         from->frame->name);
  at->frame = from->frame;
  if (from->depth > at->depth) at->depth = from->depth;
  return NULL;
}

static sp_status *enter_frame(finder *f, const sp_node *enter, place *at) {
  if (++at->depth > SP_MAX_FLOW_NESTING) return sp_too_deep_error(enter);
  if (at->depth > 1) return NULL;
  const char *name = sp_attr_string(enter, "frame_name");
  at->part = sp_attr_bool(enter, "is_constant") ? INVARIANT : FIRST_VALUE;
  at->frame = sp_map_get_name(&f->frames_by_name, name);
  if (at->frame) return NULL;
  sp_arena *scratch = &f->o->scratch;
  at->frame = SP_NEW(scratch, frame, 1);
  if (!at->frame) return sp_out_of_memory();
  at->frame->name = name;
  return sp_allocated(SP_PUSH(scratch, &f->frames, at->frame) &&
                      sp_map_put_name(&f->frames_by_name, scratch, name, at->frame));
}

// The index of the input that comes from a NextIteration, or -1.
static int back_edge_of(const sp_node *merge) {
  for (int i = 0; i < merge->inputs.count; i++)
    if (sp_role_of(merge->inputs.items[i].node) == SP_NEXT_ITERATION) return i;
  return -1;
}

static sp_status *add_variable(finder *f, sp_node *merge, place *at) {
  if (merge->inputs.count != 2 ||
      place_of(f, merge->inputs.items[!back_edge_of(merge)].node)->part != FIRST_VALUE)
    return sp_node_error(merge, SP_INVALID_ARGUMENT,
                         "a loop variable must merge one NextIteration with one Enter that is not "
                         "constant");
  at->part = VARIABLE;
  return sp_allocated(SP_PUSH(&f->o->scratch, &at->frame->merges, merge));
}

static sp_status *set_test(frame *owner, sp_node *test) {
  if (owner->test)
    return sp_node_error(test, SP_INVALID_ARGUMENT, "loop frame '%s' already has the LoopCond '%s'",
                         owner->name, owner->test->name);
  owner->test = test;
  return NULL;
}

static bool is_last_value(const finder *f, sp_port port) {
  part source = place_of(f, port.node)->part;
  return source == LAST_VALUE || (source == LOOP_SWITCH && port.index == 0);
}

// For a node that lies directly in an outermost frame.
static sp_status *find_part(finder *f, sp_node *node, sp_role role, place *at) {
  if (role == SP_MERGE && back_edge_of(node) >= 0) return add_variable(f, node, at);
  if (role == SP_LOOP_COND) return set_test(at->frame, node);
  if (role == SP_NEXT_ITERATION) at->part = BACK_EDGE;
  if (role == SP_EXIT) at->part = LOOP_EXIT;
  if (role == SP_SWITCH && node->inputs.items[1].node == at->frame->test) at->part = LOOP_SWITCH;
  if (node->op && sp_node_is(node, "Identity") && node->inputs.count &&
      is_last_value(f, node->inputs.items[0]))
    at->part = LAST_VALUE;
  return NULL;
}

static sp_status *locate(finder *f, sp_node *node) {
  place *at = place_of(f, node);
  sp_role role = sp_role_of(node);
  for (int i = 0; i < node->inputs.count; i++)
    if (role != SP_MERGE || sp_role_of(node->inputs.items[i].node) != SP_NEXT_ITERATION)
      SP_TRY(inherit_place(f, node, node->inputs.items[i].node));
  for (int i = 0; i < node->controls.count; i++)
    SP_TRY(inherit_place(f, node, node->controls.items[i]));

  if (role == SP_ENTER) return enter_frame(f, node, at);
  if (!at->depth && (role == SP_EXIT || role == SP_NEXT_ITERATION || role == SP_LOOP_COND ||
                     (role == SP_MERGE && back_edge_of(node) >= 0)))
    return sp_node_error(node, SP_INVALID_ARGUMENT, "it is in no loop frame: no Enter leads to it");
  if (at->depth == 1) SP_TRY(find_part(f, node, role, at));
  if (role == SP_EXIT) at->depth--;
  return NULL;
}

// A back edge is the one edge whose source may have been placed after its user.
static sp_status *check_back_edges(const finder *f, const sp_node *merge) {
  const place *at = place_of(f, merge);
  for (int i = 0; i < merge->inputs.count; i++) {
    const sp_node *source = merge->inputs.items[i].node;
    const place *from = place_of(f, source);
    if (sp_role_of(source) == SP_NEXT_ITERATION &&
        (from->frame != at->frame || from->depth != at->depth))
      return sp_node_error(merge, SP_INVALID_ARGUMENT,
                           "its NextIteration '%s' is in another loop frame", source->name);
  }
  return NULL;
}

// ---- Moving the nodes ----

static sp_status *bring_inside(finder *f, frame *owner, const sp_node *user, sp_port *port) {
  part source = place_of(f, port->node)->part;
  if (source == FIRST_VALUE || (source == VARIABLE && port->index) ||
      (is_last_value(f, *port) && place_of(f, user)->part != LAST_VALUE))
    return sp_node_error(user, SP_UNIMPLEMENTED,
                         "it reads '%s:%d', which does not have a value in every iteration of loop "
                         "'%s'; pass it through a loop variable",
                         port->node->name, port->index, owner->name);
  if (source == LOOP_SWITCH) port->index = 0;
  if (home_of(f, port->node)) return NULL;

  sp_loop *loop = &owner->loop;
  int index = sp_port_number(&owner->invariants, *port);
  if (index < 0) {
    index = loop->node->inputs.count;
    SP_TRY(sp_number_port(f->o, &owner->invariants, *port, index));
    SP_TRY(sp_allocated(SP_PUSH(f->o->arena, &loop->node->inputs, *port) &&
                        sp_graph_add_parameter(loop->iteration, f->o->arena, port->node->name,
                                               sp_port_type(*port))));
  }
  *port = (sp_port){loop->iteration->parameters.items[index], 0};
  return NULL;
}

// The whole loop waits for what any of its nodes waited for outside it.
static sp_status *hoist_controls(finder *f, const frame *owner, sp_node *node) {
  int kept = 0;
  for (int i = 0; i < node->controls.count; i++) {
    sp_node *control = node->controls.items[i];
    if (home_of(f, control)) node->controls.items[kept++] = control;
    else SP_TRY(sp_wait_for(f->o, owner->loop.node, control));
  }
  node->controls.count = kept;
  return NULL;
}

// For a node that cannot keep its controls: what it waited for inside the loop must still run.
static sp_status *release_controls(finder *f, const frame *owner, sp_node *node) {
  SP_TRY(hoist_controls(f, owner, node));
  for (int i = 0; i < node->controls.count; i++)
    SP_TRY(sp_allocated(
        SP_PUSH(f->o->arena, &owner->loop.iteration->targets, node->controls.items[i])));
  node->controls.count = 0;
  return NULL;
}

static sp_status *make_parameter(finder *f, frame *owner, sp_node *merge) {
  sp_loop *loop = &owner->loop;
  sp_arena *arena = f->o->arena;
  int back = back_edge_of(merge);
  SP_TRY(sp_allocated(SP_PUSH(arena, &loop->node->inputs, merge->inputs.items[!back]) &&
                      SP_PUSH(arena, &loop->iteration->results, merge->inputs.items[back]) &&
                      SP_PUSH(arena, &loop->iteration->parameters, merge)));
  merge->inputs.count = 0;
  merge->output_count = 1;
  merge->is_parameter = true;
  merge->cluster_name = NULL;
  sp_become(f->o, merge, "_Arg");
  return release_controls(f, owner, merge);
}

static sp_status *open_frame(finder *f, frame *owner) {
  if (!owner->test || !owner->merges.count)
    return sp_error(SP_INVALID_ARGUMENT, "loop frame '%s' has no %s", owner->name,
                    owner->test ? "Merge of a loop variable" : "LoopCond");
  sp_outliner *o = f->o;
  sp_loop *loop = &owner->loop;
  loop->node = sp_add_like(o, f->graph, owner->test, "While");
  if (!loop->node) return sp_out_of_memory();
  loop->node->name = owner->name;
  loop->iteration = sp_new_body(o, loop->node, "body");
  if (!loop->iteration) return sp_out_of_memory();
  loop->pivot = sp_graph_add_node(loop->iteration, o->arena, owner->test->name, "NoOp", 0);
  SP_TRY(sp_allocated(loop->pivot && SP_PUSH(o->arena, &loop->iteration->targets, loop->pivot) &&
                      SP_PUSH(o->arena, &loop->iteration->results, (sp_port){owner->test, 0})));
  sp_become(o, loop->pivot, "NoOp");
  sp_become(o, owner->test, "Identity");
  loop->variable_count = owner->merges.count;
  for (int i = 0; i < owner->merges.count; i++)
    SP_TRY(make_parameter(f, owner, owner->merges.items[i]));
  return NULL;
}

static sp_status *add_exit(finder *f, frame *owner, sp_node *exit) {
  sp_port port = exit->inputs.items[0];
  if (!is_last_value(f, port))
    return sp_node_error(exit, SP_INVALID_ARGUMENT,
                         "its input must be the false output of a Switch on the LoopCond of loop "
                         "'%s'",
                         owner->name);
  port = port.node->inputs.items[0]; // A LAST_VALUE has been given its Switch's input.
  exit->inputs.count = 0;
  SP_TRY(sp_allocated(SP_PUSH(f->o->arena, &owner->loop.iteration->results, port) &&
                      SP_PUSH(&f->o->scratch, &owner->loop.exits, exit)));
  return release_controls(f, owner, exit);
}

static sp_status *move_inside(finder *f, frame *owner, sp_node *node) {
  part part = place_of(f, node)->part;
  if (part == LOOP_SWITCH) node->inputs.count = node->output_count = 1;
  for (int i = 0; i < node->inputs.count; i++)
    SP_TRY(bring_inside(f, owner, node, &node->inputs.items[i]));
  if (part == LAST_VALUE) node->inputs.items[0] = node->inputs.items[0].node->inputs.items[0];
  SP_TRY(hoist_controls(f, owner, node));
  if (part == LOOP_SWITCH) SP_TRY(sp_wait_for(f->o, node, owner->loop.pivot));
  if (owner->loop.node->cluster_name) node->cluster_name = NULL;
  return sp_move_into(f->o, owner->loop.iteration, owner->loop.node, node);
}

static sp_status *move_node(finder *f, sp_node *node) {
  const place *at = place_of(f, node);
  if (at->part != PLAIN && at->part != VARIABLE) sp_become(f->o, node, "Identity");
  if (home_of(f, node)) return move_inside(f, at->frame, node);
  if (at->part == LOOP_EXIT) SP_TRY(add_exit(f, at->frame, node));
  return sp_allocated(SP_PUSH(f->o->arena, &f->graph->nodes, node));
}

static sp_status *move_interface(finder *f) {
  for (int i = 0; i < f->graph->results.count; i++) {
    const sp_node *node = f->graph->results.items[i].node;
    if (place_of(f, node)->depth)
      return sp_node_error(node, SP_INVALID_ARGUMENT,
                           "it is inside loop '%s', so it cannot be fetched; fetch the loop's Exit",
                           place_of(f, node)->frame->name);
  }
  for (int i = 0; i < f->graph->targets.count; i++) {
    sp_node **target = &f->graph->targets.items[i];
    const frame *owner = home_of(f, *target);
    if (!owner) continue;
    SP_TRY(sp_allocated(SP_PUSH(f->o->arena, &owner->loop.iteration->targets, *target)));
    *target = owner->loop.node;
  }
  return NULL;
}

static sp_status *close_frame(const finder *f, const frame *owner) {
  const sp_loop *loop = &owner->loop;
  SP_TRY(sp_seal(f->o, loop->iteration));
  SP_TRY(sp_outline_loops(f->o, loop->iteration));
  SP_TRY(sp_complete_loop(f->o, f->graph, loop));
  bool must_run = f->graph->is_outlined && loop->node->stateful;
  return sp_allocated(!must_run || SP_PUSH(f->o->arena, &f->graph->targets, loop->node));
}

sp_status *sp_outline_loops(sp_outliner *o, sp_graph *graph) {
  const sp_nodes nodes = graph->nodes;
  finder f = {o, graph, SP_NEW(&o->scratch, place, nodes.count)};
  if (!f.places) return sp_out_of_memory();
  for (int i = 0; i < nodes.count; i++) SP_TRY(locate(&f, nodes.items[i]));
  if (!f.frames.count) return NULL;
  for (int i = 0; i < nodes.count; i++) SP_TRY(check_back_edges(&f, nodes.items[i]));

  graph->nodes = (sp_nodes){0};
  for (int i = 0; i < f.frames.count; i++) SP_TRY(open_frame(&f, f.frames.items[i]));
  for (int i = 0; i < nodes.count; i++) SP_TRY(move_node(&f, nodes.items[i]));
  SP_TRY(move_interface(&f));
  for (int i = 0; i < f.frames.count; i++) SP_TRY(close_frame(&f, f.frames.items[i]));
  return sp_seal(o, graph);
}
