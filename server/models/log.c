#include "models/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common/report.h"

void sv_log(sp_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  char *message;
  if (vasprintf(&message, format, args) < 0) message = NULL;
  va_end(args);
  for (char *c = message; c && (c = strchr(c, '\n'));) *c = ' ';
  report_aloud(code, message ? message : "out of memory");
  free(message);
}

void sv_log_if_new(sp_status **last, sp_status *status) {
  if (status && strcmp(sp_status_message(status), sp_status_message(*last)) != 0)
    sv_log(sp_status_code(status), "%s", sp_status_message(status));
  sp_status_free(*last);
  *last = status;
}
