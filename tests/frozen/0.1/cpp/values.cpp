// Json, parameters and results.
#include <array>

#include "check.hpp"

CASE(json_is_checked_and_text_stays_text) {
  for (const char* bad : {"", "abc", "1,\"admin\":true", "{\"a\":1,\"a\":2}", "[1", "\"\xff\""})
    FAILS(INVALID_ARGUMENT, Json{bad});
  FAILS(INVALID_ARGUMENT, Json(Dumps{"{"}));
  FAILS(INVALID_ARGUMENT, Json::of("\xff"));
  FAILS(OUT_OF_RANGE, Json::of(std::nan("")));
  std::string hostile("\",\"x\":\0", 7);
  Json json = Json::object({{"a\"", hostile},
                            {"n", -3},
                            {"r", 0.1f},
                            {"none", nullptr},
                            {"own", Dumps{" [1] "}},
                            {"rows", std::vector<std::vector<bool>>{{}, {true, false}}},
                            {"maybe", std::optional<int>()}});
  SAME(
      json,
      R"({"a\"":"\",\"x\":\u0000","n":-3,"r":0.1,"none":null,"own":[1],"rows":[[],[true,false]],"maybe":null})");
  CHECK(json.get<std::string>("/a\"") == hostile);
  CHECK(json.members().size() == 7 && json.members()[0].key == "a\"" && json.members()[3].value.is_null());
  CHECK(Json().is_null() && Json(nullptr).is_null() && Json(std::string(" null ")).is_null());
}

CASE(an_object_quotes_literals_and_refuses_a_repeated_key) {
  SAME(Json::object({{"text", "[1]"}, {"json", Json("[1]")}, {"value", Value("[1]")}}),
       R"({"text":"[1]","json":[1],"value":"[1]"})");
  THROWS(Error, std::string(error.what()) == R"(the object repeats the key "a")",
         Json::object({{"a", 1}, {"b", 2}, {"a", 3}}));
}

CASE(a_null_pointer_is_no_text) {
  char* unset = nullptr;
  const char* null = unset;
  FAILS(INVALID_ARGUMENT, Json{null});
  FAILS(INVALID_ARGUMENT, Json::of(unset));
  FAILS(INVALID_ARGUMENT, Json::object({{"a", std::vector{null}}}));
  FAILS(INVALID_ARGUMENT, Value{null});
  FAILS(INVALID_ARGUMENT, ContentBlock{null});
  FAILS(INVALID_ARGUMENT, Definition{null});
  FAILS(INVALID_ARGUMENT, Parameter{null});
  Server server("test");
  server.add_tool("now", [&] { return null; });
  server.add_tool("later", [&](Context& ctx) { ctx.defer().finish(unset); });
  server.add_tool("sound", [] { return ContentBlock("still here"); });
  Client client(server);
  failure(client.call_tool("now"));
  failure(client.call_tool("later"));
  CHECK(text(client.call_tool("sound")) == "still here");
}

CASE(json_is_read_by_pointer) {
  Json json = R"( { "s" : "],\\" , "a/b~" : [ 1 , { "\u0078" : [ ] } ] , "" : 7 } )";
  SAME(json.at("/a~1b~0/1/x"), "[ ]");
  CHECK(json.get<std::vector<int>>("/a~1b~0/1/x").empty() && json.get<int>("/") == 7 &&
        json.get<std::string>("/s") == "],\\");
  for (const char* absent : {"/z", "/s/0", "/a~1b~0/2", "/a~1b~0/01", "/z/z"})
    CHECK(json.at(absent).is_null());
  CHECK(!json.get<std::optional<int>>("/z"));
  FAILS(NOT_FOUND, json.get<int>("/z"));
  FAILS(WRONG_TYPE, json.get<bool>("/s"));
  FAILS(WRONG_TYPE, Json("[]").members());
  FAILS(INVALID_ARGUMENT, json.at("s"));
  FAILS(OUT_OF_RANGE, Json(R"("\ud800")").get<std::string>());
}

CASE(numbers_are_exact) {
  for (const char* twenty : {"20", "20.0", "2e1", "0.2E+2", "2000e-2"}) CHECK(Json(twenty).get<int>() == 20);
  for (const char* zero : {"-0", "0.0", "0e99999999999999999999999"}) CHECK(Json(zero).get<unsigned>() == 0);
  CHECK(Json("-9223372036854775808").get<std::int64_t>() == INT64_MIN &&
        Json("-128").get<std::int8_t>() == -128);
  CHECK(Json("18446744073709551615").get<std::uint64_t>() == UINT64_MAX);
  for (const char* bad :
       {"9223372036854775808", "-9223372036854775809", "1.5", "1e-99999999999999999999999", "1e400"})
    FAILS(OUT_OF_RANGE, Json(bad).get<std::int64_t>());
  for (const char* bad : {"-1", "18446744073709551616"}) FAILS(OUT_OF_RANGE, Json(bad).get<std::uint64_t>());
  for (double value : {0.1, -1.5e300, 5e-324, 1e23, 9007199254740992.0, 123456789012345680000.0})
    CHECK(Json::of(value).get<double>() == value);
  CHECK(Json("100000000000000000000000").get<double>() == 1e23);
  for (float value : {0.1f, 3.4028235e38f}) CHECK(Json::of(value).get<float>() == value);
  for (const char* bad : {"1e400", "9007199254740993"}) FAILS(OUT_OF_RANGE, Json(bad).get<double>());
  FAILS(OUT_OF_RANGE, Json("1e39").get<float>());
}

static int twice(short n) noexcept { return 2 * n; }

CASE(parameters_give_the_schema_and_the_values) {
  Server server("test");
  server.add_tool(
      "all", {{"n", "How many", R"({"minimum": 1})"}, "real", "flag", "a/b", "views", "maybe", "any"},
      [](std::uint8_t n, double real, bool flag, const std::string& word, std::vector<std::string_view> views,
         std::optional<std::int64_t> maybe, Json any, const Context&) {
        return Json::object({{"n", n},
                             {"real", real},
                             {"flag", flag},
                             {"word", word},
                             {"views", views},
                             {"maybe", maybe},
                             {"any", any}});
      });
  Client client(server);
  Json schema = client.list_tools().at("/tools/0/inputSchema");
  SAME(
      schema.at("/properties"),
      R"({"n":{"type":"integer","maximum":255,"description":"How many","minimum":1},"real":{"type":"number"},)"
      R"("flag":{"type":"boolean"},"a/b":{"type":"string"},"views":{"type":"array","items":{"type":"string"}},)"
      R"("maybe":{"anyOf":[{"type":"integer"},{"type":"null"}]},"any":{}})");
  SAME(schema.at("/required"), R"(["n","real","flag","a/b","views","any"])");
  Json result = client.call_tool(
      "all", R"({"n": 2.0, "real": 1.5, "flag": true, "a/b": "\u00e9", "views": ["x\n", ""], "any": null})");
  SAME(result.at("/structuredContent"),
       R"({"n":2,"real":1.5,"flag":true,"word":"é","views":["x\n",""],"maybe":null,"any":null})");
}

CASE(an_argument_that_its_type_cannot_hold_is_named) {
  Server server("test");
  server.add_tool("twice", {"n"}, twice);
  server.add_tool("count", {"rows"}, [](std::vector<std::vector<std::int64_t>> rows) { return rows.size(); });
  server.add_tool({"loose", R"({"inputSchema": {"type": "object"}})"}, {"n"}, &twice);
  Client client(server);
  SAME(client.call_tool("twice", R"({"n": -32768})").at("/structuredContent"), R"({"result":-65536})");
  HAS(failure(client.call_tool("twice", R"({"n": 32768})")), "32767");
  HAS(failure(client.call_tool("loose", R"({"n": 32768})")), "from -32768 to 32767");
  HAS(failure(client.call_tool("count", R"({"rows": [[], [1, 9223372036854775808]]})")), "/rows/1/1");
  CHECK(failure(client.call_tool("loose")).find("/n") == std::string::npos);
  FAILS(INVALID_DEFINITION, server.add_tool("same", {"n", "n"}, [](int, int) {}));
}

CASE(every_kind_of_result) {
  using Any = std::variant<std::monostate, const char*, Dumps, std::vector<double>, Image, Audio, Content,
                           CallToolResult>;
  Server server("test");
  Any next;
  server.add_tool("next", [&]() -> const Any& { return next; });
  server.add_tool("view", {"word"}, [](const std::string& word) { return std::string_view(word); });
  server.add_tool("whole", [](Json arguments) { return arguments; });
  server.add_tool("count", [count = std::make_unique<int>(0)]() mutable { return ++*count; });
  Client client(server);
  auto give = [&](Any result) {
    next = std::move(result);
    return client.call_tool("next");
  };
  SAME(give({}).at("/content"), "[]");
  CHECK(text(give("{}")) == "{}" && give("{}").at("/structuredContent").is_null());
  SAME(give(Dumps{R"({"a":1})"}).at("/structuredContent"), R"({"a":1})");
  SAME(give(std::vector<double>{0.5}).at("/structuredContent"), R"({"result":[0.5]})");
  Image image(std::array<unsigned char, 2>{0, 255}, "image/png");
  Audio audio({"abc", 3}, "audio/wav");
  SAME(give(image).at("/content/0/data"), R"("AP8=")");
  SAME(give(audio).at("/content/0/mimeType"), R"("audio/wav")");
  Content content{"first", image, audio};
  content.add(Json(R"({"type": "resource_link", "uri": "a://b", "name": "b"})"));
  std::string types;
  for (const Json& block : give(content).get<std::vector<Json>>("/content"))
    types += block.get<std::string>("/type") + " ";
  CHECK(types == "text image audio resource_link ");
  CHECK(failure(give(CallToolResult(R"({"content": [{"type": "text", "text": "no"}], "isError": true})"))) ==
        "no");
  failure(give("\xff"));
  std::string word(100, 'w');
  CHECK(text(client.call_tool("view", Json::object({{"word", word}}))) == word);
  SAME(client.call_tool("whole", R"({"x":[1]})").at("/structuredContent"), R"({"x":[1]})");
  client.call_tool("count");
  CHECK(text(client.call_tool("count")) == "2");
}

CASE(resources_prompts_completions_and_methods) {
  Server server("test");
  server.add_resource({"test://blob", R"({"name": "blob"})"},
                      [] { return Bytes(std::vector<std::byte>{std::byte{255}}); });
  server.add_resource("test://whole", [] {
    return ReadResourceResult(R"({"contents": [{"uri": "test://x", "text": "x"}]})");
  });
  server.add_resource("test://n/{n}", {"n"}, [](int n, Context& ctx) {
    if (n == 0) throw ResourceNotFoundError();
    CHECK(ctx.kind() == Kind::resource);
    return ctx.name() + " " + ctx.uri();
  });
  server.add_prompt("count", {"to"},
                    [](std::optional<int> to) { return "to " + std::to_string(to.value_or(9)); });
  server.add_prompt("whole", {}, [] { return GetPromptResult(R"({"description": "d", "messages": []})"); });
  server.add_completion(R"({"prompt": "count", "argument": "to"})",
                        [](std::string typed) { return std::vector{typed + "0"}; });
  server.add_method("test/half", {"n"}, [](double n) { return Json::object({{"half", n / 2}}); });
  server.add_method("test/ping", {}, [] {});
  Client client(server, R"({"protocolVersion": "2025-11-25"})");
  CHECK(client.protocol_version() == "2025-11-25");
  SAME(client.introduction().at("/serverInfo/name"), R"("test")");
  SAME(client.read_resource("test://blob").at("/contents/0/blob"), R"("/w==")");
  SAME(client.read_resource("test://whole").at("/contents/0/uri"), R"("test://x")");
  SAME(client.read_resource("test://n/2").at("/contents/0/text"), R"("test://n/{n} test://n/2")");
  RPC_FAILS(-32002, client.read_resource("test://n/0"));
  SAME(client.get_prompt("count", R"({"to": "3"})").at("/messages/0/content/text"), R"("to 3")");
  SAME(client.get_prompt("count").at("/messages/0/content/text"), R"("to 9")");
  SAME(client.get_prompt("whole").at("/description"), R"("d")");
  Json typed =
      R"({"ref": {"type": "ref/prompt", "name": "count"}, "argument": {"name": "to", "value": "1"}})";
  SAME(client.request("completion/complete", typed).at("/completion/values"), R"(["10"])");
  SAME(client.request("test/half", R"({"n": 3})").at("/half"), "1.5");
  SAME(client.request("test/ping"), "{}");
  CHECK(server.remove_resource("test://n/{n}") && server.remove_prompt("count") &&
        server.remove_method("test/half"));
  CHECK(!server.remove_resource("test://n/{n}") && !server.remove_prompt("count") &&
        !server.remove_method("test/half"));
  RPC_FAILS(-32601, client.request("test/half"));
}
