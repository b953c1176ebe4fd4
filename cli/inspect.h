// softpod inspect.
#pragma once

// `words` follow the command's name, and end with NULL. Returns the exit status.
int inspect_main(char *const *words);
