#include "runtime/pod/launch/portable.h"

#include <stdlib.h>
#include <string.h>

#include "passes/passes.h"
#include "runtime/pod/launch/program_wire.h"
#include "runtime/pod/state.h"

// An executable for one way of dealing the replicas out to the hosts.
typedef struct sp_layout {
  struct sp_layout *next;
  const int32_t *hosts;
  sp_executable *executable;
} layout;

static void destroy(sp_object *object) {
  sp_portable *portable = (sp_portable *)object;
  sp_runtime *runtime = portable->runtime;
  for (const layout *l = portable->layouts; l; l = l->next)
    runtime->engine->free_executable(l->executable);
  for (int host = 0; portable->handles && host < sp_pod_host_count(runtime->pod); host++)
    sp_tensor_release(portable->handles[host]);
  if (sp_pod_host(runtime->pod) != SP_DRIVER) sp_program_free(portable->program);
  sp_arena_free(&portable->arena);
  pthread_mutex_destroy(&portable->mutex);
  free(portable);
}

static const sp_object_class portable_class = {"program", destroy};

static sp_portable *create(sp_runtime *runtime) {
  sp_portable *portable = calloc(1, sizeof *portable);
  if (!portable) return NULL;
  sp_object_init(&portable->object, &portable_class);
  portable->runtime = runtime;
  pthread_mutex_init(&portable->mutex, NULL);
  return portable;
}

static bool make_tables(sp_portable *p) {
  p->results = SP_NEW(&p->arena, sp_result_plan, p->program->body.results.count);
  p->checks = SP_NEW(&p->arena, bool, p->site_count);
  return p->results && p->checks;
}

// ---- On the driver ----

static void find_uses(sp_portable *p, const sp_cluster *cluster, const sp_lowered_cluster *lowered,
                      const sp_patch *patches) {
  sp_result_plan *output = p->results;
  for (int i = 0; i < cluster->results.count; i++)
    for (int piece = 0; piece < cluster->results.items[i].tiling.piece_count; piece++)
      output++->use = SP_RESULT_OUTPUT;
  for (int i = 0; i < cluster->arguments.count; i++) {
    if (lowered->first_written[i] < 0) continue;
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    sp_result_plan *first = &p->results[lowered->first_written[i]];
    if (patches) *first = (sp_result_plan){patches[i].update, patches[i].results[1]};
    for (int piece = 0; piece < argument->tiling.piece_count; piece++)
      first[piece].use = argument->per_replica ? SP_RESULT_VARIABLE : SP_RESULT_SHARED_VARIABLE;
  }
}

static sp_status *find_values(sp_portable *p) {
  bool *varying = malloc((size_t)p->program->id_limit);
  if (!varying) return sp_out_of_memory();
  p->diverges = !p->shared_parameters || sp_find_varying(p->program, p->shared_parameters, varying);
  for (int i = 0; i < p->program->body.results.count; i++) {
    sp_result_plan *result = &p->results[i];
    const sp_instr *value = p->program->body.results.items[i], *patch = result->patch;
    result->type = patch ? &patch->type : &value->type;
    result->is_same = !p->diverges && !varying[value->id];
    for (int j = 0; patch && result->is_same && j < patch->operand_count; j++)
      result->is_same = !varying[patch->operands[j]->id];
  }
  free(varying);
  return NULL;
}

static void release_object(void *object) { sp_object_release(object); }

sp_status *sp_portable_create(sp_runtime *runtime, const sp_cluster *cluster,
                              const sp_lowered_cluster *lowered, const sp_patch *patches,
                              const bool *shared_parameters, sp_portable **out) {
  sp_portable *p = create(runtime);
  if (!p || !sp_arena_defer(&lowered->program->arena, release_object, p)) return sp_out_of_memory();
  p->program = lowered->program;
  p->shared_parameters = shared_parameters;
  p->site_count = lowered->host.sites.count;
  p->handles = SP_NEW(&p->arena, _Atomic(sp_tensor *), sp_pod_host_count(runtime->pod));
  if (!p->handles || !make_tables(p)) return sp_out_of_memory();
  for (int i = 0; i < p->site_count; i++) p->checks[i] = lowered->host.sites.items[i]->complaint;
  find_uses(p, cluster, lowered, patches);
  SP_TRY(find_values(p));
  *out = p;
  return NULL;
}

static void put_portable(sp_packet *packet, const sp_portable *p) {
  const sp_block *body = &p->program->body;
  sp_put_program(packet, p->program);
  sp_put_int(packet, p->site_count);
  for (int i = 0; i < p->site_count; i++) sp_put_int(packet, p->checks[i]);
  sp_put_int(packet, p->shared_parameters != NULL);
  for (int i = 0; p->shared_parameters && i < body->parameters.count; i++)
    sp_put_int(packet, p->shared_parameters[i]);
  for (int i = 0; i < body->results.count; i++) {
    sp_put_int(packet, p->results[i].patch ? p->results[i].last_operand : -1);
    if (p->results[i].patch) sp_put_instr(packet, p->results[i].patch);
  }
}

sp_status *sp_portable_handle(sp_portable *portable, int host, sp_tensor **out) {
  if ((*out = portable->handles[host])) return NULL;
  sp_packet request = {0}, reply = {0};
  put_portable(&request, portable);
  SP_TRY(sp_ask(portable->runtime->pod, host, SP_TOPIC_LOAD, &request, NULL, &reply));
  sp_tensor *handle = sp_take_tensor(&reply, false);
  if (handle && atomic_compare_exchange_strong(&portable->handles[host], out, handle))
    *out = sp_tensor_retain(handle);
  sp_status *status = sp_packet_check(&reply);
  sp_packet_free(&reply);
  return status;
}

// ---- On another host ----

static sp_status *take_patches(sp_program_reader *reader, sp_portable *p) {
  int count = p->program->body.results.count;
  for (int i = 0; i < count; i++) {
    sp_result_plan *result = &p->results[i];
    result->last_operand = (int)sp_take_int(reader->packet, -1, count - 1);
    if (result->last_operand >= 0) SP_TRY(sp_take_instr(reader, &result->patch));
  }
  return sp_packet_check(reader->packet);
}

static sp_status *take_portable(sp_packet *packet, sp_portable *p) {
  sp_program_reader reader = {packet};
  sp_status *status = sp_take_program(&reader);
  p->program = reader.program;
  if (status) return status;
  p->site_count = sp_take_count(packet);
  int parameter_count = p->program->body.parameters.count;
  bool *shared = SP_NEW(&p->arena, bool, parameter_count);
  if (!shared || !make_tables(p)) return sp_out_of_memory();
  for (int i = 0; i < p->site_count; i++) p->checks[i] = sp_take_int(packet, 0, 1);
  if (sp_take_int(packet, 0, 1)) p->shared_parameters = shared;
  for (int i = 0; p->shared_parameters && i < parameter_count; i++)
    shared[i] = sp_take_int(packet, 0, 1);
  return take_patches(&reader, p);
}

sp_status *sp_handle_load(const sp_context *context, int asker, sp_packet *request,
                          sp_packet *reply) {
  (void)asker;
  sp_portable *portable = create(context->runtime);
  if (!portable) return sp_out_of_memory();
  sp_tensor *handle;
  SP_TRY(sp_tensor_of_object(SP_VARIANT, &portable->object, &handle));
  sp_put_tensor(reply, handle, SP_PASS_REFERENCE);
  sp_status *status = take_portable(request, portable);
  sp_tensor_release(handle);
  return status;
}

sp_status *sp_portable_of(const sp_tensor *handle, sp_portable **out) {
  sp_object *object = NULL;
  sp_status *status = sp_tensor_object(handle, &portable_class, &object);
  *out = (sp_portable *)object;
  return status;
}

// ---- On any host ----

static sp_status *find_or_compile(sp_portable *p, const int32_t *hosts, const sp_executable **out) {
  size_t count = (size_t)p->program->replica_count;
  for (const layout *l = p->layouts; l; l = l->next) {
    *out = l->executable;
    if (hosts && l->hosts ? !memcmp(hosts, l->hosts, count * sizeof *hosts) : hosts == l->hosts)
      return NULL;
  }
  layout *added = SP_NEW(&p->arena, layout, 1);
  if (!added || (hosts && !(added->hosts = sp_arena_copy(&p->arena, hosts, count, sizeof *hosts))))
    return sp_out_of_memory();
  sp_runtime *runtime = p->runtime;
  sp_host_map spread = {runtime->pod->transport, hosts};
  sp_span span;
  sp_span_begin(&span, runtime->recorder, SP_WORK_COMPILING);
  sp_status *status = runtime->engine->compile(runtime->engine, p->program, p->shared_parameters,
                                               hosts ? &spread : NULL, &added->executable);
  sp_span_end_as(&span, "compile", "", NULL, NULL);
  SP_TRY(status);
  added->next = p->layouts;
  p->layouts = added;
  *out = added->executable;
  return NULL;
}

sp_status *sp_portable_executable(sp_portable *portable, const int32_t *hosts,
                                  const sp_executable **out) {
  pthread_mutex_lock(&portable->mutex);
  sp_status *status = find_or_compile(portable, hosts, out);
  pthread_mutex_unlock(&portable->mutex);
  return status;
}
