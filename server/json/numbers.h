// Converts the number at a cursor, whatever the locale.
#pragma once

#include "server/json/cursor.h"

// Whether the number has neither a point nor an exponent, and is finite.
bool sv_json_is_integer(const char *number);

typedef enum { SV_JSON_FITS, SV_JSON_NOT_AN_INTEGER, SV_JSON_OUT_OF_RANGE } sv_json_fit;

// Stores the number as an element of an integer or floating-point type, and moves past it if it
// fits. Floats are rounded to nearest, the 16-bit ones by way of a double; a finite number that
// would become infinite does not fit. `element` has room for 8 bytes.
SP_MUST_USE sv_json_fit sv_json_take_number(sv_json_cursor *c, sp_dtype dtype, void *element);
