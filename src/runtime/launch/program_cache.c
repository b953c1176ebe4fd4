#include "runtime/launch/program_cache.h"

#include <stdlib.h>

#include "check/check.h"
#include "ir/text.h"
#include "passes/passes.h"
#include "runtime/explain/explain.h"
#include "runtime/launch/donation.h"
#include "runtime/pod/launch/portable.h"
#include "runtime/pod/remote.h"
#include "runtime/runtime.h"

// One of the two is set. The hosts of a pod compile for themselves, once they have their replicas.
typedef struct runnable {
  sp_executable *executable;
  sp_portable *portable;
} runnable;

// An executable that all replicas run together.
typedef struct joint_executable {
  runnable code;
  bool *shared_parameters;
} joint_executable;

// Everything but the entry itself lives in its program's arena.
typedef struct entry {
  sp_object object;
  struct entry *next; // The most recently used comes first.
  sp_lowered_cluster lowered;
  sp_argument_facts *facts; // The program holds the handles of those that stay on the host.
  const sp_patch *patches;
  // Whether it is for all the replicas, or for some beside others with another program. Only the
  // first kind may change its collectives.
  bool is_joint;
  bool pins_any, is_explained;
  joint_executable joint;
  runnable separate;
  bool compared_remotely; // In its last launch.
  atomic_bool is_final;   // It is compiled for a lone replica, and so will not change again.
} entry;

struct sp_program_cache {
  sp_runtime *runtime;
  const sp_cluster *cluster;
  sp_way way;
  bool is_aside;
  sp_program_cache *shadow;
  sp_arena shadow_arena;
  atomic_uint_least64_t launches;
  pthread_mutex_t mutex;   // Held while compiling.
  pthread_mutex_t listing; // Changing the list takes both, and reading it either.
  entry *entries;
  int entry_count;
};

static void destroy_entry(sp_object *object) {
  sp_program_free(((entry *)object)->lowered.program);
  free(object);
}

static const sp_object_class entry_class = {"compiled program", destroy_entry};

static void destroy_cache(void *object) {
  sp_program_cache *cache = object;
  while (cache->entries) {
    entry *gone = cache->entries;
    cache->entries = gone->next;
    sp_object_release(&gone->object);
  }
  sp_arena_free(&cache->shadow_arena);
  pthread_mutex_destroy(&cache->listing);
  pthread_mutex_destroy(&cache->mutex);
}

sp_status *sp_program_cache_create(sp_runtime *runtime, const sp_cluster *cluster, sp_arena *arena,
                                   sp_program_cache **out) {
  sp_program_cache *cache = *out = SP_NEW(arena, sp_program_cache, 1);
  if (!cache) return sp_out_of_memory();
  cache->runtime = runtime;
  cache->cluster = cluster;
  cache->way = (sp_way){runtime->settings, runtime->engine};
  pthread_mutex_init(&cache->mutex, NULL);
  pthread_mutex_init(&cache->listing, NULL);
  return sp_arena_defer(arena, destroy_cache, cache) ? NULL : sp_out_of_memory();
}

sp_status *sp_program_cache_create_aside(sp_runtime *runtime, const sp_cluster *cluster, sp_way way,
                                         sp_arena *arena, sp_program_cache **out) {
  sp_program_cache *cache;
  SP_TRY(sp_program_cache_create(runtime, cluster, arena, &cache));
  cache->way = way;
  cache->way.settings.disabled |= SP_OPT_PATCH;
  cache->is_aside = true;
  *out = cache;
  return NULL;
}

sp_status *sp_program_cache_shadow(sp_program_cache *cache, sp_way way, sp_program_cache **out) {
  pthread_mutex_lock(&cache->mutex);
  sp_status *status = cache->shadow
                          ? NULL
                          : sp_program_cache_create_aside(cache->runtime, cache->cluster, way,
                                                          &cache->shadow_arena, &cache->shadow);
  *out = cache->shadow;
  pthread_mutex_unlock(&cache->mutex);
  return status;
}

uint64_t sp_next_launch_number(sp_program_cache *cache) {
  return atomic_fetch_add_explicit(&cache->launches, 1, memory_order_relaxed);
}

// ---- Lowered programs ----

static bool has_value(sp_tensor *given, const sp_tensor *value) {
  if (!sp_tensor_is_absent(given)) return sp_tensor_equal(given, value);
  sp_tensor *present = NULL;
  sp_status_free(sp_tensor_fetch(given, &present));
  bool has = present && sp_tensor_equal(present, value);
  sp_tensor_release(present);
  return has;
}

static bool has_pinned_values(const entry *e, const sp_cluster_inputs *inputs) {
  const sp_instrs *parameters = &e->lowered.program->body.parameters;
  for (int i = 0; e->pins_any && i < parameters->count; i++)
    if (e->lowered.pinned[i] && !has_value(inputs->values[i], parameters->items[i]->value))
      return false;
  return true;
}

static bool suits_all(const entry *e, const sp_cluster_inputs *replicas) {
  for (int replica = 0; e->pins_any && replica < e->lowered.program->replica_count; replica++)
    if (!has_pinned_values(e, &replicas[replica])) return false;
  return true;
}

static bool fits(const sp_cluster *cluster, const entry *e, const sp_cluster_inputs *replicas,
                 int replica) {
  const sp_cluster_inputs *inputs = &replicas[replica];
  const sp_instrs *parameters = &e->lowered.program->body.parameters;
  for (int i = 0; i < parameters->count; i++)
    if (!sp_same_type(&parameters->items[i]->type, &inputs->values[i]->type)) return false;
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_argument_facts *was = &e->facts[i], *is = &inputs->facts[i];
    if (was->dtype != is->dtype || was->initialised != is->initialised ||
        was->same_as != is->same_as)
      return false;
    if (was->stays_on_host != is->stays_on_host ||
        (is->stays_on_host && !sp_same_type(&was->handle->type, &is->handle->type)))
      return false;
  }
  return suits_all(e, replicas) ? e->is_joint : !e->is_joint && has_pinned_values(e, inputs);
}

static sp_status *show(const sp_program_cache *cache, const sp_program *program) {
  const sp_runtime *runtime = cache->runtime;
  if (!runtime->on_compile || cache->is_aside) return NULL;
  sp_text text = {0};
  sp_print_program_briefly(program, &text);
  sp_status *status = sp_text_check(&text);
  if (!status)
    runtime->on_compile(runtime->on_compile_context, cache->cluster->body.name, text.data);
  sp_text_free(&text);
  return status;
}

static sp_status *check_plain(const sp_block *block) {
  for (int i = 0; i < block->instrs.count; i++) {
    const sp_instr *instr = block->instrs.items[i];
    for (int j = 0; j < instr->block_count; j++) SP_TRY(check_plain(&instr->blocks[j]));
    if (!instr->block_count && !sp_dtype_in(instr->type.dtype, SP_PLAIN))
      return sp_error(SP_INVALID_ARGUMENT,
                      "node '%s' needs a %s on a TPU core, which holds only numbers; use "
                      "outside_compilation, or turn soft placement on",
                      instr->origin ? instr->origin : "?", sp_dtype_name(instr->type.dtype));
  }
  return NULL;
}

static sp_status *lower_entry(const sp_program_cache *cache, const sp_cluster_inputs *replicas,
                              int replica, sp_settings settings, entry *e) {
  SP_TRY(sp_lower_cluster(cache->cluster, &replicas[replica], settings, cache->runtime->pool,
                          &e->lowered));
  for (int i = 0; i < e->lowered.program->body.parameters.count; i++)
    e->pins_any |= e->lowered.pinned[i];
  e->is_joint = suits_all(e, replicas);
  return NULL;
}

static sp_status *fill_entry(const sp_program_cache *cache, const sp_cluster_inputs *replicas,
                             int replica, entry *e) {
  const sp_cluster_inputs *inputs = &replicas[replica];
  sp_settings settings = cache->way.settings;
  if (cache->runtime->is_strict && !cache->is_aside)
    SP_TRY(sp_check_strictly(cache->runtime->definition, cache->cluster, inputs));
  SP_TRY(lower_entry(cache, replicas, replica, settings, e));
  // Programs for other shapes could be given other collectives.
  if (!e->is_joint) settings.disabled |= SP_OPT_EXCHANGE | SP_OPT_PARTITION;
  if (!e->is_joint && cache->cluster->placement.spmd_cores) {
    sp_program_free(e->lowered.program);
    SP_TRY(lower_entry(cache, replicas, replica, settings, e));
  }
  sp_program *program = e->lowered.program;
  SP_TRY(sp_optimise(program, settings));
  SP_TRY(check_plain(&program->body));
  SP_TRY(show(cache, program));
  if (sp_optimises(settings, SP_OPT_PATCH))
    SP_TRY(sp_detach_patches(cache->cluster, &e->lowered, &e->patches));
  e->facts = sp_arena_copy(&program->arena, inputs->facts, (size_t)cache->cluster->arguments.count,
                           sizeof *e->facts);
  return e->facts ? NULL : sp_out_of_memory();
}

static void evict_oldest(sp_program_cache *cache) {
  entry **link = &cache->entries->next; // The newest stays.
  if (!*link) return;
  while ((*link)->next) link = &(*link)->next;
  sp_object_release(&(*link)->object);
  *link = NULL;
  cache->entry_count--;
}

// Leaves the entry at the front of the list.
static sp_status *find_or_lower(sp_program_cache *cache, const sp_cluster_inputs *replicas,
                                int replica) {
  entry **link = &cache->entries;
  while (*link && !fits(cache->cluster, *link, replicas, replica)) link = &(*link)->next;
  entry *found = *link;
  if (found && found == cache->entries) return NULL;
  if (!found) {
    found = calloc(1, sizeof *found);
    if (!found) return sp_out_of_memory();
    sp_object_init(&found->object, &entry_class);
    sp_span span;
    sp_span_begin(&span, cache->runtime->recorder, SP_WORK_COMPILING);
    sp_status *status = fill_entry(cache, replicas, replica, found);
    sp_span_end_as(&span, "lower", cache->cluster->body.name, NULL, NULL);
    if (status) {
      sp_object_release(&found->object);
      return status;
    }
    cache->entry_count++;
  }
  pthread_mutex_lock(&cache->listing);
  if (*link) *link = found->next;
  found->next = cache->entries;
  cache->entries = found;
  if (cache->entry_count > SP_MOST_CACHED_PROGRAMS + cache->cluster->placement.replica_count)
    evict_oldest(cache);
  pthread_mutex_unlock(&cache->listing);
  return NULL;
}

// ---- Executables ----

typedef struct {
  sp_engine *engine;
  sp_executable *executable;
} owned_executable;

static void free_executable(void *object) {
  owned_executable *owned = object;
  owned->engine->free_executable(owned->executable);
}

static sp_status *compile_for_devices(const sp_program_cache *cache, entry *e, const bool *shared,
                                      sp_executable **out) {
  sp_engine *engine = cache->way.engine;
  sp_updates updates;
  SP_TRY(sp_find_updates(cache->cluster, &e->lowered, &updates));
  return engine->accelerator->compile(engine, e->lowered.program, shared, updates, out);
}

// The executable lasts as long as its entry, because a launch may be using it when it is replaced.
static sp_status *compile_here(const sp_program_cache *cache, entry *e, const bool *shared,
                               sp_executable **out) {
  sp_program *program = e->lowered.program;
  owned_executable *owned = SP_NEW(&program->arena, owned_executable, 1);
  if (!owned) return sp_out_of_memory();
  sp_engine *engine = owned->engine = cache->way.engine;
  sp_span span;
  sp_span_begin(&span, cache->runtime->recorder, SP_WORK_COMPILING);
  sp_status *status = engine->accelerator
                          ? compile_for_devices(cache, e, shared, &owned->executable)
                          : engine->compile(engine, program, shared, NULL, &owned->executable);
  sp_span_end_as(&span, "compile", "", NULL, NULL);
  SP_TRY(status);
  if (!sp_arena_defer(&program->arena, free_executable, owned)) return sp_out_of_memory();
  *out = owned->executable;
  return NULL;
}

static sp_status *compile(const sp_program_cache *cache, entry *e, const bool *shared,
                          runnable *out) {
  sp_runtime *runtime = cache->runtime;
  SP_TRY(runtime->pod ? sp_portable_create(runtime, cache->cluster, &e->lowered, e->patches, shared,
                                           &out->portable)
                      : compile_here(cache, e, shared, &out->executable));
  if (!cache->is_aside) atomic_fetch_add(&runtime->compile_count, 1);
  return NULL;
}

// Comparing absent values moves them. That pays once, when mirrored variables have been
// made one by one, but values that need it in two launches running count as different.
typedef struct {
  const sp_cluster *cluster;
  const sp_cluster_inputs *replicas;
  int count;
  bool is_in_pod, may_fetch, has_fetched;
} comparison;

static bool are_equal_once_fetched(sp_tensor *a, sp_tensor *b) {
  sp_tensor *present = NULL;
  sp_status_free(sp_tensor_fetch(a, &present));
  bool are = present && has_value(b, present);
  sp_tensor_release(present);
  return are;
}

static bool are_equal(comparison *c, sp_tensor *a, sp_tensor *b) {
  if (!sp_tensor_is_absent(a) && !sp_tensor_is_absent(b)) return sp_tensor_equal(a, b);
  if (c->is_in_pod && sp_are_copies(a, b)) return true;
  c->has_fetched = true;
  return c->may_fetch && (c->is_in_pod ? sp_compare_remotely(a, b) : are_equal_once_fetched(a, b));
}

// Tiles are equal only by chance, as an optimiser's slots are at first, so they are not compared.
static bool is_equal_everywhere(comparison *c, int parameter) {
  const sp_cluster *cluster = c->cluster;
  if (cluster->placement.spmd_cores && parameter < cluster->arguments.count &&
      sp_deals_tiles(&cluster->arguments.items[parameter]))
    return false;
  for (int replica = 1; replica < c->count; replica++) {
    sp_tensor *first = c->replicas[0].values[parameter],
              *own = c->replicas[replica].values[parameter];
    if (own != first && !are_equal(c, first, own)) return false;
  }
  return true;
}

// A parameter is shared until the first launch in which it differs between replicas. The set only
// shrinks, so values that are equal by chance cause a bounded number of compilations.
static sp_status *update_joint(const sp_program_cache *cache, entry *e,
                               const sp_cluster_inputs *replicas) {
  sp_program *program = e->lowered.program;
  int count = program->body.parameters.count, first_change = 0;
  const bool *before = e->joint.shared_parameters;
  comparison c = {cache->cluster, replicas, program->replica_count, cache->runtime->pod,
                  !e->compared_remotely};
  while (before && first_change < count &&
         (!before[first_change] || is_equal_everywhere(&c, first_change)))
    first_change++;
  e->compared_remotely = c.has_fetched;
  if (before && first_change == count) return NULL;

  joint_executable joint = {.shared_parameters = SP_NEW(&program->arena, bool, count)};
  if (!joint.shared_parameters) return sp_out_of_memory();
  for (int i = 0; i < count; i++)
    joint.shared_parameters[i] = (!before || before[i]) && is_equal_everywhere(&c, i);
  e->compared_remotely = c.has_fetched;
  SP_TRY(compile(cache, e, joint.shared_parameters, &joint.code));
  e->joint = joint;
  return NULL;
}

static sp_status *explain(const sp_program_cache *cache, entry *e, const runnable *code) {
  const sp_runtime *runtime = cache->runtime;
  if (e->is_explained || sp_stated_placement(cache->cluster).cores_per_replica == 1) return NULL;
  e->is_explained = true;
  const sp_executable *executable = code->executable;
  if (code->portable) SP_TRY(sp_portable_executable(code->portable, NULL, &executable));
  sp_text text = {0};
  sp_explain_sharding(cache->cluster, &e->lowered, runtime->engine->working_bytes(executable),
                      &text);
  sp_status *status = sp_text_check(&text);
  if (!status) runtime->on_sharding(runtime->on_sharding_context, text.data);
  sp_text_free(&text);
  return status;
}

static sp_status *find_locked(sp_program_cache *cache, const sp_cluster_inputs *replicas,
                              sp_compiled *out) {
  int count = cache->cluster->placement.replica_count, programs = 0;
  for (int replica = 0; replica < count; replica++) {
    const entry *last = cache->entries;
    if (!replica || (!last->is_joint && !has_pinned_values(last, &replicas[replica]))) {
      SP_TRY(find_or_lower(cache, replicas, replica));
      out[replica].keeper = sp_object_retain(&cache->entries->object);
      programs++;
    }
  }
  entry *e = cache->entries;
  for (int replica = 0; replica < count; replica++) {
    if (out[replica].keeper) {
      e = (entry *)out[replica].keeper;
      if (programs == 1) SP_TRY(update_joint(cache, e, replicas));
      else if (!e->separate.executable && !e->separate.portable)
        SP_TRY(compile(cache, e, NULL, &e->separate));
    }
    out[replica].lowered = &e->lowered;
    out[replica].patches = e->patches;
    const runnable *code = programs == 1 ? &e->joint.code : &e->separate;
    out[replica].executable = code->executable;
    out[replica].portable = code->portable;
    out[replica].shared_parameters = programs == 1 ? e->joint.shared_parameters : NULL;
    if (cache->runtime->on_sharding && !cache->is_aside) SP_TRY(explain(cache, e, code));
  }
  if (count == 1 && !cache->runtime->pod) e->is_final = true;
  return NULL;
}

// So that a launch whose program exists need not wait while another's is compiled.
static bool find_final(sp_program_cache *cache, const sp_cluster_inputs *inputs, sp_compiled *out) {
  pthread_mutex_lock(&cache->listing);
  entry *e = cache->entries;
  while (e && !(e->is_final && fits(cache->cluster, e, inputs, 0))) e = e->next;
  if (e)
    *out = (sp_compiled){sp_object_retain(&e->object), &e->lowered, e->patches,
                         e->joint.code.executable, .shared_parameters = e->joint.shared_parameters};
  pthread_mutex_unlock(&cache->listing);
  return e;
}

sp_status *sp_find_programs(sp_program_cache *cache, const sp_cluster_inputs *replicas,
                            sp_compiled *out) {
  if (pthread_mutex_trylock(&cache->mutex)) {
    if (find_final(cache, replicas, out)) return NULL;
    pthread_mutex_lock(&cache->mutex);
  }
  sp_status *status = find_locked(cache, replicas, out);
  pthread_mutex_unlock(&cache->mutex);
  return status;
}
