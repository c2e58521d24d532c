#include <cstdint>
#include <cstdio>
#include <trunnion.hpp>

int main() try {
  trunnion::Server server("hello");
  server.add_tool({"add", R"({"description": "Add two integers."})"}, {"a", "b"},
                  [](std::int64_t a, std::int64_t b) {
                    if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b)
                      throw trunnion::ToolError("Too large.");
                    return a + b;
                  });
  server.run_stdio();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
