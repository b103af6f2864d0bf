// Every way of reaching into a caller's frame, called from functions whose frames are padded.
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#define NOINLINE __attribute__((noinline))

struct big {
  uint32_t a[20];
};

// The compiler folds the 10 into the offset, so that the access looks like one to a local.
NOINLINE uint32_t by_value(struct big b, int i) { return b.a[i - 10]; }

NOINLINE uint32_t passes_on(struct big b, int i) { return by_value(b, i); }

NOINLINE struct big fills(uint32_t x) {
  struct big b;
  for (int i = 0; i < 20; i++) b.a[i] = x = x * 33 + i;
  return b;
}

NOINLINE uint32_t variable(int count, ...) {
  va_list list;
  uint32_t sum = 0;
  va_start(list, count);
  while (count--) {
    sum = sum * 7 + va_arg(list, uint32_t);
    sum += (uint32_t)va_arg(list, double);
  }
  va_end(list);
  return sum;
}

NOINLINE uint32_t many(uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint32_t e, uint32_t f, uint32_t g,
                       uint32_t h, uint32_t i, uint32_t j) {
  return variable(1, a + 2 * b + 3 * c + 4 * d + 5 * e, 1.0) + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j;
}

NOINLINE uint32_t wide(uint32_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e) {
  return variable(1, a, 2.0) + (uint32_t)((b + 3 * c + 5 * d + 7 * e) >> 20);
}

NOINLINE uint32_t floating(double a, double b, double c, double d, double e, double f, double g, double h,
                           double i, long double j) {
  return variable(1, 3, a + b + c + d + e + f + g + h + 2 * i + 3 * (double)j) + 1;
}

// Keeps enough registers alive that -Os on PowerPC restores them in a library routine.
NOINLINE double crowded(uint32_t x, double y) {
  uint32_t a = variable(1, x, y), b = variable(1, a, y), c = variable(1, b, y), d = variable(1, c, y);
  double p = variable(1, d, y) & 255, q = variable(1, a, p) & 255, r = variable(1, b, q) & 255;
  return ((a ^ b ^ c ^ d ^ variable(1, x, r)) & 255) + p + q + r + y;
}

NOINLINE uint32_t round_of(uint32_t x) {
  struct big b = fills(x);
  x += passes_on(b, 10 + x % 20) + many(x, 1, 2, 3, 4, 5, 6, 7, x >> 3, x >> 5);
  x += variable(10, x, 1.0, 2, 2.0, 3, 3.0, 4, 4.0, 5, 5.0, 6, 6.0, 7, 7.0, 8, 8.0, 9, 9.0, x >> 1, 10.0);
  x += wide(x, (uint64_t)x << 20, 1 << 21, 1 << 22, (uint64_t)x << 24) + (uint32_t)crowded(x, x & 15);
  return x + floating(1, 2, 3, 4, 5, 6, 7, 8, x & 63, x & 31);
}

int main(void) {
  uint32_t x = 1;
  for (int i = 0; i < 150000; i++) x = round_of(x);
  printf("%08x\n", x);
  return 0;
}
