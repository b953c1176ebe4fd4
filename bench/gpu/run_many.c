// `softpod run`, many times in one process, because opening a GPU takes seconds.
//
// A request on standard input is a count of words, a folder and the words, each ending with a zero
// byte. The reply is a line with the exit status. Errors go to standard error as usual.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands/commands.h"

enum { MOST_WORDS = 4096 };

static char *read_word(void) {
  char *word = NULL;
  if (getdelim(&word, &(size_t){0}, '\0', stdin) > 0) return word;
  free(word);
  return NULL;
}

// The run's exit status, or -1 if there is no whole request.
static int run_request(void) {
  static char *words[MOST_WORDS + 1];
  char *count_text = read_word(), *folder = read_word();
  long count = folder ? strtol(count_text, NULL, 10) : -1, taken = 0;
  while (taken < count && taken < MOST_WORDS && (words[taken] = read_word())) taken++;
  words[taken] = NULL;
  int exit_status = folder && taken == count && !chdir(folder) ? run_main(words) : -1;
  while (taken) free(words[--taken]);
  free(count_text);
  free(folder);
  return exit_status;
}

int main(void) {
  int replies = dup(STDOUT_FILENO);
  if (replies < 0 || !freopen("/dev/null", "w", stdout)) return EXIT_FAILURE;
  for (int exit_status; (exit_status = run_request()) >= 0;)
    if (dprintf(replies, "%d\n", exit_status) < 0) return EXIT_FAILURE;
  return feof(stdin) ? EXIT_SUCCESS : EXIT_FAILURE;
}
