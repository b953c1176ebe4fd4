// Users' text inside JSON strings.
#pragma once

#include "base/text.h"

bool sp_is_utf8(sp_bytes bytes);
// Appends the inside of a JSON string. A byte that is not UTF-8 becomes the replacement character.
void sp_text_escape_json(sp_text *text, sp_bytes bytes);
