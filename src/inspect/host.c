// What the host does: input pipelines, its ends of infeed and outfeed, and calls to the TPU.
#include <inttypes.h>
#include <string.h>

#include "inspect/describer.h"

enum { MOST_STAGES = 100, MOST_LOOPS = 64 };

static void reverse(sp_words *words) {
  for (int i = 0, k = words->count - 1; i < k; i++, k--) {
    const char *word = words->items[i];
    words->items[i] = words->items[k];
    words->items[k] = word;
  }
}

// From the source on, following each dataset's first input, and the functions that build one.
static sp_words list_stages(sp_notebook *book, sp_outlet dataset) {
  sp_words stages = {0};
  for (int i = 0; i < MOST_STAGES; i++) {
    const sp_vertex *vertex = dataset.vertex;
    const sp_body *maker = sp_vertex_is(vertex, "OneShotIterator")
                               ? sp_vertex_function(vertex, "dataset_factory")
                               : sp_vertex_callee(vertex);
    if (maker && dataset.index < maker->results.count) {
      dataset = maker->results.items[dataset.index].value;
      continue;
    }
    if (strstr(vertex->op, "Dataset")) SP_NOTE_PUSH(book, &stages, vertex->op);
    if (!vertex->inputs.count) break;
    dataset = vertex->inputs.items[0];
    if (sp_outlet_type(dataset) != SP__DATA_TYPE__DT_VARIANT) break;
  }
  reverse(&stages);
  return stages;
}

// `known` goes by the ids of the handles' nodes. NULL for one that only refers to another iterator.
static sp_iterator_info *iterator_of(sp_describer *s, sp_iterator_info **known,
                                     const sp_vertex *handle, const sp_vertex *user) {
  if (known[handle->id] || strstr(handle->op, "FromStringHandle")) return known[handle->id];
  sp_iterator_info *iterator = known[handle->id] = SP_NOTE_NEW(s->book, sp_iterator_info, 1);
  if (!iterator) return NULL;
  bool is_made_here = sp_vertex_among(handle, SP_ITERATOR_OPS " OneShotIterator");
  const sp_vertex *teller = is_made_here ? handle : user;
  *iterator = (sp_iterator_info){handle->name, teller->op, handle->body->name,
                                 (int)sp_vertex_list(handle, "devices")->n_s};
  iterator->elements = sp_listed_values(s->book, teller, "output_types", "output_shapes");
  SP_NOTE_PUSH(s->book, &s->part->iterators, iterator);
  return iterator;
}

// A handle comes into a TF1 loop by an Enter.
static const sp_vertex *maker_of(sp_outlet handle) {
  const sp_vertex *source = sp_outlet_source(handle).vertex;
  for (int i = 0; i < MOST_LOOPS && sp_vertex_is(source, "Enter") && source->inputs.count; i++)
    source = sp_outlet_source(source->inputs.items[0]).vertex;
  return source;
}

static void note_iterator(sp_describer *s, sp_iterator_info **known, sp_vertex *vertex) {
  sp_outlet self = {vertex, 0}, *inputs = vertex->inputs.items;
  sp_iterator_info *iterator;
  if (sp_vertex_among(vertex, SP_ITERATOR_OPS)) {
    iterator_of(s, known, vertex, vertex);
  } else if (sp_vertex_is(vertex, "OneShotIterator")) {
    if ((iterator = iterator_of(s, known, vertex, vertex)))
      iterator->stages = list_stages(s->book, self);
  } else if (sp_vertex_among(vertex, "MakeIterator MultiDeviceIteratorInit") &&
             vertex->inputs.count > 1) {
    iterator = iterator_of(s, known, maker_of(inputs[1]), vertex);
    if (iterator && !iterator->stages.count) iterator->stages = list_stages(s->book, inputs[0]);
  } else if (sp_vertex_among(vertex, "IteratorGetNext* MultiDeviceIteratorGetNextFromShard") &&
             vertex->inputs.count && !vertex->body->name) {
    iterator_of(s, known, maker_of(inputs[0]), vertex);
  }
}

static void note_service(sp_describer *s, const sp_vertex *vertex) {
  if (!sp_vertex_among(vertex, "BatchFunction TPUOrdinalSelector TPURoundRobin TPUPartitionedCall "
                               "ConfigureDistributedTPU ConfigureAndInitializeGlobalTPU"))
    return;
  const sp_body *callee = sp_vertex_function(vertex, "f");
  const char *note = callee ? sp_note_format(s->book, "calls %s", callee->name) : NULL;
  if (sp_vertex_is(vertex, "BatchFunction"))
    note = sp_note_format(s->book, "batches of up to %" PRId64 " within %" PRId64 " us",
                          sp_vertex_int(vertex, "max_batch_size"),
                          sp_vertex_int(vertex, "batch_timeout_micros"));
  sp_tally *tally = sp_count_node(s->book, &s->part->services, vertex, note);
  if (tally) tally->note = note;
}

void sp_describe_host(sp_describer *s) {
  for (int i = 0; i < s->bodies.count; i++) {
    const sp_body *body = s->bodies.items[i];
    if (i && sp_map_get_name(&s->interiors, body->name)) continue;
    sp_iterator_info **known = SP_NOTE_NEW(s->book, sp_iterator_info *, body->vertices.count);
    for (int id = 0; known && id < body->vertices.count; id++) {
      sp_vertex *vertex = body->vertices.items[id];
      if (sp_cluster_mark(vertex).size) continue;
      note_iterator(s, known, vertex);
      note_service(s, vertex);
      sp_count_transfer(s, &s->part->transfers, vertex);
    }
  }
}
