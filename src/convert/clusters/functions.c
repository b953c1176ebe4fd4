// The functions that a region calls. Most serve every replica as they are. One that must know its
// replica is cloned for each. One with a collective is joined: a single call, loop or branch takes
// the arguments of all the replicas in turn, and gives their results in turn.
#include <string.h>

#include "convert/clusters/region.h"
#include "edit/calls.h"

enum { JOINED = -1, JOINED_CONDITION = -2 }; // In the place of a replica.
enum { MOST_NESTED_CALLS = 64 };

// ---- Versions of a function ----

static void add_results(const sp_region *region) {
  sp_body *function = region->roster->body;
  int results = function->results.count, controls = function->control_results.count;
  for (int lane = 1; lane < region->lanes; lane++) {
    for (int i = 0; i < results; i++) {
      sp_body_result result = function->results.items[i];
      sp_body_add_result(function,
                         sp_editor_format(region->editor, "replica_%d_%s", lane, result.name),
                         sp_region_value(region, result.value, lane, 0));
    }
    for (int i = 0; i < controls; i++) {
      const sp_member *member = sp_member_in(region, function->control_results.items[i]);
      if (member && !member->is_shared)
        SP_EDIT_PUSH(region->editor, &function->control_results, sp_copy_of(member, lane, 0));
    }
  }
}

static void check_results_are_whole(const sp_region *region) {
  const sp_body *function = region->roster->body;
  for (int i = 0; i < function->results.count; i++) {
    sp_spot spot = sp_spot_in(region, function->results.items[i].value.vertex);
    const sp_member *member = sp_member_in(region, spot.vertex);
    sp_spot_require(&spot, !member || !member->is_sharded, SP_UNIMPLEMENTED,
                    "its function returns it manually sharded; use XlaSpmdShardToFullShape first");
  }
}

static void join_conditions(const sp_region *region) {
  sp_body *function = region->roster->body;
  sp_outlet *predicates = SP_EDIT_NEW(region->editor, sp_outlet, region->lanes);
  if (!predicates || function->results.count != 1) return;
  sp_outlet *result = &function->results.items[0].value;
  for (int lane = 0; lane < region->lanes; lane++)
    predicates[lane] = sp_region_value(region, *result, lane, 0);
  sp_spot spot = sp_spot_of(result->vertex, false);
  *result = sp_agree(&spot, predicates, region->lanes);
}

static void replicate_function(sp_replication *replication, sp_body *function, int replica) {
  sp_roster roster;
  if (!sp_roster_open(function, &roster)) return;
  sp_region region = {function->editor, replication, &roster,
                      .first_replica = replica < 0 ? 0 : replica,
                      .lanes = replica < 0 ? replication->replicas : 1};
  sp_vertices sorted = sp_body_sorted(function);
  for (int i = 0; i < sorted.count; i++) sp_region_enrol(&region, sorted.items[i]);
  sp_region_replicate(&region);
  check_results_are_whole(&region);
  if (function->editor->status || replica >= 0) return;
  sp_vertex_set(&function->header, "_input_shapes", NULL);
  if (replica == JOINED_CONDITION) join_conditions(&region);
  else add_results(&region);
}

static sp_body *version_of(sp_replication *replication, sp_body *function, int replica) {
  sp_unroller *unroller = replication->unroller;
  sp_editor *editor = unroller->editor;
  unsigned traits = sp_traits_of_function(&unroller->summaries, function);
  if (replica >= 0 && !(traits & ~(unsigned)(SP_TRAIT_STATE | SP_TRAIT_WRITES))) return function;
  if (replica > 0 && !(traits & SP_TRAIT_PER_REPLICA)) replica = 0;

  sp_outlet key = {&function->header, replica};
  sp_body *version = sp_outlet_map_get(&replication->versions, key);
  if (version) return version;
  if (unroller->depth == MOST_NESTED_CALLS)
    sp_editor_note(editor, sp_error(SP_INVALID_ARGUMENT,
                                    "function '%s' is recursive, or calls nest more than %d deep",
                                    function->name, MOST_NESTED_CALLS));
  if (editor->status) return function;
  const char *name = replica < 0
                         ? sp_editor_format(editor, "%s_joined", function->name)
                         : sp_editor_format(editor, "%s_replica_%d", function->name, replica);
  version = sp_editor_clone_function(function, name);
  unroller->depth++;
  if (!editor->status) replicate_function(replication, version, replica);
  unroller->depth--;
  sp_outlet_map_put(&replication->versions, key, version);
  return version;
}

// ---- Calls ----

static void retarget_list(sp_replication *replication, sp_vertex *call, const char *attr,
                          int replica) {
  sp_editor *editor = call->body->editor;
  const Sp__AttrValue__ListValue *old = sp_vertex_list(call, attr);
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(call, attr);
  Sp__NameAttrList **items = SP_EDIT_NEW(editor, Sp__NameAttrList *, old->n_func);
  Sp__NameAttrList *names = SP_EDIT_NEW(editor, Sp__NameAttrList, old->n_func);
  if (!list || !items || !names) return;
  for (size_t i = 0; i < old->n_func; i++) {
    sp_body *function = sp_editor_function(editor, old->func[i]->name);
    names[i] = *old->func[i];
    if (function) names[i].name = (char *)version_of(replication, function, replica)->name;
    items[i] = &names[i];
  }
  list->func = items;
  list->n_func = old->n_func;
}

static void retarget(sp_replication *replication, sp_vertex *call, int replica) {
  static const char *const attrs[] = {"f", "cond", "body", "then_branch", "else_branch"};
  sp_body *function = sp_editor_function(call->body->editor, call->op);
  if (function) call->op = version_of(replication, function, replica)->name;
  for (size_t i = 0; i < sizeof attrs / sizeof *attrs; i++) {
    function = sp_vertex_function(call, attrs[i]);
    int kind = replica == JOINED && !strcmp(attrs[i], "cond") ? JOINED_CONDITION : replica;
    sp_body *version = function ? version_of(replication, function, kind) : NULL;
    if (version != function) sp_vertex_set_function(call, attrs[i], version);
  }
  if (sp_vertex_attr(call, "branches")) retarget_list(replication, call, "branches", replica);
}

static void *repeated(sp_editor *editor, const void *items, size_t size, int times) {
  char *copies = sp_editor_alloc(editor, (size_t)times, size);
  for (int i = 0; copies && size && i < times; i++) memcpy(copies + (size_t)i * size, items, size);
  return copies;
}

static void repeat_list(sp_vertex *call, const char *attr, int times) {
  if (!sp_vertex_attr(call, attr)) return;
  sp_editor *editor = call->body->editor;
  const Sp__AttrValue__ListValue *old = sp_vertex_list(call, attr);
  Sp__AttrValue__ListValue *list = sp_vertex_set_list(call, attr);
  if (!list) return;
  list->type = repeated(editor, old->type, old->n_type * sizeof *old->type, times);
  list->shape = repeated(editor, old->shape, old->n_shape * sizeof(void *), times);
  if (editor->status) return;
  list->n_type = old->n_type * (size_t)times;
  list->n_shape = old->n_shape * (size_t)times;
}

static void wire_joined_call(const sp_member *member, int core, sp_vertex *joined) {
  const sp_region *region = member->region;
  sp_spot spot = sp_spot_in(region, sp_copy_of(member, 0, core));
  int first = sp_is_branch(joined);
  sp_outlet *predicates = SP_EDIT_NEW(region->editor, sp_outlet, region->lanes);
  if (!predicates || !sp_spot_has_inputs(&spot, first)) return;
  for (int lane = 0; first && lane < region->lanes; lane++)
    predicates[lane] = sp_copy_of(member, lane, core)->inputs.items[0];
  if (first) sp_vertex_add_input(joined, sp_agree(&spot, predicates, region->lanes));
  for (int lane = 0; lane < region->lanes; lane++) {
    const sp_vertex *copy = sp_copy_of(member, lane, core);
    for (int i = first; i < copy->inputs.count; i++)
      sp_vertex_add_input(joined, copy->inputs.items[i]);
    for (int i = 0; i < copy->controls.count; i++)
      sp_vertex_add_control(joined, copy->controls.items[i]);
  }
}

// Each lane's call hands on its share of the results.
static void join_calls(const sp_member *member, int core) {
  static const char *const lists[] = {"T", "Tin", "Tout", "output_shapes", "_output_shapes"};
  const sp_region *region = member->region;
  sp_spot spot = sp_spot_in(region, sp_copy_of(member, 0, core));
  sp_vertex *call = spot.vertex;
  int count = sp_vertex_output_count(call);
  bool is_known = count >= 0 && (sp_is_loop(call) || sp_is_branch(call) || sp_vertex_callee(call));
  if (!sp_spot_require(&spot, is_known, SP_UNIMPLEMENTED,
                       "its function holds a collective; move that into the cluster itself"))
    return;
  sp_vertex *joined =
      sp_body_add_copy(call->body, sp_editor_format(region->editor, "%s/joined", call->name), call);
  joined->origin = NULL; // Its unknown fields describe one replica's outputs.
  sp_vertex_set(joined, "_read_only_resource_inputs", NULL);
  for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
    repeat_list(joined, lists[i], region->lanes);
  retarget(region->replication, joined, JOINED);
  wire_joined_call(member, core, joined);

  sp_outlet *results = SP_EDIT_NEW(region->editor, sp_outlet, count);
  for (int lane = 0; !region->editor->status && lane < region->lanes; lane++) {
    sp_vertex *copy = sp_copy_of(member, lane, core);
    for (int i = 0; i < count; i++) results[i] = (sp_outlet){joined, lane * count + i};
    sp_vertex_forward(copy, results, count);
    sp_vertex_add_control(copy, joined);
  }
}

void sp_replicate_calls(const sp_member *member) {
  const sp_region *region = member->region;
  bool is_joined = (member->traits & SP_TRAIT_COLLECTIVE) && region->lanes > 1;
  if (sp_runs_on_host(member->copies[0]) && !(member->traits & SP_TRAIT_COLLECTIVE)) return;
  for (int core = 0; core < member->width; core++) {
    if (is_joined) join_calls(member, core);
    for (int lane = 0; !is_joined && lane < region->lanes; lane++)
      retarget(region->replication, sp_copy_of(member, lane, core), region->first_replica + lane);
  }
}
