// Caching a dataset in memory. The first pass to reach the end fills the cache; later ones read it.
#include <stdlib.h>

#include "data/dataset.h"
#include "data/tables.h"

typedef struct {
  sp_object object;
  _Atomic(sp_elements *) contents; // Set once, and constant from then on.
} memory_cache;

typedef struct {
  sp_dataset base;
  memory_cache *cache;
} cache_dataset;

typedef struct {
  sp_cursor base;
  const sp_elements *cached; // NULL if this pass reads the input.
  int64_t position;
  sp_elements seen;
} cache_cursor;

static void destroy_cache(sp_object *object) {
  sp_elements *contents = atomic_load(&((memory_cache *)object)->contents);
  if (contents) sp_elements_free(contents);
  free(contents);
  free(object);
}

static const sp_object_class cache_class = {"memory cache", destroy_cache};

static sp_status *create_cache(sp_object **out) {
  memory_cache *cache = calloc(1, sizeof *cache);
  if (!cache) return sp_out_of_memory();
  sp_object_init(&cache->object, &cache_class);
  *out = &cache->object;
  return NULL;
}

// Takes the elements, unless another pass finished first.
static sp_status *fill_cache(memory_cache *cache, sp_elements *seen) {
  sp_elements *contents = malloc(sizeof *contents), *none = NULL;
  if (!contents) return sp_out_of_memory();
  *contents = *seen;
  if (atomic_compare_exchange_strong(&cache->contents, &none, contents))
    *seen = (sp_elements){.width = seen->width};
  else free(contents);
  return NULL;
}

static sp_status *open_cache(sp_cursor *cursor) {
  const cache_dataset *dataset = (cache_dataset *)cursor->dataset;
  cache_cursor *at = (cache_cursor *)cursor;
  at->seen.width = sp_cursor_width(cursor);
  at->cached = atomic_load(&dataset->cache->contents);
  if (!at->cached) return sp_cursor_open_input(cursor, dataset->base.input);
  if (!at->cached->count) return NULL;
  // Another dataset may have filled it.
  return sp_annotate(
      sp_check_element(&dataset->base.structure, at->cached->components, at->cached->width),
      "reading a shared cache");
}

static sp_status *next_cached(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  const cache_dataset *dataset = (cache_dataset *)cursor->dataset;
  cache_cursor *at = (cache_cursor *)cursor;
  int width = sp_cursor_width(cursor);
  if (at->cached) {
    if (at->position < at->cached->count)
      sp_element_share(element, sp_element_at(at->cached, at->position++), width);
    return NULL;
  }
  SP_TRY(sp_cursor_append(cursor->input, context, &at->seen));
  if (cursor->input->ended) return fill_cache(dataset->cache, &at->seen);
  sp_element_share(element, sp_element_at(&at->seen, at->seen.count - 1), width);
  // A reader that takes exactly all the elements never asks for the end.
  return at->seen.count == dataset->base.cardinality ? fill_cache(dataset->cache, &at->seen) : NULL;
}

static void close_cache(sp_cursor *cursor) { sp_elements_free(&((cache_cursor *)cursor)->seen); }

static const sp_dataset_kind cache_kind = {sizeof(cache_dataset), sizeof(cache_cursor), open_cache,
                                           next_cached, close_cache};

static sp_status *cache_op(sp_host_call *call) {
  sp_bytes filename;
  SP_TRY(sp_string_argument(call, 1, &filename));
  if (filename.size)
    return sp_error(SP_UNIMPLEMENTED, "softpod caches only in memory; give cache() no filename");
  cache_dataset *dataset;
  SP_TRY(sp_dataset_derive(call, &cache_kind, &dataset));
  dataset->base.cardinality = dataset->base.input->cardinality;
  dataset->base.has_effects |= dataset->base.takes_seeds; // Reaching the end fixes the order.

  sp_object *cache;
  SP_TRY(sp_helper_resource(call, "cache", &cache_class, &cache));
  if (!cache) SP_TRY(create_cache(&cache));
  dataset->cache = (memory_cache *)cache;
  sp_status *status = sp_dataset_hold(&dataset->base, cache);
  sp_object_release(cache);
  return status;
}

static sp_status *memory_cache_op(sp_host_call *call) {
  sp_object *cache = NULL;
  SP_TRY(create_cache(&cache));
  SP_TRY(sp_tensor_of_object(SP_RESOURCE, cache, &call->outputs[0]));
  return sp_tensor_create(&SP_SCALAR(SP_VARIANT), &call->outputs[1]);
}

const sp_op sp_cache_ops[] = {
    {"CacheDataset", .run = cache_op},
    {"CacheDatasetV2", .run = cache_op},
    {"AnonymousMemoryCache", .run = memory_cache_op},
    {0},
};
