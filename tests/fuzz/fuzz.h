// What every fuzz target includes. A broken promise aborts, which libFuzzer counts as a finding.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

// Each target defines this, and returns 0.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : broken_promise(#condition, __FILE__, __LINE__))
#define REQUIRE_OK(call) require_ok(call, __FILE__, __LINE__)

_Noreturn void broken_promise(const char *promise, const char *file, int line);
void require_ok(sp_status *status, const char *file, int line);

// Consumes the status. A failure must have a message, and must not be INTERNAL.
bool accepted(sp_status *status);

bool same_bytes(sp_bytes a, sp_bytes b);

// Takes from the front of *input: one byte, which is 0 if none is left; or all up to the next line
// "--8<--", as a copy whose end a sanitizer can see.
uint8_t take_byte(sp_bytes *input);
sp_bytes take_part(sp_bytes *input, sp_arena *arena);

// A folder of this process's own, which is removed at exit.
const char *fuzz_folder(void);
// Replaces a file in that folder, and returns its path.
const char *write_fuzz_file(const char *name, sp_bytes content, sp_arena *arena);
