#include "numerics/locus.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/quote.h"

static const char *keep(sp_locus *locus, const char *text, sp_arena *arena) {
  if (!text || !*text) return NULL;
  const char *copy = sp_arena_format(arena, "%s", text);
  locus->is_incomplete |= !copy;
  return copy;
}

static void add_iteration(sp_locus *locus, const char *loop, int64_t index, sp_arena *arena) {
  sp_iteration iteration = {keep(locus, loop, arena), index};
  if (iteration.loop && !SP_PUSH(arena, &locus->iterations, iteration)) locus->is_incomplete = true;
}

static void name_node(sp_locus *locus, const char *name, const char *op, sp_arena *arena) {
  locus->node = keep(locus, name, arena);
  locus->op = keep(locus, op, arena);
  if (!locus->node) locus->node = "?";
  if (!locus->op) locus->op = "?";
}

static void add_host_loops(sp_locus *locus, const sp_context *context, sp_arena *arena) {
  locus->step = context->step_number;
  for (const sp_host_trip *trip = context->trip; trip; trip = trip->outer)
    add_iteration(locus, trip->loop->name, trip->index, arena);
}

sp_locus sp_locus_on_host(const sp_host_call *call, int output, sp_arena *arena) {
  sp_locus locus = {.output = output, .replica = -1, .core = -1};
  name_node(&locus, call->node->name, call->node->op_name, arena);
  locus.function = keep(&locus, call->graph ? call->graph->name : NULL, arena);
  add_host_loops(&locus, call->context, arena);
  return locus;
}

static sp_locus in_launch(const sp_monitored_launch *launch, int participant, sp_arena *arena) {
  int cores = launch->cluster->placement.spmd_cores;
  sp_locus locus = {.output = -1, .replica = cores ? participant / cores : participant, .core = -1};
  locus.cluster = keep(&locus, launch->cluster->body.name, arena);
  if (!locus.cluster) locus.cluster = "?";
  return locus;
}

sp_locus sp_locus_of_tap(const sp_monitored_launch *launch, int participant, const sp_taps *taps,
                         const sp_tap *tap, const int64_t *trips, sp_arena *arena) {
  sp_locus locus = in_launch(launch, participant, arena);
  name_node(&locus, tap->name, tap->op, arena);
  // A cluster's own nodes belong to the function that holds it.
  const sp_graph *holder = launch->call->graph;
  locus.function = keep(&locus, tap->function || !holder ? tap->function : holder->name, arena);
  locus.variable = keep(&locus, tap->variable, arena);
  locus.core = tap->core;
  if (tap->kind == SP_TAP_OUTPUT || tap->kind == SP_TAP_INPUT) locus.output = tap->index;
  for (int loop = tap->loop; trips && loop >= 0; loop = taps->loops.items[loop].outer)
    add_iteration(&locus, taps->loops.items[loop].name, trips[loop], arena);
  add_host_loops(&locus, launch->call->context, arena);
  return locus;
}

// The argument of the cluster whose new value a result is, or -1.
static int written_argument(const sp_monitored_launch *launch, int participant, int result) {
  const sp_compiled *compiled = &launch->compiled[participant];
  for (int i = 0; i < launch->cluster->arguments.count; i++) {
    int first = compiled->lowered->first_written[i];
    int pieces = (int)launch->cluster->arguments.items[i].tiling.piece_count;
    const sp_patch *patch = compiled->patches ? &compiled->patches[i] : NULL;
    if (first >= 0 && result >= first && result < first + pieces) return i;
    if (patch && patch->update && patch->results[1] == result) return i;
  }
  return -1;
}

static sp_port producer_of(const sp_cluster *cluster, int result) {
  int i = 0;
  while (result >= cluster->results.items[i].tiling.piece_count)
    result -= (int)cluster->results.items[i++].tiling.piece_count;
  return cluster->body.results.items[i];
}

sp_locus sp_locus_of_result(const sp_monitored_launch *launch, int participant, int result,
                            sp_arena *arena) {
  sp_locus locus = in_launch(launch, participant, arena);
  int argument = written_argument(launch, participant, result);
  if (argument >= 0) {
    const sp_instr *value =
        launch->compiled[participant].lowered->program->body.results.items[result];
    name_node(&locus, value->origin, value->origin_op, arena);
    int input = sp_input_of_piece(&launch->cluster->arguments.items[argument], participant, 0);
    locus.variable = keep(&locus, launch->arguments->variables[input]->name, arena);
  } else {
    sp_port port = producer_of(launch->cluster, result);
    name_node(&locus, port.node->name, port.node->op_name, arena);
    locus.output = port.index;
  }
  int cores = launch->cluster->placement.spmd_cores;
  if (cores) locus.core = participant % cores;
  add_host_loops(&locus, launch->call->context, arena);
  return locus;
}

bool sp_keep_locus(sp_locus *locus, sp_arena *arena) {
  sp_locus old = *locus;
  const char **names[] = {&locus->node, &locus->op, &locus->function, &locus->variable,
                          &locus->cluster};
  for (int i = 0; i < SP_LENGTH(names); i++) *names[i] = keep(locus, *names[i], arena);
  locus->iterations.items = NULL;
  locus->iterations.count = locus->iterations.capacity = 0;
  for (int i = 0; i < old.iterations.count; i++)
    add_iteration(locus, old.iterations.items[i].loop, old.iterations.items[i].index, arena);
  return !locus->is_incomplete;
}

void sp_describe_culprit(const sp_locus *locus, sp_text *out) {
  out->failed |= locus->is_incomplete;
  sp_text_format_harmless(out, "node '%s' (%s)", locus->node, locus->op);
}

void sp_describe_whereabouts(const sp_locus *locus, sp_text *out) {
  if (locus->function) sp_text_format_harmless(out, "function '%s', ", locus->function);
  if (locus->cluster)
    sp_text_format_harmless(out, "cluster '%s', replica %d", locus->cluster, locus->replica);
  else sp_text_format(out, "the host");
  if (locus->core >= 0) sp_text_format(out, ", logical core %d", locus->core);
  if (locus->step) sp_text_format(out, ", step %" PRId64, locus->step);
  for (int i = locus->iterations.count - 1; i >= 0; i--)
    sp_text_format_harmless(out, ", iteration %" PRId64 " of '%s'",
                            locus->iterations.items[i].index, locus->iterations.items[i].loop);
}
