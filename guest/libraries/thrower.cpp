// A library that throws, catches, and lets its caller's exceptions pass.
#include <stdexcept>

struct Guard {
  int &count;
  ~Guard() { count++; }
};

void descend(int depth, int &unwound, void (*bottom)()) {
  Guard guard{unwound};
  if (depth > 0) return descend(depth - 1, unwound, bottom);
  if (bottom) bottom();
  throw std::range_error("library");
}

int catch_inside(void (*function)()) {
  try {
    function();
  } catch (int value) {
    return value;
  }
  return 0;
}
