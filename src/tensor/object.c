#include "tensor/object.h"

#include <stddef.h>

enum { MOST_NESTED_DESTRUCTIONS = 16 };

static _Thread_local int nesting;
static _Thread_local sp_object *postponed;

// A loop can link any number of handles, as in variables that each hold the one before. So the
// deepest call destroys the rest in turn, and those around it find them gone as usual.
void sp_object_destroy(sp_object *object) {
  if (nesting == MOST_NESTED_DESTRUCTIONS) {
    object->next_postponed = postponed;
    postponed = object;
    return;
  }
  nesting++;
  while (object) {
    object->class->destroy(object);
    object = postponed;
    if (object) postponed = object->next_postponed;
  }
  nesting--;
}
