// Ownership, hooks, news, later answers and the ways to run.
#include <poll.h>

#include <thread>

#include "check.hpp"

static Client dial(const Server& server, const char* token = nullptr) {
  std::vector<Json::Member> options{{"url", "http://127.0.0.1:" + std::to_string(server.port()) + "/mcp"}};
  if (token) options.emplace_back("token", token);
  return Client::dial(Json::object(options));
}

CASE(captures_are_destroyed_once_whatever_happens) {
  auto held = std::make_shared<int>();
  auto handler = [held] { return 1; };
  std::optional<Client> survivor;
  {
    Server first("test");
    first.add_tool("tool", handler);
    FAILS(INVALID_DEFINITION, first.add_tool("tool", handler));
    THROWS(Error, std::string(error.what()).find("descripton") != std::string::npos,
           first.add_tool({"other", R"({"descripton": ""})"}, handler));
    CHECK(held.use_count() == 3);
    Server second = std::move(first);
    FAILS(INVALID_ARGUMENT, first.add_tool("other", handler));
    survivor.emplace(second);
  }
  survivor.reset();
  CHECK(held.use_count() == 2);
  FAILS(INVALID_CONFIG, Server("test", R"({"wokers": 1})"));
  FAILS(INVALID_ARGUMENT, Definition("tool").visible(nullptr));
}

CASE(clients_hear_of_changes) {
  Server server("test");
  server.add_tool("tool", [] { return "old"; });
  server.add_resource("test://r", {}, [] { return "r"; });
  Client client(server);
  client.watch({"test://r"});
  auto hears = [&](const char* method) {
    Json note;
    while ((note = client.next_notification()).is_null() ||
           note.dump().find("acknowledged") != std::string::npos)
      std::this_thread::sleep_for(1ms);
    HAS(note.dump(), method);
  };
  server.add_tool(Definition("tool").replace(), [] { return "new"; });
  hears("tools/list_changed");
  CHECK(text(client.call_tool("tool")) == "new");
  server.notify_prompts_changed();
  hears("prompts/list_changed");
  server.notify_resources_changed();
  hears("resources/list_changed");
  server.notify_tools_changed();
  hears("tools/list_changed");
  server.notify_resource_updated("test://r");
  hears("resources/updated");
  CHECK(server.remove_tool("tool") && !server.remove_tool("tool"));
  hears("tools/list_changed");
}

CASE(callers_are_verified_judged_and_audited) {
  std::string trail;
  {
    Server server("test", R"({"workers": 2})");
    server.set_token_verifier([](std::string_view token, Context& ctx) -> std::optional<Json> {
      const Headers& headers = ctx.headers();
      HAS(headers.get("HOST").value(), "127.0.0.1");
      if (token == "throws") throw std::runtime_error("away");
      if (token == "bad") return std::nullopt;
      return Json::object({{"subject", token}});
    });
    server.add_hook([](Context& ctx) {
      CHECK(ctx.kind() != Kind::prompt && ctx.kind() != Kind::completion && ctx.kind() != Kind::method);
      int amount = ctx.arguments().get<int>("/amount");
      if (amount == 101) throw RefusedError("over");
      if (amount == 102) throw RefusedError("\xff");
    });
    server.set_audit_sink([&](const Json& event) { trail += event.dump(); });
    auto only_ada = [](const Json& principal) {
      if (principal.get<std::string>("/subject") == "eve") throw 1;
      return principal.get<std::string>("/subject") == "ada";
    };
    server.add_tool(Definition("pay").visible(only_ada), {Parameter("amount")},
                    [](double) { return "paid"; });
    server.start("127.0.0.1:0");
    THROWS(Error, std::string(error.what()).find("token is not valid") != std::string::npos,
           dial(server, "bad"));
    FAILS(IO, dial(server, "throws"));
    for (const char* other : {"bob", "eve"}) SAME(dial(server, other).list_tools().at("/tools"), "[]");
    Client ada = dial(server, "ada");
    CHECK(text(ada.call_tool("pay", R"({"amount": 100})")) == "paid");
    RPC_FAILS(-33003, ada.call_tool("pay", R"({"amount": 101})"));
    for (const char* bug : {R"({"amount": 102})", R"({"amount": 0.5})"})
      CHECK(failure(ada.call_tool("pay", bug)) != "paid");
  }
  HAS(trail, R"("subject":"ada")");
}

CASE(a_call_is_answered_later) {
  std::optional<Deferred> kept;
  Server server("test");
  server.add_tool("later", [&](Context& ctx) { kept = ctx.defer(); });
  Client client(server, R"({"capabilities": {"roots": {}}})");
  client.set_question_callback([](std::string_view, const Json&) { return Json(R"({"roots": []})"); });
  std::uint64_t id = 0;
  auto await_entry = [&] {
    for (kept.reset(); !kept;) CHECK(client.wait(id, 1ms).is_null());
  };
  auto begin = [&] {
    id = client.send("tools/call", R"({"name": "later"})");
    await_entry();
  };
  begin();
  std::thread([&] { kept->finish("done"); }).join();
  CHECK(text(client.wait(id)) == "done");
  FAILS(LATE, kept->finish("again"));
  begin();
  kept->finish([] { throw ToolError("late failure"); });
  CHECK(failure(client.wait(id)) == "late failure");
  begin();
  auto ask = [](Context& ctx) { return ctx.list_roots(); };
  kept->finish(ask);
  await_entry();
  kept->finish(ask);
  SAME(client.wait(id).at("/structuredContent/roots"), "[]");
  begin();
  kept.reset();
  RPC_FAILS(-32603, client.wait(id));
}

CASE(a_call_learns_why_it_was_cancelled) {
  std::optional<Deferred> kept;
  CancelReason told = CancelReason::none;
  Server server("test", R"({"limits": {"drain": 0.01}})");
  auto later = [&](Context& ctx) {
    ctx.on_cancel([&](CancelReason reason) { told = reason, throw std::runtime_error("from on_cancel"); });
    kept = ctx.defer();
  };
  server.add_tool("later", later);
  server.add_tool({"brief", R"({"timeout": 0.5})"}, later);
  server.start("127.0.0.1:0");
  Client client = dial(server);
  for (CancelReason reason :
       {CancelReason::client, CancelReason::host, CancelReason::timeout, CancelReason::shutdown}) {
    std::uint64_t id = client.send(
        "tools/call", Json::object({{"name", reason == CancelReason::timeout ? "brief" : "later"}}));
    while (!kept) server.dispatch(10ms);
    Context& ctx = kept->context();
    if (reason == CancelReason::client) client.cancel(id);
    if (reason == CancelReason::host)
      CHECK(server.calls().get<std::uint64_t>("/0/id") == ctx.id() && server.cancel_call(ctx.id()));
    if (reason == CancelReason::shutdown) server.stop();
    while (told == CancelReason::none) server.dispatch(10ms);
    CHECK(std::exchange(told, CancelReason::none) == reason && ctx.cancelled() &&
          ctx.cancel_reason() == reason);
    kept->finish(1);
    kept.reset();
    client.discard(id);
    FAILS(NOT_FOUND, client.wait(id));
  }
  CHECK(!server.cancel_call(12345));
}

CASE(a_loop_of_ones_own_is_woken) {
  std::atomic<int> wakes{0};
  bool ran = false;
  Server server("test");
  server.add_tool("run", {}, [&] { ran = true; });
  server.set_wake_callback([&] { ++wakes; });
  server.start("127.0.0.1:0");
  FAILS(IO, Server("other").start("127.0.0.1:" + std::to_string(server.port())));
  CHECK(server.dispatch(-1ms));
  Client client = dial(server);
  std::uint64_t id = client.send("tools/call", R"({"name": "run"})");
  pollfd ready{server.fd(), POLLIN, 0};
  while (!ran) CHECK(poll(&ready, 1, -1) == 1 && server.dispatch());
  SAME(client.wait(id).at("/content"), "[]");
  server.stop();
  while (server.dispatch(std::nullopt)) continue;
  CHECK(wakes > 1 && server.port() == 0);
}

CASE(run_http_serves_until_it_is_stopped) {
  Server server("test");
  server.add_tool("stop", [&] { return server.stop(), "bye"; });
  std::thread serving([&] { server.run_http("127.0.0.1:0"); });
  while (!server.port()) std::this_thread::sleep_for(1ms);
  CHECK(text(dial(server).call_tool("stop")) == "bye");
  serving.join();
}
