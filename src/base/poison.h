// Lets AddressSanitizer see the bounds of memory that softpod hands out itself.
#pragma once

#include <stddef.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { SP_POISONS = 1, SP_POISON_GAP = 16 };
static inline void sp_poison(void *memory, size_t size) { ASAN_POISON_MEMORY_REGION(memory, size); }
static inline void sp_unpoison(void *memory, size_t size) {
  ASAN_UNPOISON_MEMORY_REGION(memory, size);
}
#else
enum { SP_POISONS = 0, SP_POISON_GAP = 0 };
static inline void sp_poison(void *memory, size_t size) { (void)memory, (void)size; }
static inline void sp_unpoison(void *memory, size_t size) { (void)memory, (void)size; }
#endif
