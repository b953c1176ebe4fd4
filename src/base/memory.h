// The process's memory limit, and the count of what is held against it. Whatever a model can make
// large comes from here, directly or through an arena, a block, a buffer or a text.
#pragma once

#include <stdbool.h>

#include "base/status.h"

// As malloc, calloc, realloc and free, but counted. NULL also if the limit would be passed.
void *sp_memory_alloc(size_t size);
void *sp_memory_zeroed(size_t size);
void *sp_memory_resize(void *memory, size_t size);
void sp_memory_free(void *memory);

// For memory that comes from elsewhere. False, with nothing counted, if the limit would be passed.
SP_MUST_USE bool sp_memory_charge(size_t bytes);
void sp_memory_refund(size_t bytes);

// Whether that much would be within the limit if nothing else were held. If not, it is a refusal.
bool sp_memory_could_hold(size_t bytes);

// "out of memory for WHAT". If this thread has been refused since it last said so, the message goes
// on with the size, the limit and how to raise it, as sp_out_of_memory's then does.
SP_FAILURE SP_PRINTF(1, 2) sp_status *sp_out_of_memory_for(const char *format, ...);
// sp_out_of_memory's part: NULL unless there is such a refusal.
sp_status *sp_memory_refusal(void);

#ifdef __clang_analyzer__
#define sp_out_of_memory_for(...) SP_ASSUME_FAILURE(sp_out_of_memory_for(__VA_ARGS__))
#endif
