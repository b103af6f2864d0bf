// Every x86-64 instruction whose accesses the QEMU plugin takes from its bytes, and some that it must not.
// Each runs at the 16 addresses before the end of a cold line, between a store and a load that look like
// it, so that a wrong size, direction or address changes the misses or the alias events.
#include <stdio.h>

enum { PAGE = 4096, LINE = 64, OFFSETS = 16, PLACES = 1024 };

static _Alignas(PAGE) char memory[PLACES + 2][PAGE];
static int next_place;

static char *cold_place(int offset) {
  int place = next_place++ % PLACES;
  char *line_end = &memory[place][LINE * (2 + place % 60)];
  // Only an access that reaches the next line then misses.
  (void)*(volatile char *)(line_end - 1);
  return line_end - 1 - offset;
}

// The instruction's operand is (%rdi).
#define TRY(instruction)                                                                                 \
  for (int offset = 0; offset < OFFSETS; offset++) {                                                     \
    char *place = cold_place(offset);                                                                    \
    __asm__ volatile("mov %%rdi, %%rsi; mov $1, %%ecx; movb $1, 4096 + 0(%%rsi); jmp 1f; 1:" instruction \
                     "; mov 8192 + 1(%%rsi), %%al"                                                       \
                     : "+D"(place)                                                                       \
                     :                                                                                   \
                     : "rax", "rcx", "rdx", "rsi", "r8", "r9", "r10", "xmm0", "cc", "memory");           \
  }

#define WIDE(before, after) \
  TRY(before "%%ax" after) TRY(before "%%eax" after) TRY(before "%%rax" after) TRY(before "%%r8d" after)
#define EACH_REGISTER(before, after) TRY(before "%%al" after) WIDE(before, after)
#define EACH_SIZE(name, operand)   \
  TRY(name "b " operand "(%%rdi)") \
  TRY(name "w " operand "(%%rdi)") TRY(name "l " operand "(%%rdi)") TRY(name "q " operand "(%%rdi)")
#define BOTH_WAYS(name) EACH_REGISTER(name " ", ", (%%rdi)") EACH_REGISTER(name " (%%rdi), ", "")
#define ARITHMETIC(name) BOTH_WAYS(name) EACH_SIZE(name, "$1, ") TRY(name "l $1000, (%%rdi)")
#define ON_STACK(instructions) TRY("mov %%rsp, %%r10; mov %%rdi, %%rsp;" instructions "; mov %%r10, %%rsp")

// clang-format off
static void arithmetic(void) {
  ARITHMETIC("add") ARITHMETIC("or") ARITHMETIC("adc") ARITHMETIC("sbb")
  ARITHMETIC("and") ARITHMETIC("sub") ARITHMETIC("xor") ARITHMETIC("cmp") ARITHMETIC("test")
  EACH_SIZE("inc", "") EACH_SIZE("dec", "") EACH_SIZE("neg", "") EACH_SIZE("not", "") EACH_SIZE("mul", "")
  EACH_SIZE("shl", "") EACH_SIZE("shr", "$3, ") EACH_SIZE("rol", "%%cl, ")
  WIDE("imul (%%rdi), ", "") WIDE("imul $3, (%%rdi), ", "") WIDE("imul $300, (%%rdi), ", "")
}

static void moves(void) {
  ARITHMETIC("mov") BOTH_WAYS("xchg") WIDE("cmove (%%rdi), ", "") WIDE("cmovne (%%rdi), ", "")
  TRY("movzbw (%%rdi), %%ax") TRY("movzbq (%%rdi), %%rax") WIDE("lea (%%rdi), ", "")
  TRY("movsbl (%%rdi), %%eax") TRY("movzwl (%%rdi), %%eax") TRY("movswq (%%rdi), %%rax")
  TRY("movslq (%%rdi), %%rax") TRY("sete (%%rdi)") TRY("nopl (%%rdi)") TRY("lock addl $1, (%%rdi)")
  TRY("stosb") TRY("stosw") TRY("rep stosl") TRY("inc %%ecx; rep stosq") TRY("dec %%ecx; rep stosb")
  TRY("movups (%%rdi), %%xmm0") TRY("movq %%xmm0, (%%rdi)") TRY("popcnt (%%rdi), %%eax")
}

static void stack(void) {
  ON_STACK("push %%rax") ON_STACK("push %%ax; push %%ax") ON_STACK("pop %%ax; pop %%rax")
  ON_STACK("push $1; push $1000; push %%r8; push %%rsp") ON_STACK("push (%%rdi); push %%rax")
  ON_STACK(".rept 9; push %%rax; .endr") ON_STACK(".rept 9; pop %%rax; .endr")
  ON_STACK("push %%rax; pop %%r8; pop %%r9; push %%rax") ON_STACK("pop %%rax; nop; pop %%rax")
  ON_STACK("lea 8192(%%rdi), %%rax; push %%rax; pop %%rsp; pop %%rax; pop %%rax")
  ON_STACK("push %%rax; call 2f; jmp 3f; 2: push %%rax; pop %%rax; ret; 3:")
  ON_STACK("lea 2f(%%rip), %%rax; call *%%rax; jmp 3f; 2: rep ret; 3:")
  ON_STACK("lea 2f(%%rip), %%rax; mov %%rax, (%%rdi); call *(%%rdi); 2:")
  TRY("lea 2f(%%rip), %%rax; mov %%rax, (%%rdi); jmp *(%%rdi); 2:")
}
// clang-format on

int main(void) {
  arithmetic();
  moves();
  stack();
  printf("%d\n", next_place);
}
