// At one stack position in 256, a local of the caller aliases a global.
static volatile long counter;

__attribute__((noinline)) void add(volatile long *pair) {
  for (int i = 0; i < 40000; i++) counter = i, pair[0] += pair[1];
}

int main(void) {
  volatile long totals[2] = {0, 1};
  add(totals);
}
