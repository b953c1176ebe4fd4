// The client against XLA's CPU plugin, which SOFTPOD_TEST_PLUGIN names.
#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "base/poison.h"
#include "pjrt/client.h"
#include "support/files.h"

enum { DEVICES = 3 };

static sp_pjrt_client *open_with(const char *settings) {
  const char *plugin = getenv("SOFTPOD_TEST_PLUGIN");
  if (!plugin || !*plugin) skip();
  sp_pjrt_client *client = NULL;
  assert_ok(
      sp_pjrt_client_open(sp_arena_format(test_arena(), "pjrt:%s,%s", plugin, settings), &client));
  return client;
}

static sp_pjrt_client *one_device(void) { return open_with("cache=off"); }
static sp_pjrt_client *three_devices(void) { return open_with("cache=off,devices=3"); }

static sp_pjrt_buffer *upload(sp_pjrt_client *client, sp_type type, const void *data, int device) {
  sp_tensor *tensor = NULL;
  sp_pjrt_buffer *buffer = NULL;
  assert_ok(sp_tensor_create_from(&type, data, &tensor));
  assert_ok(sp_pjrt_upload(client, tensor, device, &buffer));
  sp_tensor_release(tensor);
  return buffer;
}

// Frees the buffer.
static void download(sp_pjrt_client *client, sp_pjrt_buffer *buffer, sp_type type, void *data) {
  sp_tensor *tensor = NULL;
  sp_pjrt_event *done = NULL;
  assert_ok(sp_tensor_create(&type, &tensor));
  assert_ok(sp_pjrt_download(client, buffer, tensor, &done));
  sp_pjrt_buffer_free(client, buffer);
  assert_ok(sp_pjrt_event_wait(done, NULL));
  sp_pjrt_event_free(done);
  memcpy(data, tensor->data, sp_type_bytes(&type));
  sp_tensor_release(tensor);
}

static bool is_donated(sp_pjrt_client *client, sp_pjrt_buffer *buffer) {
  sp_pjrt_buffer *copy = NULL;
  sp_status *refusal = sp_pjrt_copy_to_device(client, buffer, 0, &copy);
  sp_status_free(refusal);
  sp_pjrt_buffer_free(client, copy);
  return !copy;
}

static sp_pjrt_executable *compile(sp_pjrt_client *client, const char *module, int replicas) {
  sp_pjrt_executable *executable = NULL;
  assert_ok(sp_pjrt_compile(client, sp_bytes_of(module), replicas, &executable));
  return executable;
}

static sp_status *run(sp_pjrt_executable *executable, sp_pjrt_execution execution) {
  sp_pjrt_event *done = NULL;
  SP_TRY(sp_pjrt_execute(executable, &execution, &done));
  sp_status *status = sp_pjrt_event_wait(done, NULL);
  sp_pjrt_event_free(done);
  return status;
}

TEST(a_name_has_one_client_with_the_devices_that_it_asks_for) {
  assert_string_equal(sp_pjrt_platform(one_device()), "cpu");
  assert_int_equal(sp_pjrt_device_count(one_device()), 1);
  assert_int_equal(sp_pjrt_device_count(three_devices()), DEVICES);
  assert_ptr_equal(one_device(), one_device());
}

TEST(every_type_and_size_comes_back_the_same_from_another_device) {
  sp_pjrt_client *client = three_devices();
  const sp_type shapes[] = {SP_SCALAR(SP_F32), SP_TYPE(SP_F32, 2, 0), SP_TYPE(SP_F32, 2, 3, 5),
                            SP_TYPE(SP_F32, 300, 301)};
  test_random random = {1};
  for (sp_dtype dtype = 0; dtype < (sp_dtype)SP_DTYPE_LIMIT; dtype++) {
    for (int i = 0; sp_dtype_in(dtype, SP_PLAIN) && i < SP_LENGTH(shapes); i++) {
      sp_type type = sp_retyped(&shapes[i], dtype);
      size_t size = sp_type_bytes(&type);
      char *sent = malloc(size + 1), *got = malloc(size + 1);
      for (size_t k = 0; k < size; k++)
        sent[k] = (char)(random_bits(&random) & (dtype == SP_BOOL ? 1 : 255));
      sp_pjrt_buffer *first = upload(client, type, sent, 0), *second = NULL;
      assert_ok(sp_pjrt_copy_to_device(client, first, i % DEVICES, &second));
      sp_pjrt_buffer_free(client, first);
      download(client, second, type, got);
      assert_memory_equal(got, sent, size);
      free(sent);
      free(got);
    }
  }
}

TEST(the_compiler_sees_each_element_type_as_ours) {
  static const struct {
    sp_dtype dtype;
    const char *name;
  } types[] = {{SP_BOOL, "i1"},   {SP_I8, "i8"},           {SP_I16, "i16"},  {SP_I32, "i32"},
               {SP_I64, "i64"},   {SP_U8, "ui8"},          {SP_U16, "ui16"}, {SP_U32, "ui32"},
               {SP_U64, "ui64"},  {SP_F16, "f16"},         {SP_F32, "f32"},  {SP_F64, "f64"},
               {SP_BF16, "bf16"}, {SP_C64, "complex<f32>"}};
  sp_pjrt_client *client = one_device();
  sp_pjrt_buffer *arguments[SP_LENGTH(types)];
  const char *module = "func.func @main(";
  for (int i = 0; i < SP_LENGTH(types); i++) {
    module = sp_arena_format(test_arena(), "%s%s%%a%d: tensor<%s>", module, i ? ", " : "", i,
                             types[i].name);
    arguments[i] = upload(client, SP_SCALAR(types[i].dtype), &(int64_t){0}, 0);
  }
  sp_pjrt_executable *executable =
      compile(client, sp_arena_format(test_arena(), "%s) { return }", module), 1);
  assert_ok(run(executable, (sp_pjrt_execution){0, SP_LENGTH(types), 0, arguments}));
  for (int i = 0; i < SP_LENGTH(types); i++) sp_pjrt_buffer_free(client, arguments[i]);
  sp_pjrt_executable_free(executable);
}

TEST(a_transposed_result_is_row_major_on_any_device) {
  const char *module = "func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {\n"
                       "  %y = stablehlo.transpose %x, dims = [1, 0]\n"
                       "      : (tensor<2x3xf32>) -> tensor<3x2xf32>\n"
                       "  return %y : tensor<3x2xf32>\n"
                       "}";
  const float in[] = {1, 2, 3, 4, 5, 6}, want[] = {1, 4, 2, 5, 3, 6};
  sp_pjrt_client *client = three_devices();
  sp_pjrt_executable *executable = compile(client, module, 1);
  for (int device = 0; device < DEVICES; device++) {
    sp_pjrt_buffer *x = upload(client, SP_TYPE(SP_F32, 2, 3), in, device), *y = NULL;
    assert_ok(run(executable, (sp_pjrt_execution){device, 1, 1, &x, .results = &y}));
    float got[6];
    download(client, y, SP_TYPE(SP_F32, 3, 2), got);
    assert_memory_equal(got, want, sizeof want);
    sp_pjrt_buffer_free(client, x);
  }
  sp_pjrt_executable_free(executable);
}

static const char donating_maximum[] =
    "func.func @main(%x: tensor<2xf32> {tf.aliasing_output = 0 : i32}, %y: tensor<2xf32>)\n"
    "    -> tensor<2xf32> {\n"
    "  %z = stablehlo.maximum %x, %y : tensor<2xf32>\n"
    "  return %z : tensor<2xf32>\n"
    "}";

static void check_donating_maximum(sp_pjrt_client *client, int device) {
  sp_pjrt_executable *executable = compile(client, donating_maximum, 1);
  sp_type type = SP_TYPE(SP_F32, 2);
  sp_pjrt_buffer *arguments[] = {upload(client, type, (float[]){NAN, 1}, device),
                                 upload(client, type, (float[]){1, NAN}, device)};
  for (int kept = 1; kept >= 0; kept--) {
    sp_pjrt_buffer *result = NULL;
    assert_ok(run(executable,
                  (sp_pjrt_execution){device, 2, 1, arguments, &(int64_t){0}, kept, &result}));
    assert_int_equal(is_donated(client, arguments[0]), !kept);
    assert_false(is_donated(client, arguments[1]));
    float got[2];
    download(client, result, type, got);
    assert_true(isnan(got[0]) && isnan(got[1]));
  }
  for (int i = 0; i < 2; i++) sp_pjrt_buffer_free(client, arguments[i]);
  sp_pjrt_executable_free(executable);
}

TEST(arguments_are_donated_unless_kept_and_a_maximum_keeps_nans) {
  check_donating_maximum(one_device(), 0);
}

// Kept arguments rely on this, which XLA's plugins allow though PJRT does not promise it.
TEST(a_copy_within_a_device_has_memory_of_its_own) {
  sp_pjrt_client *client = one_device();
  sp_pjrt_executable *executable = compile(client, donating_maximum, 1);
  sp_type type = SP_TYPE(SP_F32, 2);
  sp_pjrt_buffer *original = upload(client, type, (float[]){1, 4}, 0), *result = NULL;
  sp_pjrt_buffer *arguments[] = {NULL, upload(client, type, (float[]){3, 2}, 0)};
  assert_ok(sp_pjrt_copy_to_device(client, original, 0, &arguments[0]));
  assert_ok(run(executable, (sp_pjrt_execution){0, 2, 1, arguments, .results = &result}));
  float got[2];
  download(client, result, type, got);
  assert_true(got[0] == 3 && got[1] == 4);
  download(client, original, type, got);
  assert_true(got[0] == 1 && got[1] == 4);
  for (int i = 0; i < 2; i++) sp_pjrt_buffer_free(client, arguments[i]);
  sp_pjrt_executable_free(executable);
}

TEST(an_empty_argument_can_be_kept) {
  sp_pjrt_client *client = one_device();
  sp_pjrt_executable *executable = compile(
      client, "func.func @main(%x: tensor<0xf32>) -> tensor<0xf32> { return %x : tensor<0xf32> }",
      1);
  sp_type type = SP_TYPE(SP_F32, 0);
  float nothing[1] = {0};
  sp_pjrt_buffer *argument = upload(client, type, nothing, 0), *result = NULL;
  assert_ok(run(executable, (sp_pjrt_execution){0, 1, 1, &argument, &(int64_t){0}, 1, &result}));
  assert_false(is_donated(client, argument));
  download(client, result, type, nothing);
  sp_pjrt_buffer_free(client, argument);
  sp_pjrt_executable_free(executable);
}

static void check_sum_of_two_replicas(sp_pjrt_client *client) {
  const char *module = "func.func @main(%x: tensor<i32>) -> (tensor<i32>, tensor<ui32>) {\n"
                       "  %sum = \"stablehlo.all_reduce\"(%x) ({\n"
                       "  ^bb0(%a: tensor<i32>, %b: tensor<i32>):\n"
                       "    %c = stablehlo.add %a, %b : tensor<i32>\n"
                       "    stablehlo.return %c : tensor<i32>\n"
                       "  }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}\n"
                       "      : (tensor<i32>) -> tensor<i32>\n"
                       "  %id = stablehlo.replica_id : tensor<ui32>\n"
                       "  return %sum, %id : tensor<i32>, tensor<ui32>\n"
                       "}";
  sp_pjrt_executable *executable = compile(client, module, 2);
  sp_pjrt_buffer *arguments[2], *results[4];
  for (int i = 0; i < 2; i++) arguments[i] = upload(client, SP_SCALAR(SP_I32), &(int){10 << i}, i);
  assert_ok(run(executable, (sp_pjrt_execution){0, 1, 2, arguments, .results = results}));
  for (int i = 0; i < 2; i++) {
    int sum = 0, id = 0;
    download(client, results[2 * i], SP_SCALAR(SP_I32), &sum);
    download(client, results[2 * i + 1], SP_SCALAR(SP_U32), &id);
    assert_int_equal(sum, 30);
    assert_int_equal(id, i);
    sp_pjrt_buffer_free(client, arguments[i]);
  }
  sp_pjrt_executable_free(executable);
}

TEST(replicas_meet_on_the_first_devices) { check_sum_of_two_replicas(three_devices()); }

// Storing an entry again would give it another inode.
static uint64_t sum_of_inodes(const char *path, int expected_count) {
  DIR *folder = opendir(path);
  assert_non_null(folder);
  uint64_t sum = 0;
  for (const struct dirent *entry; folder && (entry = readdir(folder));) {
    if (entry->d_name[0] == '.') continue;
    sum += entry->d_ino;
    expected_count--;
  }
  if (folder) closedir(folder);
  assert_int_equal(expected_count, 0);
  return sum;
}

TEST(programs_from_the_disk_cache_do_the_same) {
  const char *folder = scratch_path("cache");
  sp_pjrt_client *client = open_with(sp_arena_format(test_arena(), "devices=3,cache=%s", folder));
  check_sum_of_two_replicas(client);
  uint64_t inodes = sum_of_inodes(folder, 1);
  check_sum_of_two_replicas(client);
  assert_int_equal(sum_of_inodes(folder, 1), inodes);

  check_donating_maximum(client, 0);
  inodes = sum_of_inodes(folder, 2);
  check_donating_maximum(client, 2);
  assert_int_equal(sum_of_inodes(folder, 2), inodes);
}

TEST(the_compilers_errors_are_passed_on) {
  sp_pjrt_executable *executable = NULL;
  sp_status *status =
      sp_pjrt_compile(one_device(), BYTES("func.func @main() { no.such }"), 1, &executable);
  assert_non_null(status);
  assert_fails(status, sp_status_code(status), "no.such");
}

TEST(a_result_too_large_for_the_device_is_a_clear_error) {
  if (SP_POISONS) skip(); // AddressSanitizer ends a process that asks for so much.
  const char *module = "func.func @main() -> tensor<1099511627776x256xf32> {\n"
                       "  %x = stablehlo.iota dim = 0 : tensor<1099511627776x256xf32>\n"
                       "  return %x : tensor<1099511627776x256xf32>\n"
                       "}";
  sp_pjrt_executable *executable = compile(one_device(), module, 1);
  sp_pjrt_buffer *result = NULL;
  assert_fails(run(executable, (sp_pjrt_execution){.result_count = 1, .results = &result}),
               SP_RESOURCE_EXHAUSTED, "smaller batch");
  sp_pjrt_buffer_free(one_device(), result);
  sp_pjrt_executable_free(executable);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_name_has_one_client_with_the_devices_that_it_asks_for),
      cmocka_unit_test(every_type_and_size_comes_back_the_same_from_another_device),
      cmocka_unit_test(the_compiler_sees_each_element_type_as_ours),
      cmocka_unit_test(a_transposed_result_is_row_major_on_any_device),
      cmocka_unit_test(arguments_are_donated_unless_kept_and_a_maximum_keeps_nans),
      cmocka_unit_test(a_copy_within_a_device_has_memory_of_its_own),
      cmocka_unit_test(an_empty_argument_can_be_kept),
      cmocka_unit_test(replicas_meet_on_the_first_devices),
      cmocka_unit_test(programs_from_the_disk_cache_do_the_same),
      cmocka_unit_test(the_compilers_errors_are_passed_on),
      cmocka_unit_test(a_result_too_large_for_the_device_is_a_clear_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
