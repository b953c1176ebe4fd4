// Side effects in program order, as control edges.
//
// A cluster runs as one unit, although host ops may be written between its members. Such an op runs
// before the cluster, unless it needs the cluster's results or uses a resource that an earlier
// member used. The order that comes out always agrees with the data edges, so it adds no cycle.
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/words.h"
#include "import/mlir/translate.h"

// A cluster, or one host node.
typedef struct mlir_unit {
  int64_t time; // When it should run: even for a cluster, and odd for the host ops that follow.
  int position;
  mlir_node *first_effect, *last_effect;
  SP_VECTOR(struct mlir_unit *) needs; // Those not visited yet.
  bool visited;
} unit;

typedef SP_VECTOR(unit *) units;

static units form_units(mlir_reader *r, const mlir_nodes *sequence) {
  units all = {0};
  sp_map clusters = {0};
  for (int i = 0; i < sequence->count; i++) {
    mlir_node *node = sequence->items[i];
    sp_bytes cluster = node->cluster;
    node->sequence = sequence;
    node->unit = cluster.size ? sp_map_get(&clusters, cluster.data, cluster.size) : NULL;
    if (!node->unit) {
      node->unit = MLIR_NEW(r, unit);
      MLIR_PUSH(r, &all, node->unit);
      if (cluster.size) sp_mlir_put(r, &clusters, cluster, node->unit);
    }
    node->unit->position = i;
    node->unit->time = 2 * (int64_t)i + !cluster.size;
  }
  return all;
}

// ---- When each unit should run ----

// The node that stands for all the handles that may refer to one resource.
static mlir_node *resource_of(mlir_node *handle) {
  for (; handle->alias; handle = handle->alias)
    if (handle->alias->alias) handle->alias = handle->alias->alias;
  return handle;
}

static void join_resources(mlir_node *forwarder) {
  for (int i = 0; i < forwarder->handles.count; i++) {
    mlir_node *from = resource_of(forwarder->handles.items[i]), *to = resource_of(forwarder);
    if (from == to) continue;
    to->last_use = sp_max_i64(to->last_use, from->last_use);
    from->alias = to;
  }
}

static void run_after(const mlir_node *node, int64_t time) {
  if (!node->cluster.size) node->unit->time = sp_max_i64(node->unit->time, time | 1);
}

static void use_resources(const mlir_node *node) {
  for (int i = 0; i < node->handles.count; i++)
    run_after(node, resource_of(node->handles.items[i])->last_use);
  for (int i = 0; i < node->handles.count; i++) {
    mlir_node *resource = resource_of(node->handles.items[i]);
    resource->last_use = sp_max_i64(resource->last_use, node->unit->time);
  }
}

static void choose_times(mlir_reader *r, const mlir_nodes *sequence) {
  int64_t last_host_effect = 0; // Of those that name no resource, such as printing.
  for (int i = 0; i < sequence->count; i++) {
    mlir_node *node = sequence->items[i];
    for (int s = 0; s < node->sources.count; s++) {
      const mlir_node *source = node->sources.items[s];
      if (source->sequence != sequence || source->unit == node->unit) continue;
      MLIR_PUSH(r, &node->unit->needs, source->unit);
      run_after(node, source->unit->time);
    }
    if (!node->has_effect) {
      join_resources(node);
    } else if (node->handles.count) {
      use_resources(node);
      if (node->gives_handle) join_resources(node); // A call or a loop may return any of its own.
    } else if (!node->cluster.size) {
      run_after(node, last_host_effect);
      last_host_effect = node->unit->time;
    }
  }
}

static int compare_times(const void *left, const void *right) {
  const unit *a = *(const unit *const *)left, *b = *(const unit *const *)right;
  if (a->time != b->time) return a->time < b->time ? -1 : 1;
  return (a->position > b->position) - (a->position < b->position);
}

// ---- Edges ----

static void chain_within_units(mlir_reader *r, const mlir_nodes *sequence) {
  for (int i = 0; i < sequence->count; i++) {
    mlir_node *node = sequence->items[i];
    if (!node->has_effect) continue;
    if (node->unit->last_effect) sp_mlir_add_control(r, node, node->unit->last_effect);
    else node->unit->first_effect = node;
    node->unit->last_effect = node;
  }
}

// The host's ends of the feeds run while a cluster does, so they keep order only among themselves.
enum { MAIN_LANE, INFEED_LANE, OUTFEED_LANE, LANE_COUNT };

static int lane_of(const mlir_node *node) {
  if (node->cluster.size) return MAIN_LANE;
  if (sp_starts_with(node->def->op, "InfeedEnqueue")) return INFEED_LANE;
  return strncmp(node->def->op, "OutfeedDequeue", strlen("OutfeedDequeue")) ? MAIN_LANE
                                                                            : OUTFEED_LANE;
}

static void chain(mlir_reader *r, const unit *next, mlir_node *lanes[LANE_COUNT]) {
  if (!next->first_effect) return;
  mlir_node **last = &lanes[lane_of(next->first_effect)];
  if (*last) sp_mlir_add_control(r, next->first_effect, *last);
  *last = next->last_effect;
}

// Chains whatever `root` needs, depth first, and then `root`.
static void visit(mlir_reader *r, unit *root, units *stack, mlir_node *lanes[LANE_COUNT]) {
  root->visited = true;
  MLIR_PUSH(r, stack, root);
  while (stack->count) {
    unit *top = stack->items[stack->count - 1];
    if (!top->needs.count) {
      chain(r, top, lanes);
      stack->count--;
      continue;
    }
    unit *need = *top->needs.items++;
    top->needs.count--;
    if (!need->visited) MLIR_PUSH(r, stack, need);
    need->visited = true;
  }
}

void sp_mlir_order_effects(mlir_reader *r, const mlir_nodes *sequence, mlir_nodes *last) {
  units all = form_units(r, sequence), stack = {0};
  if (!all.count) return;
  choose_times(r, sequence);
  chain_within_units(r, sequence);
  qsort((void *)all.items, (size_t)all.count, sizeof(unit *), compare_times);
  mlir_node *lanes[LANE_COUNT] = {0};
  for (int i = 0; i < all.count; i++)
    if (!all.items[i]->visited) visit(r, all.items[i], &stack, lanes);
  for (int lane = 0; lane < LANE_COUNT; lane++)
    if (lanes[lane]) MLIR_PUSH(r, last, lanes[lane]);
}
