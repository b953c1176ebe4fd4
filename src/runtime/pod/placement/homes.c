#include "runtime/pod/placement/homes.h"

#include <string.h>

#include "graph/op_families.h"
#include "import/importer.h"
#include "lower/flow/control.h"
#include "rewrite/clusters.h"
#include "rewrite/control_flow.h"
#include "runtime/pod/pod.h"
#include "runtime/runtime.h"

// If the model cannot be imported as a whole, this many of its roots are tried alone.
enum { MOST_LONE_ROOTS = 256 };

// Variables of one name in different containers are chained.
typedef struct home {
  const char *container;
  int host;
  struct home *next;
} home;

typedef struct {
  sp_runtime *runtime;
  sp_arena arena;
  sp_library *library;
  sp_map parameter_hosts; // A function's address to the hosts that use its parameters.
} survey;

// For each output of a graph's nodes, one more than the host that uses it, or 0.
typedef int **wishes;

int sp_host_of_task(const sp_runtime *runtime, const sp_node *node) {
  if (runtime->devices.task_count == 1) return SP_UNPLACED;
  int task = sp_task_of_device(sp_bytes_of(node->device));
  return task < sp_pod_host_count(runtime->pod) ? task : SP_UNPLACED;
}

static int host_of_device(const sp_runtime *runtime, const sp_node *node) {
  sp_bytes device = sp_bytes_of(node->device);
  int core = sp_core_of_ordinal(&runtime->devices, sp_task_of_device(device),
                                sp_ordinal_of_device(device));
  return core == SP_UNPLACED ? sp_host_of_task(runtime, node)
                             : sp_pod_host_of_core(runtime->pod, core);
}

// ---- The table ----

static const char *name_of(const sp_node *node) {
  const char *name = sp_attr_string(node, "shared_name");
  return *name ? name : node->name;
}

static const char *container_of(const sp_node *node) {
  const char *container = sp_attr_string(node, "container");
  return *container ? container : "localhost";
}

static const home *find_home(const sp_runtime *runtime, const sp_node *node) {
  const home *found = sp_map_get_name(&runtime->homes, name_of(node));
  while (found && strcmp(found->container, container_of(node)) != 0) found = found->next;
  return found;
}

int sp_home_of_handle(const sp_runtime *runtime, const sp_node *node) {
  if (!runtime->pod) return SP_UNPLACED;
  const home *found = find_home(runtime, node);
  return found ? found->host : host_of_device(runtime, node);
}

static sp_status *add_home(sp_runtime *runtime, const sp_node *node, int host) {
  if (find_home(runtime, node)) return NULL;
  sp_arena *arena = &runtime->arena;
  home *added = SP_NEW(arena, home, 1);
  const char *name = sp_arena_format(arena, "%s", name_of(node));
  const char *container = sp_arena_format(arena, "%s", container_of(node));
  if (!added || !name || !container) return sp_out_of_memory();
  *added = (home){container, host, sp_map_get_name(&runtime->homes, name)};
  return sp_map_put_name(&runtime->homes, arena, name, added) ? NULL : sp_out_of_memory();
}

// ---- Following a launch's inputs back to their variables ----

static void wish(wishes w, sp_port port, int host_plus_one) {
  if (host_plus_one) w[port.node->id][port.index] = host_plus_one;
}

static int host_of_replica(const sp_runtime *runtime, const sp_placement *placement, int replica) {
  int first = replica * placement->cores_per_replica, cores = runtime->devices.core_count;
  int core =
      placement->core_ids && placement->system_cores <= cores ? placement->core_ids[first] : first;
  return core < cores ? sp_pod_host_of_core(runtime->pod, core) : SP_UNPLACED;
}

// What every replica shares is not drawn to any of them. What some share goes to the first.
static void wish_for_launch(const survey *s, wishes w, const sp_node *launch) {
  const sp_cluster *cluster = launch->cluster;
  int replicas = cluster->placement.replica_count;
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    if (!argument->per_replica && replicas > 1) continue;
    for (int replica = replicas - 1; replica >= 0; replica--)
      for (int piece = 0; piece < argument->tiling.piece_count; piece++)
        wish(w, launch->inputs.items[sp_input_of_piece(argument, replica, piece)],
             host_of_replica(s->runtime, &cluster->placement, replica) + 1);
  }
}

static sp_status *survey_graph(survey *s, const sp_graph *graph, const int **parameter_hosts);

// A call, a branch or a loop gives its last inputs to its functions. Import bounds the recursion.
static sp_status *wish_for_functions(survey *s, wishes w, const sp_node *node) {
  if (sp_node_is(node, "TPUPartitionedCall")) return NULL; // It chooses its cores as it runs.
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++) {
      if (!attr->funcs[j]) continue;
      const int *hosts;
      SP_TRY(survey_graph(s, attr->funcs[j], &hosts));
      int count = attr->funcs[j]->parameters.count, first = node->inputs.count - count;
      for (int k = 0; first >= 0 && k < count; k++)
        wish(w, node->inputs.items[first + k], hosts[k]);
    }
  }
  return NULL;
}

static bool passes_input_on(const sp_node *node, int index) {
  if (!node->op || index >= node->inputs.count) return false;
  return node->op->lower == sp_lower_identity || node->op->lower == sp_lower_while ||
         sp_node_is(node, "ReadVariableOp");
}

static sp_status *survey_node(survey *s, wishes w, const sp_node *node) {
  if (node->cluster) {
    wish_for_launch(s, w, node);
    return NULL;
  }
  if (node->op && sp_makes_variable(node->op_name) && w[node->id][0])
    return add_home(s->runtime, node, w[node->id][0] - 1);
  for (int i = 0; i < node->output_count && passes_input_on(node, i); i++)
    wish(w, node->inputs.items[i], w[node->id][i]);
  return wish_for_functions(s, w, node);
}

static sp_status *survey_graph(survey *s, const sp_graph *graph, const int **parameter_hosts) {
  *parameter_hosts = sp_map_get(&s->parameter_hosts, (const void *)&graph, sizeof(void *));
  if (*parameter_hosts) return NULL;
  const sp_graph *formed;
  SP_TRY(sp_form_clusters(graph, &s->runtime->ops, s->runtime->settings, &s->arena, &formed,
                          &(int){0}));
  wishes w = SP_NEW(&s->arena, int *, formed->nodes.count);
  int *hosts = SP_NEW(&s->arena, int, formed->parameters.count);
  const void *key = sp_arena_copy(&s->arena, (const void *)&graph, 1, sizeof(void *));
  if (!w || !hosts || !key) return sp_out_of_memory();
  for (int id = 0; id < formed->nodes.count; id++) {
    w[id] = SP_NEW(&s->arena, int, formed->nodes.items[id]->output_count);
    if (!w[id]) return sp_out_of_memory();
  }
  for (int id = formed->nodes.count - 1; id >= 0; id--)
    SP_TRY(survey_node(s, w, formed->nodes.items[id]));
  for (int i = 0; i < formed->parameters.count; i++)
    hosts[i] = w[formed->parameters.items[i]->id][0];
  *parameter_hosts = hosts;
  return sp_map_put(&s->parameter_hosts, &s->arena, key, sizeof(void *), hosts)
             ? NULL
             : sp_out_of_memory();
}

// ---- The model ----

static sp_status *survey_roots(survey *s, const char *const *roots, int count, bool *succeeded) {
  sp_step_spec spec = {sizeof spec, .targets = roots, .target_count = (size_t)count};
  sp_graph *graph;
  sp_status *status = sp_import_step(s->library, &spec, &s->arena, &graph);
  if (!status) status = survey_graph(s, graph, &(const int *){NULL});
  *succeeded = !status;
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  sp_status_free(status);
  return NULL;
}

static bool may_launch(const survey *s, const Sp__NodeDef *def) {
  if (!strcmp(def->op, "TPUReplicateMetadata") || !strcmp(def->op, "TPUReplicatedOutput"))
    return true;
  for (size_t i = 0; i < def->n_attr && !strstr(def->op, "Dataset"); i++)
    if (def->attr[i]->value && def->attr[i]->value->value_case == SP__ATTR_VALUE__VALUE_FUNC)
      return true;
  return sp_map_get_name(&s->library->functions, def->op);
}

static sp_status *survey_model(survey *s, const Sp__GraphDef *model) {
  SP_TRY(sp_library_create(model, &s->runtime->ops, sp_structure_control_flow, &s->arena,
                           &s->library));
  SP_VECTOR(const char *) roots = {0};
  for (size_t i = 0; i < model->n_node; i++)
    if (may_launch(s, model->node[i]) && !SP_PUSH(&s->arena, &roots, model->node[i]->name))
      return sp_out_of_memory();
  bool is_whole;
  SP_TRY(survey_roots(s, roots.items, roots.count, &is_whole));
  for (int i = 0; !is_whole && i < roots.count && i < MOST_LONE_ROOTS; i++)
    SP_TRY(survey_roots(s, &roots.items[i], 1, &(bool){false}));
  return NULL;
}

sp_status *sp_find_homes(sp_runtime *runtime) {
  survey s = {runtime};
  sp_status *status = survey_model(&s, runtime->definition);
  sp_arena_free(&s.arena);
  return status;
}
