// The CPU engine.
//
// A core is data, not a thread. Replicas that take the same path through the same program run as
// one gang, with one program counter. A value is then either uniform, stored and computed once, or
// a stack of one lane for each replica. So the weights' work is done once, the replicas' products
// merge into one, and a collective is arithmetic across lanes. Otherwise each replica is a gang of
// one lane, which runs until a collective and waits there for the rest of its group.
#pragma once

#include "base/pool.h"
#include "base/settings.h"
#include "engine/engine.h"

// The pool may be NULL, and must outlive the engine.
SP_MUST_USE sp_status *sp_cpu_engine_create(sp_pool *pool, sp_settings settings, sp_engine **out);

// What an executable of this engine does at each launch, for tests and tuning.
typedef struct sp_cpu_summary {
  int lanes;
  int loops, products, copies; // Steps of each kind; a product is a dot or a convolution.
  int epilogues, prepared;     // Products that have an epilogue; that keep their weights packed.
  int bands, overwrites;   // Runs of steps that go band by band; loops that store over an input.
  int64_t product_calls;   // Kernel calls: one for a product whose lanes are merged.
  int collectives;         // Steps for those within this host, and outside any product.
  int overlapped_products; // That follow a put whose result has yet to be taken.
  size_t arena_bytes;
} sp_cpu_summary;

sp_cpu_summary sp_cpu_summarise(const sp_executable *executable);
