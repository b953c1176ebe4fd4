// Converts the number at a cursor, whatever the locale.
#pragma once

#include "server/json/cursor.h"

// Whether the number has neither a point nor an exponent, and is finite.
bool sp_json_is_integer(const char *number);

typedef enum { SP_JSON_FITS, SP_JSON_NOT_AN_INTEGER, SP_JSON_OUT_OF_RANGE } sp_json_fit;

// Stores the number as an element of an integer or floating-point type, and moves past it if it
// fits. Floats are rounded to nearest, the 16-bit ones by way of a double; a finite number that
// would become infinite does not fit. `element` has room for 8 bytes.
SP_MUST_USE sp_json_fit sp_json_take_number(sp_json_cursor *c, sp_dtype dtype, void *element);
