#include "api/named_variables.h"

#include <string.h>

#include "graph/node_defs.h"
#include "graph/op_families.h"
#include "graph/signature.h"
#include "import/importer.h"
#include "runtime/paths.h"
#include "runtime/pod/checkpoints/checkpoints.h"
#include "runtime/variable.h"

typedef struct {
  const char *key;
  sp_variable *variable; // The session keeps it.
  const sp_shape *shape; // NULL if the graph does not say.
  sp_tensor *restored;
} named_variable;

typedef struct {
  sp_runtime *runtime;
  sp_arena *arena;
  SP_VECTOR(named_variable) found;
  sp_map keys;
} census;

// ---- Finding them ----

// The variable that running the node would give, or NULL if each run makes a new one.
static sp_status *variable_of_node(sp_runtime *runtime, const sp_node *node, sp_variable **out) {
  _Atomic(sp_tensor *) kept = NULL;
  sp_tensor *handle = NULL;
  sp_host_call call = {&(sp_context){runtime}, node, .outputs = &handle, .memo = &kept};
  sp_status *status = sp_named_resource(&call, &sp_variable_class, sp_make_variable);
  *out = NULL;
  if (!status && atomic_load(&kept)) status = sp_variable_of(handle, out);
  sp_tensor_release(handle);
  return status;
}

static sp_status *add_variable(const Sp__NodeDef *def, void *context) {
  census *c = context;
  if (!sp_makes_variable(def->op)) return NULL;
  sp_node node = {def->name, def->op, def->device, .signature = sp_find_op_signature(def->op)};
  sp_status *status = sp_import_attrs(&(sp_importer){.arena = c->arena}, def, &node);
  if (sp_status_code(status) == SP_RESOURCE_EXHAUSTED) return status;
  // A malformed node has never run, and a step that reaches it says what is wrong.
  bool is_malformed = status;
  sp_status_free(status);
  if (is_malformed) return NULL;

  named_variable next = {0};
  SP_TRY(variable_of_node(c->runtime, &node, &next.variable));
  if (!next.variable) return NULL;
  const char *container = sp_attr_string(&node, "container");
  next.key = *container && strcmp(container, "localhost") != 0
                 ? sp_arena_format(c->arena, "%s/%s", container, next.variable->name)
                 : next.variable->name;
  if (!next.key) return sp_out_of_memory();
  if (sp_map_get_name(&c->keys, next.key) == next.variable) return NULL;
  // The oldest op cannot tell an unknown shape from a scalar's.
  if (strcmp(def->op, "Variable") != 0) next.shape = sp_attr_shape(&node, "shape");
  bool ok = sp_map_put_name(&c->keys, c->arena, next.key, next.variable) &&
            SP_PUSH(c->arena, &c->found, next);
  return ok ? NULL : sp_out_of_memory();
}

static sp_status *take_census(const sp_session *session, sp_arena *arena, census *out) {
  *out = (census){session->runtime, arena};
  return sp_visit_node_defs(session->model->graph, add_variable, out);
}

// ---- Saving and restoring ----

sp_status *sp_save_named_variables(sp_session *session, const char *prefix, sp_cancel *cancel,
                                   sp_arena *scratch) {
  census c;
  SP_TRY(take_census(session, scratch, &c));
  SP_VECTOR(sp_saved_tensor) saved = {0};
  for (int i = 0; i < c.found.count; i++) {
    sp_tensor *value = sp_variable_read(c.found.items[i].variable);
    if (!value) continue;
    sp_saved_tensor next = {sp_bytes_of(c.found.items[i].key), .tensor = value};
    if (!sp_arena_hold_tensor(scratch, value) || !SP_PUSH(scratch, &saved, next))
      return sp_out_of_memory();
  }
  if (!saved.count)
    return sp_error(SP_FAILED_PRECONDITION, "%s has no initialised variable to save",
                    session->model->path);
  SP_TRY(sp_check_mappings(session->runtime));
  SP_TRY(sp_save_tensors(&(sp_context){session->runtime, cancel}, sp_bytes_of(prefix), saved.items,
                         saved.count));
  return sp_check_mappings(session->runtime);
}

typedef SP_VECTOR(sp_wanted_tensor) wish_list;

// Adds nothing if the checkpoint lacks the variable.
static sp_status *wish_for(const sp_bundle *bundle, named_variable *v, sp_arena *scratch,
                           wish_list *wanted) {
  sp_type type;
  sp_status *status = sp_bundle_type(bundle, sp_bytes_of(v->key), &type);
  if (sp_status_code(status) == SP_NOT_FOUND) {
    sp_status_free(status);
    return NULL;
  }
  if (status) return status;
  if (type.dtype != v->variable->dtype || (v->shape && !sp_shape_accepts(v->shape, &type)))
    return sp_error(SP_INVALID_ARGUMENT, "the checkpoint's '%s' is %s, but the variable is %s%s",
                    v->key, sp_type_text(&type).text, sp_dtype_name(v->variable->dtype),
                    v->shape ? sp_shape_text(v->shape).text : "");
  sp_wanted_tensor next = {sp_bytes_of(v->key), sp_bytes_of(""), v->variable->home, &v->restored};
  return SP_PUSH(scratch, wanted, next) ? NULL : sp_out_of_memory();
}

sp_status *sp_restore_named_variables(sp_session *session, const char *prefix, sp_cancel *cancel,
                                      sp_arena *scratch) {
  census c;
  sp_bundle *bundle;
  SP_TRY(take_census(session, scratch, &c));
  SP_TRY(sp_checkpoint_to_read(session->runtime, sp_bytes_of(prefix), scratch, &bundle));
  wish_list wanted = {0};
  sp_status *status = NULL;
  for (int i = 0; i < c.found.count && !status; i++)
    status = wish_for(bundle, &c.found.items[i], scratch, &wanted);
  if (!status)
    status = sp_restore_tensors(&(sp_context){session->runtime, cancel}, sp_bytes_of(prefix),
                                bundle, wanted.items, wanted.count);
  sp_bundle_close(bundle);
  for (int i = 0; i < c.found.count; i++) {
    const named_variable *v = &c.found.items[i];
    if (v->restored && !status) sp_variable_write(v->variable, v->restored);
    sp_tensor_release(v->restored);
  }
  if (status || wanted.count) return status;
  return sp_error(
      SP_NOT_FOUND,
      "%s has no saver, and the checkpoint holds none of its variables by name; use the "
      ".meta file that was saved beside the checkpoint, or a SavedModel",
      session->model->path);
}
