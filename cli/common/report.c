#include "cli/common/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/text.h"

// Only an indented line continues a message, so a quoted name cannot pose as another message.
static void put_lines(const char *message) {
  for (const char *end; (end = strstr(message, "\n ")); message = end + 1) {
    put_escaped(message, (size_t)(end - message), stderr);
    fputc('\n', stderr);
  }
  put_escaped(message, strlen(message), stderr);
}

static void put_report(sp_code code, const char *message, const char *cause) {
  flockfile(stderr);
  fputs("softpod: ", stderr);
  if (code != SP_OK) fprintf(stderr, "%s: ", sp_code_name(code));
  put_lines(message);
  if (cause) fprintf(stderr, ": %s", cause);
  fputc('\n', stderr);
  funlockfile(stderr);
}

static atomic_bool has_run_out;

// The lock of stderr guards this.
static struct {
  bool is_on;
  sp_code code;
  char *message;
} withheld;

static void keep_report(sp_code code, const char *message, const char *cause) {
  if (withheld.message) return;
  withheld.code = code;
  if (asprintf(&withheld.message, "%s%s%s", message, cause ? ": " : "", cause ? cause : "") < 0)
    withheld.message = NULL;
}

void report_withhold(void) { withheld.is_on = true; }

void report_resume(void) {
  flockfile(stderr);
  if (withheld.message) put_report(withheld.code, withheld.message, NULL);
  free(withheld.message);
  withheld.message = NULL;
  withheld.is_on = false;
  funlockfile(stderr);
}

const char *report_withheld(void) { return withheld.message; }

void report_aloud(sp_code code, const char *message) { put_report(code, message, NULL); }

__attribute__((format(printf, 3, 0))) static void report_va(sp_code code, const char *cause,
                                                            const char *format, va_list args) {
  // Only a long message needs memory, and without any its start is still told.
  char start[512], *message;
  va_list again;
  va_copy(again, args);
  if (vsnprintf(start, sizeof start, format, args) < (int)sizeof start ||
      vasprintf(&message, format, again) < 0)
    message = NULL;
  va_end(again);
  if (code == SP_RESOURCE_EXHAUSTED) has_run_out = true;
  flockfile(stderr);
  (withheld.is_on ? keep_report : put_report)(code, message ? message : start, cause);
  funlockfile(stderr);
  free(message);
}

void report(sp_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  report_va(code, NULL, format, args);
  va_end(args);
}

// The same codes as the library gives, whose table is not part of its API.
static sp_code code_of_errno(int error) {
  switch (error) {
  case ENOENT:
  case ENOTDIR: return SP_NOT_FOUND;
  case EACCES:
  case EPERM:
  case EROFS: return SP_PERMISSION_DENIED;
  case EAGAIN:
  case EDQUOT:
  case EFBIG:
  case EMFILE:
  case ENFILE:
  case ENOMEM:
  case ENOSPC: return SP_RESOURCE_EXHAUSTED;
  case EEXIST: return SP_ALREADY_EXISTS;
  case EISDIR: return SP_FAILED_PRECONDITION;
  case EINVAL:
  case ENAMETOOLONG: return SP_INVALID_ARGUMENT;
  default: return SP_UNKNOWN;
  }
}

void report_errno(int error, const char *format, ...) {
  char buffer[128];
  va_list args;
  va_start(args, format);
  report_va(code_of_errno(error), strerror_r(error, buffer, sizeof buffer), format, args);
  va_end(args);
}

int refuse_usage(const char *command) {
  if (has_run_out) return EXIT_FAILURE;
  if (!withheld.is_on) fprintf(stderr, "See 'softpod %s --help'.\n", command);
  return EXIT_USAGE;
}

bool succeeded(sp_status *status) {
  if (!status) return true;
  report(sp_status_code(status), "%s", sp_status_message(status));
  sp_status_free(status);
  return false;
}

void *allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) report(SP_RESOURCE_EXHAUSTED, "out of memory");
  return memory;
}
