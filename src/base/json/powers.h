// Powers of ten in binary, for converting numbers to and from decimal.
#pragma once

#include <stdint.h>

enum { SP_JSON_LEAST_POWER = -326, SP_JSON_GREATEST_POWER = 324 };

typedef unsigned __int128 sp_json_wide;

// Entry k, which may be negative, is the leading 128 bits of 10^k, rounded up.
const sp_json_wide *sp_json_powers_of_ten(void);

// floor(log2(10^k)), for any k in the table.
static inline int sp_json_binary_exponent(int k) { return (k * 1741647) >> 19; }
