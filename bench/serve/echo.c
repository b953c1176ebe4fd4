// The least that a libmicrohttpd server can do: it sends each short body back. Like the REST front,
// it has an epoll loop for each CPU. It prints its loopback port, and ends when its input does.
#include <arpa/inet.h>
#include <microhttpd.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct body {
  size_t size;
  char bytes[256];
} body;

static enum MHD_Result reply(struct MHD_Connection *connection, body *received) {
  struct MHD_Response *response =
      MHD_create_response_from_buffer(received->size, received->bytes, MHD_RESPMEM_PERSISTENT);
  if (!response) return MHD_NO;
  enum MHD_Result result = MHD_add_response_header(response, "Content-Type", "application/json");
  if (result == MHD_YES) result = MHD_queue_response(connection, MHD_HTTP_OK, response);
  MHD_destroy_response(response);
  return result;
}

static enum MHD_Result on_progress(void *context, struct MHD_Connection *connection,
                                   const char *url, const char *method, const char *version,
                                   const char *bytes, size_t *size, void **state) {
  (void)context, (void)url, (void)method, (void)version;
  body *received = *state;
  if (!received) return (*state = calloc(1, sizeof *received)) ? MHD_YES : MHD_NO;
  if (*size == 0) return reply(connection, received);
  if (*size > sizeof received->bytes - received->size) return MHD_NO;
  memcpy(received->bytes + received->size, bytes, *size);
  received->size += *size;
  *size = 0;
  return MHD_YES;
}

static void on_end(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode why) {
  (void)context, (void)connection, (void)why;
  free(*state);
}

int main(void) {
  cpu_set_t cpus;
  unsigned threads = sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (unsigned)CPU_COUNT(&cpus);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  // clang-format off
  struct MHD_Daemon *daemon = MHD_start_daemon(
      MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_TURBO, 0, NULL, NULL, on_progress, NULL,
      MHD_OPTION_SOCK_ADDR, &address,
      MHD_OPTION_THREAD_POOL_SIZE, threads,
      MHD_OPTION_NOTIFY_COMPLETED, on_end, NULL,
      MHD_OPTION_END);
  // clang-format on
  if (!daemon) {
    fputs("cannot start libmicrohttpd\n", stderr);
    return EXIT_FAILURE;
  }
  printf("%d\n", MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
  fflush(stdout);
  while (getchar() != EOF) continue;
  MHD_stop_daemon(daemon);
  return EXIT_SUCCESS;
}
