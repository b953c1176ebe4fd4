// Variables that the application holds.
#include "runtime/variable.h"

#include "base/arguments.h"
#include "lower/lower.h"

sp_status *sp_variable_create(const char *name, sp_dtype dtype, sp_tensor **out) {
  SP_REQUIRE_POINTERS(name && out);
  if (!sp_dtype_size(dtype) || dtype == SP_RESOURCE)
    return sp_error(SP_INVALID_ARGUMENT, "variable '%s' cannot hold dtype %d", name, (int)dtype);
  sp_object *variable;
  SP_TRY(sp_variable_object_create(name, dtype, &variable));
  return sp_tensor_of_object(SP_RESOURCE, variable, out);
}

static sp_status *variable_of(const sp_tensor *handle, sp_variable **out) {
  if (!handle) return sp_error(SP_INVALID_ARGUMENT, "the variable's handle is NULL");
  return sp_variable_of(handle, out);
}

sp_status *sp_variable_set(sp_tensor *handle, sp_tensor *value) {
  sp_variable *variable;
  SP_TRY(variable_of(handle, &variable));
  if (value && value->type.dtype != variable->dtype)
    return sp_error(SP_INVALID_ARGUMENT, "variable '%s' holds %s, but the value is %s",
                    variable->name, sp_dtype_name(variable->dtype),
                    sp_type_text(&value->type).text);
  sp_variable_write(variable, value);
  return NULL;
}

sp_status *sp_variable_get(sp_tensor *handle, sp_tensor **out) {
  SP_REQUIRE_POINTERS(out);
  sp_variable *variable;
  SP_TRY(variable_of(handle, &variable));
  sp_tensor *value = sp_variable_read(variable);
  if (!value) return sp_uninitialised_error(variable->name);
  sp_status *status = sp_tensor_fetch(value, out);
  sp_tensor_release(value);
  return status;
}
