// Copies a region's nodes for each lane, and wires the copies.
#include "convert/clusters/region.h"
#include "edit/calls.h"

// A node takes about a hundred bytes in a file, which cannot pass 2 GB.
enum { MOST_COPIES = 1 << 22 };

bool sp_roster_open(sp_body *body, sp_roster *out) {
  *out = (sp_roster){body, SP_EDIT_NEW(body->editor, sp_member, body->vertices.count),
                     body->vertices.count, sp_body_has_frames(body)};
  return !body->editor->status;
}

void sp_region_enrol(sp_region *region, sp_vertex *vertex) {
  unsigned traits = sp_traits_of(&region->replication->unroller->summaries, vertex);
  region->roster->members[vertex->id] = (sp_member){region, traits, .width = 1};
  SP_EDIT_PUSH(region->editor, &region->members, vertex);
}

// ---- How many copies ----

static void find_width(const sp_region *region, sp_vertex *vertex, sp_member *member) {
  bool is_manual = sp_vertex_is(vertex, "XlaSpmdFullToShardShape");
  for (int i = 0; i < vertex->inputs.count; i++) {
    const sp_member *source = sp_member_in(region, vertex->inputs.items[i].vertex);
    is_manual |= source && source->is_sharded;
  }
  int cores = region->replication->cores;
  if (!is_manual || cores == 1) return;
  member->width = cores;
  member->is_sharded = sp_vertex_is(vertex, "XlaSpmdShardToFullShape")
                           ? sp_stays_manual(region, vertex)
                           : !sp_spans_cores(vertex);
  bool hides_shards = (member->traits & SP_TRAIT_SHARDS) && sp_vertex_functions(vertex).count;
  sp_spot spot = sp_spot_in(region, vertex);
  sp_spot_require(&spot,
                  !hides_shards && !sp_is_flow_op(vertex) && !(member->traits & SP_TRAIT_WRITES),
                  SP_UNIMPLEMENTED,
                  "a manually sharded value cannot be written to a variable, or enter TensorFlow 1 "
                  "control flow or a function that spans cores; use XlaSpmdShardToFullShape first");
}

static bool is_shared(const sp_region *region, const sp_vertex *vertex, const sp_member *member) {
  if (sp_vertex_is(vertex, "LoopCond")) return member->scope->is_joint;
  if (!sp_vertex_is(vertex, "Const")) return false;
  for (int i = 0; i < vertex->controls.count; i++)
    if (sp_member_in(region, vertex->controls.items[i])) return false;
  return true;
}

static bool plan_copies(sp_region *region) {
  sp_unroller *unroller = region->replication->unroller;
  for (int i = 0; i < region->members.count; i++) {
    sp_vertex *vertex = region->members.items[i];
    sp_member *member = sp_member_in(region, vertex);
    find_width(region, vertex, member);
    member->is_shared = is_shared(region, vertex, member);
    if (!member->is_shared) unroller->copies += (int64_t)region->lanes * member->width;
    sp_spot spot = sp_spot_in(region, vertex);
    if (!sp_spot_require(&spot, unroller->copies <= MOST_COPIES, SP_RESOURCE_EXHAUSTED,
                         "its %d replicas make more than %d nodes; cut one replica out with "
                         "--inputs and --outputs",
                         region->replication->replicas, MOST_COPIES))
      return false;
  }
  return true;
}

// ---- Copying ----

static sp_vertex *add_copy(const sp_member *member, const sp_vertex *vertex, int lane, int core) {
  sp_editor *editor = member->region->editor;
  const char *name = vertex->name;
  if (core) name = sp_editor_format(editor, "core_%d/%s", core, name);
  if (lane) name = sp_editor_format(editor, "replica_%d/%s", lane, name);
  return sp_body_add_copy(vertex->body, name, vertex);
}

static void clear_marks(sp_vertex *vertex) {
  static const char *const marks[] = {"_tpu_replicate", "_replication_info",
                                      "_xla_compile_device_type", "_class"};
  for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) sp_vertex_set(vertex, marks[i], NULL);
  vertex->device = "";
}

static void make_copies(sp_vertex *vertex, sp_member *member) {
  int count = sp_copy_count(member);
  member->copies = SP_EDIT_NEW(member->region->editor, sp_vertex *, count);
  if (!member->copies) return;
  clear_marks(vertex);
  member->copies[0] = vertex;
  for (int i = 1; i < count && !sp_vertex_is(vertex, SP_ARGUMENT_OP); i++)
    member->copies[i] = add_copy(member, vertex, i / member->width, i % member->width);
}

// A function takes each lane's arguments in turn.
static void copy_arguments(const sp_region *region) {
  sp_body *function = region->roster->body;
  for (int lane = 1, count = function->arguments.count; lane < region->lanes; lane++)
    for (int i = 0; i < count; i++) {
      sp_vertex *argument = function->arguments.items[i];
      sp_member *member = sp_member_in(region, argument);
      if (!member) return;
      const char *name = sp_editor_format(region->editor, "replica_%d_%s", lane, argument->name);
      sp_vertex *copy = sp_body_add_argument(function, name, sp_vertex_type(argument, "T")).vertex;
      copy->declaration = argument->declaration;
      member->copies[lane] = copy;
    }
}

// ---- Wiring ----

sp_outlet sp_region_value(const sp_region *region, sp_outlet outlet, int lane, int core) {
  const sp_member *member = sp_member_in(region, outlet.vertex);
  if (member)
    return (sp_outlet){sp_copy_of(member, lane, member->is_sharded ? core : 0), outlet.index};
  const sp_entry *entry = sp_outlet_map_get(&region->entries, outlet);
  return entry ? entry->values[lane] : outlet;
}

// A control edge from the host has become one into the region's start.
static void wire_copy(const sp_member *member, sp_outlets inputs, sp_vertices controls, int lane,
                      int core) {
  const sp_region *region = member->region;
  sp_vertex *copy = sp_copy_of(member, lane, core);
  copy->inputs = (sp_outlets){0};
  copy->controls = (sp_vertices){0};
  bool follows_member = false;
  for (int i = 0; i < inputs.count; i++) {
    sp_vertex_add_input(copy, sp_region_value(region, inputs.items[i], lane, core));
    follows_member |= sp_member_in(region, inputs.items[i].vertex) != NULL;
  }
  for (int i = 0; i < controls.count; i++) {
    const sp_member *source = sp_member_in(region, controls.items[i]);
    if (!source) continue;
    follows_member = true;
    sp_vertex_add_control(copy, sp_copy_of(source, lane, core));
    for (int other = member->width; other < source->width; other++)
      sp_vertex_add_control(copy, sp_copy_of(source, lane, other));
  }
  if (!follows_member && region->start) sp_vertex_add_control(copy, region->start);
}

static void wire_copies(const sp_member *member) {
  sp_outlets inputs = member->copies[0]->inputs;
  sp_vertices controls = member->copies[0]->controls;
  const sp_entry *entry =
      inputs.count ? sp_outlet_map_get(&member->region->entries, inputs.items[0]) : NULL;
  for (int i = 0; i < sp_copy_count(member); i++) {
    sp_vertex *copy = member->copies[i];
    wire_copy(member, inputs, controls, i / member->width, i % member->width);
    if (entry && entry->is_read && copy->inputs.count)
      sp_vertex_forward(copy, (sp_outlet[]){copy->inputs.items[0]}, 1);
  }
}

// ---- Nodes that differ from the host's ----

static void drop_check(sp_vertex *vertex) {
  bool has_value = !sp_vertex_is(vertex, "Assert") && vertex->inputs.count;
  sp_outlet value = has_value ? vertex->inputs.items[0] : (sp_outlet){0};
  // An input may be all that holds it in a TensorFlow 1 loop or branch.
  if (!has_value && vertex->inputs.count) {
    sp_spot spot = sp_spot_of(vertex, false);
    sp_vertex_add_control(vertex, SP_AT(&spot, "Identity", vertex->inputs.items[0]).vertex);
  }
  sp_vertex_forward(vertex, &value, has_value);
}

static void reseed(sp_vertex *vertex, int stream) {
  uint64_t seed = (uint64_t)sp_vertex_int(vertex, "seed2") + ((uint64_t)stream << 32);
  sp_vertex_set_int(vertex, "seed2", (int64_t)seed);
}

static void adapt_copy(const sp_member *member, int index) {
  sp_vertex *copy = member->copies[index];
  int replica = member->region->first_replica + index / member->width;
  if (member->traits & SP_TRAIT_CHECKS) {
    drop_check(copy);
  } else if (sp_is_seeded(copy)) {
    reseed(copy, replica * member->width + index % member->width);
  } else if (sp_vertex_is(copy, "XlaReplicaId")) {
    sp_spot spot = sp_spot_in(member->region, copy);
    sp_spot_finish(&spot, (sp_outlet[]){sp_spot_int(&spot, replica)}, 1);
  }
}

static void adapt(const sp_member *member) {
  const sp_vertex *vertex = member->copies[0];
  if (sp_is_flow_op(vertex)) sp_replicate_flow_op(member);
  else if (!member->traits) return;
  else if (sp_vertex_functions(vertex).count) sp_replicate_calls(member);
  else if (sp_is_collective(vertex)) sp_replicate_collective(member);
  else if (member->traits & SP_TRAIT_SHARDS) sp_replicate_manual_edge(member);
  else if (member->traits == (SP_TRAIT_PER_REPLICA | SP_TRAIT_STATE)) sp_name_feed_cores(member);
  else
    for (int i = 0; i < sp_copy_count(member); i++) adapt_copy(member, i);
}

void sp_region_replicate(sp_region *region) {
  sp_editor *editor = region->editor;
  const sp_vertices *members = &region->members;
  if (!editor->status) sp_find_flow_scopes(region);
  if (editor->status || !plan_copies(region)) return;
  for (int i = 0; i < members->count && !editor->status; i++)
    make_copies(members->items[i], sp_member_in(region, members->items[i]));
  if (!editor->status) copy_arguments(region);
  for (int i = 0; i < members->count && !editor->status; i++)
    wire_copies(sp_member_in(region, members->items[i]));
  for (int i = 0; i < members->count && !editor->status; i++)
    adapt(sp_member_in(region, members->items[i]));
}
