#pragma once

#include <stdio.h>

// Like fdopen, but its reads and writes fail on request.
FILE *open_failing_stream(int file, const char *mode);
