//! Questions and steps, in both eras.

use std::future::ready;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunnion::{Client, Context, Elicited, Error, InputRequired, Method, Question, Resource, Server, Tool};

use super::{server, text};

const ERAS: [&str; 2] = ["2026-07-28", "2025-11-25"];

#[derive(Debug, Deserialize, JsonSchema)]
enum Size {
    Small,
    Large,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "read through Debug")]
struct Order {
    count: u8,
    size: Option<Size>,
}

fn yes_or_no(message: &str) -> Question {
    Question::form(message, json!({"type": "object", "properties": {"ok": {"type": "boolean"}}}))
}

/// A client that declares everything, and accepts each form with `content`.
async fn agreeable(server: &Server, revision: &str, content: Value) -> Client {
    let capabilities = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}});
    let answer = move |method: String, _| {
        ready(Ok(match method.as_str() {
            "elicitation/create" => json!({"action": "accept", "content": content}),
            "roots/list" => json!({"roots": [{"uri": "file:///work"}]}),
            _ => json!({"role": "assistant", "content": {"type": "text", "text": "hi"}, "model": "m"}),
        }))
    };
    let options = json!({"protocolVersion": revision, "capabilities": capabilities});
    Client::builder().options(options).answer(answer).connect(server).await.unwrap()
}

#[tokio::test]
async fn a_step_runs_once_however_often_its_handler_does() {
    let (server, counts) = (server(), Arc::new([AtomicU32::new(0), AtomicU32::new(0)]));
    let seen = counts.clone();
    let order = move |(), ctx: Context| {
        let counts = seen.clone();
        async move {
            counts[0].fetch_add(1, SeqCst);
            let ticket = ctx.step("ticket", async { Ok(counts[1].fetch_add(1, SeqCst)) }).await?;
            let order = ctx.elicit::<Order>(&format!("Order {ticket}?")).await?;
            let said = ctx.sample(json!({"messages": [], "maxTokens": 9})).await?;
            let roots = ctx.list_roots().await?;
            Ok(format!("{order:?} {} {}", said["content"]["text"], roots["roots"][0]["uri"]))
        }
    };
    server.add_tool(Tool::new("order"), order).unwrap();
    for revision in ERAS {
        let client = agreeable(&server, revision, json!({"count": 2.0, "size": "Large"})).await;
        let result = client.call_tool("order", json!({})).await.unwrap();
        assert_eq!(text(&result), r#"Accept(Order { count: 2, size: Some(Large) }) "hi" "file:///work""#);
        assert_eq!(counts.each_ref().map(|count| count.swap(0, SeqCst)), [4, 1]);
        let wrong = agreeable(&server, revision, json!({"count": 300})).await;
        assert_eq!(wrong.call_tool("order", json!({})).await.unwrap_err().code, -32602);
        assert_eq!(counts.each_ref().map(|count| count.swap(0, SeqCst)), [1, 1]);
    }
}

#[tokio::test]
async fn a_derived_form_has_only_what_forms_allow() {
    let server = server();
    let ask =
        |(), ctx: Context| async move { Ok(matches!(ctx.elicit::<Order>("?").await?, Elicited::Decline)) };
    server.add_tool(Tool::new("ask"), ask).unwrap();
    let decline = |_, params: Value| {
        let fields = json!({
            "count": {"type": "integer", "minimum": 0, "maximum": 255},
            "size": {"type": "string", "enum": ["Small", "Large"]},
        });
        assert_eq!(
            params["requestedSchema"],
            json!({"type": "object", "properties": fields, "required": ["count"]})
        );
        ready(Ok(json!({"action": "decline"})))
    };
    let client = Client::builder()
        .options(json!({"capabilities": {"elicitation": {}}}))
        .answer(decline)
        .connect(&server)
        .await
        .unwrap();
    assert_eq!(text(&client.call_tool("ask", json!({})).await.unwrap()), "true");
}

#[tokio::test]
async fn the_same_question_asked_twice_is_answered_twice() {
    let server = server();
    let twice = |(), ctx: Context| async move {
        let (first, second) = (ctx.ask([yes_or_no("More?")]).await?, ctx.ask([yes_or_no("More?")]).await?);
        Ok(format!("{} {}", first[0]["action"], second[0]["action"]))
    };
    server.add_tool(Tool::new("twice"), twice).unwrap();
    let actions = Mutex::new(["accept", "cancel"].into_iter());
    let answer = move |_, _| {
        ready(
            actions
                .lock()
                .unwrap()
                .next()
                .map(|action| json!({"action": action}))
                .ok_or(Error::tool("no more")),
        )
    };
    let client = Client::builder()
        .options(json!({"capabilities": {"elicitation": {}}}))
        .answer(answer)
        .connect(&server)
        .await
        .unwrap();
    assert_eq!(text(&client.call_tool("twice", json!({})).await.unwrap()), r#""accept" "cancel""#);
    assert_eq!(client.call_tool("twice", json!({})).await.unwrap_err().code, -32603);
}

#[tokio::test]
async fn work_after_a_swallowed_suspension_does_not_run() {
    let (server, runs) = (server(), Arc::new(AtomicU32::new(0)));
    let counted = runs.clone();
    let careless = move |(), ctx: Context| {
        let runs = counted.clone();
        async move {
            let is_answered = ctx.ask([yes_or_no("Go?")]).await.is_ok();
            ctx.step("go", async { Ok((is_answered, runs.fetch_add(1, SeqCst))) })
                .await
                .map(|done| json!(done))
        }
    };
    server.add_tool(Tool::new("careless"), careless).unwrap();
    let result = agreeable(&server, ERAS[0], json!({})).await.call_tool("careless", json!({})).await.unwrap();
    assert_eq!((text(&result), runs.load(SeqCst)), ("[true,0]", 1));
}

#[tokio::test]
async fn misuse_is_the_handlers_bug() {
    let server = server();
    let nested = json!({"type": "object", "properties": {"a": {"type": "object"}}});
    let cases = [
        ("nested", [Question::form("?", nested), yes_or_no("?")]),
        ("relative", [Question::url("?", "/sign-in"), Question::sampling(json!({}))]),
        ("one_key", [yes_or_no("A?").key("k"), yes_or_no("B?").key("k")]),
    ];
    let client = agreeable(&server, ERAS[0], json!({})).await;
    for (name, questions) in cases {
        let ask = move |(), ctx: Context| {
            let questions = questions.clone();
            async move { ctx.ask(questions).await.map(drop) }
        };
        server.add_tool(Tool::new(name), ask).unwrap();
        assert_eq!(client.call_tool(name, json!({})).await.unwrap()["isError"], true, "{name}");
    }
    server.add_method(Method::new("own/ask"), |(), ctx| async move { ctx.list_roots().await }).unwrap();
    assert_eq!(client.request("own/ask", json!({})).await.unwrap_err().code, -32603);
}

#[tokio::test]
async fn a_round_may_be_state_alone_and_is_never_cached() {
    let server = server();
    let resource = Resource::new("a://count", "count").cache(Duration::from_secs(9)).cache_public(true);
    let count = |(), ctx: Context| async move {
        match ctx.request_state().unwrap_or_default() {
            done if done == "..." => Ok(done),
            so_far => Err(Error::input_required(InputRequired::new().state(&(so_far + ".")))),
        }
    };
    server.add_resource(resource, count).unwrap();
    for (revision, hints) in ERAS.into_iter().zip([json!([0, "private"]), json!([null, null])]) {
        let read = agreeable(&server, revision, json!({})).await.read_resource("a://count").await.unwrap();
        assert_eq!(
            (&read["contents"][0]["text"], json!([read["ttlMs"], read["cacheScope"]])),
            (&json!("..."), hints)
        );
    }
}

#[tokio::test]
async fn a_round_built_by_hand_survives_a_later_question() {
    let server = server();
    let mixed = |(), ctx: Context| async move {
        if ctx.request_state().is_none() {
            return Err(Error::input_required(InputRequired::new().ask("first", yes_or_no("A?")).state("")));
        }
        ctx.ask([yes_or_no("B?")]).await?;
        Ok(json!([ctx.request_state(), ctx.input_responses().unwrap()["first"]["content"]]))
    };
    server.add_tool(Tool::new("mixed"), mixed).unwrap();
    for revision in ERAS {
        let result =
            agreeable(&server, revision, json!({"ok": true})).await.call_tool("mixed", json!({})).await;
        assert_eq!(text(&result.unwrap()), r#"["",{"ok":true}]"#);
    }
}

#[tokio::test]
async fn a_round_of_two_modes_needs_both_and_fails_at_its_first_error() {
    let server = server();
    let both = |(), ctx: Context| async move {
        ctx.ask([yes_or_no("?"), Question::url("?", "https://example.com")]).await.map(drop)
    };
    server.add_tool(Tool::new("both"), both).unwrap();
    let refusal = Client::connect(&server).await.unwrap().call_tool("both", json!({})).await.unwrap_err();
    assert_eq!(refusal.data, Some(json!({"requiredCapabilities": {"elicitation": {"form": {}, "url": {}}}})));

    let options =
        json!({"protocolVersion": ERAS[1], "capabilities": {"elicitation": {"form": {}, "url": {}}}});
    let client = Client::builder().options(options).connect(&server).await.unwrap();
    assert!(text(&client.call_tool("both", json!({})).await.unwrap()).contains("could not answer"));
}

#[tokio::test]
async fn a_round_has_any_number_of_questions_which_are_answered_side_by_side() {
    let server = server();
    let each = |files: Value, ctx: Context| async move {
        let files = files["files"].as_array().unwrap();
        Ok(ctx.ask(files.iter().map(|file| yes_or_no(&format!("Delete {file}?")))).await?.len())
    };
    server.add_tool(Tool::new("each"), each).unwrap();
    for revision in ERAS {
        let all_asked = Arc::new(tokio::sync::Barrier::new(3));
        let answer = move |_, _| {
            let all_asked = all_asked.clone();
            async move {
                all_asked.wait().await;
                Ok(json!({"action": "decline"}))
            }
        };
        let options = json!({"protocolVersion": revision, "capabilities": {"elicitation": {}}});
        let client = Client::builder().options(options).answer(answer).connect(&server).await.unwrap();
        for (files, count) in [(json!(["a", "b", "c"]), "3"), (json!([]), "0")] {
            assert_eq!(text(&client.call_tool("each", json!({"files": files})).await.unwrap()), count);
        }
    }
}

#[tokio::test]
async fn an_answer_can_fail_and_is_dropped_with_its_question() {
    let server = server();
    let ask = |arguments: Value, ctx: Context| async move {
        ctx.ask([yes_or_no(arguments["say"].as_str().unwrap())]).await.map(drop)
    };
    server.add_tool(Tool::new("ask"), ask).unwrap();
    let (began, mut beginnings) = tokio::sync::mpsc::unbounded_channel();
    let answer = move |_, params: Value| {
        let began = began.clone();
        async move {
            match params["message"].as_str().unwrap() {
                "refuse" => Err(Error::rpc(7, "no").with_data(json!(1))),
                "panic" => panic!("a secret"),
                _ => {
                    let (_alive, dropped) = tokio::sync::oneshot::channel::<()>();
                    began.send(dropped).unwrap();
                    std::future::pending().await
                }
            }
        }
    };
    let options = json!({"capabilities": {"elicitation": {}}});
    let client = Client::builder().options(options).answer(answer).connect(&server).await.unwrap();
    let refusal = client.call_tool("ask", json!({"say": "refuse"})).await.unwrap_err();
    assert_eq!((refusal.code, refusal.data), (7, Some(json!(1))));
    let bug = client.call_tool("ask", json!({"say": "panic"})).await.unwrap_err();
    assert!(bug.code == -32603 && !bug.message.contains("secret"), "{bug}");
    let dropped = tokio::select! {
        answer = client.call_tool("ask", json!({"say": "wait"})) => panic!("{answer:?}"),
        dropped = beginnings.recv() => dropped.unwrap(),
    };
    assert!(dropped.await.is_err());
}

#[tokio::test]
async fn steps_that_overlap_under_one_key_give_one_result() {
    let server = server();
    let both = |(), ctx: Context| async move {
        let both_began = tokio::sync::Barrier::new(2);
        let work = async |number: u32| {
            both_began.wait().await;
            Ok(number)
        };
        let (first, second) = tokio::try_join!(ctx.step("key", work(1)), ctx.step("key", work(2)))?;
        Ok(first == second)
    };
    server.add_tool(Tool::new("both"), both).unwrap();
    let result = Client::connect(&server).await.unwrap().call_tool("both", json!({})).await.unwrap();
    assert_eq!(text(&result), "true");
}
