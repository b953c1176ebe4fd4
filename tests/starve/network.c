// The server's descriptors, which fail on request, and its ports.
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/numbers.h"
#include "starve/shortage.h"

WRAP(int, socket, int family, int type, int protocol) {
  return lacks(DESCRIPTORS) ? -1 : REAL(socket)(family, type, protocol);
}

WRAP(int, accept4, int listener, __SOCKADDR_ARG peer, socklen_t *size, int flags) {
  return lacks(DESCRIPTORS) ? -1 : REAL(accept4)(listener, peer, size, flags);
}

WRAP(int, pipe2, int ends[2], int flags) {
  return lacks(DESCRIPTORS) ? -1 : REAL(pipe2)(ends, flags);
}

WRAP(int, eventfd, unsigned count, int flags) {
  return lacks(DESCRIPTORS) ? -1 : REAL(eventfd)(count, flags);
}

WRAP(int, epoll_create1, int flags) { return lacks(DESCRIPTORS) ? -1 : REAL(epoll_create1)(flags); }

WRAP(int, epoll_ctl, int epoll, int action, int file, struct epoll_event *event) {
  return action == EPOLL_CTL_ADD && lacks(MEMORY) ? -1
                                                  : REAL(epoll_ctl)(epoll, action, file, event);
}

// Without memory, the server's log may not name them.
WRAP(int, listen, int listener, int backlog) {
  struct sockaddr_in where = {0};
  socklen_t size = sizeof where;
  if (REAL(listen)(listener, backlog) || getsockname(listener, (struct sockaddr *)&where, &size))
    return -1;
  this_trial->ports[this_trial->port_count++ % SP_LENGTH(this_trial->ports)] =
      ntohs(where.sin_port);
  return 0;
}
