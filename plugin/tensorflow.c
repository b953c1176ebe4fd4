#include "tensorflow.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct tf_functions tf;
struct tfe_functions tfe;

void *tf_symbol(const char *name) {
  static const char *const libraries[] = {"libtensorflow_framework.so.2", "libtensorflow_cc.so.2"};
  void *symbol = NULL;
  for (size_t i = 0; i < sizeof libraries / sizeof *libraries && !symbol; i++) {
    void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    symbol = dlsym(library, name);
    dlclose(library);
  }
  return symbol;
}

const char *tf_find_functions(void) {
#define X(result, name, parameters)                                                                \
  tf.name = tf_symbol("TF_" #name);                                                                \
  if (!tf.name) return "TF_" #name;
  TF_FUNCTIONS(X)
#undef X
#define X(result, name, parameters)                                                                \
  tfe.name = tf_symbol("TFE_" #name);                                                              \
  if (!tfe.name) return "TFE_" #name;
  TFE_FUNCTIONS(X)
#undef X
  return NULL;
}

static void keep(void *data, size_t size, void *context) { (void)data, (void)size, (void)context; }

TF_Tensor *tf_empty_tensor(sp_dtype dtype) {
  return tf.NewTensor(dtype, &(int64_t){0}, 1, NULL, 0, keep, NULL);
}

bool tf_fail(TF_Status *status, sp_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *message;
  int size = vasprintf(&message, format, arguments);
  va_end(arguments);
  if (size < 0) return tf_out_of_memory(status);
  tf.SetStatus(status, code, message);
  free(message);
  return false;
}
