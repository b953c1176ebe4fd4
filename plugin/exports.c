// What python/softpod/dropin/plugin.py calls. The two are released together, so this is no
// stable interface.
#include <stdio.h>

#include "completion.h"
#include "foreign.h"
#include "interrupt.h"
#include "ops.h"
#include "system.h"

// Starts the TPU system and registers the ops. On failure it writes a message, and may be retried.
SP_API sp_code softpod_tensorflow_load(int cores, int threads, sp_precision precision, int strict,
                                       int check_numerics, const char *engine,
                                       const sp_path_mapping *mappings, size_t mapping_count,
                                       char *message, size_t message_size);
SP_API void softpod_tensorflow_use_eager_context(TFE_Context *context);
SP_API int softpod_tensorflow_is_in_foreign_call(void);
SP_API void softpod_tensorflow_interrupt(void);
// For launch counts and profiles.
SP_API sp_session *softpod_tensorflow_session(void);
SP_API int64_t softpod_tensorflow_run_count(void);
SP_API int64_t softpod_tensorflow_compile_count(void);

static bool load(const sp_session_options *options, TF_Status *status) {
  if (system_session())
    return tf_fail(status, SP_FAILED_PRECONDITION, "softpod's ops are loaded already");
  if (!can_take_completions())
    return tf_fail(status, SP_UNAVAILABLE, "softpod needs a TensorFlow that uses libstdc++");
  return start_system(options, status) && register_ops(status);
}

sp_code softpod_tensorflow_load(int cores, int threads, sp_precision precision, int strict,
                                int check_numerics, const char *engine,
                                const sp_path_mapping *mappings, size_t mapping_count,
                                char *message, size_t message_size) {
  const char *missing = tf_find_functions();
  if (missing) {
    (void)snprintf(message, message_size,
                   "the process has no TensorFlow library that exports %s; import TensorFlow "
                   "2.19 to 2.21 first",
                   missing);
    return SP_UNAVAILABLE;
  }
  sp_session_options options = {.struct_size = sizeof options,
                                .cores = cores,
                                .threads = threads,
                                .precision = precision,
                                .strict = strict,
                                .check_numerics = check_numerics,
                                .engine = engine,
                                .path_mappings = mappings,
                                .path_mapping_count = mapping_count};
  TF_Status *status = tf.NewStatus();
  if (!load(&options, status)) (void)snprintf(message, message_size, "%s", tf.Message(status));
  sp_code code = tf.GetCode(status);
  tf.DeleteStatus(status);
  return code;
}

void softpod_tensorflow_use_eager_context(TFE_Context *context) { use_eager_context(context); }
int softpod_tensorflow_is_in_foreign_call(void) { return is_in_foreign_call(); }
void softpod_tensorflow_interrupt(void) { interrupt_launches(); }
sp_session *softpod_tensorflow_session(void) { return system_session(); }
int64_t softpod_tensorflow_run_count(void) { return run_count(); }
int64_t softpod_tensorflow_compile_count(void) { return compilation_count(); }
