// One host's share of a program whose replicas are spread over hosts.
//
// The share is an ordinary program for this host's replicas, which are its lanes. A collective that
// stays within hosts keeps its form. One that does not is a *crossing*, and becomes two *ports*: a
// put, which hands its operand over, and a take, which needs its result. Whatever lies between them
// overlaps with the transfer. Ports are host calls that the engine serves itself.
//
// A *leg* is a straight run of a block that has crossings, so a replica that enters it will reach
// them all. Its *buckets* say which crossings share a message, and in which order messages leave.
// Legs and buckets follow from the program alone, never from lanes, sharing or fusion.
#pragma once

#include "base/settings.h"
#include "engine/engine.h"

enum { SP_BUCKET_BYTES = 1 << 20 }; // A bucket closes once it holds this much.

// As it was written, with the groups of the whole program.
typedef struct sp_collective {
  sp_opcode op;
  sp_function function;
  sp_groups groups;
  sp_type operand;
  const char *origin, *origin_op;
  uint64_t hash; // Of the node, the attributes and the operand's type.
} sp_collective;

// What is put and taken is flat, and where members get parts, those lie end to end.
typedef struct sp_crossing {
  const sp_collective *collective;
  sp_dtype dtype;
  size_t bytes;    // That a lane puts.
  bool is_reduced; // The program has combined the lanes, and puts one value for all.
  int number;      // In its leg, by the program's order.
  int bucket;
  size_t offset; // In the bucket.
} sp_crossing;

// Several crossings are all_reduces of one function, dtype and groups.
typedef struct sp_bucket {
  const sp_crossing *first;
  int count;
  size_t bytes;
} sp_bucket;

typedef struct sp_leg {
  SP_VECTOR(const sp_collective *) collectives; // Those that stay within hosts too.
  SP_VECTOR(sp_crossing *) crossings;
  SP_VECTOR(sp_bucket) buckets;
  // Replicas can meet if their legs have the same collectives. Programs for different shapes may
  // yet order their ports differently, and then each crossing goes alone, in the program's order.
  uint64_t collectives_hash, order_hash;
  bool is_last; // No crossing can follow it.
} sp_leg;

typedef struct sp_host_port {
  enum { SP_PORT_ENTER, SP_PORT_PUT, SP_PORT_TAKE } kind;
  const sp_leg *leg; // To enter.
  sp_crossing *crossing;
} sp_host_port;

typedef struct sp_itinerary {
  struct sp_transport *transport; // NULL if there are no other hosts.
  sp_settings settings;
  int host, host_count, replica_count, lane_count;
  const int32_t *host_of; // By replica.
  int32_t *lane_of;       // By replica; -1 on another host.
  int32_t *replica_of;    // By lane.
  SP_VECTOR(int) hosts;   // Those that have replicas, rising.
  SP_VECTOR(sp_host_port) ports;
} sp_itinerary;

// Makes the program, which must be the engine's own copy, this host's share. Clears
// *shared_parameters if the lanes must run alone. Without a spread, every replica is on this host.
// The itinerary lives in the program's arena.
SP_MUST_USE sp_status *sp_take_share(sp_program *program, const sp_host_map *spread,
                                     sp_settings settings, const bool **shared_parameters,
                                     const sp_itinerary **out);

// Its second half: orders each block's ports, and forms legs and buckets. `written` gives, for the
// ids below `written_count`, the collectives that stay within hosts.
SP_MUST_USE sp_status *sp_form_legs(sp_program *program, const sp_collective *const *written,
                                    int written_count, sp_itinerary *itinerary);

// A new instruction for the port, in no block. NULL without memory.
sp_instr *sp_create_port(sp_program *program, sp_itinerary *itinerary, sp_host_port port,
                         sp_instr *operand, const sp_type *type);

static inline bool sp_is_port(const sp_instr *instr) {
  return instr->op == SP_OP_HOST_CALL && instr->attrs.index < 0;
}

static inline const sp_host_port *sp_port_of(const sp_itinerary *itinerary, const sp_instr *instr) {
  return &itinerary->ports.items[~instr->attrs.index];
}

static inline bool sp_reduces(sp_opcode op) {
  return op == SP_OP_ALL_REDUCE || op == SP_OP_REDUCE_SCATTER;
}

// Whether each member gets its own part of every operand.
static inline bool sp_scatters(sp_opcode op) {
  return op == SP_OP_REDUCE_SCATTER || op == SP_OP_ALL_TO_ALL;
}

// Whether a result joins a part from each member.
static inline bool sp_joins(sp_opcode op) {
  return op == SP_OP_ALL_GATHER || op == SP_OP_ALL_TO_ALL;
}

static inline uint64_t sp_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15 + 1;
  return hash ^ hash >> 29;
}
