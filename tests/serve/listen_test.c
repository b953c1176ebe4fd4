#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "server/net/listen.h"
#include "support/testing.h"

static bool connects(const char *host, int port) {
  char service[8];
  snprintf(service, sizeof service, "%d", port);
  struct addrinfo *found, hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  assert_int_equal(getaddrinfo(host, service, &hints, &found), 0);
  int client = socket(found->ai_family, SOCK_STREAM, 0);
  bool is_connected = !connect(client, found->ai_addr, found->ai_addrlen);
  close(client);
  freeaddrinfo(found);
  return is_connected;
}

TEST(a_port_is_in_use_until_its_listener_closes) {
  sp_listener first, second;
  assert_ok(sp_listen("localhost", 0, &first));
  assert_true(connects("127.0.0.1", first.port));
  assert_fails(sp_listen("127.0.0.1", first.port, &second), SP_UNAVAILABLE, first.address);
  close(first.socket);
  assert_ok(sp_listen("127.0.0.1", first.port, &second));
  close(second.socket);
}

static bool has_ipv6_loopback(void) {
  struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
  int probe = socket(AF_INET6, SOCK_STREAM, 0);
  if (probe < 0) return false;
  bool is_bound = !bind(probe, (struct sockaddr *)&loopback, sizeof loopback);
  close(probe);
  return is_bound;
}

TEST(ipv6_addresses_work_and_are_shown_in_brackets) {
  if (!has_ipv6_loopback()) skip();
  sp_listener listener;
  assert_ok(sp_listen("::1", 0, &listener));
  assert_memory_equal(listener.address, "[::1]:", 6);
  assert_true(connects("::1", listener.port));
  close(listener.socket);
}

TEST(bad_addresses_and_ports_are_refused) {
  sp_listener listener;
  assert_fails(sp_listen("no address", 0, &listener), SP_INVALID_ARGUMENT, "numeric address");
  assert_fails(sp_listen("127.0.0.1", 65536, &listener), SP_INVALID_ARGUMENT, "65536");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_port_is_in_use_until_its_listener_closes),
      cmocka_unit_test(ipv6_addresses_work_and_are_shown_in_brackets),
      cmocka_unit_test(bad_addresses_and_ports_are_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
