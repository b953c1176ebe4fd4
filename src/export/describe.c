#include "export/describe.h"

#include <stdlib.h>

#include "base/memory.h"
#include "ir/literal.h"
#include "stablehlo/stablehlo.h"

static const char *role_of(const sp_cluster_argument *argument, const sp_argument_facts *facts,
                           int index) {
  if (facts->stays_on_host) return "unused";
  if (!argument->is_variable) return "input";
  return facts->initialised && facts->same_as == index ? "variable" : "unused";
}

static void name_pieces(const char *name, const char *role, const sp_tiling *tiling,
                        sp_exported_value *out) {
  for (int piece = 0; piece < tiling->piece_count; piece++)
    out[piece] = (sp_exported_value){name, role, piece};
}

static void name_arguments(const sp_cluster *cluster, const sp_lowered_cluster *lowered,
                           const sp_argument_facts *facts, sp_exported_value *arguments,
                           sp_exported_value *results) {
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    const char *name =
        argument->is_variable && facts[i].name ? facts[i].name : argument->source->name;
    name_pieces(name, role_of(argument, &facts[i], i), &argument->tiling,
                arguments + argument->first_parameter);
    if (lowered->first_written[i] >= 0)
      name_pieces(name, "variable", &argument->tiling, results + lowered->first_written[i]);
  }
  for (int i = 0; i < cluster->parameter_count; i++)
    if (lowered->pinned[i]) arguments[i].role = "fixed";
  arguments[cluster->parameter_count] = (sp_exported_value){"", "seed"};
}

static sp_status *name_outputs(const sp_cluster *cluster, sp_arena *arena,
                               sp_exported_value *results) {
  for (int i = 0; i < cluster->results.count; i++) {
    sp_port port = cluster->body.results.items[i];
    const char *name = sp_arena_format(arena, "%s:%d", port.node->name, port.index);
    if (!name) return sp_out_of_memory();
    name_pieces(name, "output", &cluster->results.items[i].tiling, results);
    results += cluster->results.items[i].tiling.piece_count;
  }
  return NULL;
}

static void comment_on(const char *what, const sp_exported_value *values, size_t count,
                       sp_text *text) {
  for (size_t i = 0; i < count; i++) {
    sp_text_format(text, "// %s %zu: %s%s", what, i, values[i].role, *values[i].name ? " " : "");
    if (*values[i].name) sp_print_quoted(sp_bytes_of(values[i].name), text);
    if (values[i].piece || (i + 1 < count && values[i + 1].piece))
      sp_text_format(text, ", piece %d", values[i].piece);
    sp_text_format(text, "\n");
  }
}

// NULL without memory.
static const sp_exported_value *const *point_at(sp_arena *arena, const sp_exported_value *values,
                                                int count) {
  const sp_exported_value **pointers = SP_NEW(arena, const sp_exported_value *, count);
  for (int i = 0; pointers && i < count; i++) pointers[i] = &values[i];
  return pointers;
}

sp_status *sp_describe_program(const sp_cluster *cluster, const sp_lowered_cluster *lowered,
                               const sp_argument_facts *facts, sp_arena *arena,
                               sp_exported_program *out) {
  const sp_block *body = &lowered->program->body;
  sp_exported_value *arguments = SP_NEW(arena, sp_exported_value, body->parameters.count);
  sp_exported_value *results = SP_NEW(arena, sp_exported_value, body->results.count);
  if (!arguments || !results) return sp_out_of_memory();
  name_arguments(cluster, lowered, facts, arguments, results);
  SP_TRY(name_outputs(cluster, arena, results));
  *out = (sp_exported_program){.cluster = cluster->body.name ? cluster->body.name : "",
                               .replica_count = lowered->program->replica_count,
                               .arguments = point_at(arena, arguments, body->parameters.count),
                               .argument_count = (size_t)body->parameters.count,
                               .results = point_at(arena, results, body->results.count),
                               .result_count = (size_t)body->results.count};
  if (!out->arguments || !out->results) return sp_out_of_memory();

  sp_text text = {0};
  comment_on("argument", arguments, out->argument_count, &text);
  comment_on("result", results, out->result_count, &text);
  sp_status *status = sp_print_stablehlo(
      lowered->program, &(sp_stablehlo_options){out->cluster, .shows_origins = true}, &text);
  if (status) {
    sp_text_free(&text);
    return status;
  }
  out->stablehlo = text.data;
  return sp_arena_defer(arena, sp_memory_free, text.data) ? NULL : sp_out_of_memory();
}
