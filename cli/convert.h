// softpod convert.
#pragma once

int convert_main(char *const *words);
