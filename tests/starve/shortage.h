// Decides which calls fail. docs/testing.md describes the method.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// What a call may lack, in the order of starved.py's Shortage. LOOKUPS are stat and its like. Under
// PATIENCE, reads and writes are interrupted or short.
typedef enum { MEMORY, THREADS, DESCRIPTORS, SPACE, DISK, LOOKUPS, PATIENCE, SHORTAGES } shortage;

enum { MOST_FRAMES = 96, MOST_POINTS = 1 << 16 };

// The first call after `skip` others that has this stack. A stack of 0 stands for any.
typedef struct {
  int shortage; // SHORTAGES names no call.
  int64_t skip;
  uint64_t stack;
} point;

typedef struct {
  void *frames[MOST_FRAMES];
  int depth;
} trace;

// What is still held when the program has returned.
typedef struct {
  atomic_int_least64_t blocks, mapped_bytes, descriptors, accounted_bytes;
} holdings;

// One run of the program. It lies in memory that the forked child shares with its parent.
typedef struct {
  point failing;
  int persists;     // Every later call fails too.
  int retries;      // The API call that failed is made again; see retry.c.
  int repeated_run; // This sp_step_run, from 1, is made twice.
  int surveys;      // Lists a point for each call site that no survey has met yet.
  int hang_seconds;

  atomic_int_least64_t calls[SHORTAGES], failures;
  atomic_bool is_relieved;         // No more calls fail.
  int retried_run;                 // The sp_step_run that was made again, if it has effects.
  atomic_int ports[2], port_count; // Where the program listens.
  trace failure, crash;
  holdings held;
  atomic_int point_count;
  point points[MOST_POINTS];
} trial;

extern trial *this_trial;
extern bool is_watching; // Only in the child, and from the start of the program.

// For the parent, once. False without memory.
bool prepare_trials(void);
// For the child, on the thread that is about to run the program.
void start_watching(void);
// For each other thread. Until then its calls are a sanitizer's, which must not fail.
void watch_this_thread(void);

// Counts a call. If it is to fail, sets errno.
bool lacks(shortage what);

// Defines what the program's calls of `name` reach. CMakeLists.txt finds these lines.
#define WRAP(type, name, ...)                                                                      \
  __typeof__(name) __real_##name, __wrap_##name;                                                   \
  type __wrap_##name(__VA_ARGS__)
#define REAL(name) __real_##name
