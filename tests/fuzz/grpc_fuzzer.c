// A gRPC call, from its framing through its message and the model to the reply. An input is a byte
// that picks the method, one that says how the rest is split, and the rest.
#include <string.h>

#include "base/numbers.h"
#include "fuzz/messages.h"
#include "fuzz/service.h"
#include "server/grpc/framing.h"
#include "server/grpc/rpc.h"
#include "tensor/tensor.h"

enum { MOST_BODY_BYTES = 1 << 16 };

#define PREDICTION "/tensorflow.serving.PredictionService/"

static const char *const paths[] = {
    PREDICTION "Predict",          PREDICTION "Classify",
    PREDICTION "Regress",          PREDICTION "MultiInference",
    PREDICTION "GetModelMetadata", "/tensorflow.serving.ModelService/GetModelStatus",
    "/grpc.health.v1.Health/Check"};

// Consumes the status. gRPC prescribes INTERNAL for what is malformed. The message must suit a
// trailer, whatever the request put into it.
static bool is_ok(sp_status *status) {
  if (!status) return true;
  sv_grpc_message trailer;
  sv_grpc_encode_message(sp_status_message(status), &trailer);
  REQUIRE(*trailer.text && *trailer.text != ' ');
  for (const char *c = trailer.text; *c; c++) REQUIRE(*c >= ' ' && *c <= '~');
  sp_status_free(status);
  return false;
}

static void call(const char *path, sp_bytes message) {
  static const sv_grpc_options options = {.max_body_bytes = MOST_BODY_BYTES};
  sv_rpc rpc = {fuzz_service(), &options, .call.on_done = signal_end_of_call};
  REQUIRE_OK(sv_rpc_find_method(sp_bytes_of(path), &rpc.method));
  sp_status *status = sv_rpc_begin(&rpc, message);
  while (!status && !rpc.reply) {
    if (!sv_submit(rpc.service, &rpc.call)) wait_for_end_of_call();
    status = sv_rpc_continue(&rpc);
    REQUIRE(sp_status_code(status) != SP_INTERNAL);
  }
  if (is_ok(status)) require_sound_message(rpc.reply, &rpc.arena);
  sv_rpc_clear(&rpc);
}

static bool gather(sp_bytes rest, size_t piece_size, sv_grpc_reader *reader, sp_bytes *message,
                   bool *is_compressed) {
  while (rest.size) {
    sp_bytes piece = {rest.data, piece_size < rest.size ? piece_size : rest.size};
    rest = (sp_bytes){rest.data + piece.size, rest.size - piece.size};
    if (!is_ok(sv_grpc_reader_feed(reader, piece, MOST_BODY_BYTES))) return false;
  }
  return is_ok(sv_grpc_reader_finish(reader, message, is_compressed));
}

static void read_as_headers(sp_bytes text) {
  int64_t nanoseconds;
  if (sv_grpc_parse_timeout(text, &nanoseconds)) REQUIRE(nanoseconds >= 0);
  sv_grpc_is_content_type(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  sp_bytes input = {(const char *)data, size}, message, same;
  const char *path = paths[take_byte(&input) % SP_LENGTH(paths)];
  size_t piece_size = 1 + (size_t)take_byte(&input);
  read_as_headers(input);

  sv_grpc_reader whole = {0}, pieces = {0};
  sp_text inflated = {0};
  bool is_compressed = false, is_framed = gather(input, SIZE_MAX, &whole, &message, &is_compressed);
  REQUIRE(is_framed == gather(input, piece_size, &pieces, &same, &(bool){false}));
  REQUIRE(!is_framed || same_bytes(message, same));
  if (is_compressed) {
    if (is_ok(sv_grpc_inflate(message, MOST_BODY_BYTES, &inflated)))
      call(path, (sp_bytes){sp_text_string(&inflated), inflated.size});
  } else if (input.size >= SV_GRPC_PREFIX_BYTES) {
    // Whatever the prefix says, since a mutation seldom keeps it right.
    call(path, (sp_bytes){input.data + SV_GRPC_PREFIX_BYTES, input.size - SV_GRPC_PREFIX_BYTES});
  }
  sp_text_free(&inflated);
  sv_grpc_reader_free(&whole);
  sv_grpc_reader_free(&pieces);
  return 0;
}
