#include "server/grpc/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "proto/decode.h"
#include "server/default_limits.h"
#include "server/grpc/connection.h"
#include "tensor/tensor.h"

// ---- Lifetime ----

// On the service's thread. The loop cannot see the stream, and so cannot end, before the unlock.
static void post_finished(sv_call *call) {
  sv_stream *stream = call->context;
  sv_front *front = stream->front;
  pthread_mutex_lock(&front->lock);
  if (!front->finished) eventfd_write(front->doorbell, 1);
  stream->next_finished = front->finished;
  front->finished = stream;
  pthread_mutex_unlock(&front->lock);
}

sv_stream *sv_stream_open(sv_front *front, struct sv_connection *connection,
                          nghttp2_session *session, int32_t id) {
  sv_stream *stream = malloc(sizeof *stream);
  if (!stream) return NULL;
  *stream = (sv_stream){
      .front = front,
      .connection = connection,
      .session = session,
      .id = id,
      .start = front->now,
      .deadline = SV_NEVER,
      .patience = sv_front_patience(front),
      .rpc = {.service = front->service,
              .options = &front->options,
              .call = {.on_done = post_finished, .context = stream}},
  };
  return stream;
}

static bool is_open(const sv_stream *stream) { return stream->state < SV_ANSWERED; }

// Frees what is left of the request, unless the service is still reading it.
static void drop_request(sv_stream *stream) {
  if (stream->is_submitted) {
    sv_cancel(&stream->rpc.call);
    return;
  }
  sv_grpc_reader_free(&stream->reader);
  sv_rpc_clear(&stream->rpc);
  if (!stream->reply) sv_front_release(stream->front, &stream->share);
}

// Every request comes here once. `status` is borrowed.
static void conclude(sv_stream *stream, const sp_status *status) {
  const sv_rpc *rpc = &stream->rpc;
  sv_method kind = rpc->method ? rpc->method->kind : SV_NO_METHOD;
  if (rpc->call.version) kind = rpc->call.method; // MultiInference counts as its last task.
  // Health checks are not counted.
  if (status || kind != SV_NO_METHOD)
    sv_record(stream->front->service, SV_GRPC, kind, rpc->model.data ? rpc->model : sp_bytes_of(""),
              stream->start, status);
  stream->front->now = sp_now();
  stream->state = SV_ANSWERED;
  stream->patience = sv_front_patience(stream->front);
  drop_request(stream);
}

static void destroy(sv_stream *stream) {
  sv_front_release(stream->front, &stream->share);
  sp_status_free(stream->refusal);
  sp_memory_free(stream->reply);
  free(stream);
}

void sv_stream_close(sv_stream *stream) {
  if (is_open(stream)) {
    // A client whose deadline passes cancels the call itself.
    sp_status *status = stream->front->now >= stream->deadline
                            ? sp_error(SP_DEADLINE_EXCEEDED, "Deadline Exceeded")
                            : sp_error(SP_CANCELLED, "the client cancelled the call or went away");
    conclude(stream, status);
    sp_status_free(status);
  }
  stream->connection = NULL;
  stream->session = NULL;
  if (!stream->is_submitted) destroy(stream);
}

// ---- Answers ----

static nghttp2_nv header(const char *name, const char *value) {
  return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

#define RESPONSE_HEADERS(http_status)                                                              \
  header(":status", http_status), header("content-type", "application/grpc"),                      \
      header("grpc-accept-encoding", "identity,deflate,gzip")

// If even this fails for want of memory, the client must not be left waiting.
static void reset(sv_stream *stream, nghttp2_error_code code) {
  if (nghttp2_submit_rst_stream(stream->session, NGHTTP2_FLAG_NONE, stream->id, code))
    shutdown(stream->connection->socket, SHUT_RDWR);
  stream->state = SV_RESET;
}

// Headers and trailers are one frame.
static void fail_with_http_status(sv_stream *stream, const char *http_status, sp_status *status) {
  if (is_open(stream)) {
    conclude(stream, status);
    char code[12];
    sv_grpc_message message;
    snprintf(code, sizeof code, "%d", (int)sp_status_code(status));
    sv_grpc_encode_message(sp_status_message(status), &message);
    nghttp2_nv fields[] = {RESPONSE_HEADERS(http_status), header("grpc-status", code),
                           header("grpc-message", message.text)};
    if (nghttp2_submit_response(stream->session, stream->id, fields, sizeof fields / sizeof *fields,
                                NULL))
      reset(stream, NGHTTP2_INTERNAL_ERROR);
  }
  sp_status_free(status);
}

void sv_stream_fail(sv_stream *stream, sp_status *status) {
  fail_with_http_status(stream, "200", status);
}

static ssize_t read_reply(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t size,
                          uint32_t *flags, nghttp2_data_source *source, void *connection) {
  (void)connection;
  sv_stream *stream = source->ptr;
  size_t remaining = stream->reply_size - stream->sent_size;
  if (size > remaining) size = remaining;
  memcpy(buffer, stream->reply + stream->sent_size, size);
  stream->sent_size += size;
  stream->patience = sv_front_extend_patience(stream->front, stream->patience, size);
  if (size < remaining) return (ssize_t)size;
  *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
  nghttp2_nv success = header("grpc-status", "0");
  return nghttp2_submit_trailer(session, id, &success, 1) ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
                                                          : (ssize_t)size;
}

static sp_status *send_reply(sv_stream *stream) {
  size_t size = protobuf_c_message_get_packed_size(stream->rpc.reply);
  if (size > SP_PROTO_MAX_BYTES)
    return sp_error(SP_RESOURCE_EXHAUSTED,
                    "the reply has %zu bytes, and a protocol buffer can have %d", size,
                    SP_PROTO_MAX_BYTES);
  stream->reply_size = SV_GRPC_PREFIX_BYTES + size;
  SP_TRY(sv_front_reserve(stream->front, &stream->share, stream->reply_size));
  stream->reply = sp_memory_alloc(stream->reply_size);
  if (!stream->reply) return sp_out_of_memory();
  sv_grpc_write_prefix((uint32_t)size, stream->reply);
  protobuf_c_message_pack(stream->rpc.reply, stream->reply + SV_GRPC_PREFIX_BYTES);

  nghttp2_nv fields[] = {RESPONSE_HEADERS("200")};
  nghttp2_data_provider body = {.source.ptr = stream, .read_callback = read_reply};
  if (nghttp2_submit_response(stream->session, stream->id, fields, sizeof fields / sizeof *fields,
                              &body))
    return sp_out_of_memory();
  conclude(stream, NULL);
  return NULL;
}

// ---- Running ----

// Takes the rpc as far as it goes without waiting.
static sp_status *advance(sv_stream *stream) {
  sv_rpc *rpc = &stream->rpc;
  while (!rpc->reply) {
    if (!sv_submit(rpc->service, &rpc->call)) {
      stream->is_submitted = true;
      stream->front->submitted_count++;
      return NULL;
    }
    SP_TRY(sv_rpc_continue(rpc));
  }
  return send_reply(stream);
}

static sp_status *begin_compressed(sv_stream *stream, sp_bytes message) {
  if (stream->encoding == SV_IDENTITY)
    return sp_error(SP_INTERNAL, "the message is compressed, but grpc-encoding does not say how");
  if (stream->encoding == SV_UNKNOWN_ENCODING)
    return sp_error(SP_UNIMPLEMENTED, "grpc-encoding must be identity, deflate or gzip");
  sp_text plain = {0};
  sp_status *status =
      sv_grpc_inflate(message, (size_t)stream->front->options.max_body_bytes, &plain);
  if (!status) status = sv_rpc_begin(&stream->rpc, (sp_bytes){sp_text_string(&plain), plain.size});
  sp_text_free(&plain);
  return status;
}

static sp_status *run(sv_stream *stream) {
  sp_bytes message;
  bool is_compressed;
  SP_TRY(sv_grpc_reader_finish(&stream->reader, &message, &is_compressed));
  if (stream->front->now >= stream->deadline)
    return sp_error(SP_DEADLINE_EXCEEDED, "Deadline Exceeded");
  stream->state = SV_RUNNING;
  stream->rpc.call.deadline = stream->deadline == SV_NEVER ? 0 : stream->deadline;
  SP_TRY(is_compressed ? begin_compressed(stream, message) : sv_rpc_begin(&stream->rpc, message));
  sv_grpc_reader_free(&stream->reader);
  SP_TRY(sv_front_reserve(stream->front, &stream->share, stream->rpc.held_bytes));
  return advance(stream);
}

struct sv_connection *sv_stream_resume(sv_stream *stream) {
  stream->is_submitted = false;
  stream->front->submitted_count--;
  if (!is_open(stream)) {
    drop_request(stream);
    if (!stream->connection) destroy(stream);
    return NULL;
  }
  sp_status *status = sv_rpc_continue(&stream->rpc);
  if (!status) status = advance(stream);
  if (status) sv_stream_fail(stream, status);
  return stream->connection;
}

// ---- The request ----

static bool is(sp_bytes text, const char *word) { return sp_bytes_equal(text, sp_bytes_of(word)); }

static sp_status *read_header(sv_stream *stream, sp_bytes name, sp_bytes value) {
  if (is(name, ":path")) return sv_rpc_find_method(value, &stream->rpc.method);
  if (is(name, ":method")) stream->is_post = is(value, "POST");
  if (is(name, "content-type")) stream->is_grpc = sv_grpc_is_content_type(value);
  if (is(name, "grpc-encoding") && !is(value, "identity"))
    stream->encoding =
        is(value, "gzip") || is(value, "deflate") ? SV_DEFLATED : SV_UNKNOWN_ENCODING;
  if (!is(name, "grpc-timeout")) return NULL;
  int64_t timeout;
  if (!sv_grpc_parse_timeout(value, &timeout))
    return sp_error(SP_INTERNAL, "grpc-timeout must be up to 8 digits and one of H, M, S, m, u, n");
  stream->deadline = stream->start + timeout;
  return NULL;
}

bool sv_stream_take_header(sv_stream *stream, sp_bytes name, sp_bytes value) {
  enum { FIELD_OVERHEAD = 32 }; // As HTTP/2 counts.
  stream->header_bytes += name.size + value.size + FIELD_OVERHEAD;
  if (stream->header_bytes > SV_MAX_HEADER_BYTES) {
    sp_status *status =
        sp_error(SP_RESOURCE_EXHAUSTED, "a call's headers may have %d bytes", SV_MAX_HEADER_BYTES);
    if (is_open(stream)) conclude(stream, status);
    sp_status_free(status);
    reset(stream, NGHTTP2_ENHANCE_YOUR_CALM);
    return false;
  }
  if (stream->state != SV_RECEIVING) return true;
  sp_status *status = read_header(stream, name, value);
  if (stream->refusal) sp_status_free(status);
  else stream->refusal = status;
  return true;
}

static sp_status *not_grpc(void) {
  return sp_error(SP_INVALID_ARGUMENT,
                  "this port takes gRPC: a POST of application/grpc. REST is on --rest_api_port");
}

// Another kind of HTTP client would take gRPC's usual 200 for a success.
void sv_stream_end_headers(sv_stream *stream) {
  if (!stream->is_grpc) fail_with_http_status(stream, "415", not_grpc());
  else if (!stream->is_post) fail_with_http_status(stream, "405", not_grpc());
  else if (stream->refusal) sv_stream_fail(stream, sp_status_copy(stream->refusal));
  else sv_stream_take_data(stream, (sp_bytes){"", 0}); // Even a silent stream takes its share.
}

void sv_stream_take_data(sv_stream *stream, sp_bytes data) {
  if (stream->state != SV_RECEIVING) return;
  sv_front *front = stream->front;
  stream->patience = sv_front_extend_patience(front, stream->patience, data.size);
  sp_status *status =
      sv_grpc_reader_feed(&stream->reader, data, (size_t)front->options.max_body_bytes);
  if (!status) status = sv_front_reserve(front, &stream->share, stream->reader.capacity);
  if (status) sv_stream_fail(stream, status);
}

void sv_stream_end_request(sv_stream *stream) {
  sp_status *status = stream->state == SV_RECEIVING ? run(stream) : NULL;
  if (status) sv_stream_fail(stream, status);
}

// ---- Time ----

int64_t sv_stream_alarm(const sv_stream *stream) {
  switch (stream->state) {
  case SV_RECEIVING: return sp_min_i64(stream->deadline, stream->patience);
  case SV_RUNNING: return stream->deadline;
  case SV_ANSWERED: return stream->patience;
  default: return SV_NEVER;
  }
}

void sv_stream_expire(sv_stream *stream) {
  if (!is_open(stream)) reset(stream, NGHTTP2_CANCEL);
  else if (stream->front->now >= stream->deadline)
    sv_stream_fail(stream, sp_error(SP_DEADLINE_EXCEEDED, "Deadline Exceeded"));
  else
    sv_stream_fail(stream, sp_error(SP_DEADLINE_EXCEEDED,
                                    "the request came too slowly for the timeout of %" PRId64 " ms",
                                    stream->front->options.client_timeout_ms));
}
