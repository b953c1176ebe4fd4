#include "cli/common/names.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/report.h"

enum { MAX_SUGGESTED_SIZE = 31, MAX_TYPOS = 2 };

bool names_add(name_list *names, const char *name) {
  if (names->count == names->capacity) {
    size_t capacity = 2 * names->capacity + 8;
    const char **items = reallocarray(names->items, capacity, sizeof *items);
    if (!items) return FAIL_NO_MEMORY();
    names->items = items;
    names->capacity = capacity;
  }
  names->items[names->count++] = name;
  return true;
}

typedef struct {
  const char *name;
  size_t index;
} occurrence;

static int by_name_then_index(const void *left, const void *right) {
  const occurrence *a = left, *b = right;
  int order = strcmp(a->name, b->name);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

size_t *names_first_occurrences(const name_list *names) {
  occurrence *sorted = allocate(names->count, sizeof *sorted);
  size_t *first = sorted ? allocate(names->count, sizeof *first) : NULL;
  if (first) {
    for (size_t i = 0; i < names->count; i++) sorted[i] = (occurrence){names->items[i], i};
    qsort(sorted, names->count, sizeof *sorted, by_name_then_index);
    for (size_t i = 0, leader = 0; i < names->count; i++) {
      if (strcmp(sorted[i].name, sorted[leader].name) != 0) leader = i;
      first[sorted[i].index] = sorted[leader].index;
    }
  }
  free(sorted);
  return first;
}

char *names_join(const name_list *names, char separator) {
  size_t size = 1;
  for (size_t i = 0; i < names->count; i++) size += strlen(names->items[i]) + 1;
  char *text = allocate(size, 1), *end = text;
  for (size_t i = 0; text && i < names->count; i++) {
    if (i) *end++ = separator;
    end = stpcpy(end, names->items[i]);
  }
  return text;
}

bool names_drop_repeats(name_list *names) {
  size_t *first = names_first_occurrences(names), kept = 0;
  if (!first) return false;
  for (size_t i = 0; i < names->count; i++)
    if (first[i] == i) names->items[kept++] = names->items[i];
  names->count = kept;
  free(first);
  return true;
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static size_t edit_distance(const char *word, size_t size, const char *candidate) {
  size_t row[MAX_SUGGESTED_SIZE + 1];
  for (size_t i = 0; i <= size; i++) row[i] = i;
  for (; *candidate; candidate++) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= size; i++) {
      size_t replaced = diagonal + (word[i - 1] != *candidate);
      diagonal = row[i];
      row[i] = smaller(replaced, smaller(row[i], row[i - 1]) + 1);
    }
  }
  return row[size];
}

void suggestion_consider(suggestion *guess, const char *candidate) {
  if (!guess->size || guess->size > MAX_SUGGESTED_SIZE) return;
  size_t distance = edit_distance(guess->word, guess->size, candidate);
  bool is_prefix = !strncmp(guess->word, candidate, smaller(guess->size, strlen(candidate)));
  if (!is_prefix && (distance > MAX_TYPOS || distance >= guess->size)) return;
  if (guess->best && guess->best_distance <= distance) return;
  guess->best = candidate;
  guess->best_distance = distance;
}
