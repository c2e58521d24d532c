//! Registering, listing and changing what a server offers.

use serde_json::{Value, json};
use trunnion::{Client, Context, Method, Prompt, Resource, Result, Server, SetupErrorKind, Tool};

use super::{connect, server};

async fn nothing(_: Value, _: Context) -> Result<()> {
    Ok(())
}

#[test]
fn a_bad_definition_is_refused_with_its_cause() {
    let server = server();
    server.add_tool(Tool::new("taken"), nothing).unwrap();
    let with_schema = |schema: Value| Tool::new("t").input_schema(schema);
    let with_property =
        |property: Value| with_schema(json!({"type": "object", "properties": {"p": property}}));
    let tools = [
        (Tool::new("taken"), "already registered"),
        (Tool::new(""), "needs a name"),
        (Tool::new("t").input_schema("{"), "invalid JSON"),
        (Tool::new("t").annotations(json!({"readOnlyHint": 1})), "/annotations/readOnlyHint"),
        (Tool::new("t").description(&"x".repeat(4 << 20)), "limits.definition_bytes"),
        (with_schema(json!({"type": "string"})), r#""type": "object""#),
        (
            with_schema(json!({"type": "object", "$schema": "https://example.com/mine"})),
            "unsupported $schema",
        ),
        (with_property(json!({"type": "strin"})), "/properties/p/type"),
        (with_property(json!({"pattern": "("})), "cannot be used"),
        (with_property(json!({"$ref": "#/$defs/missing"})), "cannot be used"),
        (with_property(json!({"$ref": "https://example.invalid/schema"})), "cannot be used"),
        (with_property(json!({"type": "number", "x-mcp-header": "P"})), "x-mcp-header"),
    ];
    let others = [
        (server.add_method(Method::new("tools/list"), nothing), "belongs to the protocol"),
        (server.add_resource(Resource::template("a://{x", "a"), nothing), "without a }"),
    ];
    for (added, cause) in
        tools.into_iter().map(|(tool, cause)| (server.add_tool(tool, nothing), cause)).chain(others)
    {
        let error = added.unwrap_err();
        assert!(error.kind() == SetupErrorKind::Definition && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_bad_option_is_refused_by_name() {
    let error = Server::builder("test").configure(|config| config.limits.calls = 0).build().err().unwrap();
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (SetupErrorKind::Config, "limits.calls must be at least 1")
    );
}

#[tokio::test]
async fn a_pattern_with_look_around_works_and_cannot_run_away() {
    let server = server();
    let schema = json!({"type": "object", "properties": {"p": {"pattern": "^(?!x)(a|a?)+(?=b)\\1c$|^ok$"}}});
    server.add_tool(Tool::new("t").input_schema(schema), nothing).unwrap();
    let client = Client::connect(&server).await.unwrap();
    for (value, is_error) in [("ok".to_owned(), false), ("a".repeat(80), true)] {
        assert_eq!(client.call_tool("t", json!({"p": value})).await.unwrap()["isError"], is_error);
    }
}

#[tokio::test]
async fn changes_reach_clients_of_both_eras() {
    let server = server();
    let (legacy, modern) = (connect(&server, "2025-11-25").await, Client::connect(&server).await.unwrap());
    legacy.request("resources/subscribe", json!({"uri": "a://b"})).await.unwrap();
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["a://b"]});
    let change = async {
        assert_eq!(modern.next_notification().await.unwrap()["params"]["notifications"], filter);
        server.add_tool(Tool::new("t"), nothing).unwrap();
        server.add_prompt(Prompt::new("p"), nothing).unwrap();
        ["a://b", "a://other"].into_iter().for_each(|uri| server.notify_resource_updated(uri));
        assert_eq!([server.remove_tool("t"), server.remove_tool("t")], [Ok(true), Ok(false)]);
    };
    tokio::select! {
        biased;
        ended = modern.request("subscriptions/listen", json!({"notifications": filter})) => panic!("{ended:?}"),
        () = change => {}
    }
    let methods = |client: &Client| -> Vec<_> {
        client.notifications().iter().map(|news| news["method"].as_str().unwrap()[14..].to_owned()).collect()
    };
    assert_eq!(methods(&modern), ["tools/list_changed", "resources/updated", "tools/list_changed"]);
    assert_eq!(
        methods(&legacy),
        ["tools/list_changed", "prompts/list_changed", "resources/updated", "tools/list_changed"]
    );
    assert_eq!(modern.call_tool("t", json!({})).await.unwrap_err().code, -32602);
}

#[tokio::test]
async fn news_of_a_resource_follows_each_clients_own_subscriptions() {
    let server = server();
    let clients = [connect(&server, "2025-11-25").await, connect(&server, "2025-11-25").await];
    let steps = [
        (0, "subscribe", "a://b", [1, 0]),
        (1, "subscribe", "a://other", [1, 0]),
        (1, "subscribe", "a://b", [1, 1]),
        (1, "subscribe", "a://b", [1, 1]),
        (0, "unsubscribe", "a://b", [0, 1]),
        (1, "unsubscribe", "a://other", [0, 1]),
        (0, "subscribe", "a://b", [1, 1]),
    ];
    for (who, verb, uri, heard) in steps {
        clients[who].request(&format!("resources/{verb}"), json!({"uri": uri})).await.unwrap();
        server.notify_resource_updated("a://b");
        assert_eq!(clients.each_ref().map(|client| client.notifications().len()), heard, "{verb} {uri}");
    }
}

#[tokio::test]
async fn a_list_keeps_the_order_of_registration_through_removals() {
    let server = server();
    ["c", "a", "d", "b"].into_iter().for_each(|name| server.add_tool(Tool::new(name), nothing).unwrap());
    assert_eq!(server.remove_tool("a"), Ok(true));
    server.add_tool(Tool::new("a"), nothing).unwrap();
    let listed = Client::connect(&server).await.unwrap().list_tools().await.unwrap();
    let names: Vec<_> = listed["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["c", "d", "b", "a"]);
}

#[tokio::test]
async fn a_fixed_catalog_says_so_and_stays_so() {
    let builder = Server::builder("test").version("2.1").instructions("Be brief.");
    let server = builder.configure(|config| config.protocol.list_changed = false).build().unwrap();
    server.add_tool(Tool::new("t"), nothing).unwrap();
    let client = Client::connect(&server).await.unwrap();
    let discovery = client.request("server/discover", json!({})).await.unwrap();
    assert_eq!(discovery["capabilities"], json!({"tools": {"listChanged": false}, "logging": {}}));
    assert_eq!(discovery["instructions"], "Be brief.");
    assert_eq!(discovery["_meta"]["io.modelcontextprotocol/serverInfo"]["version"], "2.1");
    assert!(server.add_tool(Tool::new("u"), nothing).is_err() && server.remove_tool("t").is_err());
}

#[tokio::test]
async fn a_cursor_survives_additions_but_not_removals() {
    let server = Server::builder("test").configure(|config| config.protocol.page_size = 1).build().unwrap();
    ["b", "a"].into_iter().for_each(|name| server.add_prompt(Prompt::new(name), nothing).unwrap());
    let client = Client::connect(&server).await.unwrap();
    let next = json!({"cursor": client.request("prompts/list", json!({})).await.unwrap()["nextCursor"]});
    server.add_prompt(Prompt::new("c"), nothing).unwrap();
    assert_eq!(client.request("prompts/list", next.clone()).await.unwrap()["prompts"][0]["name"], "a");
    server.remove_prompt("b").unwrap();
    assert_eq!(client.request("prompts/list", next).await.unwrap_err().code, -32602);
}

#[tokio::test]
async fn completion_is_cut_at_a_hundred_and_leaves_with_its_template() {
    let server = server();
    let template = || Resource::template("a://{x}/{y}", "a");
    let completed = template().complete("y", |typed, _| async move {
        Ok((0..150).map(|n| format!("{}{}{n}", typed.arguments["x"], typed.value)).collect())
    });
    server.add_resource(completed, nothing).unwrap();
    let client = Client::connect(&server).await.unwrap();
    let params = json!({
        "ref": {"type": "ref/resource", "uri": "a://{x}/{y}"},
        "argument": {"name": "y", "value": "-"},
        "context": {"arguments": {"x": "x"}},
    });
    let found = &client.request("completion/complete", params.clone()).await.unwrap()["completion"];
    assert_eq!(
        found["values"].as_array().map(|values| (values.len(), &values[99])),
        Some((100, &json!("x-99")))
    );
    assert_eq!((&found["total"], &found["hasMore"]), (&json!(150), &json!(true)));

    assert_eq!(server.remove_resource("a://{x}/{y}"), Ok(true));
    server.add_resource(template(), nothing).unwrap();
    assert_eq!(
        client.request("completion/complete", params).await.unwrap()["completion"]["values"],
        json!([])
    );
}

#[tokio::test]
async fn a_definition_with_a_bad_completion_is_not_added() {
    let (server, ok) = (server(), |_: Value, _| async { Ok("ok") });
    let none = |_, _| async { Ok(Vec::new()) };
    assert!(server.add_resource(Resource::new("a://b", "b").complete("x", none), ok).is_err());
    assert!(server.add_prompt(Prompt::new("p").complete("x", none).complete("x", none), ok).is_err());
    assert_eq!((server.remove_resource("a://b"), server.remove_prompt("p")), (Ok(false), Ok(false)));
}

#[tokio::test]
async fn a_prompts_required_arguments_keep_their_order() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Letter {
        to: String,
        copy: Option<String>,
        body: String,
    }
    let server = server();
    server.add_prompt(Prompt::new("letter"), |_: Letter, _| async { Ok("ok") }).unwrap();
    let listed = connect(&server, "2025-11-25").await.request("prompts/list", json!({})).await.unwrap();
    let names = listed["prompts"][0]["arguments"].as_array().unwrap().iter().map(|one| &one["name"]);
    assert_eq!(names.collect::<Vec<_>>(), ["to", "body", "copy"]);
}
