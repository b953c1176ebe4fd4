// softpod ops: list the TensorFlow ops that softpod runs.
#pragma once

// `words` follows the command's name and ends with NULL. Returns the exit status.
int ops_main(char *const *words);
