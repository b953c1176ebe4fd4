// The part of a cache key that does not come from the program.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/allowance.h"
#include "base/numbers.h"
#include "base/words.h"
#include "pjrt/client/state.h"

const char *sp_pjrt_xla_flags(void) {
  const char *flags = getenv("XLA_FLAGS");
  return flags ? flags : "";
}

// Reading a plugin's hundreds of megabytes would cost more than most compilations.
static void describe_file(const char *path, sp_text *out) {
  struct stat info;
  char *real = realpath(path, NULL);
  if (real && !stat(real, &info))
    sp_text_format(out, "file %s %lld %lld.%09ld\n", real, (long long)info.st_size,
                   (long long)info.st_mtim.tv_sec, info.st_mtim.tv_nsec);
  free(real);
}

// XLA writes code for this very CPU, and splits loops by the number that it may use.
static sp_status *describe_cpu(sp_text *out) {
  static const char *const wanted[] = {"vendor_id", "cpu family", "model",   "flags",
                                       "Features",  "CPU impl",   "CPU part"};
  FILE *file = fopen("/proc/cpuinfo", "re");
  if (!file) return sp_error(SP_UNAVAILABLE, "the CPU's features are unknown");
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, file) > 1) // An empty line ends the first CPU.
    for (int i = 0; i < SP_LENGTH(wanted); i++)
      if (sp_starts_with(line, wanted[i])) sp_text_format(out, "%s", line);
  free(line);
  fclose(file);
  sp_text_format(out, "cpus %d\n", sp_usable_cpus());
  return NULL;
}

static sp_status *describe_device(const sp_pjrt_client *client, int device, sp_text *out) {
  sp_pjrt_device_get_description_args found = {.device = client->devices[device]};
  SP_TRY(SP_PJRT_CALL(client->api, device_get_description, &found));
  sp_pjrt_device_description_kind_args kind = {.device_description = found.device_description};
  SP_TRY(SP_PJRT_CALL(client->api, device_description_kind, &kind));
  sp_text_format(out, "device %.*s\n", (int)kind.device_kind_size, kind.device_kind);
  return NULL;
}

sp_status *sp_pjrt_describe_compiler(const sp_pjrt_client *client, sp_text *out) {
  sp_pjrt_client_platform_version_args version = {.client = client->raw};
  SP_TRY(SP_PJRT_CALL(client->api, client_platform_version, &version));
  sp_text_format(out, "platform %s %.*s, PJRT 0.%d\n", client->platform,
                 (int)version.platform_version_size, version.platform_version,
                 client->api->pjrt_api_version.minor_version);
  describe_file(client->path, out);
  for (int i = 0; i < client->cuda.libraries.count; i++)
    describe_file(client->cuda.libraries.items[i], out);
  for (int i = 0; i < client->device_count; i++) SP_TRY(describe_device(client, i, out));
  if (!strcmp(client->platform, "cpu")) SP_TRY(describe_cpu(out));
  sp_text_format(out, "flags %s\n", client->xla_flags);
  describe_file(client->xla_flags, out); // The variable may name a file of flags instead.
  return sp_text_check(out);
}
