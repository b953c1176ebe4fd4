#include "fuzz/graphs/plan.h"

#include <string.h>

#include "base/map.h"
#include "fuzz/fuzz.h"
#include "graph/signature.h"
#include "tensor/tensor.h"

unsigned choices_of(const sp_model *model) {
  return model->graph->versions ? (unsigned)model->graph->versions->min_consumer : 0;
}

plan plan_for(const sp_model *model) {
  const Sp__GraphDef *graph = model->graph;
  sp_arena arena = {0};
  sp_map used = {0};
  for (size_t i = 0; i < graph->n_node; i++)
    for (size_t j = 0; j < graph->node[i]->n_input; j++) {
      const char *input = graph->node[i]->input[j] + (*graph->node[i]->input[j] == '^');
      REQUIRE(sp_map_put(&used, &arena, input, strcspn(input, ":"), &used));
    }

  plan found = {0};
  for (size_t i = 0; i < graph->n_node; i++) {
    const Sp__NodeDef *node = graph->node[i];
    const sp_op_signature *signature = sp_find_op_signature(node->op);
    if (!strcmp(node->op, "Placeholder")) {
      if (found.feed_count < MOST_NAMES) found.feeds[found.feed_count++] = node->name;
    } else if (found.end_count < MOST_NAMES && !sp_map_get_name(&used, node->name) &&
               strcmp(node->op, "Const") != 0 && strcmp(node->op, "TPUReplicateMetadata") != 0) {
      found.has_output[found.end_count] = !signature || *signature->outputs;
      found.ends[found.end_count++] = node->name;
    }
  }
  sp_arena_free(&arena);
  return found;
}

sp_model *load_input(const uint8_t *data, size_t size, sp_arena *arena, const char **path) {
  sp_set_memory_limit(32 << 20);
  *path = write_fuzz_file("graph.pb", (sp_bytes){(const char *)data, size}, arena);
  sp_model *model;
  return accepted(sp_model_load(*path, NULL, &model)) ? model : NULL;
}

sp_cancel *start_deadline(void) {
  sp_cancel *cancel;
  REQUIRE_OK(sp_cancel_create(&cancel));
  REQUIRE_OK(sp_cancel_set_timeout(cancel, 0.25));
  return cancel;
}

sp_tensor *make_up(sp_tensor_spec spec) {
  if (spec.rank > SP_MAX_RANK) return NULL;
  sp_type type = SP_SCALAR(spec.dtype);
  for (; type.rank < spec.rank; type.rank++)
    type.dims[type.rank] = spec.dims[type.rank] < 0 ? 2 : spec.dims[type.rank];
  sp_tensor *feed;
  if (!accepted(sp_tensor_create(&type, &feed))) return NULL;
  for (int64_t i = 0; sp_dtype_in(type.dtype, SP_PLAIN) && i < sp_type_elements(&type); i++)
    sp_store_int(type.dtype, 1, (char *)feed->data + (size_t)i * sp_dtype_size(type.dtype));
  return feed;
}
