// Running replicas that are each a gang of their own, in rounds: all advance on the pool until they
// end or wait, and then the host calls and every collective whose group is complete are carried
// out.
#pragma once

#include "cpu/hosts/link.h"

// The gangs, one for each replica, have been started. With a link, which may be NULL, they are
// those of this host, and one may have all its lanes.
SP_MUST_USE sp_status *sp_run_separate_gangs(sp_gang *gangs, int count, sp_host_link *link,
                                             sp_pool *pool);
