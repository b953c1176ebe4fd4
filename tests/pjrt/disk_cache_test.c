#include "pjrt/client/disk_cache.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/file.h"
#include "io/path.h"
#include "pjrt/plugin/support.h"

enum { PLENTY = 1 << 30 };

static sp_path_list files_in(const char *folder) {
  sp_path_list files = {0};
  assert_ok(
      sp_match_paths(&(sp_path_map){0}, sp_bytes_of(FORMAT("%s/*", folder)), test_arena(), &files));
  return files;
}

static sp_disk_key key_of(const char *module) {
  return (sp_disk_key){BYTES("context"), BYTES("options"), sp_bytes_of(module)};
}

static void put(const sp_disk_cache *cache, const char *module, sp_bytes value) {
  sp_disk_key key = key_of(module);
  sp_disk_cache_put(cache, &key, value);
}

// Empty for a miss.
static sp_bytes get(const sp_disk_cache *cache, const char *module) {
  sp_disk_key key = key_of(module);
  sp_bytes value;
  return sp_disk_cache_get(cache, &key, test_arena(), &value) ? value : BYTES("");
}

TEST(any_damage_makes_a_miss_and_the_next_store_repairs_it) {
  sp_disk_cache cache = {scratch_path("damage"), PLENTY};
  put(&cache, "module", BYTES("code"));
  const char *path = files_in(cache.folder).items[0];
  const char *name = FORMAT("damage/%s", sp_base_name(path));
  sp_bytes sound = file_content(path);
  for (size_t i = 0; i < sound.size; i++) {
    write_scratch(name, with_flipped_bit(sound, i));
    assert_int_equal(get(&cache, "module").size, 0);
    write_scratch(name, (sp_bytes){sound.data, i});
    assert_int_equal(get(&cache, "module").size, 0);
  }
  write_scratch(name, joined(sound, BYTES("\0")));
  assert_int_equal(get(&cache, "module").size, 0);
  put(&cache, "module", BYTES("code"));
  assert_bytes_equal(get(&cache, "module"), BYTES("code"));
}

TEST(keys_with_the_same_hash_do_not_share_a_value) {
  sp_disk_cache cache = {scratch_path("collision"), PLENTY};
  put(&cache, "module", BYTES("code"));
  sp_disk_key same_bytes = {BYTES("context"), BYTES("optionsmod"), BYTES("ule")};
  sp_bytes value;
  assert_false(sp_disk_cache_get(&cache, &same_bytes, test_arena(), &value));
}

TEST(the_least_recently_used_entries_go_and_other_files_stay) {
  static const char code[1000];
  sp_disk_cache cache = {scratch_path("bound"), 2500};
  const char *foreign = write_scratch("bound/notes.pjrt", (sp_bytes){code, sizeof code});
  const char *being_written = write_scratch("bound/0123456789abcdef.pjrt.tmp", BYTES("x"));
  const char *abandoned = write_scratch("bound/fedcba9876543210.pjrt.tmp", BYTES("x"));
  assert_int_equal(utimensat(AT_FDCWD, abandoned, (struct timespec[2]){{1}, {1}}, 0), 0);

  put(&cache, "a", (sp_bytes){code, sizeof code});
  put(&cache, "b", (sp_bytes){code, sizeof code});
  assert_true(get(&cache, "a").size);
  put(&cache, "c", (sp_bytes){code, sizeof code});
  put(&cache, FORMAT("%3000s", "too large to keep"), BYTES("code"));
  assert_true(get(&cache, "a").size && !get(&cache, "b").size && get(&cache, "c").size);
  assert_int_equal(files_in(cache.folder).count, 4);
  assert_true(sp_is_file(foreign) && sp_is_file(being_written) && !sp_is_file(abandoned));
}

// Each writer's value is one letter, repeated. A mixture would be a torn entry.
static void *write_and_read(void *letter) {
  sp_disk_cache cache = {getenv("SHARED_FOLDER"), PLENTY};
  sp_disk_key key = key_of("shared");
  char code[5000];
  memset(code, *(char *)letter, sizeof code);
  bool is_sound = true;
  for (int i = 0; i < 10 && is_sound; i++) {
    sp_disk_cache_put(&cache, &key, (sp_bytes){code, sizeof code});
    sp_arena arena = {0};
    sp_bytes got;
    is_sound = sp_disk_cache_get(&cache, &key, &arena, &got) && got.size == sizeof code &&
               !memcmp(got.data, got.data + 1, got.size - 1);
    sp_arena_free(&arena);
  }
  return is_sound ? letter : NULL;
}

TEST(writers_of_one_entry_never_show_a_partial_one) {
  setenv("SHARED_FOLDER", scratch_path("shared"), 1);
  static char letters[] = "abc";
  pthread_t threads[3];
  for (int i = 0; i < 3; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, write_and_read, &letters[i]), 0);
  for (int i = 0; i < 3; i++) {
    void *result = NULL;
    pthread_join(threads[i], &result);
    assert_non_null(result);
  }
  assert_int_equal(files_in(scratch_path("shared")).count, 1);
}

// ---- Through a client ----

static int compilations_for(const char *settings, const char *module, int replicas) {
  sp_pjrt_client *client = open_test_plugin(settings);
  int before = plugin_state()->compilations, objects = plugin_state()->objects;
  sp_pjrt_executable *executable = NULL;
  assert_ok(sp_pjrt_compile(client, sp_bytes_of(module), replicas, &executable));
  sp_pjrt_executable_free(executable);
  assert_int_equal(plugin_state()->objects, objects);
  return plugin_state()->compilations - before;
}

TEST(a_program_is_compiled_again_only_if_something_differs) {
  const char *cache = FORMAT("cache=%s", scratch_path("keys"));
  for (int expected = 1; expected >= 0; expected--) {
    assert_int_equal(compilations_for(cache, "a", 1), expected);
    assert_int_equal(compilations_for(cache, "b", 1), expected);
    assert_int_equal(compilations_for(cache, "a", 2), expected);
    assert_int_equal(compilations_for(FORMAT("%s,devices=1", cache), "a", 1), expected);
    assert_int_equal(compilations_for(FORMAT("%s,node_id=1", cache), "a", 1), expected);
  }
  assert_int_equal(compilations_for(FORMAT("%s,cache_mb=5", cache), "a", 1), 0);

  setenv("XLA_FLAGS", "--changed_too_late", 1);
  assert_int_equal(compilations_for(cache, "a", 1), 1);
  unsetenv("XLA_FLAGS");
}

TEST(processes_share_programs_unless_their_flags_or_devices_differ) {
  setenv("XDG_CACHE_HOME", scratch_path("xdg"), 1);
  assert_int_equal(run_self("compile"), 1);
  assert_int_equal(run_self("compile"), 0);
  assert_int_equal(files_in(scratch_path("xdg/softpod/pjrt")).count, 1);

  setenv("TEST_PLUGIN_DEVICE_KIND", "newer", 1);
  assert_int_equal(run_self("compile"), 1);
  unsetenv("TEST_PLUGIN_DEVICE_KIND");
  setenv("XLA_FLAGS", "--other", 1);
  assert_int_equal(run_self("compile"), 1);
  assert_int_equal(run_self("compile"), 0);
  unsetenv("XLA_FLAGS");

  unsetenv("XDG_CACHE_HOME");
  assert_int_equal(run_self("compile"), 1);
  struct stat folder;
  assert_int_equal(stat(scratch_path("home/.cache/softpod/pjrt"), &folder), 0);
  assert_int_equal(folder.st_mode & 0777, 0700);
}

TEST(a_cache_that_cannot_work_fails_nothing) {
  const char *under_a_file = FORMAT("cache=%s/cache", write_scratch("file", BYTES("")));
  const char *unloadable = FORMAT("fault=unloadable,cache=%s", scratch_path("unloadable"));
  for (int i = 0; i < 2; i++) {
    assert_int_equal(compilations_for(under_a_file, "a", 1), 1);
    assert_int_equal(compilations_for(unloadable, "a", 1), 1);
    assert_int_equal(compilations_for("cache=off", "a", 1), 1);
  }
}

int main(int argument_count, char **arguments) {
  (void)arguments;
  if (argument_count > 1) return compilations_for("devices=1", "module", 1);
  unsetenv("XLA_FLAGS");
  setenv("HOME", scratch_path("home"), 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_damage_makes_a_miss_and_the_next_store_repairs_it),
      cmocka_unit_test(keys_with_the_same_hash_do_not_share_a_value),
      cmocka_unit_test(the_least_recently_used_entries_go_and_other_files_stay),
      cmocka_unit_test(writers_of_one_entry_never_show_a_partial_one),
      cmocka_unit_test(a_program_is_compiled_again_only_if_something_differs),
      cmocka_unit_test(processes_share_programs_unless_their_flags_or_devices_differ),
      cmocka_unit_test(a_cache_that_cannot_work_fails_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
