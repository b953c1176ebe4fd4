// With no TPU to manage, the system's ops answer as one healthy host with one core would.
#include "base/numbers.h"
#include "convert/passes.h"
#include "edit/build.h"

typedef struct {
  const char *op;
  sp_dtype dtype; // SP_NO_DTYPE if it has no result.
  int rank;       // A vector has one element.
  double value;
} answer;

static const answer answers[] = {
    {"ConfigureAndInitializeGlobalTPU", SP_I32, 1},
    {"ConfigureDistributedTPU", SP_STRING},
    {"DTensorSetGlobalTPUArray"},
    {"GetTpuTaskId", SP_I32},
    {"ShutdownDistributedTPU"},
    {"ShutdownTPUSystem", SP_BOOL, 1, 1},
    {"TPUCompilationResult", SP_STRING},
    {"TPUCompileSucceededAssert"},
    {"TPUOrdinalSelector", SP_I32},
    {"TPURoundRobin", SP_I32},
    {"UpdateTaskIdAndGlobalCoreArray"},
    {"WorkerHeartbeat", SP_STRING},
    {"_ConfigureDistributedTPU", SP_STRING},
    {"_DisconnectHostFromDistributedTPUSystem", SP_I32, 0, 1},
    {"_InitializeHostForDistributedTPU", SP_I32, 1},
    {"_SetGlobalTPUArray"},
    {"_ShutdownDistributedTPU"},
    {"_WaitForDistributedTPU", SP_STRING},
};

static sp_status *give_answer(sp_vertex *vertex, const answer *given) {
  for (int i = 0; i < vertex->inputs.count; i++)
    sp_vertex_add_control(vertex, vertex->inputs.items[i].vertex);
  sp_vertex_reset(vertex, "NoOp");
  if (!given->dtype) return NULL;
  sp_tensor *value;
  SP_TRY(
      sp_tensor_create(given->rank ? &SP_TYPE(given->dtype, 1) : &SP_SCALAR(given->dtype), &value));
  if (given->dtype != SP_STRING) sp_store_real(given->dtype, given->value, value->data);
  sp_vertex_make_constant(vertex, value);
  sp_tensor_release(value);
  return NULL;
}

sp_status *sp_convert_system_ops(sp_conversion *conversion) {
  sp_body *body;
  for (int b = 0; (body = sp_editor_body(conversion->editor, b)); b++)
    for (int i = 0; i < body->vertices.count; i++)
      for (int k = 0; k < SP_LENGTH(answers); k++)
        if (sp_vertex_is(body->vertices.items[i], answers[k].op))
          SP_TRY(give_answer(body->vertices.items[i], &answers[k]));
  return sp_editor_check(conversion->editor);
}
