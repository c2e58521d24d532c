// Must not compile. Each mistake must cause the message in its comment.
#include <map>
#include <trunnion.hpp>

struct Point {};

void mistakes(trunnion::Server& server) {
  using trunnion::Context;
  server.add_tool("t", {"a"}, [](int, int) {});                // Give one name for each
  server.add_tool("t", {"a"}, [](std::map<int, int>) {});      // cannot be read from JSON. Use
  server.add_tool("t", [] { return Point(); });                // cannot be written as JSON. Use
  server.add_tool("t", {"a"}, [](auto) {});                    // a lambda with no `auto` parameter
  server.add_tool("t", {"a"}, [](Context&, int) {});           // as the last parameter
  server.add_tool("t", {"a"}, [](std::string&) {});            // by value or by const reference
  server.add_hook([](Context&) { return false; });             // throw RefusedError to stop the call
  server.set_token_verifier([](int) {});                       // takes one std::string
  server.set_token_verifier([](std::string s) { return s; });  // Return a std::optional<Json>
  trunnion::Json().get<std::vector<std::string_view>>();       // would dangle. Use std::string
  trunnion::Image(std::vector<int>(), "image/png");            // these elements are not bytes
}
