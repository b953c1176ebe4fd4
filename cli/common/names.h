// Lists of names.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// The list owns `items`, but not the strings.
typedef struct {
  const char **items;
  size_t count, capacity;
} name_list;

bool names_add(name_list *names, const char *name);
// For each name, the index of its first occurrence. The caller frees the result.
size_t *names_first_occurrences(const name_list *names);
bool names_drop_repeats(name_list *names);
// The caller frees the result.
char *names_join(const name_list *names, char separator);

// Finds the candidate that a mistyped word was meant to be. `best` stays NULL if none is close.
typedef struct {
  const char *word;
  size_t size;
  const char *best;
  size_t best_distance;
} suggestion;

void suggestion_consider(suggestion *guess, const char *candidate);
