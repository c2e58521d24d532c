#include "check.hpp"

// Runs the case that is named, or all.
int main(int argc, char** argv) {
  for (auto [name, run] : cases) {
    if (argc > 1 && argv[1] != std::string(name)) continue;
    std::puts(name);
    std::fflush(stdout);
    run();
  }
}
