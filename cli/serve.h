// `softpod serve`, which is a program of its own so that no other command loads the HTTP libraries.
#pragma once

// Becomes softpod-serve, which lies beside this program. It returns only if that fails.
int serve_main(char *const *words);
