// The default of every limit of the server. docs/limits.md lists them, with their flags.
#pragma once

// ---- Models ----

enum {
  SV_POLL_SECONDS = 1,
  SV_SETTLE_MILLISECONDS = 250, // For which a new version's files must stay as they are.
  SV_LOAD_RETRIES = 5,
  SV_LOAD_RETRY_MICROSECONDS = 60000000,
  SV_DRAIN_SECONDS = 30,
  SV_MAX_CONFIG_BYTES = 16 << 20,
  SV_MAX_WARMUP_RECORDS = 1000,
  SV_LOAD_TIMEOUT_MS = 900000,
  SV_WARMUP_TIMEOUT_MS = 300000,  // For one request, at all its batch sizes.
  SV_MAX_VERSION_FILES = 1 << 16, // That are watched for changes.
  SV_MAX_ENDED_VERSIONS = 64,     // That GetModelStatus remembers, for each model.
};

// ---- Scheduling ----

enum {
  SV_MAX_QUEUED_CALLS = 256,         // For each model, unless the batching parameters say.
  SV_MAX_WORKERS = 1024,             // Threads that run calls. They start as they are needed.
  SV_MAX_CALLS_IN_BATCHES = 256,     // Of one signature, inside a model's BatchFunction.
  SV_MAX_OUTPUT_FILTERS = 16,        // That are prepared for one signature. Others run all of it.
  SV_QUICK_NANOSECONDS = 100000,     // A call that takes less runs on its network thread.
  SV_MAX_EXPANDED_BYTES = 256 << 20, // That padding, or repeating a context, may add to inputs.
  SV_MAX_COUNTED_MODELS = 1024,      // Names that have metrics of their own.
  SV_MAX_LOGGED_BYTES = 1000,        // Of one failure's message.
};

// ---- Each front ----

enum {
  SV_MAX_CONNECTIONS = 4096,
  SV_MAX_BODY_BYTES = 128 << 20,
  SV_MAX_BUFFERED_BYTES = 1 << 30,
  SV_CLIENT_TIMEOUT_MS = 60000,
  SV_MAX_HEADER_BYTES = 16 << 10, // With the request line.
  SV_MIN_CLIENT_BYTES_PER_SECOND = 8 << 10,
};

// ---- REST ----

enum {
  SV_REST_CALL_TIMEOUT_MS = 30000,
  SV_MAX_REST_THREADS = 64,
};

// ---- JSON ----

enum {
  SV_MAX_JSON_NESTING = 64,
  SV_MAX_JSON_EMPTY_LISTS = 1 << 24, // In an output without elements.
};

// ---- gRPC ----

enum {
  SV_GRPC_MAX_STREAMS = 256,      // Of a connection.
  SV_GRPC_WINDOW_BYTES = 1 << 25, // What a client may send without waiting.
  SV_GRPC_MAX_QUEUED_FRAMES = 8 * SV_GRPC_MAX_STREAMS,
  SV_GRPC_RESET_BURST = 1000,
  SV_GRPC_RESETS_PER_SECOND = 200,
  SV_GRPC_IDLE_RATIO = 10, // A channel without calls lasts this many client timeouts.
  SV_GRPC_GRACE_MS = 1000, // The longest round trip that the end of a connection waits for.
  // A decoded message may take the ratio times the limit on bodies, plus the slack.
  SV_GRPC_DECODED_RATIO = 2,
  SV_GRPC_DECODED_SLACK = 1 << 20,
  SV_GRPC_MAX_FILL_BYTES = 32 << 20, // That a request's tensors gain by repeating last values.
};
