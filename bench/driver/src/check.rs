//! The check of each message that a server sends.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::exchange::{ID_WIDTH, REPORTS, RETRY, Task, excerpt, task_for};
use crate::order::{self, Invoice};

/// A message that is right in itself. Whether it was due is for the load to say.
#[derive(Debug, PartialEq)]
pub enum Heard {
    Answer { id: u64 },
    Progress { id: u64, done: f64 },
    Question { id: u64, key: String, state: String },
    OtherNotification,
}

impl Task {
    pub fn check(&self, message: &[u8]) -> Result<Heard> {
        self.hear(message).with_context(|| format!("wrong answer: {}", excerpt(message)))
    }

    fn hear(&self, message: &[u8]) -> Result<Heard> {
        let (id, result) = match serde_json::from_str(str::from_utf8(message)?)? {
            Message { id: None, method: Some(Method::Progress), params, .. } => return params.progress(),
            Message { id: None, method: Some(Method::Other), .. } => return Ok(Heard::OtherNotification),
            Message { id: Some(id), result: Some(result), error: None, .. } => (id, result),
            _ => bail!("not a result"),
        };
        ensure!(!result.is_error, "the tool failed");
        match self {
            Self::Echo { suffix } | Self::LegacyEcho { suffix, .. } => result.require_echo(id, suffix)?,
            Self::Plain | Self::Count => result.require_echo(id, "")?,
            Self::Greet if id < RETRY => return result.question(id),
            Self::Greet => result.require_echo(id - RETRY, &format!(" {id}"))?,
            Self::Invoice => {
                let (right, as_text) = (order::invoice(id), serde_json::from_str(result.text()?)?);
                ensure!(result.structured_content.as_ref() == Some(&right), "not the order's invoice");
                ensure!(right == as_text, "the text is not the structured content");
            }
            Self::List { tools } => {
                let names: HashSet<_> = result.tools.iter().map(|tool| &tool.name).collect();
                ensure!(names.len() == *tools, "{} tools in place of {tools}", names.len());
            }
            Self::Start { .. } => {
                ensure!(result.status == "working" && !result.task_id.is_empty(), "not a new task")
            }
            Self::Get { rows } => {
                ensure!(
                    result.status == "completed" && result.task_id.parse() == Ok(task_for(id, *rows)),
                    "not that task"
                );
            }
        }
        Ok(Heard::Answer { id })
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<u64>,
    method: Option<Method>,
    #[serde(default)]
    params: Params,
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    result: Option<Outcome<'a>>,
}

#[derive(Deserialize)]
enum Method {
    #[serde(rename = "notifications/progress")]
    Progress,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    progress_token: u64,
    progress: f64,
    total: f64,
}

impl Params {
    fn progress(&self) -> Result<Heard> {
        ensure!(self.total == f64::from(REPORTS), "not a total of {REPORTS}");
        Ok(Heard::Progress { id: self.progress_token, done: self.progress })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Outcome<'a> {
    is_error: bool,
    #[serde(borrow)]
    status: Cow<'a, str>,
    #[serde(borrow)]
    task_id: Cow<'a, str>,
    #[serde(borrow)]
    content: Vec<Block<'a>>,
    #[serde(borrow)]
    tools: Vec<Tool<'a>>,
    structured_content: Option<Invoice>,
    #[serde(borrow)]
    result_type: Cow<'a, str>,
    input_requests: BTreeMap<String, Question>,
    request_state: Option<String>,
}

impl Outcome<'_> {
    fn text(&self) -> Result<&str> {
        match &self.content[..] {
            [block] if block.kind == "text" => Ok(&block.text),
            _ => bail!("not one text block"),
        }
    }

    fn require_echo(&self, id: u64, suffix: &str) -> Result<()> {
        let echoed = self.text()?.split_at_checked(ID_WIDTH);
        let same = echoed.is_some_and(|(digits, rest)| digits.parse() == Ok(id) && rest == suffix);
        ensure!(same, "not the text that was sent");
        Ok(())
    }

    fn question(mut self, id: u64) -> Result<Heard> {
        ensure!(self.result_type == "input_required" && self.input_requests.len() == 1, "not one question");
        let (key, Question { method, params }) = self.input_requests.pop_first().expect("there is one");
        let asks_name = params.requested_schema.properties.keys().eq(["name"]);
        ensure!(method == "elicitation/create" && asks_name, "not a form that asks for a name");
        Ok(Heard::Question { id, key, state: self.request_state.context("no state")? })
    }
}

#[derive(Deserialize)]
struct Question {
    method: String,
    params: Form,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Form {
    requested_schema: Fields,
}

#[derive(Deserialize)]
struct Fields {
    properties: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    text: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Tool<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(rename = "inputSchema")]
    _schema: IgnoredAny,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::exchange::FIRST_ID;

    const ID: u64 = FIRST_ID + 907;

    fn check(task: &Task, message: &Value) -> Result<Heard> {
        task.check(message.to_string().as_bytes())
    }

    #[test]
    fn only_the_text_that_was_sent_passes() {
        let task = Task::echo(200);
        let mut request = Vec::new();
        task.stdio_request(None).append(ID, &mut request);
        let request: Value = serde_json::from_slice(&request).unwrap();
        let text = request["params"]["arguments"]["text"].as_str().unwrap();
        assert_eq!((request["id"].as_u64(), text.len()), (Some(ID), 200));

        let block = json!({"type": "text", "text": text});
        assert_eq!(
            check(&task, &json!({"id": ID, "result": {"content": [block]}})).unwrap(),
            Heard::Answer { id: ID }
        );
        assert_eq!(
            check(&task, &json!({"method": "notifications/message"})).unwrap(),
            Heard::OtherNotification
        );
        for wrong in [
            json!({"id": ID + 1, "result": {"content": [block]}}),
            json!({"id": ID, "result": {"content": [block], "isError": true}}),
            json!({"id": ID, "result": {"content": [block, block]}}),
            json!({"id": ID, "result": {"content": [{"type": "text", "text": text[..199]}]}}),
            json!({"id": ID, "result": {}}),
            json!({"id": ID, "error": {"code": -32603, "message": "no"}}),
            json!({"id": null, "error": {"code": -32700, "message": "no"}}),
        ] {
            assert!(check(&task, &wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_list_needs_every_tool() {
        let listed = |names: [&str; 2]| {
            let tools = names.map(|name| json!({"name": name, "inputSchema": {}}));
            check(&Task::List { tools: 2 }, &json!({"id": ID, "result": {"tools": tools}}))
        };
        assert_eq!(listed(["a", "b"]).unwrap(), Heard::Answer { id: ID });
        assert!(listed(["a", "a"]).is_err());
    }

    #[test]
    fn an_invoice_needs_the_right_totals_twice() {
        assert_eq!(order::arguments().to_string().len().div_ceil(100), 41);
        let shipments =
            [("Oslo", 18, 28_029), ("Lyon", 20, 45_246), ("Graz", 22, 65_872), ("Cork", 24, 89_907)]
                .map(|(city, units, cents)| json!({"city": city, "units": units, "cents": cents}));
        let invoice = |cents| json!({"reference": ID.to_string(), "shipments": shipments, "cents": cents});
        let answered = |structured: Value, text: Value| {
            let content = [json!({"type": "text", "text": text.to_string()})];
            check(
                &Task::Invoice,
                &json!({"id": ID, "result": {"content": content, "structuredContent": structured}}),
            )
        };
        assert_eq!(answered(invoice(229_054), invoice(229_054)).unwrap(), Heard::Answer { id: ID });
        assert!(answered(invoice(1), invoice(229_054)).is_err());
        assert!(answered(invoice(229_054), invoice(1)).is_err());
        assert!(answered(Value::Null, invoice(229_054)).is_err());
    }

    #[test]
    fn a_greeting_needs_a_question_with_a_state_and_then_the_answer() {
        let form = json!({"requestedSchema": {"properties": {"name": {}}}});
        let requests = json!({"who": {"method": "elicitation/create", "params": form}});
        let asked = |state: Value| {
            let result =
                json!({"resultType": "input_required", "inputRequests": requests, "requestState": state});
            check(&Task::Greet, &json!({"id": ID, "result": result}))
        };
        assert_eq!(
            asked("s".into()).unwrap(),
            Heard::Question { id: ID, key: "who".into(), state: "s".into() }
        );
        assert!(asked(Value::Null).is_err());

        let greeted = |id: u64, name: u64| {
            let content = [json!({"type": "text", "text": format!("{ID} {name}")})];
            check(&Task::Greet, &json!({"id": id, "result": {"content": content}}))
        };
        assert_eq!(greeted(ID + RETRY, ID + RETRY).unwrap(), Heard::Answer { id: ID + RETRY });
        assert!(greeted(ID + RETRY, ID).is_err());
        assert!(greeted(ID, ID + RETRY).is_err());
    }
}
