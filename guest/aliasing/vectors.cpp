// Two large vectors start at the same offset in their pages, so each load aliases the store before it.
#include <vector>

__attribute__((noinline)) void smooth(const std::vector<float> &input, std::vector<float> &output) {
  for (unsigned long i = 2; i < input.size(); i++) output[i] = input[i] + input[i - 1] + input[i - 2];
}

int main() {
  std::vector<float> input(40000, 1);
  std::vector<float> output(40000);
  smooth(input, output);
}
