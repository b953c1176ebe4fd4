// Nodes of a cluster that the host runs: outside compilation, soft placement, infeed and outfeed.
//
// Each is one host_call. Its outputs stay on the host, in numbered registers that each replica has
// to itself, so strings and tables never have to enter the program. The call gives an empty token,
// which later calls take so that their order shows in the IR. A value crosses to the core only when
// an op there needs it, by a host call that only receives.
//
// That needs its shape beforehand. If the node does not declare one, the node is rehearsed while
// compiling, on zeros in place of what the core would send. A run that gives another shape fails.
//
// The host's variables are stale until the launch ends. So if it needs one that the core writes,
// the core lends it copies of variables instead, which it may only read.
#pragma once

#include "lower/call.h"

typedef struct sp_host_site sp_host_site;

typedef struct sp_host_value {
  sp_dtype dtype;
  int register_index; // The cluster's arguments come first.
  sp_host_site *site; // NULL for an argument, and so is the token.
  sp_value token;
  sp_tensor *sample; // Of the right shape, once that is known.
} sp_host_value;

// Exactly one of the first three says where an input comes from.
typedef struct sp_host_input {
  sp_tensor *constant;
  sp_host_value *host;
  sp_value sent;             // It is the next operand of the host call.
  const char *lent_variable; // If set, the node takes a variable of this name that holds `sent`.
} sp_host_input;

struct sp_host_site {
  const sp_node *node;   // NULL if the call only receives inputs[0].
  const char *complaint; // If set, the call only fails with this when its operand is false.
  const sp_graph *graph;
  sp_host_input *inputs;
  sp_host_value *outputs;
  _Atomic(sp_tensor *) memo;
};

// Runs a site's node on the host. The caller releases the outputs, whatever happens.
typedef struct sp_rehearser {
  sp_status *(*run)(const void *context, sp_host_site *site, sp_tensor *const *inputs,
                    sp_tensor **outputs);
  const void *context;
} sp_rehearser;

// Everything lives in the program's arena.
typedef struct sp_host_work {
  SP_VECTOR(sp_host_site *) sites; // By the index of a host_call.
  int register_count;
  const sp_rehearser *rehearser; // Only while lowering.
} sp_host_work;

sp_host_value *sp_host_argument(sp_builder *b, int argument, sp_tensor *value);

bool sp_belongs_on_host(const sp_call *call);
void sp_lower_as_host_call(sp_call *call);
// Gives a `value` to each item that holds numbers on the host.
void sp_bring_to_core(const sp_call *call, sp_item *items, int count);

// Fails the launch unless every element of `holds` is true. It is for what a core would otherwise
// get wrong in silence. `complaint` is a literal.
void sp_require_at_run_time(const sp_call *call, sp_value holds, const char *complaint);
