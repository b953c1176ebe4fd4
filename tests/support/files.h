// Fixtures, scratch files and damaged copies, for the tests of the readers. Each function fails
// the test if it cannot do its job.
#pragma once

#include "base/arena.h"
#include "support/testing.h"

// A path under tests/data.
#define FIXTURE(name) TESTS_FOLDER "/data/" name
// A string literal, which may hold zero bytes.
#define BYTES(literal) ((sp_bytes){literal, sizeof(literal) - 1})

#define assert_bytes_equal(got, want) check_bytes(got, want, __FILE__, __LINE__)
void check_bytes(sp_bytes got, sp_bytes want, const char *file, int line);

// What the functions below return lives here, until the process ends.
sp_arena *test_arena(void);

// A path in a folder of this process's own, which is removed at exit. Its parent folders exist.
const char *scratch_path(const char *name);
// Returns the path.
const char *write_scratch(const char *name, sp_bytes content);
sp_bytes file_content(const char *path);

sp_bytes joined(sp_bytes first, sp_bytes second);
sp_bytes with_flipped_bit(sp_bytes original, size_t offset);
// A copy in `arena` with a few bytes changed, removed or repeated.
sp_bytes mutated(sp_bytes original, test_random *random, sp_arena *arena);
// How many mutations to try: `usual`, times SOFTPOD_FUZZ_SCALE if that is set.
int fuzz_rounds(int usual);
