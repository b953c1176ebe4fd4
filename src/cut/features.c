// An infeed's components have only numbers. Their names survive where the input pipeline parses
// tf.Examples, so this follows a component back to there.
#include <string.h>

#include "cut/cutter.h"
#include "proto/decode.h"

enum { LONGEST_PIPELINE = 64 };

#define MAP_OPS                                                                                    \
  "MapDataset ParallelMapDataset ParallelMapDatasetV2 MapAndBatchDataset MapAndBatchDatasetV2 "    \
  "ExperimentalMapAndBatchDataset"
#define NESTING_OPS                                                                                \
  "FlatMapDataset InterleaveDataset ParallelInterleaveDataset ParallelInterleaveDatasetV2 "        \
  "ParallelInterleaveDatasetV3 ParallelInterleaveDatasetV4 LegacyParallelInterleaveDatasetV2 "     \
  "ExperimentalParallelInterleaveDataset"
// These keep each component in its place.
#define PASSING_OPS                                                                                \
  "BatchDataset BatchDatasetV2 PaddedBatchDataset PaddedBatchDatasetV2 ParallelBatchDataset "      \
  "RebatchDataset RebatchDatasetV2 UnbatchDataset RepeatDataset ShuffleDataset ShuffleDatasetV2 "  \
  "ShuffleDatasetV3 ShuffleAndRepeatDataset ShuffleAndRepeatDatasetV2 PrefetchDataset "            \
  "CacheDataset CacheDatasetV2 FilterDataset TakeDataset SkipDataset ShardDataset "                \
  "AutoShardDataset OptimizeDataset OptimizeDatasetV2 ModelDataset OptionsDataset "                \
  "FinalizeDataset MaxIntraOpParallelismDataset PrivateThreadPoolDataset IgnoreErrorsDataset"

// Looks back through changes of type and shape, and the sharing out of a host's batch.
static sp_outlet same_data(sp_outlet x) {
  for (int i = 0; i < LONGEST_PIPELINE; i++) {
    x = sp_origin(x);
    if (!sp_vertex_among(x.vertex, "Cast Reshape EnsureShape Squeeze ExpandDims Split")) break;
    x = sp_input_of(x.vertex, sp_vertex_is(x.vertex, "Split"));
  }
  return x;
}

static sp_outlet result_of(const sp_body *function, int index) {
  return function && index >= 0 && index < function->results.count
             ? function->results.items[index].value
             : (sp_outlet){0};
}

static bool listed_key(const sp_vertex *v, int64_t index, sp_bytes *out) {
  const Sp__AttrValue__ListValue *keys = sp_vertex_list(v, "dense_keys");
  if (index < 0 || (size_t)index >= keys->n_s) return false;
  *out = sp_proto_bytes(keys->s[index]);
  return true;
}

// A parser's dense results follow three for each sparse feature.
static bool parsed_key(sp_outlet x, sp_bytes *out) {
  const sp_vertex *v = x.vertex;
  int sparse = (int)sp_vertex_list(v, "sparse_types")->n_type, index = x.index - 3 * sparse;
  if (index < 0) return false;
  if (sp_vertex_is(v, "ParseSingleExample")) return listed_key(v, index, out);
  if (sp_vertex_is(v, "ParseExample"))
    return sp_outlet_string(sp_input_of(v, 2 + sparse + index), 0, out);
  return sp_vertex_is(v, "ParseExampleV2") && sp_outlet_string(sp_input_of(v, 3), index, out);
}

static bool component_key(sp_outlet dataset, int component, sp_bytes *out) {
  for (int i = 0; i < LONGEST_PIPELINE && dataset.vertex; i++) {
    const sp_vertex *v = sp_origin(dataset).vertex;
    dataset = sp_input_of(v, 0);
    if (sp_vertex_among(v, NESTING_OPS)) {
      dataset = result_of(sp_vertex_function(v, "f"), 0);
    } else if (sp_vertex_among(v, MAP_OPS)) {
      sp_outlet x = result_of(sp_vertex_function(v, "f"), component);
      if (!x.vertex) return false;
      x = same_data(x);
      if (!sp_vertex_is(x.vertex, SP_ARGUMENT_OP)) return parsed_key(x, out);
      const sp_vertices *arguments = &x.vertex->body->arguments;
      int own = arguments->count - (int)sp_vertex_list(v, "Targuments")->n_type;
      for (component = 0; component < own && arguments->items[component] != x.vertex;) component++;
      if (component >= own) return false;
    } else if (!sp_vertex_among(v, PASSING_OPS)) {
      // With only dense features, the components are in the order of the keys, which are sorted.
      return strstr(v->op, "ParseExampleDataset") &&
             sp_vertex_list(v, "output_types")->n_type == sp_vertex_list(v, "dense_keys")->n_s &&
             listed_key(v, component, out);
    }
  }
  return false;
}

static sp_outlet dataset_behind(const sp_vertex *iterator) {
  if (sp_vertex_is(iterator, "OneShotIterator"))
    return result_of(sp_vertex_function(iterator, "dataset_factory"), 0);
  const sp_vertices *all = &iterator->body->vertices;
  for (int i = 0; i < all->count; i++)
    if (sp_vertex_among(all->items[i], "MakeIterator MultiDeviceIteratorInit") &&
        sp_origin(sp_input_of(all->items[i], 1)).vertex == iterator)
      return sp_input_of(all->items[i], 0);
  return (sp_outlet){0};
}

static sp_outlet enqueued_as(sp_outlet component) {
  const sp_vertices *all = &component.vertex->body->vertices;
  for (int i = 0; i < all->count; i++)
    if (sp_vertex_among(all->items[i], "InfeedEnqueue InfeedEnqueueTuple") &&
        all->items[i]->inputs.count == sp_vertex_output_count(component.vertex))
      return same_data(sp_input_of(all->items[i], component.index));
  return component;
}

// It has to survive being typed in a list of KEY=TENSOR.
static bool is_usable(sp_bytes key) {
  for (size_t i = 0; i < key.size; i++)
    if (key.data[i] <= ' ' || key.data[i] > '~' || strchr(",=", key.data[i])) return false;
  return key.size;
}

const char *sp_feature_name(sp_outlet data) {
  if (sp_vertex_among(data.vertex, "InfeedDequeue InfeedDequeueTuple")) data = enqueued_as(data);
  if (!sp_vertex_among(data.vertex,
                       "IteratorGetNext IteratorGetNextSync MultiDeviceIteratorGetNextFromShard"))
    return NULL;
  sp_bytes key;
  sp_outlet dataset = dataset_behind(sp_origin(sp_input_of(data.vertex, 0)).vertex);
  if (!component_key(dataset, data.index, &key) || !is_usable(key)) return NULL;
  return sp_editor_format(data.vertex->body->editor, "%.*s", (int)key.size, key.data);
}

sp_outlet sp_find_feature(const sp_body *graph, const char *name) {
  for (int i = 0; i < graph->vertices.count; i++) {
    sp_vertex *v = graph->vertices.items[i];
    if (!sp_vertex_among(v, "InfeedDequeue InfeedDequeueTuple")) continue;
    for (sp_outlet x = {v}; x.index < sp_vertex_output_count(v); x.index++) {
      const char *feature = sp_feature_name(x);
      if (feature && !strcmp(feature, name)) return x;
    }
  }
  return (sp_outlet){0};
}
