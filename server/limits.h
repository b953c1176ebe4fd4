// The default of every limit of the server. docs/serving.md lists them, with their flags.
#pragma once

// ---- Models ----

enum {
  SV_POLL_SECONDS = 1,
  SV_DRAIN_SECONDS = 30,
  SV_MAX_CONFIG_BYTES = 16 << 20,
  SV_MAX_WARMUP_RECORDS = 1000,
  SV_MAX_VERSION_FILES = 1 << 16, // That are watched for changes.
  SV_MAX_ENDED_VERSIONS = 64,     // That GetModelStatus remembers, for each model.
};

// ---- Scheduling ----

// ---- Each front ----

enum {
  SV_MAX_CONNECTIONS = 4096,
  SV_MAX_BODY_BYTES = 128 << 20,
  SV_MAX_BUFFERED_BYTES = 1 << 30,
  SV_CLIENT_TIMEOUT_MS = 60000,
};

// ---- REST ----

enum {
  SV_MAX_REST_THREADS = 64,
  SV_MAX_HEADER_BYTES = 16 << 10, // With the request line.
  SV_MIN_CLIENT_BYTES_PER_SECOND = 8 << 10,
};

// ---- JSON ----

enum {
  SV_MAX_JSON_NESTING = 64,
  SV_MAX_JSON_EMPTY_LISTS = 1 << 24, // In an output without elements.
};

// ---- gRPC ----
