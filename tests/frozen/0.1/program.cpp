// A small program of release 0.1. Those in cpp/ use the rest of the header.

#include <cstdint>
#include <cstdio>
#include <trunnion.hpp>

// Never called, because it would take the standard streams.
void serve(trunnion::Server& server, bool in_own_loop) { in_own_loop ? server.start_stdio() : server.run_stdio(); }

int main() {
  trunnion::Server server("frozen");
  server.add_tool("divide", {"a", "b"}, [](std::int64_t a, std::int64_t b) {
    if (b == 0) throw trunnion::ToolError("Not by zero.");
    return a / b;
  });
  trunnion::Client client(server);
  for (int b : {3, 0}) {
    trunnion::Json result = client.call_tool("divide", trunnion::Json::object({{"a", 6}, {"b", b}}));
    std::puts(result.get<std::string>("/content/0/text").c_str());
  }
}
