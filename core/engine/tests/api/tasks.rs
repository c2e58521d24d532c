//! Tasks: whose they are, who may answer them, and what a stop does to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunnion::{Client, Config, Context, Elicited, Error, InputRequired, Question, Server, Task, Tool};

use super::text;

#[derive(Deserialize, JsonSchema)]
struct Verdict {
    ok: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Approvers {
    approvers: Option<Vec<String>>,
}

async fn approval(Approvers { approvers }: Approvers, ctx: Context) -> trunnion::Result<String> {
    let verdict: Elicited<Verdict> = match approvers {
        Some(approvers) => ctx.elicit_from(&approvers, "Approve?").await?,
        None => ctx.elicit("Approve?").await?,
    };
    let owner = ctx.principal().and_then(|principal| principal.subject.as_deref()).unwrap_or("nobody");
    Ok(format!("{owner}: {}", matches!(verdict, Elicited::Accept(Verdict { ok: true }))))
}

fn server_on(url: &str, configure: impl FnOnce(&mut Config)) -> Server {
    let builder = Server::builder("test").configure(|config| config.store.url = Some(url.into()));
    let server = builder.configure(configure).build().unwrap();
    server.add_tool(Tool::new("approval").task(Task::Optional), approval).unwrap();
    server
}

fn server() -> Server {
    server_on("memory:", |_| {})
}

fn person(subject: &str) -> Value {
    json!({"subject": subject, "tenant": "a", "issuer": "https://id.example.com", "clientId": "editor"})
}

fn but(mut principal: Value, key: &str, value: Value) -> Value {
    principal[key] = value;
    principal
}

/// Everyone who is not `subject` of tenant `a`, however alike.
fn impostors(subject: &str) -> [Value; 6] {
    [
        Value::Null,
        person("colleague"),
        but(person(subject), "tenant", "b".into()),
        but(person(subject), "tenant", Value::Null),
        but(person(subject), "issuer", "https://other.example.com".into()),
        but(but(person(subject), "subject", Value::Null), "clientId", subject.into()),
    ]
}

async fn connect(server: &Server, principal: Value) -> Client {
    let options = json!({"tasks": true, "principal": principal, "capabilities": {"elicitation": {}}});
    Client::builder().options(options).connect(server).await.unwrap()
}

async fn start(client: &Client, tool: &str, arguments: Value) -> Value {
    client.call_tool(tool, arguments).await.unwrap()["taskId"].clone()
}

async fn until(client: &Client, id: &Value, status: &str) -> Value {
    for _ in 0..6000 {
        let task = client.request("tasks/get", json!({"taskId": id})).await.unwrap();
        if task["status"] == status {
            return task;
        }
        assert!(task["status"] == "working", "{task}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    panic!("the task never became {status}")
}

/// A waiting task, and the parameters of an update that answers it with `ok`.
async fn waiting(client: &Client, arguments: Value, ok: bool) -> (Value, Value) {
    let id = start(client, "approval", arguments).await;
    let task = until(client, &id, "input_required").await;
    let key = task["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let update = json!({"taskId": id, "inputResponses": {key: {"action": "accept", "content": {"ok": ok}}}});
    (id, update)
}

async fn log(server: &Server, id: &Value) -> Vec<String> {
    let events = server.task_log(id.as_str().unwrap()).await.unwrap().unwrap();
    events
        .into_iter()
        .map(|event| [Some(event.kind), event.by].into_iter().flatten().collect::<Vec<_>>().join(" "))
        .collect()
}

#[tokio::test]
async fn anothers_task_is_as_none() {
    let server = server();
    let owner = connect(&server, person("owner")).await;
    let (id, update) = waiting(&owner, json!({}), true).await;
    let mut listeners = Vec::new();
    for principal in impostors("owner") {
        let other = Arc::new(connect(&server, principal.clone()).await);
        for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
            let unknown = but(update.clone(), "taskId", "0".repeat(32).into());
            let refusal = other.request(method, unknown).await.unwrap_err();
            assert_eq!((refusal.code, other.request(method, update.clone()).await), (-32602, Err(refusal)));
        }
        let (listener, filter) = (other.clone(), json!({"notifications": {"taskIds": [id]}}));
        tokio::spawn(async move { listener.request("subscriptions/listen", filter).await });
        assert_eq!(
            other.next_notification().await.unwrap()["params"]["notifications"],
            json!({"taskIds": []})
        );
        listeners.push(other);
        let options = json!({"protocolVersion": "2025-11-25", "principal": principal});
        let legacy = Client::builder().options(options).connect(&server).await.unwrap();
        assert_eq!(legacy.request("tasks/list", json!({})).await.unwrap()["tasks"], json!([]));
        for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
            assert_eq!(
                legacy.request(method, json!({"taskId": id})).await.unwrap_err().message,
                "Task not found"
            );
        }
    }
    let with_another_client = connect(&server, but(person("owner"), "clientId", "terminal".into())).await;
    with_another_client.request("tasks/update", update).await.unwrap();
    assert_eq!(text(&until(&owner, &id, "completed").await["result"]), "owner: true");
    assert!(listeners.iter().all(|listener| listener.notifications().is_empty()));
}

#[tokio::test]
async fn only_an_approver_resolves_its_question_and_only_once() {
    let server = server();
    let owner = connect(&server, person("owner")).await;
    let (id, update) = waiting(&owner, json!({"approvers": ["first", "second"]}), true).await;
    owner.request("tasks/update", update.clone()).await.unwrap();
    for principal in impostors("first") {
        let other = connect(&server, principal).await;
        assert_eq!(other.request("tasks/update", update.clone()).await.unwrap_err().code, -32602);
    }
    let (first, second) = (connect(&server, person("first")).await, connect(&server, person("second")).await);
    assert_eq!(first.request("tasks/cancel", json!({"taskId": id})).await.unwrap_err().code, -32602);
    until(&first, &id, "input_required").await;
    second.request("tasks/update", update.clone()).await.unwrap();
    first.request("tasks/update", update).await.unwrap();
    assert_eq!(text(&until(&first, &id, "completed").await["result"]), "owner: true");
    assert_eq!(
        log(&server, &id).await,
        ["created owner", "input_requested", "input_resolved second", "completed"]
    );
}

#[tokio::test]
async fn an_approver_cannot_answer_the_owners_question() {
    let server = server();
    let both = |(), ctx: Context| async move {
        let form = |key| Question::form("Go on?", json!({"type": "object", "properties": {}})).key(key);
        Ok(json!(ctx.ask([form("own"), form("approval").approvers(["approver"])]).await?))
    };
    server.add_tool(Tool::new("both").task(Task::Required), both).unwrap();
    let (owner, approver) =
        (connect(&server, person("owner")).await, connect(&server, person("approver")).await);
    let id = start(&owner, "both", json!({})).await;
    until(&owner, &id, "input_required").await;
    let all = |action| json!({"taskId": id, "inputResponses": {"own": {"action": action}, "approval": {"action": action}}});
    approver.request("tasks/update", all("decline")).await.unwrap();
    owner.request("tasks/update", all("cancel")).await.unwrap();
    let result = &until(&owner, &id, "completed").await["result"];
    assert_eq!(result["structuredContent"]["result"], json!([{"action": "cancel"}, {"action": "decline"}]));
}

#[tokio::test]
async fn a_2025_approver_answers_through_its_own_wait() {
    let server = server();
    let (id, _) =
        waiting(&connect(&server, person("owner")).await, json!({"approvers": ["approver"]}), true).await;
    let options = json!({"protocolVersion": "2025-11-25", "principal": person("approver"), "capabilities": {"elicitation": {}}});
    let agree = |_, _| async { Ok(json!({"action": "accept", "content": {"ok": true}})) };
    let approver = Client::builder().options(options).answer(agree).connect(&server).await.unwrap();
    assert_eq!(text(&approver.request("tasks/result", json!({"taskId": id})).await.unwrap()), "owner: true");
}

#[tokio::test]
async fn approvers_that_the_caller_could_get_round_are_the_handlers_mistake() {
    let server = server();
    let by_hand = |(), _| async {
        Err::<(), _>(Error::input_required(
            InputRequired::new().ask("q", Question::roots().approvers(["approver"])),
        ))
    };
    server.add_tool(Tool::new("by_hand").task(Task::Optional), by_hand).unwrap();
    server.add_tool(Tool::new("no_task"), approval).unwrap();
    let owner = connect(&server, person("owner")).await;
    for (tool, arguments) in [("by_hand", json!({})), ("approval", json!({"approvers": []}))] {
        let id = start(&owner, tool, arguments).await;
        assert_eq!(until(&owner, &id, "completed").await["result"]["isError"], true);
    }
    assert_eq!(
        owner.call_tool("no_task", json!({"approvers": ["approver"]})).await.unwrap()["isError"],
        true
    );
}

#[tokio::test]
async fn an_approval_makes_a_deferred_task_and_keeps_its_steps() {
    let (server, steps) = (server(), Arc::new(AtomicU32::new(0)));
    let counted = steps.clone();
    let deferred = move |approvers, ctx: Context| {
        let steps = counted.clone();
        async move {
            ctx.step("before", async { Ok(steps.fetch_add(1, SeqCst)) }).await?;
            approval(approvers, ctx).await
        }
    };
    server.remove_tool("approval").unwrap();
    server.add_tool(Tool::new("approval").task(Task::Optional).defer_task(true), deferred).unwrap();
    let owner = connect(&server, person("owner")).await;
    let (id, update) = waiting(&owner, json!({"approvers": ["approver"]}), false).await;
    connect(&server, person("approver")).await.request("tasks/update", update).await.unwrap();
    assert_eq!(text(&until(&owner, &id, "completed").await["result"]), "owner: false");
    assert_eq!(steps.load(SeqCst), 1);
}

#[tokio::test]
async fn the_limit_and_cursors_are_each_principals_own() {
    let server =
        server_on("memory:", |config| (config.tasks.per_principal, config.protocol.page_size) = (2, 1));
    let mut cursors = Vec::new();
    for subject in ["one", "two"] {
        let client = connect(&server, person(subject)).await;
        for _ in 0..2 {
            waiting(&client, json!({}), true).await;
        }
        assert_eq!(client.call_tool("approval", json!({})).await.unwrap_err().code, -33029);
        let options = json!({"protocolVersion": "2025-11-25", "principal": person(subject)});
        let legacy = Client::builder().options(options).connect(&server).await.unwrap();
        cursors.push(json!({"cursor": legacy.request("tasks/list", json!({})).await.unwrap()["nextCursor"]}));
        assert_eq!(legacy.request("tasks/list", cursors[0].clone()).await.is_ok(), subject == "one");
    }
}

#[tokio::test]
async fn a_handle_follows_its_principal_into_a_task() {
    #[derive(Deserialize, JsonSchema)]
    struct Handle {
        handle: String,
    }
    let server = server();
    server
        .add_tool(Tool::new("seal"), |(), ctx: Context| async move { ctx.handles().seal("s", &"kept").await })
        .unwrap();
    let open =
        |Handle { handle }, ctx: Context| async move { ctx.handles().open::<String>("s", &handle).await };
    server.add_tool(Tool::new("open").task(Task::Required), open).unwrap();
    let sealed = connect(&server, person("owner")).await.call_tool("seal", json!({})).await.unwrap();
    let owners = [but(person("owner"), "clientId", "terminal".into())].map(|principal| (principal, false));
    for (principal, is_refused) in
        impostors("owner").map(|principal| (principal, true)).into_iter().chain(owners)
    {
        let client = connect(&server, principal).await;
        let id = start(&client, "open", json!({"handle": text(&sealed)})).await;
        assert_eq!(until(&client, &id, "completed").await["result"]["isError"], is_refused);
    }
}

/// Takes a step, and then waits for ever unless `finishes`.
fn add_long_tools(server: &Server, steps: &Arc<AtomicU32>, finishes: bool) {
    for (name, restartable) in [("again", true), ("once", false)] {
        let steps = steps.clone();
        let long = move |(), ctx: Context| {
            let steps = steps.clone();
            async move {
                let step = ctx.step("only", async { Ok(steps.fetch_add(1, SeqCst)) }).await?;
                ctx.set_status("past the step");
                if !finishes {
                    ctx.cancelled().await;
                }
                Ok(format!("step {step} in {}", ctx.task_id().unwrap_or_default()))
            }
        };
        server.add_tool(Tool::new(name).task(Task::Required).restartable(restartable), long).unwrap();
    }
}

async fn start_and_pass_the_step(client: &Client, tool: &str) -> Value {
    let id = start(client, tool, json!({})).await;
    while until(client, &id, "working").await["statusMessage"] != "past the step" {}
    id
}

#[tokio::test]
async fn a_stop_hands_tasks_to_the_next_server() {
    let (folder, steps) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU32::new(0)));
    let [first, second] = [false, true].map(|finishes| {
        let server = server_on(&format!("sqlite:{}/tasks", folder.path().display()), |_| {});
        add_long_tools(&server, &steps, finishes);
        server
    });
    let client = connect(&first, Value::Null).await;
    let [again, once] =
        [start_and_pass_the_step(&client, "again").await, start_and_pass_the_step(&client, "once").await];
    drop(client);
    let client = connect(&second, Value::Null).await;
    let result = &until(&client, &again, "completed").await["result"];
    assert_eq!(text(result), format!("step 0 in {}", again.as_str().unwrap()));
    assert_eq!(log(&second, &again).await, ["created", "restarted", "completed"]);
    assert!(
        until(&client, &once, "failed").await["statusMessage"].as_str().unwrap().contains("not restartable")
    );
    assert_eq!(steps.load(SeqCst), 2);
}

#[tokio::test]
async fn the_host_sees_and_cancels_tasks_which_have_no_timeout_and_hold_no_call_back() {
    let server = server_on("memory:", |config| {
        config.limits.calls = 1;
        (config.limits.call_timeout, config.limits.call_timeout_max) =
            (Duration::from_secs(1), Duration::from_secs(1));
    });
    add_long_tools(&server, &Arc::default(), false);
    server.add_tool(Tool::new("alone").exclusive(true), |(), _| async { Ok("ran") }).unwrap();
    let client = connect(&server, Value::Null).await;
    let id = start_and_pass_the_step(&client, "again").await;
    assert_eq!(text(&client.call_tool("alone", json!({})).await.unwrap()), "ran");
    tokio::time::sleep(Duration::from_millis(1200)).await;
    let [call] = &server.calls()[..] else { panic!("the task is not the only call") };
    assert_eq!(call.task_id.as_deref(), id.as_str());
    assert!(server.cancel_call(call.id));
    until(&client, &id, "cancelled").await;
}

#[tokio::test]
async fn a_task_that_cannot_be_cancelled_runs_to_its_end() {
    let (server, go) = (server(), Arc::new(tokio::sync::Notify::new()));
    let signal = go.clone();
    let stubborn = move |(), _| {
        let go = signal.clone();
        async move {
            go.notified().await;
            Ok("ended")
        }
    };
    server.add_tool(Tool::new("stubborn").task(Task::Required).cancellable(false), stubborn).unwrap();
    let client = connect(&server, Value::Null).await;
    let id = start(&client, "stubborn", json!({})).await;
    client.request("tasks/cancel", json!({"taskId": id})).await.unwrap();
    go.notify_one();
    assert_eq!(text(&until(&client, &id, "completed").await["result"]), "ended");
}

#[tokio::test]
async fn a_task_whose_tool_is_gone_fails_in_the_end() {
    let server = server_on("memory:", |config| config.tasks.lease = Duration::from_millis(200));
    let client = connect(&server, Value::Null).await;
    let (id, update) = waiting(&client, json!({}), true).await;
    server.remove_tool("approval").unwrap();
    client.request("tasks/update", update).await.unwrap();
    assert_eq!(
        until(&client, &id, "failed").await["statusMessage"],
        "No server has the task's tool any more"
    );
}

#[tokio::test]
async fn a_step_beyond_the_journals_limit_is_refused_at_once() {
    let server = server_on("memory:", |config| config.limits.journal_bytes = 1000);
    let greedy = |(), ctx: Context| async move {
        let mut taken = 0;
        while ctx.step(&taken.to_string(), async { Ok("x".repeat(200)) }).await.is_ok() {
            taken += 1;
        }
        Ok(taken.to_string())
    };
    server.add_tool(Tool::new("greedy").task(Task::Required), greedy).unwrap();
    let client = connect(&server, Value::Null).await;
    let id = start(&client, "greedy", json!({})).await;
    assert_eq!(text(&until(&client, &id, "completed").await["result"]), "4");
}

#[test]
fn options_for_tasks_need_a_task() {
    for tool in [Tool::new("t").restartable(true), Tool::new("t").defer_task(true)] {
        let refusal = server().add_tool(tool, |(), _| async { Ok(()) }).unwrap_err();
        assert!(refusal.to_string().contains("set task too"), "{refusal}");
    }
}
