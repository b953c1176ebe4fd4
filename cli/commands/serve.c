// `softpod serve`, which is a program of its own so that no other command loads the HTTP libraries.
#include "cli/commands/commands.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common/report.h"

static const char server_name[] = "softpod-serve";

static bool find_server(char path[PATH_MAX + sizeof server_name]) {
  ssize_t size = readlink("/proc/self/exe", path, PATH_MAX);
  if (size < 0) return FAIL_ERRNO(errno, "cannot find the folder of this program");
  while (size && path[size - 1] != '/') size--;
  memcpy(path + size, server_name, sizeof server_name);
  if (!access(path, F_OK)) return true;
  return FAIL(SP_UNIMPLEMENTED,
              "there is no %s; install libmicrohttpd and nghttp2 (on Debian, libmicrohttpd-dev and "
              "libnghttp2-dev), and build softpod again",
              path);
}

int serve_main(char *const *words) {
  char path[PATH_MAX + sizeof server_name];
  if (!find_server(path)) return EXIT_FAILURE;
  size_t count = 0;
  while (words[count]) count++;
  char **arguments = allocate(count + 2, sizeof *arguments);
  if (!arguments) return EXIT_FAILURE;
  arguments[0] = path;
  memcpy(arguments + 1, words, count * sizeof *words);
  execv(path, arguments);
  report_errno(errno, "cannot run %s", path);
  free(arguments);
  return EXIT_FAILURE;
}
