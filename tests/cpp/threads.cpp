// Handlers on workers, for the thread sanitizer. With any argument, two of them race on purpose.
#include <mutex>
#include <thread>

#include "cases/check.hpp"

int main(int argc, char**) {
  const bool races = argc > 1;
  std::atomic<int> arrived{0};
  std::mutex mutex;
  int meetings = 0;
  std::size_t audited = 0;
  std::vector<std::thread> finishers;
  {
    Server server("test", R"({"workers": 4})");
    server.set_audit_sink([&](const Json&) { ++audited; });
    Client client(server);

    // Relaxed, so that meeting inside both handlers does not order them.
    server.add_tool("meet", [&] {
      arrived.fetch_add(1, std::memory_order_relaxed);
      while (arrived.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
      std::unique_lock lock(mutex, std::defer_lock);
      if (!races) lock.lock();
      ++meetings;
    });
    std::uint64_t first = client.send("tools/call", R"({"name": "meet"})");
    client.call_tool("meet");
    client.wait(first);

    server.add_tool("later", {"word"}, [&](std::string word, Context& ctx) {
      ctx.on_cancel([word](CancelReason) { CHECK(!word.empty()); });
      std::lock_guard lock(mutex);
      finishers.emplace_back([word, call = ctx.defer()]() mutable { call.finish(word); });
    });

    // Each handler is made on a caller's thread while the workers run, used on a worker, and destroyed on a
    // third.
    std::vector<std::thread> callers;
    for (char letter : {'a', 'b', 'c'})
      callers.emplace_back([&, letter] {
        std::string name(40, letter);
        for (int round = 0; round < 30; ++round) {
          server.add_tool(Definition(name).replace(), [name] { return name; });
          CHECK(text(client.call_tool(name)) == name);
          CHECK(text(client.call_tool("later", Json::object({{"word", name}}))) == name);
        }
      });
    for (std::thread& caller : callers) caller.join();
  }
  for (std::thread& finisher : finishers) finisher.join();
  CHECK(audited > 0 && (races || meetings == 2));
}
