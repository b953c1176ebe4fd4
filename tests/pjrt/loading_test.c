// Names, finding plugins, and the ways in which opening one fails.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "pjrt/client/cuda.h"
#include "pjrt/plugin/support.h"

static sp_status *try_open(const char *engine) {
  sp_pjrt_client *client;
  return sp_pjrt_client_open(engine, &client);
}

TEST(malformed_names_are_refused) {
  static const char *const cases[][2] = {
      {"", "cuda or pjrt:PLUGIN.so"},
      {"cuda:0", "cuda or pjrt:PLUGIN.so"},
      {"pjrt:", "cuda or pjrt:PLUGIN.so"},
      {"cuda,", "KEY=VALUE"},
      {"cuda,devices", "KEY=VALUE"},
      {"cuda,=1", "KEY=VALUE"},
      {"cuda,cache=", "KEY=VALUE"},
      {"cuda,devices=0", "from 1 to 1024"},
      {"cuda,devices=2x", "not '2x'"},
      {"cuda,devices=99999999999999999999", "from 1 to"},
      {"cuda,cache_mb=-1", "cache_mb"},
      {"cuda,a=1,a=2", "a is given twice"},
      {"pjrt:x.so,cpu_device_count=4", "devices=4"},
  };
  for (int i = 0; i < SP_LENGTH(cases); i++)
    assert_fails(sp_pjrt_check_name(cases[i][0]), SP_INVALID_ARGUMENT, cases[i][1]);
  assert_ok(sp_pjrt_check_name("cuda"));
  assert_ok(sp_pjrt_check_name("pjrt:not there.so,devices=8,cache=/a=b,anything=goes"));
}

TEST(options_reach_the_plugin_with_their_types) {
  open_test_plugin("cache=off,devices=1");
  assert_non_null(strstr(plugin_state()->options, "preallocate=bool:0 "));
  assert_non_null(strstr(plugin_state()->options, "memory_fraction=float:0.9 "));

  open_test_plugin("cache=off,preallocate=true,memory_fraction=1,visible_devices=3,node_id=-2,"
                   "allocator=bfc");
  assert_string_equal(plugin_state()->options,
                      "preallocate=bool:1 memory_fraction=float:1 visible_devices=list:3 "
                      "node_id=int:-2 allocator=string:bfc ");
  open_test_plugin("cache=off,visible_devices=0:2,allocator=inf");
  assert_non_null(strstr(plugin_state()->options, "=list:0:2 allocator=string:inf "));

  assert_fails(try_open("pjrt:" TEST_PLUGIN ",colour=red"), SP_INVALID_ARGUMENT, "option: colour");
  assert_int_equal(plugin_state()->initialisations, 1);
}

TEST(opening_leaves_the_environment_as_it_was) {
  unsetenv("TF_CPP_MIN_LOG_LEVEL");
  setenv("KEPT", "yes", 1);
  open_test_plugin("cache=off,node_id=1");
  assert_null(getenv("TF_CPP_MIN_LOG_LEVEL"));
  assert_string_equal(getenv("KEPT"), "yes");
}

TEST(files_that_are_no_plugin_are_named) {
  assert_fails(try_open("pjrt:absent.so"), SP_NOT_FOUND, "no PJRT plugin at ./absent.so");
  assert_fails(try_open("pjrt:" TESTS_FOLDER), SP_INVALID_ARGUMENT, "shared library");
  assert_fails(try_open(FORMAT("pjrt:%s", write_scratch("empty.so", BYTES("")))),
               SP_INVALID_ARGUMENT, "empty.so is not a PJRT plugin");

  sp_bytes whole = file_content(TEST_PLUGIN);
  assert_fails(try_open(FORMAT("pjrt:%s", write_scratch("cut.so", (sp_bytes){whole.data, 5000}))),
               SP_DATA_LOSS, "install it again");
  enum { MACHINE_OFFSET = 18 };
  const char *foreign = write_scratch("foreign.so", with_flipped_bit(whole, MACHINE_OFFSET));
  assert_fails(try_open(FORMAT("pjrt:%s", foreign)), SP_FAILED_PRECONDITION, "cannot load");

  Dl_info cmocka;
  assert_true(dladdr(dlsym(RTLD_NEXT, "_assert_true"), &cmocka));
  assert_fails(try_open(FORMAT("pjrt:%s", cmocka.dli_fname)), SP_INVALID_ARGUMENT, "no GetPjrtApi");
}

TEST(a_plugin_of_another_version_is_refused) {
  setenv("TEST_PLUGIN_FAULT", "old", 1);
  assert_fails(try_open("pjrt:" TEST_PLUGIN), SP_FAILED_PRECONDITION,
               "version 0.40, but softpod needs 0.67 or a later 0.x; install a newer plugin");
  setenv("TEST_PLUGIN_FAULT", "future", 1);
  assert_fails(try_open("pjrt:" TEST_PLUGIN), SP_FAILED_PRECONDITION, "install an older plugin");
  setenv("TEST_PLUGIN_FAULT", "incomplete", 1);
  assert_fails(try_open("pjrt:" TEST_PLUGIN), SP_UNIMPLEMENTED, "client_compile");
  unsetenv("TEST_PLUGIN_FAULT");
}

TEST(too_few_devices_are_an_error_that_leaves_nothing_behind) {
  int objects = plugin_state()->objects;
  assert_fails(try_open("pjrt:" TEST_PLUGIN ",fault=no_devices"), SP_FAILED_PRECONDITION,
               "found no devices");
  assert_fails(try_open("pjrt:" TEST_PLUGIN ",devices=3"), SP_INVALID_ARGUMENT,
               "devices=3 is more than the 2");
  assert_int_equal(plugin_state()->objects, objects);
}

// ---- cuda ----

#define IN_WHEEL(version) "/jax_plugins/xla_cuda" #version "/xla_cuda_plugin.so"

static void forget_pythons(void) {
  static const char *const variables[] = {"SOFTPOD_CUDA_PLUGIN", "VIRTUAL_ENV", "CONDA_PREFIX",
                                          "PYTHONPATH",          "CUDA_ROOT",   "CUDA_HOME"};
  for (int i = 0; i < SP_LENGTH(variables); i++) unsetenv(variables[i]);
  setenv("PATH", scratch_path("bin"), 1);
  setenv("HOME", scratch_path("home"), 1);
}

static void assert_finds(const char *name) {
  const char *want = write_scratch(name, BYTES("")), *found = NULL;
  assert_ok(sp_real_path(want, test_arena(), &want));
  assert_ok(sp_cuda_find_plugin(test_arena(), &found));
  assert_ok(sp_real_path(found, test_arena(), &found));
  assert_string_equal(found, want);
}

TEST(a_missing_cuda_plugin_says_what_to_install) {
  forget_pythons();
  setenv("SOFTPOD_CUDA_PLUGIN", "/no/such.so", 1);
  assert_fails(try_open("cuda"), SP_NOT_FOUND, "SOFTPOD_CUDA_PLUGIN is /no/such.so");
  unsetenv("SOFTPOD_CUDA_PLUGIN");
  const char *path;
  sp_status *status = sp_cuda_find_plugin(test_arena(), &path);
  if (!status) skip(); // It is installed for the whole system.
  assert_fails(status, SP_NOT_FOUND, "pip install 'jax[cuda13]'");
}

TEST(each_place_for_the_cuda_plugin_beats_those_before_it) {
  forget_pythons();
  assert_finds("home/.local/lib/python3.12/site-packages" IN_WHEEL(12));
  assert_finds("home/.local/lib/python3.12/site-packages" IN_WHEEL(13));

  const char *script = FORMAT("#!/bin/sh\necho\necho '%s'\n", scratch_path("shimmed"));
  assert_int_equal(chmod(write_scratch("bin/python3", sp_bytes_of(script)), 0700), 0);
  assert_finds("shimmed" IN_WHEEL(13));

  setenv("PYTHONPATH", FORMAT("/no/such::%s", scratch_path("target")), 1);
  assert_finds("target" IN_WHEEL(12));
  setenv("CONDA_PREFIX", scratch_path("conda"), 1);
  assert_finds("conda/lib/python3.9/site-packages" IN_WHEEL(13));
  assert_finds("conda/lib/python3.13/site-packages" IN_WHEEL(13));
  setenv("VIRTUAL_ENV", scratch_path("a [venv]"), 1);
  assert_finds("a [venv]/lib64/python3.11/site-packages" IN_WHEEL(12));
  setenv("SOFTPOD_CUDA_PLUGIN", scratch_path("chosen.so"), 1);
  assert_finds("chosen.so");
}

TEST(the_toolkit_beside_the_plugin_is_used_if_it_has_the_compiler) {
  forget_pythons();
  const char *plugin = write_scratch("wheels" IN_WHEEL(13), BYTES(""));
  write_scratch("wheels/nvidia/cu13/include/cublas.h", BYTES(""));
  sp_cuda cuda;
  sp_status_free(sp_cuda_prepare(plugin, test_arena(), &cuda));
  assert_null(cuda.toolkit);

  write_scratch("wheels/nvidia/cu13/bin/ptxas", BYTES(""));
  sp_status_free(sp_cuda_prepare(plugin, test_arena(), &cuda));
  assert_string_equal(sp_base_name(cuda.toolkit), "cu13");

  write_scratch("root/nvvm/libdevice/libdevice.10.bc", BYTES(""));
  setenv("CUDA_ROOT", scratch_path("root"), 1);
  sp_status_free(sp_cuda_prepare(plugin, test_arena(), &cuda));
  assert_string_equal(cuda.toolkit, scratch_path("root"));
}

TEST(a_missing_gpu_gives_the_fix_and_the_plugins_words) {
  setenv("SOFTPOD_CUDA_PLUGIN", TEST_PLUGIN, 1);
  assert_fails(try_open("cuda,fault=no_gpu"), SP_FAILED_PRECONDITION, "no usable GPU was found");
  assert_fails(try_open("cuda,fault=no_gpu"), SP_FAILED_PRECONDITION, "Nothing is plugged in");
  assert_ok(try_open("cuda,cache=off"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(malformed_names_are_refused),
      cmocka_unit_test(options_reach_the_plugin_with_their_types),
      cmocka_unit_test(opening_leaves_the_environment_as_it_was),
      cmocka_unit_test(files_that_are_no_plugin_are_named),
      cmocka_unit_test(a_plugin_of_another_version_is_refused),
      cmocka_unit_test(too_few_devices_are_an_error_that_leaves_nothing_behind),
      cmocka_unit_test(a_missing_cuda_plugin_says_what_to_install),
      cmocka_unit_test(each_place_for_the_cuda_plugin_beats_those_before_it),
      cmocka_unit_test(the_toolkit_beside_the_plugin_is_used_if_it_has_the_compiler),
      cmocka_unit_test(a_missing_gpu_gives_the_fix_and_the_plugins_words),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
