// Rows for tables of flags, so that a flag means the same in every command that has it.
#pragma once

#include "cli/common/flags.h"

enum { MOST_CORES = 65536, MOST_THREADS = 1024 };

#define ENGINE_NAMES "cpu|cuda|reference|pjrt:PLUGIN"
#define PRECISION_NAMES "float32|tpu"

// clang-format off
#define TAGS_FLAG(where)                                                                           \
  {"tags", "A,B", "which meta graph (default: the TPU's, if there is one)", .text = (where)}
#define MAP_PATH_FLAG(where)                                                                       \
  {"map-path", "URL=DIR", "a local folder for a URL such as gs://bucket; repeatable",              \
   .list = (where), .is_pair = true}
#define CORES_FLAG(where, by_default)                                                              \
  {"cores", "N", "TPU cores (default: " by_default ")", .number = (where), 1, MOST_CORES}
#define THREADS_FLAG(where)                                                                        \
  {"threads", "N", "threads that compute (default: one for each CPU)", .number = (where), 1,       \
   MOST_THREADS}
#define ENGINE_FLAG(where)                                                                         \
  {"engine", ENGINE_NAMES, "what runs the clusters (default: cpu)", .text = (where)}
#define PRECISION_FLAG(where)                                                                      \
  {"precision", PRECISION_NAMES, "tpu multiplies in bfloat16 (default: float32)", .text = (where)}
#define ALLOW_READ_FLAG(where)                                                                     \
  {"allow-read", "DIR", "read only there and in the model's folder; repeatable", .list = (where)}
#define MEMORY_LIMIT_FLAG(where)                                                                   \
  {"memory-limit", "SIZE", "such as 512M or 2G (default: what the machine has)", .size = (where)}
#define LIMIT_FLAGS(memory_limit, timeout)                                                         \
  FLAG_GROUP("Limits"), MEMORY_LIMIT_FLAG(memory_limit),                                           \
  {"timeout", "S", "stop after so many seconds, with the exit status 124", .seconds = (timeout)}
// clang-format on
