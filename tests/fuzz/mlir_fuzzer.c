// MLIR text, as far as the GraphDef that it stands for. Each module of the input is read.
#include <string.h>

#include "base/map.h"
#include "fuzz/messages.h"
#include "import/mlir/mlir.h"

// Many nodes may share one large constant, which the encoding repeats.
enum { MOST_ENCODED_BYTES = 1 << 20 };

static void define(sp_map *names, const char *name, sp_arena *arena) {
  REQUIRE(!sp_map_get_name(names, name) && sp_map_put_name(names, arena, name, names));
}

static void require_defined(const sp_map *names, const char *input) {
  input += *input == '^';
  REQUIRE(sp_map_get(names, input, strcspn(input, ":")));
}

// Nodes have distinct names, and each of their inputs is one of them or is in `names` already.
static void require_edges(Sp__NodeDef *const *nodes, size_t count, sp_map *names, sp_arena *arena) {
  for (size_t i = 0; i < count; i++) define(names, nodes[i]->name, arena);
  for (size_t i = 0; i < count; i++)
    for (size_t k = 0; k < nodes[i]->n_input; k++) require_defined(names, nodes[i]->input[k]);
}

static void require_sound_function(const Sp__FunctionDef *function, sp_arena *arena) {
  sp_map names = {0};
  for (size_t i = 0; i < function->signature->n_input_arg; i++)
    define(&names, function->signature->input_arg[i]->name, arena);
  require_edges(function->node_def, function->n_node_def, &names, arena);
  for (size_t i = 0; i < function->n_ret; i++) require_defined(&names, function->ret[i]->value);
  for (size_t i = 0; i < function->n_control_ret; i++)
    require_defined(&names, function->control_ret[i]->value);
}

static void require_sound_graph(const Sp__GraphDef *graph, sp_arena *arena) {
  require_edges(graph->node, graph->n_node, &(sp_map){0}, arena);
  sp_map functions = {0};
  for (size_t i = 0; i < graph->library->n_function; i++) {
    define(&functions, graph->library->function[i]->signature->name, arena);
    require_sound_function(graph->library->function[i], arena);
  }
  if (sp__graph_def__get_packed_size(graph) < MOST_ENCODED_BYTES)
    require_sound_message(graph, arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_bytes text = {(const char *)data, size};
  sp_arena arena = {0};
  sp_mlir_parts parts = {0};
  sp_is_mlir_text(text);
  if (!accepted(sp_split_mlir(text, &arena, &parts))) parts.count = 0;
  for (int i = 0; i < parts.count; i++) {
    sp_model model = {0};
    if (accepted(sp_import_mlir_part(&model, &parts.items[i])))
      require_sound_graph(model.graph, &model.arena);
    sp_arena_free(&model.arena);
  }
  sp_arena_free(&arena);
  return 0;
}
