// softpod ops: list the TensorFlow ops that softpod runs.
#include "cli/commands/commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/flags.h"
#include "cli/common/report.h"

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int ops_main(char *const *words) {
  if (flags_ask_for_help(words)) {
    puts("Usage: softpod ops\n\n"
         "Lists the TensorFlow ops that softpod runs, one name a line, sorted.");
    return EXIT_SUCCESS;
  }
  if (*words) {
    report(SP_OK, "unexpected '%s'; 'softpod ops' takes no arguments", *words);
    return EXIT_USAGE;
  }
  size_t count = 0;
  while (sp_supported_op(count)) count++;
  const char **names = allocate(count, sizeof *names);
  if (!names) return EXIT_FAILURE;
  for (size_t i = 0; i < count; i++) names[i] = sp_supported_op(i);
  qsort(names, count, sizeof *names, compare_names);
  for (size_t i = 0; i < count; i++) puts(names[i]);
  free(names);
  return EXIT_SUCCESS;
}
