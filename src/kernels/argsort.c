// A radix sort from the lowest byte up, which is stable and has no bad inputs.
#include <string.h>

#include "base/buffer.h"
#include "kernels/keys.h"
#include "kernels/lines.h"
#include "kernels/ranges.h"

// Up to this length, insertion costs less than counting.
enum { SHORT_LINE = 48, DIGITS = 256 };

typedef struct {
  int64_t *keys;
  int32_t *indices;
} entries;

static void insertion_sort(entries line, int64_t length) {
  for (int64_t i = 0; i < length; i++) {
    int64_t key = line.keys[i], slot = i;
    for (; slot && line.keys[slot - 1] > key; slot--) {
      line.keys[slot] = line.keys[slot - 1];
      line.indices[slot] = line.indices[slot - 1];
    }
    line.keys[slot] = key;
    line.indices[slot] = (int32_t)i;
  }
}

// Orders by one byte of the keys, after flipping the bits of `sign` in it. False, with nothing
// moved, if that byte is the same in all.
static bool sort_by_byte(entries from, entries to, int64_t length, int byte, unsigned sign) {
  uint32_t slots[DIGITS] = {0};
  int shift = 8 * byte;
  for (int64_t i = 0; i < length; i++) slots[(uint8_t)(from.keys[i] >> shift)]++;
  if (slots[(uint8_t)(from.keys[0] >> shift)] == length) return false;
  for (uint32_t digit = 0, next = 0; digit < DIGITS; digit++) {
    uint32_t count = slots[digit ^ sign];
    slots[digit ^ sign] = next;
    next += count;
  }
  for (int64_t i = 0; i < length; i++) {
    uint32_t slot = slots[(uint8_t)(from.keys[i] >> shift)]++;
    to.keys[slot] = from.keys[i];
    to.indices[slot] = from.indices[i];
  }
  return true;
}

static void radix_sort(entries line, entries spare, int64_t length, int bytes) {
  int32_t *out = line.indices;
  for (int64_t i = 0; i < length; i++) out[i] = (int32_t)i;
  for (int byte = 0; byte < bytes; byte++) {
    if (!sort_by_byte(line, spare, length, byte, byte == bytes - 1 ? 0x80 : 0)) continue;
    entries sorted = spare;
    spare = line;
    line = sorted;
  }
  if (line.indices != out) memcpy(out, line.indices, (size_t)length * sizeof *out);
}

typedef struct {
  const sp_lines *lines;
  bool descending;
  int64_t lines_per_task;
  const char *x;
  int32_t *out;
} sort;

static sp_status *sort_lines(void *context, int64_t task) {
  const sort *job = context;
  int64_t length = job->lines->length, short_keys[SHORT_LINE], *keys = short_keys;
  if (length > SHORT_LINE) keys = sp_buffer_alloc((size_t)length * (2 * sizeof *keys + 4));
  if (!keys) return sp_out_of_memory();

  const sp_key_kernels *kernels = SP_SIMD_PICK(sp_keys);
  int size = (int)sp_dtype_size(job->lines->dtype);
  int64_t first = task * job->lines_per_task;
  int64_t end = sp_min_i64(first + job->lines_per_task, job->lines->outer);
  for (int64_t i = first; i < end; i++) {
    entries line = {keys, job->out + i * length};
    kernels->sorting_keys(job->lines->dtype, job->x + i * length * size, length, job->descending,
                          keys);
    if (keys == short_keys) insertion_sort(line, length);
    else radix_sort(line, (entries){keys + length, (int32_t *)(keys + 2 * length)}, length, size);
  }
  if (keys != short_keys) sp_buffer_free(keys);
  return NULL;
}

sp_status *sp_run_argsort(const sp_lines *lines, bool descending, const void *x, int32_t *out,
                          sp_pool *pool) {
  enum { BYTES_MOVED_PER_ELEMENT = 32 };
  sort job = {lines, descending, sp_grain(lines->length * BYTES_MOVED_PER_ELEMENT), x, out};
  return sp_parallel_try(pool, sp_ceil_div(lines->outer, job.lines_per_task), sort_lines, &job);
}
