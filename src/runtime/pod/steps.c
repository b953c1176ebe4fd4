#include "runtime/pod/steps.h"

#include <string.h>

#include "runtime/executor/plan.h"
#include "runtime/pod/placement/destinations.h"
#include "runtime/runtime.h"

typedef struct {
  int number;
  // The driver's: three lists of terminated names, each ending in an empty one.
  sp_bytes description;
  SP_VECTOR(sp_host_plan *) plans;
} step;

typedef struct sp_steps {
  pthread_mutex_t mutex;
  sp_arena arena;
  SP_VECTOR(step *) by_number;
  sp_map by_description;
} steps;

static void destroy(void *object) {
  steps *all = object;
  sp_arena_free(&all->arena);
  pthread_mutex_destroy(&all->mutex);
}

sp_status *sp_start_steps(sp_runtime *runtime) {
  steps *all = runtime->steps = SP_NEW(&runtime->arena, steps, 1);
  if (!all) return sp_out_of_memory();
  pthread_mutex_init(&all->mutex, NULL);
  return sp_arena_defer(&runtime->arena, destroy, all) ? NULL : sp_out_of_memory();
}

// ---- Numbering a step's plans, in the same order on every host ----

typedef struct {
  step *step;
  sp_arena *arena; // For the step's list, or NULL if it has one already.
  int count;
  sp_arena scratch;
  sp_map seen;
} census;

// Import bounds the recursion.
static sp_status *number_plans(census *c, sp_host_plan *plan, bool ends_with_step) {
  const void *key = (const void *)&plan->routes;
  if (sp_map_get(&c->seen, key, sizeof(void *))) return NULL;
  if (!sp_map_put(&c->seen, &c->scratch, key, sizeof(void *), plan)) return sp_out_of_memory();
  if (!plan->routes->address.step)
    plan->routes->address = (sp_plan_address){c->step->number, c->count};
  c->count++;
  if (c->arena && !SP_PUSH(c->arena, &c->step->plans, ends_with_step ? NULL : plan))
    return sp_out_of_memory();
  for (int id = 0; id < plan->node_count; id++) {
    const sp_node *node = plan->nodes[id].node;
    for (int i = 0; i < node->attrs.count; i++) {
      const sp_attr *attr = &node->attrs.items[i];
      for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++)
        if (attr->funcs[j])
          SP_TRY(number_plans(c, attr->funcs[j]->host_plan,
                              ends_with_step && attr->funcs[j]->is_outlined));
    }
  }
  return NULL;
}

static sp_status *take_census(steps *all, step *s, sp_host_plan *root, bool ends_with_step) {
  census c = {s, s->plans.count ? NULL : &all->arena};
  sp_status *status = number_plans(&c, root, ends_with_step);
  if (status && c.arena) s->plans.count = 0;
  sp_arena_free(&c.scratch);
  return status;
}

// ---- The driver ----

static void describe_names(sp_text *text, const char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++) sp_text_append(text, names[i], strlen(names[i]) + 1);
  sp_text_append(text, "", 1);
}

// NULL without memory.
static step *find_or_add(steps *all, sp_bytes description) {
  step *s = sp_map_get(&all->by_description, description.data, description.size);
  if (s) return s;
  s = SP_NEW(&all->arena, step, 1);
  description.data = sp_arena_string(&all->arena, description.data, description.size);
  if (!s || !description.data || !SP_PUSH(&all->arena, &all->by_number, s)) return NULL;
  *s = (step){all->by_number.count, description};
  return sp_map_put(&all->by_description, &all->arena, description.data, description.size, s)
             ? s
             : NULL;
}

sp_status *sp_register_step(sp_runtime *runtime, const sp_step_spec *spec, sp_host_plan *plan) {
  if (sp_pod_host(runtime->pod) != SP_DRIVER) return NULL;
  sp_text text = {0};
  describe_names(&text, spec->feeds, spec->feed_count);
  describe_names(&text, spec->fetches, spec->fetch_count);
  describe_names(&text, spec->targets, spec->target_count);
  sp_status *status = sp_text_check(&text);
  if (!status) {
    pthread_mutex_lock(&runtime->steps->mutex);
    step *s = find_or_add(runtime->steps, (sp_bytes){text.data, text.size});
    status = s ? take_census(runtime->steps, s, plan, true) : sp_out_of_memory();
    pthread_mutex_unlock(&runtime->steps->mutex);
  }
  sp_text_free(&text);
  return status;
}

sp_status *sp_handle_step(const sp_context *context, int asker, sp_packet *request,
                          sp_packet *reply) {
  (void)asker;
  steps *all = context->runtime->steps;
  pthread_mutex_lock(&all->mutex);
  int64_t number = sp_take_int(request, 1, all->by_number.count);
  sp_status *status = sp_packet_check(request);
  if (!status) sp_put_blob(reply, all->by_number.items[number - 1]->description);
  pthread_mutex_unlock(&all->mutex);
  return status;
}

// ---- The other hosts ----

// The text is terminated, so a list that is cut short ends there.
static bool read_names(const char **at, const char *end, sp_arena *arena, const char *const **names,
                       size_t *count) {
  SP_VECTOR(const char *) list = {0};
  for (; *at < end && **at; *at += strlen(*at) + 1)
    if (!SP_PUSH(arena, &list, *at)) return false;
  if (*at < end) ++*at;
  *names = list.items;
  *count = (size_t)list.count;
  return true;
}

static sp_status *prepare(sp_runtime *runtime, step *s, sp_bytes description) {
  sp_arena *arena = &runtime->steps->arena;
  const char *at = sp_arena_string(arena, description.data, description.size);
  if (!at) return sp_out_of_memory();
  const char *end = at + description.size;
  sp_step_spec spec = {sizeof spec};
  if (!read_names(&at, end, arena, &spec.feeds, &spec.feed_count) ||
      !read_names(&at, end, arena, &spec.fetches, &spec.fetch_count) ||
      !read_names(&at, end, arena, &spec.targets, &spec.target_count))
    return sp_out_of_memory();
  const sp_graph *graph;
  SP_TRY(sp_prepare_step(runtime, &spec, arena, &graph));
  return take_census(runtime->steps, s, graph->host_plan, false);
}

// Other requests wait for the lock meanwhile, so this one is not cancelled.
static sp_status *learn(sp_runtime *runtime, int number) {
  steps *all = runtime->steps;
  while (all->by_number.count < number) {
    step *s = SP_NEW(&all->arena, step, 1);
    if (!s || !SP_PUSH(&all->arena, &all->by_number, s)) return sp_out_of_memory();
    s->number = all->by_number.count;
  }
  step *s = all->by_number.items[number - 1];
  if (s->plans.count) return NULL;
  sp_packet request = {0}, reply = {0};
  sp_put_int(&request, number);
  sp_status *status = sp_ask(runtime->pod, SP_DRIVER, SP_TOPIC_STEP, &request, NULL, &reply);
  if (!status) status = prepare(runtime, s, sp_take_blob(&reply));
  sp_packet_free(&reply);
  return status;
}

// ---- Packets ----

void sp_put_plan(sp_packet *packet, const sp_host_plan *plan) {
  sp_put_int(packet, plan->routes->address.step);
  sp_put_int(packet, plan->routes->address.index);
}

sp_status *sp_take_plan(const sp_context *context, sp_packet *packet, sp_host_plan **out) {
  sp_runtime *runtime = context->runtime;
  steps *all = runtime->steps;
  int number = (int)sp_take_int(packet, 1, INT32_MAX),
      index = (int)sp_take_int(packet, 0, INT32_MAX);
  SP_TRY(sp_packet_check(packet));
  pthread_mutex_lock(&all->mutex);
  sp_status *status = sp_pod_host(runtime->pod) == SP_DRIVER ? NULL : learn(runtime, number);
  const step *s = number <= all->by_number.count ? all->by_number.items[number - 1] : NULL;
  *out = s && index < s->plans.count ? s->plans.items[index] : NULL;
  pthread_mutex_unlock(&all->mutex);
  return status || *out ? status : sp_error(SP_INTERNAL, "a request names a graph that is unknown");
}
