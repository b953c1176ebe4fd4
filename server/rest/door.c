#include "server/rest/door.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

enum { LINGER_MS = 5000, RETRY_MS = 20, MOST_ACCEPTED_AT_ONCE = 16 };
// Any other message is a socket to see off.
enum { CLOSE = -1, QUIT = -2 };
enum { INBOX, LISTENER, FIRST_LINGERING };

struct sv_door {
  sv_door_callbacks callbacks;
  pthread_t thread;
  int inbox[2], listener;
  // The lingering sockets are in order of age.
  struct pollfd watched[FIRST_LINGERING + SV_MOST_LINGERING];
  int64_t deadlines[FIRST_LINGERING + SV_MOST_LINGERING];
  int watched_count;
};

static void stop_lingering(sv_door *door, int index) {
  close(door->watched[index].fd);
  size_t later = (size_t)(--door->watched_count - index);
  memmove(door->watched + index, door->watched + index + 1, later * sizeof *door->watched);
  memmove(door->deadlines + index, door->deadlines + index + 1, later * sizeof *door->deadlines);
}

static void linger(sv_door *door, int socket) {
  if (door->watched_count == FIRST_LINGERING + SV_MOST_LINGERING)
    stop_lingering(door, FIRST_LINGERING);
  door->deadlines[door->watched_count] = sp_now() + LINGER_MS * INT64_C(1000000);
  door->watched[door->watched_count++] = (struct pollfd){socket, POLLIN};
}

// False once the client has finished.
static bool discard_input(int socket) {
  char bytes[1 << 16];
  ssize_t size = recv(socket, bytes, sizeof bytes, MSG_DONTWAIT);
  return size > 0 || (size < 0 && errno == EAGAIN);
}

static void tend_lingering(sv_door *door) {
  int64_t now = sp_now();
  for (int i = door->watched_count - 1; i >= FIRST_LINGERING; i--)
    if (now >= door->deadlines[i] ||
        (door->watched[i].revents && !discard_input(door->watched[i].fd)))
      stop_lingering(door, i);
}

static void accept_some(sv_door *door, int most) {
  for (int i = 0; i < most; i++) {
    int socket = accept4(door->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
      door->callbacks.on_accept(door->callbacks.context, door, socket);
    } else if (errno != ECONNABORTED) {
      // Without descriptors or memory the listener stays readable, and the loop would spin.
      if (errno != EAGAIN) poll(NULL, 0, RETRY_MS);
      return;
    }
  }
}

static void stop_listening(sv_door *door) {
  if (door->listener < 0) return;
  accept_some(door, SOMAXCONN);
  close(door->listener);
  door->listener = door->watched[LISTENER].fd = -1;
  door->callbacks.on_closed(door->callbacks.context);
}

// False when it is time to quit.
static bool read_inbox(sv_door *door) {
  int message;
  while (read(door->inbox[0], &message, sizeof message) == sizeof message) {
    if (message == QUIT) return false;
    if (message == CLOSE) stop_listening(door);
    else linger(door, message);
  }
  return true;
}

static void *keep_door(void *argument) {
  sv_door *door = argument;
  do {
    int timeout_ms = door->watched_count > FIRST_LINGERING ? LINGER_MS / 10 : -1;
    if (poll(door->watched, (nfds_t)door->watched_count, timeout_ms) < 0) continue;
    tend_lingering(door);
    if (door->watched[LISTENER].revents) accept_some(door, MOST_ACCEPTED_AT_ONCE);
  } while (read_inbox(door));
  return NULL;
}

static void release(sv_door *door) {
  while (door->watched_count > FIRST_LINGERING) stop_lingering(door, door->watched_count - 1);
  if (door->listener >= 0) close(door->listener);
  for (int i = 0; i < 2; i++)
    if (door->inbox[i] >= 0) close(door->inbox[i]);
  free(door);
}

static sp_status *start(sv_door *door) {
  if (pipe2(door->inbox, O_NONBLOCK | O_CLOEXEC))
    return sp_errno_error(errno, "cannot create a pipe");
  door->watched[INBOX] = (struct pollfd){door->inbox[0], POLLIN};
  door->watched[LISTENER] = (struct pollfd){door->listener, POLLIN};
  door->watched_count = FIRST_LINGERING;
  return sp_thread_start("rest door", keep_door, door, &door->thread);
}

sp_status *sv_door_open(int listener, sv_door_callbacks callbacks, sv_door **out) {
  sv_door *door = malloc(sizeof *door);
  if (!door) {
    close(listener);
    return sp_out_of_memory();
  }
  *door = (sv_door){.callbacks = callbacks, .inbox = {-1, -1}, .listener = listener};
  sp_status *status = start(door);
  if (status) release(door);
  else *out = door;
  return status;
}

static bool post(sv_door *door, int message) {
  return write(door->inbox[1], &message, sizeof message) == sizeof message;
}

static void post_surely(sv_door *door, int message) {
  while (!post(door, message)) poll(NULL, 0, RETRY_MS);
}

void sv_door_see_off(sv_door *door, int socket) {
  if (shutdown(socket, SHUT_WR) || !post(door, socket)) close(socket);
}

void sv_door_close(sv_door *door) { post_surely(door, CLOSE); }

void sv_door_free(sv_door *door) {
  if (!door) return;
  post_surely(door, QUIT);
  pthread_join(door->thread, NULL);
  release(door);
}
