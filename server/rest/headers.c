#include "server/rest/headers.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "server/default_limits.h"
#include "server/json/responses.h"
#include "server/rest/gzip.h"

typedef struct {
  sv_headers *headers;
  const char *length, *transfer_coding;
  bool is_ambiguous;
} reading;

static enum MHD_Result read_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
  (void)kind;
  reading *r = context;
  if (!value) return MHD_YES;
  if (!strcasecmp(name, "Content-Length")) {
    r->is_ambiguous |= r->length && strcmp(r->length, value) != 0;
    r->length = value;
  } else if (!strcasecmp(name, "Transfer-Encoding")) {
    r->is_ambiguous |= r->transfer_coding != NULL;
    r->transfer_coding = value;
  } else if (!strcasecmp(name, "Content-Encoding")) {
    r->headers->is_gzip |= strcasestr(value, "gzip") != NULL;
  } else if (!strcasecmp(name, "Accept-Encoding")) {
    r->headers->accepts_gzip |= sv_accepts_gzip(value);
  } else if (!strcasecmp(name, "Origin")) {
    r->headers->origin = value;
  }
  return MHD_YES;
}

sp_status *sv_read_headers(struct MHD_Connection *connection, sv_headers *out, unsigned *code) {
  const union MHD_ConnectionInfo *info =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
  if (info && info->header_size > SV_MAX_HEADER_BYTES) {
    *code = MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE;
    return sp_error(SP_INVALID_ARGUMENT, "the request's line and headers are larger than %d bytes",
                    SV_MAX_HEADER_BYTES);
  }
  reading r = {.headers = out};
  MHD_get_connection_values(connection, MHD_HEADER_KIND, read_header, &r);
  // A proxy in front might see the next request begin elsewhere.
  if (r.is_ambiguous || (r.length && r.transfer_coding)) {
    *code = MHD_HTTP_BAD_REQUEST;
    return sp_error(SP_INVALID_ARGUMENT, "give one Content-Length or one Transfer-Encoding");
  }
  if (r.transfer_coding && strcasecmp(r.transfer_coding, "chunked") != 0) {
    *code = MHD_HTTP_NOT_IMPLEMENTED;
    return sp_error(SP_UNIMPLEMENTED, "the only Transfer-Encoding is chunked, not '%s'",
                    r.transfer_coding);
  }
  if (r.length) out->body_size = strtoull(r.length, NULL, 10); // libmicrohttpd has checked it.
  return NULL;
}

typedef struct {
  const char *name, *value;
} header;

enum { MOST_HEADERS = 7 };

static int list_headers(const char *content_type, sv_reply_options options, header *headers) {
  int count = 0;
  if (content_type) headers[count++] = (header){"Content-Type", content_type};
  if (options.closes) headers[count++] = (header){"Connection", "close"};
  if (options.is_gzip) {
    headers[count++] = (header){"Content-Encoding", "gzip"};
    headers[count++] = (header){"Vary", "Accept-Encoding"};
  }
  if (options.allows_cors) {
    headers[count++] = (header){"Access-Control-Allow-Origin", "*"};
    headers[count++] = (header){"Access-Control-Allow-Methods", "POST, GET"};
    headers[count++] = (header){"Access-Control-Allow-Headers", "Content-Type"};
  }
  return count;
}

bool sv_queue_reply(struct MHD_Connection *connection, const sv_reply *reply,
                    sv_reply_options options) {
  struct MHD_Response *response =
      MHD_create_response_from_buffer(reply->body.size, reply->body.data, MHD_RESPMEM_PERSISTENT);
  if (!response) return false;
  header headers[MOST_HEADERS];
  int count = list_headers(reply->content_type, options, headers), added = 0;
  while (added < count &&
         MHD_add_response_header(response, headers[added].name, headers[added].value))
    added++;
  bool is_queued = added == count && MHD_queue_response(connection, reply->code, response);
  MHD_destroy_response(response);
  return is_queued;
}

void sv_send_refusal(int socket, unsigned code, const sp_status *reason, bool allows_cors) {
  sp_text body = {0}, text = {0};
  sv_json_write_error(&body, sp_status_message(reason));
  header headers[MOST_HEADERS];
  sv_reply_options options = {.allows_cors = allows_cors, .closes = true};
  int count = list_headers("application/json", options, headers);

  sp_text_format(&text, "HTTP/1.1 %u %s\r\n", code, MHD_get_reason_phrase_for(code));
  for (int i = 0; i < count; i++)
    sp_text_format(&text, "%s: %s\r\n", headers[i].name, headers[i].value);
  sp_text_format(&text, "Content-Length: %zu\r\n\r\n%s", body.size, sp_text_string(&body));
  if (!text.failed) send(socket, text.data, text.size, MSG_NOSIGNAL | MSG_DONTWAIT);
  sp_text_free(&text);
  sp_text_free(&body);
}
