#include "runtime/launch/versions.h"

#include <stdlib.h>

#include "eval/eval.h"

// A patch must be this many times smaller than its tensor to be worth copying and applying again.
enum { LEAST_SAVING = 8, OPERANDS = 3 };

// It refers to no program, since it may outlive them all.
typedef struct {
  sp_object object;
  sp_opcode op;
  sp_attributes attrs;
  sp_tensor *operands[OPERANDS]; // The previous version comes first.
} version;

static void destroy(sp_object *object) {
  sp_tensor_release_all(((version *)object)->operands, OPERANDS);
  free(object);
}

static const sp_object_class version_class = {"previous version", destroy};

// The patch's own operands may be lent for one step only, or be views of the previous version.
static sp_status *copy_operands(sp_tensor *const *operands, version *v) {
  v->operands[0] = sp_tensor_retain(operands[0]);
  for (int i = 1; i < OPERANDS; i++)
    SP_TRY(sp_tensor_create_from(&operands[i]->type, operands[i]->data, &v->operands[i]));
  return NULL;
}

void sp_remember_version(sp_tensor *tensor, const sp_instr *update, sp_tensor *const operands[3]) {
  size_t patch_bytes = sp_type_bytes(&operands[1]->type) + sp_type_bytes(&operands[2]->type);
  if (!sp_tensor_owns_data(operands[0]) ||
      patch_bytes > sp_type_bytes(&tensor->type) / LEAST_SAVING)
    return;
  version *v = malloc(sizeof *v);
  if (!v) return;
  *v = (version){.op = update->op, .attrs = update->attrs};
  sp_object_init(&v->object, &version_class);
  sp_status *status = copy_operands(operands, v);
  if (status) destroy(&v->object);
  else atomic_store(&tensor->previous, &v->object);
  sp_status_free(status);
}

static bool catch_up(const version *v, sp_pool *pool) {
  sp_instr stand_ins[OPERANDS], *operands[OPERANDS];
  const void *data[OPERANDS];
  for (int i = 0; i < OPERANDS; i++) {
    stand_ins[i] = (sp_instr){.type = v->operands[i]->type};
    operands[i] = &stand_ins[i];
    data[i] = v->operands[i]->data;
  }
  sp_instr update = {.op = v->op,
                     .type = v->operands[0]->type,
                     .operand_count = OPERANDS,
                     .operands = operands,
                     .attrs = v->attrs};
  sp_status *status = sp_eval_into(&update, data, v->operands[0]->data, pool);
  bool succeeded = !status;
  sp_status_free(status);
  return succeeded;
}

// The tensor forgets its previous version either way, so versions never form a chain.
sp_tensor *sp_recycle_version(sp_tensor *tensor, sp_pool *pool) {
  version *v = (version *)atomic_exchange(&tensor->previous, NULL);
  if (!v) return NULL;
  sp_tensor *recycled = NULL;
  if (sp_tensor_claim(v->operands[0], 1) && catch_up(v, pool))
    recycled = sp_tensor_retain(v->operands[0]);
  sp_object_release(&v->object);
  return recycled;
}
