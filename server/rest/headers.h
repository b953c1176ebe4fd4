// The headers of requests and of replies.
#pragma once

#include <microhttpd.h>

#include "server/rest/exchange.h"

typedef struct sv_headers {
  uint64_t body_size; // 0 if it is not announced.
  bool is_gzip, accepts_gzip;
  const char *origin; // Or NULL. It lives as long as the request.
} sv_headers;

// Refuses headers that are too large or leave the end of the body in doubt, and then sets *code.
SP_MUST_USE sp_status *sv_read_headers(struct MHD_Connection *connection, sv_headers *out,
                                       unsigned *code);

typedef struct sv_reply_options {
  bool allows_cors, is_gzip, closes;
} sv_reply_options;

// The reply's body must last as long as the request. False if memory runs out.
bool sv_queue_reply(struct MHD_Connection *connection, const sv_reply *reply,
                    sv_reply_options options);

// Writes a short last reply straight to the socket, if it fits without waiting. libmicrohttpd can
// answer neither in the middle of a request nor on a connection that it has no room for.
void sv_send_refusal(int socket, unsigned code, const sp_status *reason, bool allows_cors);
