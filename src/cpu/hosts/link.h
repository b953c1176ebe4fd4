// One launch's dealings with the other hosts: it serves the ports that this host's gangs stop at.
// Everything here runs on the launching thread.
#pragma once

#include "cpu/gang.h"

typedef struct sp_host_link sp_host_link;

// The gangs, which have started, are all of this host's, and outlive the link. The caller frees
// *out even on failure.
SP_MUST_USE sp_status *sp_link_create(sp_gang *gangs, int count, sp_host_link **out);
// Accepts NULL. Abandons whatever is under way.
void sp_link_free(sp_host_link *link);

// Takes a gang through the port that it has stopped at, and sets *progress, unless it must wait.
SP_MUST_USE sp_status *sp_link_serve(sp_host_link *link, int gang, bool *progress);
// For when no gang can move. Waits until one can, and sets *progress; or until every replica of
// every host has finished. Does nothing if the gangs wait only for each other.
SP_MUST_USE sp_status *sp_link_await(sp_host_link *link, bool *progress);
