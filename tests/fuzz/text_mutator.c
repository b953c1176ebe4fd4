// Mutations for programs as text. Most changes to a byte only break the syntax, so these move whole
// words and lines, which reaches the code that gives them meaning.
#include <ctype.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "support/testing.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed);

enum { MOST_MOVED_BYTES = 512, ATTEMPTS = 50 };

typedef struct {
  size_t start, size;
} span;

static bool is_in_word(uint8_t c) { return isalnum(c) || (c && strchr("%@!#_.", c)); }
static bool is_in_line(uint8_t c) { return c != '\n'; }

static span pick(const uint8_t *text, size_t size, bool (*belongs)(uint8_t), test_random *random) {
  size_t start = random_bits(random) % size, end = start;
  while (start && belongs(text[start - 1])) start--;
  while (end < size && belongs(text[end])) end++;
  return (span){start, end - start + (belongs == is_in_line && end < size)};
}

// `with` may lie in the text. Returns the new size.
static size_t replace(uint8_t *text, size_t size, size_t capacity, span old, const uint8_t *with,
                      size_t with_size) {
  uint8_t copy[MOST_MOVED_BYTES];
  if (with_size > sizeof copy || size - old.size + with_size > capacity) return size;
  memcpy(copy, with, with_size);
  memmove(text + old.start + with_size, text + old.start + old.size, size - old.start - old.size);
  memcpy(text + old.start, copy, with_size);
  return size - old.size + with_size;
}

static int kind_of(uint8_t first) { return isalpha(first) ? 'a' : isdigit(first) ? '0' : first; }

// Puts one of the donor's lines before one of the text's, or a word in place of one of its kind.
static size_t graft(uint8_t *text, size_t size, size_t capacity, const uint8_t *donor,
                    size_t donor_size, test_random *random) {
  if (random_bits(random) % 4 == 0) {
    span line = pick(donor, donor_size, is_in_line, random);
    span place = {pick(text, size, is_in_line, random).start};
    return replace(text, size, capacity, place, donor + line.start, line.size);
  }
  span old = pick(text, size, is_in_word, random);
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    span word = pick(donor, donor_size, is_in_word, random);
    if (!old.size) old = pick(text, size, is_in_word, random);
    else if (word.size && kind_of(donor[word.start]) == kind_of(text[old.start]))
      return replace(text, size, capacity, old, donor + word.start, word.size);
  }
  return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  test_random random = {seed};
  uint64_t choice = random_bits(&random) % 8;
  if (!size || choice < 3) return LLVMFuzzerMutate(data, size, capacity);
  if (choice < 7) return graft(data, size, capacity, data, size, &random);
  return replace(data, size, capacity, pick(data, size, is_in_line, &random), data, 0);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t capacity, unsigned seed) {
  if (!size || !other_size || size > capacity) return 0;
  memcpy(out, data, size);
  return graft(out, size, capacity, other, other_size, &(test_random){seed});
}
