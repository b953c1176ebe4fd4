// Classifies 28x28 greyscale images with a SavedModel, through softpod's C API.
//
//   cc examples/classify.c -Iinclude -Lbuild -lsoftpod -Wl,-rpath,$PWD/build -o classify
//   ./classify SAVED_MODEL < images.raw
//
// The model's serving_default signature takes uint8[N,28,28,1], and its first output is int64[N].
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <softpod/softpod.h>

enum { SIDE = 28, MAX_BATCH = 32 };

static void check(sp_status *status) {
  if (!status) return;
  fprintf(stderr, "%s: %s\n", sp_code_name(sp_status_code(status)), sp_status_message(status));
  sp_status_free(status);
  exit(EXIT_FAILURE);
}

static void classify(sp_step *step, const void *pixels, size_t count) {
  const int64_t dims[] = {(int64_t)count, SIDE, SIDE, 1};
  sp_tensor *images, *result, *classes;
  check(sp_tensor_copy_from(SP_U8, 4, dims, pixels, &images));
  check(sp_step_run(step, &images, &result, NULL));
  check(sp_tensor_cast(result, SP_I64, &classes));

  const int64_t *numbers = sp_tensor_data(classes);
  for (int64_t i = 0; i < sp_tensor_element_count(classes); i++)
    printf("%" PRId64 "\n", numbers[i]);
  sp_tensor_release(classes);
  sp_tensor_release(result);
  sp_tensor_release(images);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: classify SAVED_MODEL < IMAGES\n", stderr);
    return EXIT_FAILURE;
  }
  sp_model *model;
  const sp_signature *signature;
  sp_session *session;
  check(sp_model_load(argv[1], NULL, &model));
  check(sp_model_find_signature(model, "serving_default", &signature));
  if (signature->input_count != 1 || signature->output_count == 0) {
    fputs("the model must take one input and give an output\n", stderr);
    sp_model_free(model);
    return EXIT_FAILURE;
  }
  check(sp_session_create(model, NULL, &session));

  // A step is checked once and may then run any number of times, on any threads.
  sp_step_spec spec = {.struct_size = sizeof spec,
                       .feeds = signature->input_tensors,
                       .feed_count = 1,
                       .fetches = signature->output_tensors,
                       .fetch_count = 1};
  sp_step *step;
  check(sp_step_create(session, &spec, &step));

  static uint8_t pixels[MAX_BATCH][SIDE * SIDE];
  for (size_t count; (count = fread(pixels, sizeof *pixels, MAX_BATCH, stdin));)
    classify(step, pixels, count);

  sp_step_free(step);
  sp_session_free(session);
  sp_model_free(model);
  return EXIT_SUCCESS;
}
