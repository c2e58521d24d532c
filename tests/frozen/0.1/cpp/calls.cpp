// What a handler can do: fail, report, ask, record, seal and run as a task.
#include <thread>

#include "check.hpp"

static const char* const form = R"({"type": "object", "properties": {"n": {"type": "integer"}}})";
static const char* const able = R"({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}})";

static Json reply(std::string_view method, const Json& params) {
  if (method == "roots/list") return R"({"roots": [{"uri": "file:///r"}]})";
  if (method == "sampling/createMessage") {
    std::string heard =
        params.get<std::string>("/messages/0/content/text") + params.at("/temperature").dump();
    return Json::object({{"role", "assistant"},
                         {"model", "m"},
                         {"content", Json::object({{"type", "text"}, {"text", heard}})}});
  }
  return params.at("/url").is_null() ? R"({"action": "accept", "content": {"n": 3}})"
                                     : R"({"action": "decline"})";
}

CASE(errors_are_shown_and_bugs_are_only_logged) {
  std::string logged;
  set_logger([&](Level level, std::string_view message) {
    if (level >= Level::warning) logged += message;
    throw std::runtime_error("from the logger");
  });
  {
    Server server("test");
    server.add_tool("fail", {"how"}, [](int how) {
      if (how == 0) throw ToolError("shown", R"({"why":1})");
      if (how == 1) throw MCPError(7, "own", "[1]");
      if (how == 2) throw RefusedError("not you");
      if (how == 3) throw std::runtime_error("secret");
      if (how == 4) throw ToolError("secret\xff");
      throw how;
    });
    Client client(server);
    auto fail = [&](int how) { return client.call_tool("fail", Json::object({{"how", how}})); };
    CHECK(failure(fail(0)) == "shown");
    SAME(fail(0).at("/structuredContent"), R"({"why":1})");
    THROWS(MCPError, error.code() == 7 && error.what() == std::string("own") && error.data().dump() == "[1]",
           fail(1));
    THROWS(MCPError, error.code() == -33003 && error.data().at("/reason").dump() == "\"not_authorized\"",
           fail(2));
    for (int how : {3, 4, 5}) CHECK(failure(fail(how)).find("secret") == std::string::npos);
  }
  set_logger(nullptr);
  HAS(logged, "secret");
  HAS(logged, "no std::exception");
  SAME(ToolError("", "1").structured_content(), "1");
}

CASE(the_context_describes_the_call_and_reports) {
  Server server("test");
  server.add_tool("look", [](Context& ctx) {
    SAME(ctx.arguments(), R"({"a":1})");
    SAME(ctx.meta().at("/progressToken"), "5");
    SAME(ctx.principal().at("/subject"), R"("ada")");
    SAME(ctx.client_info().at("/name"), R"("me")");
    SAME(ctx.client_capabilities().at("/roots"), "{}");
    HAS(ctx.trace_context().get<std::string>("/traceparent"), "0af7651916cd43dd8448eb211c80319c");
    CHECK(!ctx.request_id().is_null() && ctx.protocol_version() == "2026-07-28" && ctx.kind() == Kind::tool);
    CHECK(!ctx.headers().get("host") && ctx.task_id().empty() && !ctx.cancelled() &&
          ctx.cancel_reason() == CancelReason::none);
    CHECK(ctx.report_progress(1, 2, "half") && !ctx.report_progress(1));
    ctx.close_sse_stream();
    ctx.debug("not asked for");
    ctx.info("i");
    ctx.warning(2);
    ctx.error(Json("{}"));
    for (Level level : {Level::debug, Level::info, Level::notice, Level::error, Level::critical, Level::alert,
                        Level::emergency})
      ctx.log(level, true, "own");
  });
  Client client(server, R"({"principal": {"subject": "ada"}, "clientInfo": {"name": "me", "version": "1"},
                            "capabilities": {"roots": {}}, "logLevel": "info"})");
  Json result =
      client.request("tools/call", R"({"name": "look", "arguments": {"a":1}, "_meta": {"progressToken": 5,
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}})");
  SAME(result.at("/isError"), "false");
  Json progress = client.next_notification().at("/params");
  CHECK(progress.get<int>("/total") == 2 && progress.get<std::string>("/message") == "half");
  std::string heard;
  for (Json note; !(note = client.next_notification().at("/params")).is_null();)
    heard += note.get<std::string>("/level") + note.at("/data").dump() +
             note.get<std::optional<std::string>>("/logger").value_or("") + " ";
  SAME(
      Json::of(heard),
      R"("info\"i\" warning2 error{} infotrueown noticetrueown errortrueown criticaltrueown alerttrueown emergencytrueown ")");
}

CASE(a_question_unwinds_past_the_handlers_own_catch) {
  for (const char* revision : {"2025-11-25", "2026-07-28"}) {
    int entries = 0, effects = 0;
    Server server("test");
    server.add_tool("order", [&](Context& ctx) -> std::string {
      ++entries;
      ctx.step("void", [&] { ++effects; });
      std::string shelf = ctx.step("text", [&] { return "s" + std::to_string(++effects); });
      SAME(ctx.step("own", [] { return Dumps{"[1]"}; }), "[1]");
      try {
        auto [action, data] = ctx.elicit("How many?", form, "amount");
        ElicitationResult page = ctx.elicit_url("Pay", "https://example.com/pay");
        CHECK(page.action == "decline" && page.data.is_null());
        SAME(ctx.list_roots().at("/roots/0/uri"), R"("file:///r")");
        return shelf + action + data.at("/n").dump() +
               ctx.sample("hi", 5, R"({"temperature": 1})").get<std::string>("/content/text");
      } catch (const std::exception& error) {
        verify(false, error.what(), __FILE__, __LINE__);
        throw;
      }
    });
    Client client(server, Json::object({{"protocolVersion", revision}, {"capabilities", Json(able)}}));
    client.set_question_callback(reply);
    CHECK(text(client.call_tool("order")) == "s2accept3hi1" && entries == 5 && effects == 2);
  }
}

CASE(several_questions_take_one_round) {
  int entries = 0;
  Server server("test");
  server.add_tool("ask", [&](Context& ctx) {
    ++entries;
    Json said = R"([{"role": "user", "content": {"type": "text", "text": "hi"}}])";
    return ctx.ask({{"a", Elicit("?", form)},
                    {"b", ElicitUrl("?", "https://example.com")},
                    {"c", Sample(said, 5)},
                    {"d", ListRoots()}});
  });
  server.add_tool("swallow", [](Context& ctx) {
    try {
      return ctx.elicit("?", form).action;
    } catch (...) {
      return std::string("swallowed");
    }
  });
  server.add_tool("by_hand", [](Context& ctx) -> std::variant<std::string, InputRequiredResult> {
    if (ctx.input_responses().is_null())
      return InputRequiredResult(Json::object({{"k", ListRoots()}}), "kept ");
    return ctx.request_state() + ctx.input_responses().get<std::string>("/k/roots/0/uri");
  });
  Client client(server, Json::object({{"capabilities", Json(able)}}));
  client.set_question_callback(reply);
  Json answers = client.call_tool("ask").at("/structuredContent");
  CHECK(entries == 2 && answers.members().size() == 4 && answers.get<int>("/a/content/n") == 3);
  SAME(answers.at("/c/content/text"), R"("hinull")");
  CHECK(text(client.call_tool("swallow")) == "accept" &&
        text(client.call_tool("by_hand")) == "kept file:///r");
  client.set_question_callback([](std::string_view, const Json&) -> Json { throw MCPError(9, "no"); });
  RPC_FAILS(9, client.call_tool("swallow"));
  client.set_question_callback([](std::string_view, const Json&) -> Json { throw 1; });
  RPC_FAILS(-32603, client.call_tool("swallow"));
}

CASE(state_can_have_its_own_codec_and_principal) {
  int seals = 0, unseals = 0, lookups = 0;
  Server server("test");
  server.set_state_codec([&](std::string claims) { return ++seals, "v" + claims; },
                         [&](std::string_view token) { return ++unseals, token.substr(1); });
  server.set_state_principal([&](Context&) { return ++lookups, std::optional<std::string>("ada"); });
  server.add_tool("ask", [](Context& ctx) { return ctx.elicit("?", form).action; });
  Client client(server, Json::object({{"capabilities", Json(able)}}));
  client.set_question_callback(reply);
  CHECK(text(client.call_tool("ask")) == "accept" && seals == 1 && unseals == 1 && lookups == 2);
}

CASE(handles_open_for_their_caller) {
  Server server("test", R"({"store": {"url": "memory:"}})");
  server.add_tool("seal", {"once"}, [](bool once, Context& ctx) {
    const Handles& handles = ctx.handles();
    FAILS(INVALID_ARGUMENT, handles.seal("s", 1, -1s));
    return once ? handles.seal("s", "text", 1h, true) : handles.seal("s", "text");
  });
  server.add_tool("open", {"handle"}, [](std::string handle, Context& ctx) {
    return ctx.handles().open("s", handle).get<std::string>();
  });
  server.add_tool("revoke", [](Context& ctx) { ctx.handles().revoke("s"); });
  Client ada(server, R"({"principal": {"subject": "ada"}})"),
      bob(server, R"({"principal": {"subject": "bob"}})");
  Json lasting = Json::object({{"handle", text(ada.call_tool("seal", R"({"once": false})"))}});
  Json single = Json::object({{"handle", text(ada.call_tool("seal", R"({"once": true})"))}});
  for (const Json& handle : {lasting, lasting, single}) CHECK(text(ada.call_tool("open", handle)) == "text");
  HAS(failure(ada.call_tool("open", single)), "handle");
  HAS(failure(bob.call_tool("open", lasting)), "handle");
  ada.call_tool("revoke");
  HAS(failure(ada.call_tool("open", lasting)), "handle");
}

static Json await_task(Client& client, const std::string& id, const char* status) {
  for (;; std::this_thread::sleep_for(2ms)) {
    Json task = client.request("tasks/get", Json::object({{"taskId", id}}));
    if (task.get<std::string>("/status") != "working") return HAS(task.dump(), status), task;
  }
}

CASE(a_task_waits_for_its_approver) {
  Server server("test", R"({"store": {"url": "memory:"}, "workers": 1})");
  server.add_tool({"pay", R"({"task": true, "deferTask": true})"}, [](Context& ctx) {
    ctx.continue_as_task();
    ctx.set_status("asking");
    return ctx.elicit("Pay?", form, "ok", {"bob"}).action + ctx.task_id();
  });
  auto connect = [&](const char* who) {
    return Client(server, Json::object({{"tasks", true},
                                        {"capabilities", Json(able)},
                                        {"principal", Json::object({{"subject", who}})}}));
  };
  Client ada = connect("ada"), bob = connect("bob");
  auto id = ada.call_tool("pay").get<std::string>("/taskId");
  while (server.task_log(id).at("/1").is_null()) std::this_thread::sleep_for(2ms);
  bob.request("tasks/update",
              Json::object({{"taskId", id}, {"inputResponses", Json(R"({"ok": {"action": "decline"}})")}}));
  CHECK(text(await_task(ada, id, "completed").at("/result")) == "decline" + id);
  HAS(server.task_log(id).dump(), "bob");
  CHECK(server.task_log("unknown").is_null());
}
