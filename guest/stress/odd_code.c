// Code that a copy cannot simply stand in for: functions shorter than a jump, a function that takes its own
// address, an over-aligned one, an instruction's address as a value, and hand-written data among
// instructions.
#include <stdio.h>

#include "burn.h"

__attribute__((noinline)) static void nothing(void) { __asm__ volatile(""); }
__attribute__((noinline)) static uint32_t zero(void) { return 0; }
__attribute__((noinline, aligned(256))) static uint32_t aligned(uint32_t x) { return burn(x, 3); }

__attribute__((noinline)) static void *own_address(int depth) {
  void *(*volatile self)(int) = own_address;
  return depth ? self(depth - 1) : (void *)self;
}

__attribute__((noinline)) static void *here(void) {
  void *volatile address = &&label;
label:
  return address;
}

#if defined __x86_64__
uint32_t from_text(uint32_t index);
__asm__(
    ".pushsection .text.from_text, \"ax\", @progbits\n"
    ".type from_text, @function\n"
    "from_text: lea 1f(%rip), %rax\n"
    "  mov %edi, %edi\n"
    "  mov (%rax, %rdi, 4), %eax\n"
    "  ret\n"
    "1: .long 0x11e8e9ff, 0x22058d48\n"
    ".size from_text, . - from_text\n"
    ".popsection");
#else
static uint32_t from_text(uint32_t index) { return index ? 0x22058d48 : 0x11e8e9ff; }
#endif

int main(void) {
  void (*volatile do_nothing)(void) = nothing;
  uint32_t (*volatile get_zero)(void) = zero, (*volatile step)(uint32_t) = aligned, x = 1, wrong = 0;
  void *first = here();
  for (int i = 0; i < 3000000; i++) {
    do_nothing();
    x = step(x) + get_zero() + from_text(x >> 31);
    wrong += own_address(1) != (void *)own_address || here() != first || (uintptr_t)step % 256;
  }
  printf("%08x wrong %u\n", x, wrong);
  return 0;
}
