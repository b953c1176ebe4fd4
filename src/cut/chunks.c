// A While that runs a graph on one batch of its own size at a time. The last batch is filled up
// with copies of the last example, which are as valid as any, and their results are dropped.
#include "cut/layouts.h"

#define INT32 SP__DATA_TYPE__DT_INT32
#define NAME "chunks"

// The loop's first variables. The lists of results follow, and then what the body only reads.
enum { INDEX, CHUNK_COUNT, EXAMPLE_COUNT, FIRST_LIST };

typedef struct {
  const sp_layouts *layouts;
  sp_editor *editor;
  sp_body *graph, *body;
  sp_outlets operands;
  SP_VECTOR(const sp_cut_end *) outputs; // The batched ones.
  sp_outlet *copies;                     // In the body, by id in the graph.
} chunker;

static sp_outlet integer(sp_body *b, int64_t value) {
  return sp_body_scalar(b, NAME "/number", INT32, (double)value);
}

static sp_outlet reshaped(sp_body *b, sp_outlet x, const int64_t *dims, int rank) {
  return SP_APPLY(b, NAME "/reshape", "Reshape", x, sp_body_ints(b, NAME "/shape", dims, rank));
}

static sp_outlet pass_in(chunker *k, sp_outlet value) {
  SP_EDIT_PUSH(k->editor, &k->operands, value);
  return sp_body_add_argument(k->body, "operand", sp_outlet_type(value));
}

static sp_outlet argument(const chunker *k, int index) {
  return k->editor->status ? (sp_outlet){&k->editor->stand_in.header}
                           : (sp_outlet){k->body->arguments.items[index]};
}

static const sp_type *type_of(const chunker *k, const sp_cut_end *end) {
  return sp_survey_type(k->layouts->survey, (sp_outlet){end->vertex});
}

static sp_outlet element_shape(const chunker *k, const sp_cut_end *output) {
  const sp_type *type = type_of(k, output);
  return sp_body_ints(k->graph, NAME "/shape", type->dims, type->rank);
}

static void start(chunker *k, sp_outlet first_input) {
  sp_body *g = k->graph;
  int64_t batch = k->layouts->batch;
  sp_outlet zero = integer(g, 0), shape = SP_APPLY(g, NAME "/shape", "Shape", first_input);
  sp_outlet examples = SP_APPLY(g, NAME "/examples", "GatherV2", shape, zero, zero);
  sp_outlet padded = SP_APPLY(g, NAME "/padded", "AddV2", examples, integer(g, batch - 1));
  sp_outlet count = SP_APPLY(g, NAME "/count", "FloorDiv", padded, integer(g, batch));
  pass_in(k, zero);
  pass_in(k, count);
  pass_in(k, examples);
  for (int i = 0; i < k->outputs.count; i++) {
    const sp_cut_end *output = k->outputs.items[i];
    sp_outlet list =
        SP_APPLY(g, NAME "/list", "TensorListReserve", element_shape(k, output), count);
    sp_vertex_set_type(list.vertex, "element_dtype", sp_outlet_type((sp_outlet){output->vertex}));
    pass_in(k, list);
  }
}

static void take_chunks(chunker *k) {
  const sp_cutter *c = k->layouts->cutter;
  sp_body *b = k->body;
  sp_outlet zero = integer(b, 0), one = integer(b, 1), size = integer(b, k->layouts->batch);
  sp_outlet rows =
      SP_APPLY(b, NAME "/rows", "AddV2", SP_APPLY(b, NAME "/range", "Range", zero, size, one),
               SP_APPLY(b, NAME "/first", "Mul", argument(k, INDEX), size));
  rows = SP_APPLY(b, NAME "/rows", "Minimum", rows,
                  SP_APPLY(b, NAME "/last", "Sub", argument(k, EXAMPLE_COUNT), one));
  for (int i = 0; i < c->inputs.count; i++) {
    const sp_cut_end *input = &c->inputs.items[i];
    sp_outlet x = pass_in(k, (sp_outlet){input->vertex});
    if (input->shape.rank) x = SP_APPLY(b, input->vertex->name, "GatherV2", x, rows, zero);
    // Converters learn the chunk's shape from this.
    if (type_of(k, input)) x = reshaped(b, x, input->shape.dims, input->shape.rank);
    k->copies[input->vertex->id] = x;
  }
}

// Variables and tables, and reads of variables that no branch guards.
static bool stays_outside(sp_vertex *v) {
  if (sp_vertex_is(v, "ReadVariableOp"))
    return !v->controls.count && sp_vertex_is(sp_input_of(v, 0).vertex, "VarHandleOp");
  return !v->inputs.count && sp_vertex_is_stateful(v);
}

static sp_outlet inside(chunker *k, sp_outlet outlet) {
  sp_vertex *v = outlet.vertex;
  sp_outlet *copy = &k->copies[v->id];
  if (!copy->vertex) *copy = pass_in(k, (sp_outlet){v});
  return (sp_outlet){copy->vertex, outlet.index};
}

static void copy_graph(chunker *k, sp_vertices cone) {
  sp_vertices copied = {0};
  for (int i = 0; i < cone.count; i++) {
    sp_vertex *v = cone.items[i];
    if (k->copies[v->id].vertex || stays_outside(v)) continue;
    k->copies[v->id].vertex = sp_body_add_copy(k->body, v->name, v);
    SP_EDIT_PUSH(k->editor, &copied, v);
  }
  for (int i = 0; i < copied.count; i++) {
    const sp_vertex *v = copied.items[i];
    sp_vertex *copy = k->copies[v->id].vertex;
    for (int j = 0; j < v->inputs.count; j++)
      sp_vertex_add_input(copy, inside(k, v->inputs.items[j]));
    for (int j = 0; j < v->controls.count; j++)
      sp_vertex_add_control(copy, inside(k, (sp_outlet){v->controls.items[j]}).vertex);
  }
}

static void finish_body(chunker *k) {
  sp_body *b = k->body;
  for (int i = 0; i < b->arguments.count; i++) {
    sp_outlet next = argument(k, i);
    if (i == INDEX) next = SP_APPLY(b, NAME "/next", "AddV2", next, integer(b, 1));
    if (i >= FIRST_LIST && i < FIRST_LIST + k->outputs.count)
      next = SP_APPLY(b, NAME "/store", "TensorListSetItem", next, argument(k, INDEX),
                      k->copies[k->outputs.items[i - FIRST_LIST]->vertex->id]);
    sp_body_add_result(b, "result", next);
  }
  sp_body_prune(b, NULL, 0);
}

static sp_vertex *add_loop(const chunker *k) {
  sp_body *test = sp_editor_add_function(k->editor, "has_more_chunks");
  sp_outlet arguments[FIRST_LIST] = {0};
  for (int i = 0; i < k->operands.count; i++) {
    sp_outlet next = sp_body_add_argument(test, "operand", sp_outlet_type(k->operands.items[i]));
    if (i < FIRST_LIST) arguments[i] = next;
  }
  sp_body_add_result(test, "result",
                     SP_APPLY(test, "less", "Less", arguments[INDEX], arguments[CHUNK_COUNT]));
  sp_vertex *loop =
      sp_body_apply(k->graph, NAME, "While", k->operands.items, k->operands.count).vertex;
  sp_vertex_set_function(loop, "cond", test);
  sp_vertex_set_function(loop, "body", k->body);
  return loop;
}

// From [chunk, before, example, after] to [before, example, after], without the copies.
static void join(const chunker *k, const sp_cut_end *output, sp_outlet list) {
  sp_body *g = k->graph;
  sp_type type = *type_of(k, output);
  sp_batch_layout layout = sp_layout_of(k->layouts, (sp_outlet){output->vertex});
  int64_t before = sp_type_span(&type, 0, layout.axis) * layout.outer;
  int64_t after = sp_type_span(&type, layout.axis + 1, type.rank) * layout.inner;
  sp_outlet x = SP_APPLY(g, NAME "/stack", "TensorListStack", list, element_shape(k, output));
  sp_vertex_set_type(x.vertex, "element_dtype", sp_outlet_type((sp_outlet){output->vertex}));
  if (before > 1)
    x = SP_APPLY(g, NAME "/transpose", "Transpose",
                 reshaped(g, x, (int64_t[]){-1, before, k->layouts->batch * after}, 3),
                 sp_body_ints(g, NAME "/order", (int64_t[]){1, 0, 2}, 3));
  sp_outlet all = integer(g, -1);
  x = SP_APPLY(g, NAME "/trim", "Slice", reshaped(g, x, (int64_t[]){before, -1, after}, 3),
               sp_body_ints(g, NAME "/origin", (int64_t[]){0, 0, 0}, 3),
               SP_APPLY(g, NAME "/size", "Pack", all, k->operands.items[EXAMPLE_COUNT], all));
  type.dims[layout.axis] = -1;
  x = reshaped(g, x, type.dims, type.rank);
  sp_vertex_forward(output->vertex, &x, 1);
}

void sp_run_in_chunks(const sp_layouts *layouts) {
  const sp_cutter *c = layouts->cutter;
  sp_vertices cone = sp_cut_cone(c);
  chunker k = {layouts, c->editor, c->graph, sp_editor_add_function(c->editor, "run_chunk"),
               .copies = SP_EDIT_NEW(c->editor, sp_outlet, c->graph->vertices.count)};
  if (k.editor->status) return;
  for (int i = 0; i < c->outputs.count; i++)
    if (sp_layout_of(layouts, (sp_outlet){c->outputs.items[i].vertex}).kind == SP_BATCHED)
      SP_EDIT_PUSH(k.editor, &k.outputs, &c->outputs.items[i]);
  const sp_cut_end *first = c->inputs.items;
  while (!first->shape.rank) first++;
  start(&k, (sp_outlet){first->vertex});
  take_chunks(&k);
  copy_graph(&k, cone);
  if (!k.editor->status) finish_body(&k);
  if (k.editor->status) return;
  sp_vertex *loop = add_loop(&k);
  for (int i = 0; i < k.outputs.count; i++)
    join(&k, k.outputs.items[i], (sp_outlet){loop, FIRST_LIST + i});
}
