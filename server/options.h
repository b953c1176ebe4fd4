// What the command line, and the small files that it names, ask of each part of the server.
#pragma once

#include "command_line.h"
#include "grpc/grpc.h"
#include "models/models.h"
#include "rest/rest.h"

typedef struct sv_options {
  bool has_rest, has_grpc;
  sv_rest_options rest;
  sv_grpc_options grpc;
  sp_session_options system;
  sv_scheduler_options scheduler; // Without its system.
  sv_models_options models;       // Without its scheduler and system.
  int64_t drain_seconds;
} sv_options;

// False, having said why, if the flags make no sense together.
bool sv_options_from_flags(const sv_command_line *given, sv_options *out);
// Completes the options. They refer to `arena`.
SP_MUST_USE sp_status *sv_options_from_files(const sv_command_line *given, sp_arena *arena,
                                             sv_options *options);
