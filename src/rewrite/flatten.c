#include "rewrite/flatten.h"

static bool is_to_flatten(const sp_cluster *cluster) {
  return cluster && cluster->placement.asks_for_spmd && cluster->placement.cores_per_replica > 1;
}

static int participants_of(const sp_cluster *cluster) {
  return cluster->placement.replica_count * cluster->placement.cores_per_replica;
}

static sp_status *check_edges(const sp_node *node, int64_t count, const char *what) {
  return count <= SP_MOST_LAUNCH_EDGES
             ? NULL
             : sp_node_error(node, SP_INVALID_ARGUMENT, "it has more than %d %s",
                             SP_MOST_LAUNCH_EDGES, what);
}

// ---- Arguments ----

// Whether one input cannot serve all the participants.
static bool is_dealt(const sp_cluster *cluster, const sp_cluster_argument *argument) {
  return (argument->per_replica && cluster->placement.replica_count > 1) ||
         (argument->tiling.piece_count > 1 && !argument->is_packed_tile);
}

static int input_count_of(const sp_cluster *cluster, const sp_cluster_argument *argument) {
  return is_dealt(cluster, argument) ? participants_of(cluster) : 1;
}

static void deal(const sp_cluster *cluster, const sp_cluster_argument *argument,
                 const sp_port *pieces, sp_port *out) {
  int cores = cluster->placement.cores_per_replica;
  for (int replica = 0; replica < cluster->placement.replica_count; replica++, out += cores)
    for (int piece = 0; piece < cores; piece++)
      out[sp_core_of_piece(&argument->layout, piece)] =
          pieces[sp_input_of_piece(argument, replica, piece % (int)argument->tiling.piece_count)];
}

static sp_status *flatten_inputs(sp_node *node, sp_arena *arena) {
  const sp_cluster *cluster = node->cluster;
  int64_t count = 0;
  for (int i = 0; i < cluster->arguments.count; i++)
    count += input_count_of(cluster, &cluster->arguments.items[i]);
  SP_TRY(check_edges(node, count, "inputs"));
  sp_port *inputs = SP_NEW(arena, sp_port, count), *next = inputs;
  if (!inputs) return sp_out_of_memory();
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    if (is_dealt(cluster, argument)) deal(cluster, argument, node->inputs.items, next);
    else *next = node->inputs.items[argument->first_input];
    next += input_count_of(cluster, argument);
  }
  node->inputs = (sp_ports){.items = inputs, .count = (int)count, .capacity = (int)count};
  return NULL;
}

// ---- Results ----

// (*moves)[i] is where output i of the launch has gone. What a replica gave once, its core 0 gives.
static sp_status *flatten_outputs(sp_node *launch, sp_arena *arena, int **moves) {
  const sp_cluster *cluster = launch->cluster;
  int participants = participants_of(cluster), cores = cluster->placement.cores_per_replica;
  int64_t count = (int64_t)cluster->results.count * participants;
  SP_TRY(check_edges(launch, count, "outputs"));
  sp_dtype *types = SP_NEW(arena, sp_dtype, count);
  *moves = SP_NEW(arena, int, launch->output_count);
  if (!types || !*moves) return sp_out_of_memory();
  for (int i = 0; i < cluster->results.count; i++) {
    const sp_cluster_result *result = &cluster->results.items[i];
    int pieces = (int)result->tiling.piece_count;
    for (int j = 0; j < participants; j++)
      types[i * participants + j] = launch->output_types[result->first_output];
    for (int j = 0; j < cluster->placement.replica_count * pieces; j++)
      (*moves)[result->first_output + j] =
          i * participants + j / pieces * cores + sp_core_of_piece(&result->layout, j % pieces);
  }
  launch->output_types = types;
  launch->output_count = (int)count;
  return NULL;
}

static void follow_moves(sp_ports *ports, int *const *moves_by_node) {
  for (int i = 0; i < ports->count; i++) {
    const int *moves = moves_by_node[ports->items[i].node->id];
    if (moves) ports->items[i].index = moves[ports->items[i].index];
  }
}

// ---- Clusters ----

static void flatten_cluster(sp_cluster *cluster) {
  for (int i = 0, next = 0; i < cluster->arguments.count; i++) {
    sp_cluster_argument *argument = &cluster->arguments.items[i];
    argument->first_input = next;
    next += input_count_of(cluster, argument);
    argument->first_parameter = i;
    argument->per_replica = is_dealt(cluster, argument);
    argument->tiling = sp_untiled;
  }
  cluster->parameter_count = cluster->arguments.count;
  for (int i = 0; i < cluster->results.count; i++) {
    cluster->results.items[i].first_output = i * participants_of(cluster);
    cluster->results.items[i].tiling = sp_untiled;
  }
  sp_placement *placement = &cluster->placement;
  placement->replica_count = participants_of(cluster);
  placement->spmd_cores = placement->cores_per_replica;
  placement->cores_per_replica = 1;
}

static sp_status *rewire(sp_graph *host, sp_arena *arena, int **moves_by_node) {
  for (int i = 0; i < host->nodes.count; i++) {
    sp_node *node = host->nodes.items[i];
    if (!is_to_flatten(node->cluster)) continue;
    SP_TRY(flatten_inputs(node, arena));
    if (sp_node_is(node, SP_LAUNCH_OP))
      SP_TRY(flatten_outputs(node, arena, &moves_by_node[node->id]));
  }
  for (int i = 0; i < host->nodes.count; i++)
    follow_moves(&host->nodes.items[i]->inputs, moves_by_node);
  follow_moves(&host->results, moves_by_node);
  return NULL;
}

sp_status *sp_flatten_clusters(sp_graph *host, sp_cluster *const *clusters, int count,
                               sp_arena *arena) {
  bool any = false;
  for (int i = 0; i < count; i++) any |= is_to_flatten(clusters[i]);
  if (!any) return NULL;
  int **moves_by_node = SP_NEW(arena, int *, host->nodes.count);
  SP_TRY(moves_by_node ? rewire(host, arena, moves_by_node) : sp_out_of_memory());
  for (int i = 0; i < count; i++)
    if (is_to_flatten(clusters[i])) flatten_cluster(clusters[i]);
  return NULL;
}
