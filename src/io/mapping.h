// Files mapped into memory that keeps its contents whatever then happens to the file.
//
// A mapping holds a lease, so the kernel makes any writer wait while a thread of ours swaps the
// mapping for a private copy. The kernel stops waiting in the end, so the swap can come too late if
// this process has been stopped. That, or a disk that fails, is a *loss*: the memory stays
// readable, with other contents, and sp_mapping_losses counts it.
#pragma once

#include "io/file.h"

typedef struct sp_mapping sp_mapping;

// A reference to the one read-only mapping of the whole file. NULL where that would not be safe, as
// on a network file system or for another user's file, and without resources; read it instead.
// The first call installs a handler for SIGBUS, which passes on the faults of other memory.
sp_mapping *sp_map_file(const sp_file *file);
// The address of a part of the file that is about to be read from end to end. It counts against
// the memory limit while the mapping lasts; NULL if it would pass that.
const char *sp_mapping_bytes(sp_mapping *mapping, int64_t offset, int64_t size);
// Takes a void pointer, to serve as a tensor's release callback. Any thread may call it.
void sp_mapping_release(void *mapping);

// How many losses the process has had. What was read from any mapping before a call is sound if the
// count has not risen. It makes system calls at most once a second.
int64_t sp_mapping_losses(void);
