// Messages on standard error. In the CLI, a function that returns false or NULL has said why.
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

// Beside EXIT_SUCCESS and EXIT_FAILURE. A signal gives EXIT_SIGNAL plus its number.
enum { EXIT_USAGE = 2, EXIT_TIMEOUT = 124, EXIT_SIGNAL = 128 };

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// Prints "softpod: CODE: message", without the code for SP_OK. Control characters are escaped.
PRINTF(2) void report(sp_code code, const char *format, ...);
// Prints "softpod: CODE: message: strerror(error)", with the code that suits the errno value.
PRINTF(2) void report_errno(int error, const char *format, ...);

// For a host that is not the driver: keeps the first report, and prints none until report_resume.
void report_withhold(void);
void report_resume(void);
// The message that was kept, or NULL.
const char *report_withheld(void);
// Prints whether or not reports are withheld.
void report_aloud(sp_code code, const char *message);

// These are false, for `return FAIL(...)`.
#define FAIL(code, ...) (report(code, __VA_ARGS__), false)
#define FAIL_ERRNO(error, ...) (report_errno(error, __VA_ARGS__), false)
#define FAIL_USAGE(...) FAIL(SP_OK, __VA_ARGS__)
#define FAIL_NO_MEMORY() FAIL(SP_RESOURCE_EXHAUSTED, "out of memory")

// The exit status after a command line could not be read: EXIT_USAGE, with a pointer to the help,
// unless memory was at fault.
int refuse_usage(const char *command);

// Reports and frees a failure.
bool succeeded(sp_status *status);

// Zeroed memory, also for a count of 0.
void *allocate(size_t count, size_t size);
