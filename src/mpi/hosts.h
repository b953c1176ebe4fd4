// Membership of a pod, as the API sees it. softpod.h has the rest.
#pragma once

#include "mpi/wire.h"

// sp_hosts_join, over any wire. `options` is whole.
SP_MUST_USE sp_status *sp_hosts_join_over(sp_wire_opener *open, void *context,
                                          const sp_hosts_options *options, sp_hosts **out);

// It lives until sp_hosts_leave.
sp_transport *sp_hosts_transport(sp_hosts *hosts);

// Something on which the hosts must agree, such as {"--cores", "8"}.
typedef struct sp_term {
  const char *name;
  char value[40];
} sp_term;

// Every host calls this, with the same names, and all get the same answer: FAILED_PRECONDITION
// names a host that differs from the driver, and UNAVAILABLE one that has left. Between its success
// and sp_hosts_end_session, a host that leaves before the driver is a fault.
SP_MUST_USE sp_status *sp_hosts_begin_session(sp_hosts *hosts, const sp_term *terms, int count);
void sp_hosts_end_session(sp_hosts *hosts);
