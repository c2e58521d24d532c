//! Arguments on their way in, and results on their way out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trunnion::{Client, Content, Error, Json, Message, Method, Prompt, Resource, Server, Tool, ToolResult};

use super::{connect, server, text};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Point {
    x: i64,
    weight: Option<f64>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Shape {
    corner: Point,
}

#[derive(Serialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

#[tokio::test]
async fn nested_types_are_inline_and_values_arrive_exactly() {
    let server = server();
    server.add_tool(Tool::new("same"), |shape: Shape, _| async { Ok(Json(shape)) }).unwrap();
    let client = Client::connect(&server).await.unwrap();
    let tool = &client.list_tools().await.unwrap()["tools"][0];
    assert_eq!(tool["inputSchema"]["properties"]["corner"]["properties"]["x"]["type"], "integer");
    assert_eq!(tool["outputSchema"]["required"], json!(["corner"]));

    let call = async |x| client.call_tool("same", json!({"corner": {"x": x}})).await.unwrap();
    assert_eq!(
        call(json!(9007199254740993_i64)).await["structuredContent"]["corner"]["x"],
        9007199254740993_i64
    );
    assert_eq!(call(json!(2.0)).await["structuredContent"]["corner"]["x"], 2);
    for bad in [json!("2"), json!(u64::MAX)] {
        let refused = call(bad).await;
        assert!(refused["isError"] == true && text(&refused).contains("/corner/x"), "{refused}");
        assert_eq!(refused.get("structuredContent"), None);
    }
}

#[tokio::test]
async fn a_result_that_cannot_be_sent_is_an_error() {
    let server =
        Server::builder("test").configure(|config| config.limits.message_bytes = 2000).build().unwrap();
    let sum = r#"{"type":"object","required":["sum"]}"#;
    server
        .add_tool(Tool::new("nan"), |(), _| async { Ok(Json(Point { x: 0, weight: Some(f64::NAN) })) })
        .unwrap();
    server.add_tool(Tool::new("infinite"), |(), _| async { Ok(f64::INFINITY) }).unwrap();
    server.add_tool(Tool::new("unfit").output_schema(sum), |(), _| async { Ok(json!({})) }).unwrap();
    server.add_tool(Tool::new("bare").output_schema(sum), |(), _| async { Ok(Content::text("x")) }).unwrap();
    server.add_tool(Tool::new("large"), |(), _| async { Ok("x".repeat(2000)) }).unwrap();
    server
        .add_tool(Tool::new("block"), |(), _| async { Ok(Content::from_value(json!({"type": "image"}))) })
        .unwrap();
    server.add_tool(Tool::new("bug"), |(), _| async { Ok("secret".parse::<i64>()?) }).unwrap();
    let client = Client::connect(&server).await.unwrap();
    for name in ["nan", "infinite", "unfit", "bare", "large", "block", "bug"] {
        let result = client.call_tool(name, json!({})).await.unwrap();
        assert_eq!((&result["isError"], result.get("structuredContent")), (&json!(true), None), "{name}");
        assert!(!text(&result).contains("digit"));
    }
}

#[tokio::test]
async fn values_that_are_not_objects_are_wrapped_as_their_schema_is() {
    let server = server();
    let forest = |(), _| async { Ok(Json(vec![Tree { children: vec![] }])) };
    server.add_tool(Tool::new("derived"), forest).unwrap();
    server
        .add_tool(Tool::new("by_hand").output_schema(r#"{"type":"array"}"#), |(), _| async { Ok(json!([1])) })
        .unwrap();
    for (revision, by_hand) in [("2026-07-28", json!([1])), ("2025-06-18", json!({"result": [1]}))] {
        let client = connect(&server, revision).await;
        let tools = client.list_tools().await.unwrap();
        for (index, name, value) in
            [(0, "derived", json!({"result": [{"children": []}]})), (1, "by_hand", by_hand)]
        {
            assert_eq!(client.call_tool(name, json!({})).await.unwrap()["structuredContent"], value);
            assert!(jsonschema::is_valid(&tools["tools"][index]["outputSchema"], &value));
        }
        assert!(!jsonschema::is_valid(
            &tools["tools"][0]["outputSchema"],
            &json!({"result": [{"children": [1]}]})
        ));
    }
}

#[tokio::test]
async fn what_is_newer_than_the_client_is_left_out_or_becomes_text() {
    let server = server();
    let tool = Tool::new("rich").title("Rich").icons(json!([{"src": "data:,"}])).meta(json!({"k": 1}));
    let rich = |(), _| async {
        let blocks = [Content::audio(b"a", "audio/wav"), Content::resource_link("file:///a", "a")];
        Ok(ToolResult::new(blocks).structured(&json!({"n": 1}))?.meta(json!({"trace": 7})))
    };
    server.add_tool(tool.annotations(json!({"readOnlyHint": true})), rich).unwrap();
    for (revision, kinds, members) in [
        ("2024-11-05", ["text", "text"], 2),
        ("2025-03-26", ["audio", "text"], 3),
        ("2025-06-18", ["audio", "resource_link"], 5),
        ("2026-07-28", ["audio", "resource_link"], 6),
    ] {
        let client = connect(&server, revision).await;
        assert_eq!(client.protocol_version(), revision);
        assert_eq!(client.list_tools().await.unwrap()["tools"][0].as_object().unwrap().len(), members);
        let result = client.call_tool("rich", json!({})).await.unwrap();
        assert_eq!([&result["content"][0]["type"], &result["content"][1]["type"]], kinds);
        assert_eq!(result.get("structuredContent").is_some(), revision >= "2025-06-18");
        assert_eq!(result["_meta"]["trace"], 7);
    }
}

#[tokio::test]
async fn deliberate_errors_reach_the_client() {
    let server = server();
    let fail = |error: fn() -> Error| move |(), _| async move { Err::<(), _>(error()) };
    server
        .add_tool(Tool::new("tool"), fail(|| Error::tool("no stock").with_data(json!({"left": 0}))))
        .unwrap();
    server.add_tool(Tool::new("rpc"), fail(|| Error::rpc(4001, "no").with_data(json!([1])))).unwrap();
    server
        .add_tool(Tool::new("whole"), |(), _| async { Ok(ToolResult::new(["bad".into()]).error()) })
        .unwrap();
    server.add_resource(Resource::new("a://gone", "gone"), fail(Error::resource_not_found)).unwrap();
    for (revision, not_found) in [("2026-07-28", -32602), ("2025-11-25", -32002)] {
        let client = connect(&server, revision).await;
        let result = client.call_tool("tool", json!({})).await.unwrap();
        assert_eq!((text(&result), &result["structuredContent"]), ("no stock", &json!({"left": 0})));
        assert_eq!(client.call_tool("whole", json!({})).await.unwrap()["isError"], true);
        let error = client.call_tool("rpc", json!({})).await.unwrap_err();
        assert_eq!((error.code, &*error.message, error.data), (4001, "no", Some(json!([1]))));
        let error = client.read_resource("a://gone").await.unwrap_err();
        assert_eq!((error.code, error.data), (not_found, Some(json!({"uri": "a://gone"}))));
    }
}

#[tokio::test]
async fn strings_of_prompts_and_templates_take_the_declared_types() {
    let server = server();
    let talk = |point: Point, _| async move {
        Ok(vec![Message::user((point.x + 1).to_string()), Message::assistant("ok")])
    };
    server.add_prompt(Prompt::new("talk"), talk).unwrap();
    let template = Resource::template("p://{x}{?weight}", "point")
        .cache(std::time::Duration::from_secs(2))
        .cache_public(true);
    server.add_resource(template, |point: Point, _| async { Ok(Json(point)) }).unwrap();
    let client = Client::connect(&server).await.unwrap();

    let listed = client.request("prompts/list", json!({})).await.unwrap();
    assert!(
        listed["prompts"][0]["arguments"]
            .as_array()
            .unwrap()
            .contains(&json!({"name": "x", "required": true}))
    );
    let messages = &client.get_prompt("talk", json!({"x": "41"})).await.unwrap()["messages"];
    assert_eq!([&messages[0]["content"]["text"], &messages[1]["role"]], ["42", "assistant"]);
    assert_eq!(client.get_prompt("talk", json!({"x": "many"})).await.unwrap_err().code, -32602);

    let read = client.read_resource("p://3?weight=0.5").await.unwrap();
    let contents =
        json!({"uri": "p://3?weight=0.5", "mimeType": "application/json", "text": r#"{"x":3,"weight":0.5}"#});
    assert_eq!(
        (&read["contents"][0], &read["ttlMs"], &read["cacheScope"]),
        (&contents, &json!(2000), &json!("public"))
    );
}

#[tokio::test]
async fn coercion_follows_references_and_leaves_strings_that_fit() {
    let server = Server::builder("test").configure(|config| config.protocol.coerce = true).build().unwrap();
    let schema = json!({
        "type": "object",
        "properties": {"list": {"$ref": "#/$defs/list"}, "either": {"type": ["string", "integer"]}},
        "$defs": {"list": {"type": "array", "items": {"type": "boolean"}}},
    });
    server.add_tool(Tool::new("same").input_schema(schema), |args: Value, _| async { Ok(args) }).unwrap();
    let client = Client::connect(&server).await.unwrap();
    let result = client.call_tool("same", json!({"list": "[\"true\"]", "either": "1"})).await.unwrap();
    assert_eq!(result["structuredContent"], json!({"list": [true], "either": "1"}));
}

#[tokio::test]
async fn own_methods_see_their_call() {
    let server = server();
    let about = |point: Point, ctx: trunnion::Context| async move {
        let (info, declared) = (ctx.client_info(), ctx.client_capabilities());
        let is_bare = ctx.headers().is_none() && ctx.uri().is_none() && ctx.request_id().is_u64();
        Ok(json!({"seen": [point.x, ctx.protocol_version(), info, declared, ctx.meta()["k"], is_bare]}))
    };
    server.add_method(Method::new("acme/about"), about).unwrap();
    for revision in ["2026-07-28", "2024-11-05"] {
        let (info, declared) = (json!({"name": "me", "version": "2"}), json!({"roots": {}}));
        let options = json!({"protocolVersion": revision, "clientInfo": info, "capabilities": declared});
        let client = Client::builder().options(options).connect(&server).await.unwrap();
        let result = client.request("acme/about", json!({"x": 1, "_meta": {"k": "v"}})).await.unwrap();
        assert_eq!(result["seen"], json!([1, revision, info, declared, "v", true]));
        assert_eq!(client.request("acme/about", json!({})).await.unwrap_err().code, -32602);
    }
}

#[tokio::test]
async fn explaining_a_recursive_schema_has_a_bounded_cost() {
    let server = server();
    let step =
        |op| json!({"type": "object", "properties": {"op": {"const": op}, "arg": {"$ref": "#/$defs/e"}}});
    let schema = json!({
        "type": "object",
        "properties": {"e": {"$ref": "#/$defs/e"}, "n": {"type": "integer"}},
        "$defs": {"e": {"anyOf": [step("neg"), step("abs"), {"type": "number"}]}},
    });
    server.add_tool(Tool::new("eval").input_schema(schema), |_: Value, _| async { Ok(()) }).unwrap();
    let client = Client::connect(&server).await.unwrap();
    // Explained in full, this would take 2 to the power of 60 errors.
    for (leaf, is_error) in [(json!(1), false), (json!("bad"), true)] {
        let deep = (0..60).fold(leaf, |arg, _| json!({"op": "neg", "arg": arg}));
        assert_eq!(client.call_tool("eval", json!({"e": deep})).await.unwrap()["isError"], is_error);
        let result = client.call_tool("eval", json!({"e": deep, "n": "1"})).await.unwrap();
        assert_eq!(
            (text(&result).contains("/e:"), text(&result).contains("/n:")),
            (is_error, true),
            "{result}"
        );
    }
}

#[test]
fn keys_cannot_hide_each_other_from_the_validator() {
    use trunnion::host::{Host, Kind};
    let host = Host::new("{}").unwrap();
    let tool = r#"{"name":"t","inputSchema":{"type":"object","additionalProperties":{"type":"integer"}}}"#;
    host.define(Kind::Tool, tool, Box::new(|_| panic!("the handler ran")), None, false).unwrap();
    let (client, (sender, answers)) = (host.connect("{}", |_| {}).unwrap(), std::sync::mpsc::channel());
    let params = r#"{"name":"t","arguments":{"\ud800":"bad","\ud801":1}}"#;
    client.request("tools/call", params, move |answer| sender.send(answer).unwrap());
    assert!(answers.recv().unwrap().unwrap().contains("lone surrogates"));
}
