// Is linked with thrower.cpp and work.c, and throws across all three modules in several layouts.
#include <cstdio>
#include <stdexcept>

#include "work.h"

void descend(int depth, int &unwound, void (*bottom)());
int catch_inside(void (*function)());

// The layout changes while the library's frames are on the stack.
static void throw_seven() {
  wander(2);
  throw 7;
}

int main() {
  int unwound = 0, caught = 0, sum = 0;
  for (int round = 0; round < 4; round++) {
    try {
      descend(4, unwound, nullptr);
    } catch (const std::range_error &) {
      caught++;
    }
    try {
      descend(4, unwound, [] { call_back([](int) { return throw_seven(), 0; }, 0); });
    } catch (int value) {
      sum += value;
    }
    sum += catch_inside(throw_seven);
  }
  std::printf("unwound %d, caught %d, sum %d\n", unwound, caught, sum);
}
