// What the tests that use the test plugin share.
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pjrt/client.h"
#include "support/files.h"
#include "test_plugin.h"

// In a cross build, the words that run a program, each followed by a comma.
#ifndef EMULATOR
#define EMULATOR
#endif

#define FORMAT(...) sp_arena_format(test_arena(), __VA_ARGS__)

static inline test_plugin_state *plugin_state(void) {
  return dlsym(dlopen(TEST_PLUGIN, RTLD_NOW), "test_plugin");
}

static inline sp_pjrt_client *open_test_plugin(const char *settings) {
  sp_pjrt_client *client = NULL;
  assert_ok(sp_pjrt_client_open(FORMAT("pjrt:" TEST_PLUGIN ",%s", settings), &client));
  return client;
}

// Runs this program again with one argument, and gives its exit status, or 128 plus its signal.
static inline int run_self(const char *argument) {
  char self[PATH_MAX];
  assert_non_null(realpath("/proc/self/exe", self));
  char *arguments[] = {EMULATOR self, (char *)argument, NULL};
  pid_t child = 0;
  int how = 0;
  assert_int_equal(posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ), 0);
  assert_int_equal(waitpid(child, &how, 0), child);
  return WIFEXITED(how) ? WEXITSTATUS(how) : 128 + WTERMSIG(how);
}
