// A locale with a decimal comma, letters beyond ASCII, and an I whose lower case is not i.
#pragma once

// Skips the test if the build could not make the locale.
void enter_turkish_locale(void);
void leave_turkish_locale(void);
