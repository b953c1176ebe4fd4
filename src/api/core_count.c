#include "api/core_count.h"

#include <string.h>

#include "base/numbers.h"
#include "graph/node_defs.h"
#include "graph/signature.h"
#include "import/importer.h"
#include "rewrite/placement.h"

enum { USUAL_CORES = 8 };

typedef struct {
  int64_t needed;
  bool has_call;
} demand;

static sp_status *read_demand(const Sp__NodeDef *def, sp_arena *scratch, int64_t *out) {
  sp_node metadata = {.signature = sp_find_op_signature(def->op)};
  sp_placement placement;
  SP_TRY(sp_import_attrs(&(sp_importer){.arena = scratch}, def, &metadata));
  SP_TRY(sp_read_placement(&metadata, scratch, &placement));
  *out = sp_max_i64((int64_t)placement.replica_count * placement.cores_per_replica,
                    placement.system_cores);
  return NULL;
}

// Metadata that is malformed counts for nothing here; a step that reaches it says what is wrong.
static sp_status *add_demand(const Sp__NodeDef *def, void *context) {
  demand *total = context;
  total->has_call |= !strcmp(def->op, "TPUPartitionedCall");
  if (strcmp(def->op, "TPUReplicateMetadata") != 0) return NULL;
  sp_arena scratch = {0};
  int64_t cores = 0;
  sp_status *status = read_demand(def, &scratch, &cores);
  sp_arena_free(&scratch);
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  sp_status_free(status);
  total->needed = sp_max_i64(total->needed, cores);
  return NULL;
}

sp_status *sp_default_core_count(const Sp__GraphDef *graph, int *out) {
  demand total = {0};
  SP_TRY(sp_visit_node_defs(graph, add_demand, &total));
  *out =
      (int)(total.needed && !total.has_call ? total.needed : sp_max_i64(total.needed, USUAL_CORES));
  return NULL;
}
