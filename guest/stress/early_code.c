// Code that runs before any constructor and leaves pointers to globals behind: an ifunc resolver, and an
// entry of .preinit_array.
#include <stdio.h>

#include "burn.h"

static uint32_t chosen_by_resolver = 5, set_by_preinit = 7;
static uint32_t *volatile resolvers_pointer, *volatile preinits_pointer;

static uint32_t implementation(uint32_t x) { return burn(x, 4) + chosen_by_resolver++; }

__attribute__((used)) static uint32_t (*resolve(void))(uint32_t) {
  resolvers_pointer = &chosen_by_resolver;
  return implementation;
}

uint32_t step(uint32_t) __attribute__((ifunc("resolve")));

static void before_everything(void) { preinits_pointer = &set_by_preinit; }
__attribute__((used, section(".preinit_array"))) static void (*early)(void) = before_everything;

int main(void) {
  static uint32_t (*volatile pointer)(uint32_t) = step;
  uint32_t x = 1;
  for (int i = 0; i < 3000000; i++) {
    x = pointer(step(x)) + *resolvers_pointer + *preinits_pointer;
    set_by_preinit += x;
  }
  printf("%08x %d %d\n", x, resolvers_pointer == &chosen_by_resolver, preinits_pointer == &set_by_preinit);
  return 0;
}
