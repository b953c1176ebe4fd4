// The interface of the module that links against MPI. It needs no symbol of the library.
//
// Each function is about one MPI call. It returns NULL, or the text of an error after which the
// wire is useless. Calls come one at a time, from any thread, except that make_group may overlap
// others.
#pragma once

#include <stdbool.h>

#include "engine/transport.h"

// Change the name whenever this file, sp_combination or sp_numeric changes.
#define SP_WIRE_OPEN sp_wire_open_v2

enum {
  SP_WIRE_ANY_HOST = -1,
  SP_WIRE_TAGS = 32768, // As many as every MPI has.
};

typedef struct sp_wire_group sp_wire_group;

typedef struct sp_wire_reduction {
  sp_combination how;
  sp_numeric type;
  const void *input;
  void *output;
} sp_wire_reduction;

typedef struct sp_wire sp_wire;
struct sp_wire {
  int host, host_count;
  int piece_bytes; // The most that one operation may move; a multiple of 8.

  // A function with a `cookie` starts an operation, whose buffers and arrays stay in use until
  // `collect` hands the cookie back. A send with a tag other than 0 lasts until it is received.
  const char *(*send)(sp_wire *wire, int host, int tag, const void *data, int size, void *cookie);
  const char *(*receive)(sp_wire *wire, int host, int tag, void *data, int most, void *cookie);
  // Makes progress, and gives the cookie of a finished operation, or NULL. An error comes with the
  // cookie of its operation, if that is known.
  const char *(*collect)(sp_wire *wire, void **cookie);

  // Blocks until all of `hosts` call it. The group lasts as long as the wire.
  const char *(*make_group)(sp_wire *wire, const int *hosts, int count, sp_wire_group **out);
  const char *(*all_reduce)(sp_wire *wire, sp_wire_group *group, sp_wire_reduction reduction,
                            int count, void *cookie);
  const char *(*reduce_scatter)(sp_wire *wire, sp_wire_group *group, sp_wire_reduction reduction,
                                const int *counts, void *cookie);
  const char *(*reduce)(sp_wire *wire, sp_wire_group *group, sp_wire_reduction reduction, int count,
                        int root, void *cookie);
  const char *(*all_gather)(sp_wire *wire, sp_wire_group *group, void *data, const int *sizes,
                            const int *offsets, void *cookie);
  const char *(*broadcast)(sp_wire *wire, sp_wire_group *group, void *data, int size, int root,
                           void *cookie);

  // May block until every host calls it. No buffer is touched afterwards, unless `is_borrowed`.
  void (*close)(sp_wire *wire);
  // The application started MPI, so its own calls will go on with any unfinished operation.
  bool is_borrowed;
};

// Blocks until every host calls it.
typedef const char *sp_wire_opener(void *context, sp_wire **out);
SP_API sp_wire_opener SP_WIRE_OPEN;
