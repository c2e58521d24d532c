//! Stored tasks that another release wrote, or that are damaged.

use std::time::Duration;

use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;
use trunnion::host::Operator;
use trunnion::{Client, Config, Context, Server, Task, Tool};

use super::text;

struct Store {
    config: Config,
    client: Client,
    database: Connection,
    _folder: TempDir,
}

impl Store {
    async fn new() -> Self {
        let (folder, mut config) = (TempDir::new().unwrap(), Config::default());
        let path = folder.path().join("tasks.db");
        config.store.url = Some(format!("sqlite:{}", path.display()));
        let server =
            Server::builder("test").configure(|own| own.store = config.store.clone()).build().unwrap();
        let ask = |(), ctx: Context| async move {
            ctx.step("step", async { Ok(1) }).await?;
            ctx.list_roots().await?;
            Ok(ctx.principal().unwrap().subject.clone().unwrap())
        };
        server.add_tool(Tool::new("ask").task(Task::Required), ask).unwrap();
        server.set_state_principal(|_| async { Ok(Some("holder".into())) });
        let options = json!({"tasks": true, "capabilities": {"roots": {}}, "principal": {"subject": "ada"}});
        let client = Client::builder().options(options).connect(&server).await.unwrap();
        Self { config, client, database: Connection::open(path).unwrap(), _folder: folder }
    }

    async fn settled(&self, id: &str) -> Value {
        loop {
            let task = self.client.request("tasks/get", json!({"taskId": id})).await.unwrap();
            if task["status"] != "working" {
                return task;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn waiting_task(&self) -> String {
        let made = self.client.call_tool("ask", json!({})).await.unwrap();
        let id = made["taskId"].as_str().unwrap();
        assert_eq!(self.settled(id).await["status"], "input_required");
        id.into()
    }

    async fn finish(&self, id: &str) -> Value {
        let task = self.settled(id).await;
        let key = task["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let update = json!({"taskId": id, "inputResponses": {key: {"roots": []}}});
        self.client.request("tasks/update", update).await.unwrap();
        self.settled(id).await
    }

    fn read(&self, id: &str, column: &str) -> Value {
        let query = format!("SELECT CAST({column} AS TEXT) FROM trunnion_tasks WHERE id = ?");
        self.database
            .query_row(&query, [id.as_bytes()], |row| row.get::<_, String>(0))
            .unwrap()
            .parse()
            .unwrap()
    }

    fn edit(&self, id: &str, column: &str, change: impl FnOnce(&mut Value)) {
        let mut document = self.read(id, column);
        change(&mut document);
        let update = format!("UPDATE trunnion_tasks SET {column} = ? WHERE id = ?");
        self.database.execute(&update, [document.to_string().as_bytes(), id.as_bytes()]).unwrap();
    }
}

#[tokio::test]
async fn added_members_and_columns_do_no_harm() {
    let store = Store::new().await;
    for table in ["tasks", "steps", "owners", "marks", "sessions", "events"] {
        store
            .database
            .execute(&format!("ALTER TABLE trunnion_{table} ADD COLUMN later INTEGER"), [])
            .unwrap();
    }
    let id = store.waiting_task().await;
    assert_eq!(store.read(&id, "payload")["holder"], json!({"known": "aG9sZGVy"}));
    store.edit(&id, "state", |state| state["later"] = 1.into());
    store.edit(&id, "payload", |request| request["principal"]["later"] = 1.into());
    assert_eq!(text(&store.finish(&id).await["result"]), "ada");
}

#[tokio::test]
async fn a_task_is_never_run_in_another_revision_than_its_own() {
    let store = Store::new().await;
    let id = store.waiting_task().await;
    store.edit(&id, "payload", |request| request["revision"] = "2099-01-01".into());
    assert_eq!(store.finish(&id).await["status"], "failed");
}

#[tokio::test]
async fn a_newer_releases_task_is_left_alone() {
    let store = Store::new().await;
    let (newer, other) = (store.waiting_task().await, store.waiting_task().await);
    assert_eq!(store.read(&newer, "state")["v"], 1);
    store.edit(&newer, "state", |state| (state["v"], state["status"]) = (2.into(), "paused".into()));
    let row = || ["state", "payload", "version"].map(|column| store.read(&newer, column));
    let before = row();
    let let_go = "UPDATE trunnion_tasks SET phase = 0, due = 0 WHERE id = ?";
    store.database.execute(let_go, [newer.as_bytes()]).unwrap();

    // The search that finds this one has passed the other, which is longer overdue.
    assert_eq!(store.finish(&other).await["status"], "completed");
    for method in ["tasks/get", "tasks/cancel"] {
        let refusal = store.client.request(method, json!({"taskId": newer})).await.unwrap_err();
        assert!(refusal.message.contains("try again"), "{refusal}");
    }
    assert_eq!(row(), before);
}

#[tokio::test]
async fn an_unreadable_row_is_listed_with_the_rest() {
    let store = Store::new().await;
    let ids = [store.waiting_task().await, store.waiting_task().await];
    store.edit(&ids[1], "state", |state| *state = "damaged".into());
    let (operator, mut cursor) = (Operator::new(store.config.clone(), None), None);
    for (id, status) in [(&ids[1], "unreadable"), (&ids[0], "input_required")] {
        let page = operator.list(None, cursor, 1).unwrap();
        let task: Value = page.tasks[0].parse().unwrap();
        assert_eq!([&task["taskId"], &task["status"]], [id, status]);
        cursor = page.next;
    }
}
