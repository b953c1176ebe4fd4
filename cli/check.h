// softpod check: what a TPU's compiler would refuse or treat differently.
#pragma once

// Returns the exit status. `words` ends with NULL.
int check_main(char *const *words);
