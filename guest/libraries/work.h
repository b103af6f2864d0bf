// The interface of work.c, which is built as a shared library.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#define EXPORTED __attribute__((visibility("default")))

// A checksum of `rounds` steps.
EXPORTED unsigned work(unsigned rounds);
// Runs until it has found itself at `count` addresses, all in one call. Returns whether its sums held.
EXPORTED int wander(int count);
// How often this copy of the library has been asked.
EXPORTED int visits(void);
// 1, unless another module defines `flavour` first.
EXPORTED int taste(void);
EXPORTED int flavour(void);
EXPORTED int call_back(int (*function)(int), int argument);

#ifdef __cplusplus
}
#endif
