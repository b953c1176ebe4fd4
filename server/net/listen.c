#include "server/net/listen.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct {
  union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
  };
  socklen_t size;
} endpoint;

static sp_status *parse_endpoint(const char *host, int port, endpoint *out) {
  if (port < 0 || port > UINT16_MAX)
    return sp_error(SP_INVALID_ARGUMENT, "a port is from 0 to %d, not %d", UINT16_MAX, port);
  char service[8];
  snprintf(service, sizeof service, "%d", port);
  struct addrinfo *found,
      hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  int error = getaddrinfo(strcmp(host, "localhost") ? host : "127.0.0.1", service, &hints, &found);
  if (error == EAI_MEMORY) return sp_out_of_memory();
  if (error)
    return sp_error(SP_INVALID_ARGUMENT,
                    "cannot listen on '%s': give a numeric address, such as 127.0.0.1 or ::1 for "
                    "this machine alone, or 0.0.0.0 or :: for every network",
                    host);
  *out = (endpoint){.size = found->ai_addrlen};
  memcpy(&out->any, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return NULL;
}

static void describe(const endpoint *where, sp_listener *listener) {
  bool is_v6 = where->any.sa_family == AF_INET6;
  char host[64] = "?";
  getnameinfo(&where->any, where->size, host, sizeof host, NULL, 0, NI_NUMERICHOST);
  listener->port = ntohs(is_v6 ? where->v6.sin6_port : where->v4.sin_port);
  snprintf(listener->address, sizeof listener->address, is_v6 ? "[%s]:%d" : "%s:%d", host,
           listener->port);
}

static bool set_option(int socket, int level, int name, int value) {
  return !setsockopt(socket, level, name, &value, sizeof value);
}

// Sets errno on failure, and the port of `where` on success.
static bool start_listening(int socket, endpoint *where) {
  // SO_REUSEADDR lets a restarted server bind at once, yet never beside a live one.
  return set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1) &&
         set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1) &&
         (where->any.sa_family != AF_INET6 || set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
         !bind(socket, &where->any, where->size) && !listen(socket, SOMAXCONN) &&
         !getsockname(socket, &where->any, &where->size);
}

sp_status *sp_listen(const char *host, int port, sp_listener *out) {
  endpoint where;
  SP_TRY(parse_endpoint(host, port, &where));
  sp_listener listener = {
      .socket = socket(where.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  int error = listener.socket >= 0 && start_listening(listener.socket, &where) ? 0 : errno;
  describe(&where, &listener);
  if (!error) {
    *out = listener;
    return NULL;
  }
  if (listener.socket >= 0) close(listener.socket);
  if (error != EADDRINUSE) return sp_errno_error(error, "cannot listen on %s", listener.address);
  return sp_error(SP_UNAVAILABLE,
                  "cannot listen on %s: the port is in use; stop what holds it, or choose another",
                  listener.address);
}

int64_t sp_connections_allowed(int64_t wanted, int others) {
  enum { FRONTS = 2, KEPT_FOR_MODELS = 64 };
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) || files.rlim_cur > INT32_MAX) return wanted;
  int64_t share = ((int64_t)files.rlim_cur - KEPT_FOR_MODELS) / FRONTS - others;
  return share < 1 ? 1 : share < wanted ? share : wanted;
}
