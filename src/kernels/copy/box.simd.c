// Copying a box one plane of its two innermost axes at a time.
#include "kernels/copy/box.h"

#include "base/numbers.h"
#include "kernels/elementwise/vector.h"

enum { VECTOR = sizeof(sp_words), LONG_RUN = 512, LINE = 64, SHORT_AXIS = 4, BAND = 256 };

typedef float quad __attribute__((vector_size(16)));

// Covers a run of at least `piece` bytes with pieces of that constant size; the last may overlap.
// With a `step` of 0 every piece comes from the start of the source.
SP_INLINE void cover(char *to, const char *from, int64_t bytes, int piece, int step) {
  for (int64_t at = 0; at < bytes - piece; at += piece)
    memcpy(to + at, from + at * step, (size_t)piece);
  memcpy(to + bytes - piece, from + (bytes - piece) * step, (size_t)piece);
}

SP_INLINE void copy_runs_by(int piece, sp_box_axis rows, int64_t bytes, char *to,
                            const char *from) {
  for (int64_t row = 0; row < rows.size; row++)
    cover(to + row * rows.to, from + row * rows.from, bytes, piece, 1);
}

static void copy_runs(sp_box_axis rows, int64_t bytes, char *to, const char *from) {
  if (bytes >= LONG_RUN)
    for (int64_t row = 0; row < rows.size; row++)
      memcpy(to + row * rows.to, from + row * rows.from, (size_t)bytes);
  else if (bytes >= VECTOR) copy_runs_by(VECTOR, rows, bytes, to, from);
  else if (bytes >= 16) copy_runs_by(16, rows, bytes, to, from);
  else if (bytes >= 8) copy_runs_by(8, rows, bytes, to, from);
  else if (bytes >= 4) copy_runs_by(4, rows, bytes, to, from);
  else if (bytes >= 2) copy_runs_by(2, rows, bytes, to, from);
  else copy_runs_by(1, rows, bytes, to, from);
}

// A vector filled with copies of an element of at most 8 bytes.
SP_INLINE sp_words splat(int size, const char *element) {
  typedef uint64_t longs __attribute__((vector_size(VECTOR)));
  if (size == 8) {
    uint64_t value;
    memcpy(&value, element, sizeof value);
    return (sp_words)(value + (longs){0});
  }
  uint32_t word;
  for (int at = 0; at < 4; at += size) memcpy((char *)&word + at, element, (size_t)size);
  return word + (sp_words){0};
}

SP_INLINE void fill_runs_by(int size, int piece, sp_box_axis rows, int64_t bytes, char *to,
                            const char *from) {
  for (int64_t row = 0; row < rows.size; row++) {
    sp_words pattern = splat(size, from + row * rows.from);
    cover(to + row * rows.to, (const char *)&pattern, bytes, piece, 0);
  }
}

SP_INLINE void copy_elements(int size, sp_box_axis rows, sp_box_axis columns, char *to,
                             const char *from) {
  for (int64_t row = 0; row < rows.size; row++, to += rows.to, from += rows.from) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns.size; column++)
      memcpy(to + column * columns.to, from + column * columns.from, (size_t)size);
  }
}

// Interleaves the lanes of *x and *y, leaving the first half in *x.
SP_INLINE void zip(quad *x, quad *y) {
#ifdef __x86_64__
  quad first = _mm_unpacklo_ps(*x, *y), second = _mm_unpackhi_ps(*x, *y);
#else
  quad first = vzip1q_f32(*x, *y), second = vzip2q_f32(*x, *y);
#endif
  *x = first;
  *y = second;
}

SP_INLINE void transpose_4x4(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
  quad lines[4];
  for (int i = 0; i < 4; i++) memcpy(&lines[i], from + i * from_stride, sizeof(quad));
  zip(&lines[0], &lines[2]);
  zip(&lines[1], &lines[3]);
  zip(&lines[0], &lines[1]);
  zip(&lines[2], &lines[3]);
  for (int i = 0; i < 4; i++) memcpy(to + i * to_stride, &lines[i], sizeof(quad));
}

// Both axes have at least 4 elements, so the last square of each can overlap the one before.
SP_INLINE void transpose_words(sp_box_axis rows, sp_box_axis columns, char *to, const char *from) {
  for (int64_t i = 0; i < rows.size; i += 4)
    for (int64_t j = 0; j < columns.size; j += 4) {
      int64_t row = sp_min_i64(i, rows.size - 4), column = sp_min_i64(j, columns.size - 4);
      transpose_4x4(to + row * rows.to + 4 * column, rows.to,
                    from + 4 * row + column * columns.from, columns.from);
    }
}

// Copies a block small enough to stay in the cache, so that it may be walked in either order.
SP_INLINE void copy_block(int size, sp_box_axis rows, sp_box_axis columns, char *to,
                          const char *from) {
  if (size == 4 && rows.from == 4 && columns.to == 4 && rows.size >= 4 && columns.size >= 4)
    transpose_words(rows, columns, to, from);
  else if (columns.size <= SHORT_AXIS && rows.size > columns.size)
    copy_elements(size, columns, rows, to, from);
  else copy_elements(size, rows, columns, to, from);
}

// A block uses whole cache lines on both sides of a transpose.
SP_INLINE void copy_blocks(int size, sp_box_axis rows, sp_box_axis columns, char *to,
                           const char *from) {
  bool transposes = rows.from == size && rows.size > 1;
  int64_t height = columns.size <= SHORT_AXIS ? BAND : transposes ? LINE / size : rows.size;
  int64_t width = !transposes ? columns.size : rows.size <= SHORT_AXIS ? BAND : LINE / size;
  sp_box_axis block_rows = rows, block_columns = columns;
  for (int64_t row = 0; row < rows.size; row += height)
    for (int64_t column = 0; column < columns.size; column += width) {
      block_rows.size = sp_min_i64(height, rows.size - row);
      block_columns.size = sp_min_i64(width, columns.size - column);
      copy_block(size, block_rows, block_columns, to + row * rows.to + column * columns.to,
                 from + row * rows.from + column * columns.from);
    }
}

SP_INLINE void copy_scattered(int size, sp_box_axis rows, sp_box_axis columns, char *to,
                              const char *from) {
  int64_t bytes = columns.size * size;
  bool fills = size <= 8 && columns.from == 0 && columns.to == size;
  if (fills && bytes >= VECTOR) fill_runs_by(size, VECTOR, rows, bytes, to, from);
  else if (fills && bytes >= 16) fill_runs_by(size, 16, rows, bytes, to, from);
  else if (fills && bytes >= 8) fill_runs_by(size, 8, rows, bytes, to, from);
  else copy_blocks(size, rows, columns, to, from);
}

static void copy_plane(int size, sp_box_axis rows, sp_box_axis columns, char *to,
                       const char *from) {
  if (columns.to == size && columns.from == size) copy_runs(rows, columns.size * size, to, from);
  else if (size == 4) copy_scattered(4, rows, columns, to, from);
  else if (size == 1) copy_scattered(1, rows, columns, to, from);
  else if (size == 2) copy_scattered(2, rows, columns, to, from);
  else if (size == 8) copy_scattered(8, rows, columns, to, from);
  else copy_scattered(16, rows, columns, to, from);
}

void SP_SIMD(sp_copy_box)(const sp_box *box, char *to, const char *from) {
  int size = box->element_size, outer = box->rank - 2;
  sp_box_axis single = {1, size, size};
  sp_box_axis rows = outer >= 0 ? box->axes[outer] : single;
  sp_box_axis columns = box->rank ? box->axes[box->rank - 1] : single;
  if (outer <= 0) {
    copy_plane(size, rows, columns, to, from);
    return;
  }
  int64_t index[SP_MAX_RANK] = {0};
  for (;;) {
    copy_plane(size, rows, columns, to, from);
    int axis = outer - 1;
    for (; index[axis] == box->axes[axis].size - 1; axis--) {
      if (axis == 0) return;
      to -= index[axis] * box->axes[axis].to;
      from -= index[axis] * box->axes[axis].from;
      index[axis] = 0;
    }
    index[axis]++;
    to += box->axes[axis].to;
    from += box->axes[axis].from;
  }
}
