// Prints results that depend on instructions which Unicorn miscomputes by itself. With an argument, it runs
// one that the unicorn engine must refuse.
#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>

static volatile double one = 1, zero = 0;

static void library(void) {
  volatile long double x = 1.2345678901234567891L, large = 1e17L;
  printf("%La %La %La %La %La\n", expl(x), logl(x), atanl(x), fmodl(large, x), expm1l(x / large));
  printf("%a\n", fma(one + 0x1p-52, 0x1p-53 - 0x1p-106, one));
  feclearexcept(FE_ALL_EXCEPT);
  volatile double infinite = one / zero;
  printf("%a %d %d\n", infinite, !!fetestexcept(FE_DIVBYZERO), !!fetestexcept(FE_INEXACT));
}

#ifdef __x86_64__
static void conversions(void) {
  static const volatile long double values[] = {-2.7L, 3e9L, 1e30L, -1e30L, NAN};
  for (int i = 0; i < 5; i++) {
    int narrow;
    long wide;
    __asm__ volatile("fisttpl %0" : "=m"(narrow) : "t"(values[i]) : "st");
    __asm__ volatile("fisttpll %0" : "=m"(wide) : "t"(values[i]) : "st");
    printf("%x %lx %x %lx %x\n", narrow, wide, (int)values[i], (long)values[i], (int)(double)values[i]);
  }
}

#define DOT(instruction, place, first)                                 \
  sum = first;                                                         \
  __asm__ volatile(instruction ", %1, %0" : "+x"(sum) : place(other)); \
  printf("%a %a %a %a\n", sum[0], sum[1], sum[2], sum[3])

// The sums depend on the order of the additions, and on the rounding mode.
static void dot_products(void) {
  typedef float floats __attribute__((vector_size(16)));
  static const floats other = {1, 1, 1, 1};
  floats sum, small = {1, 0x1p-24f, 0x1p-24f, 0x1p-24f}, partly = {0.1f, NAN, 3, 0.7f};
  for (int round = 0; round < 2; round++) {
    fesetround(round ? FE_TONEAREST : FE_UPWARD);
    DOT("dpps $0xf5", "x", small);
    DOT("dpps $0xd2", "m", partly);
    DOT("dppd $0x32", "m", small);
  }
}

// The addition leaves an operand where Unicorn's `cmpxchg16b` would take it for the flags.
static void processor(void) {
  conversions(), dot_products();
  static _Alignas(16) uint64_t cell[2] = {1, 2};
  for (int round = 0; round < 2; round++) {
    uint64_t low = 1, high = 2, flags = 0x500;
    __asm__ volatile(
        "lea -128(%%rsp), %%rsp; push $0; popf; jmp 1f; 1: add %[flags], %[flags];"
        "lock cmpxchg16b %[cell]; pushf; pop %[flags]; lea 128(%%rsp), %%rsp"
        : "+a"(low), "+d"(high), [flags] "+r"(flags), [cell] "+m"(cell)
        : "b"(3), "c"(4)
        : "cc");
    int is_equal = flags >> 6 & 1, traps = flags >> 8 & 1;
    printf("%lx %lx %lx %lx %c %c\n", low, high, cell[0], cell[1], '0' + is_equal, '0' + traps);
  }
}

static void refused(void) { __asm__ volatile("cmpxchg %%ecx, %%edx" ::: "rax", "rdx", "cc"); }
#else
// The constraints `d` and `v` ask for the two halves of the register file.
#define COMPARE(half)                                                                    \
  __asm__("xscmpudp 7, %x1, %x2; mfcr %0" : "=r"(condition) : half(a), half(b) : "cr7"); \
  __asm__("xsmaxcdp %x0, %x1, %x2" : "=" half(greater) : half(a), half(b));              \
  __asm__("xsmincdp %x0, %x1, %x2" : "=" half(less) : half(a), half(b));                 \
  printf("%lx %a %a\n", condition & 15, greater, less)

static void compare(double a, double b) {
  unsigned long condition;
  double greater, less;
  COMPARE("d");
  COMPARE("v");
}

#define NARROW(instruction, operands)                                                   \
  __asm__ volatile(instruction " %x0, %x1" : "=wa"(words) : "wa"(operands) : "memory"); \
  printf("%x %x %x %x\n", words[0], words[1], words[2], words[3])

static void processor(void) {
  compare(one, 2), compare(2, one), compare(one, one), compare(NAN, one);
  static const uint32_t word = 0x12345678;
  __vector unsigned words;
  __asm__("lxvwsx %x0, 0, %1" : "=wa"(words) : "r"(&word), "m"(word));
  printf("%x %x\n", words[0], words[3]);
  for (int mode = 0; mode < 4; mode++) {
    fesetround(mode);
    __vector double doubles = {-one / 3, 3e9 + one / 2};
    __vector long integers = {-0x1000001, 0x1000003};
    NARROW("xscvdpsp", doubles);
    NARROW("xvcvdpsp", doubles);
    NARROW("xvcvdpsxws", doubles);
    NARROW("xvcvdpuxws", doubles);
    NARROW("xvcvsxdsp", integers);
    NARROW("xvcvuxdsp", integers);
  }
}

static void refused(void) { __asm__ volatile("nop; vmsumudm 0, 1, 2, 3" ::: "v0"); }
#endif

int main(int count, char **arguments) {
  if (count > 1) refused();
  library();
  processor();
}
