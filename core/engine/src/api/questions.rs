//! Asking the client, steps, and rounds built by hand.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use trunnion_protocol::json::{Object, Raw, quoted};

use super::{Arguments, Context, Error, Result, Schema, arguments, finite};
use crate::text::tree;

/// Something to ask the client.
#[derive(Debug, Clone)]
pub struct Question {
    key: Option<String>,
    method: &'static str,
    /// This and the approvers are JSON text.
    params: String,
    approvers: Option<Vec<String>>,
}

/// What the user did with a form.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Elicited<T> {
    /// They filled it in, or agreed to open the URL.
    Accept(T),
    /// They said no.
    Decline,
    /// They dismissed it.
    Cancel,
}

/// A round built by hand, which a handler returns through [`Error::input_required`]. The engine seals its state.
#[derive(Debug, Clone, Default)]
pub struct InputRequired {
    requests: Vec<(String, String)>,
    pub(super) state: Option<String>,
}

impl Question {
    /// A form. `schema` is a flat JSON Schema, as text or as a `Value`.
    pub fn form(message: &str, schema: impl Into<Schema>) -> Self {
        let params = Object::build(|params| {
            params.string("message", message);
            params.json("requestedSchema", &schema.into().0);
        });
        Self::new("elicitation/create", params)
    }

    /// A page for the user to open. Accepting is consent to open it, not proof that anything was done there.
    pub fn url(message: &str, url: &str) -> Self {
        Self::new("elicitation/create", json!({"mode": "url", "message": message, "url": url}))
    }

    /// A completion from the client's model. `params` are those of `sampling/createMessage`.
    pub fn sampling(params: Value) -> Self {
        Self::new("sampling/createMessage", params)
    }

    /// The client's roots.
    pub fn roots() -> Self {
        Self::new("roots/list", "{}")
    }

    /// Names the question. Without a key it is known by its content.
    pub fn key(self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Has one of these subjects, in the caller's tenant, answer in place of the caller. The tool must be a task.
    pub fn approvers(self, subjects: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            approvers: Some(subjects.into_iter().map(|subject| quoted(subject.as_ref())).collect()),
            ..self
        }
    }

    fn new(method: &'static str, params: impl ToString) -> Self {
        Self { key: None, method, params: params.to_string(), approvers: None }
    }

    fn request(&self) -> String {
        Object::build(|request| {
            request.string("method", self.method);
            request.json("params", &self.params);
            self.approvers.iter().for_each(|subjects| request.array("approvers", subjects));
        })
    }
}

impl InputRequired {
    /// A round with nothing in it yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a question, whose answer comes back under `key` in [`Context::input_responses`].
    pub fn ask(mut self, key: &str, question: Question) -> Self {
        self.requests.push((key.into(), question.request()));
        self
    }

    /// Sets what comes back as [`Context::request_state`].
    pub fn state(self, state: &str) -> Self {
        Self { state: Some(quoted(state)), ..self }
    }

    pub(super) fn requests_json(&self) -> String {
        Object::build(|all| {
            self.requests.iter().for_each(|(key, request)| all.any_key(key).push_str(request))
        })
    }
}

/// **After a question, the handler starts again from the top**, in every revision. Until the client has answered,
/// these give an error that must be returned, as `?` does. Put earlier effects in [`step`](Context::step).
impl Context {
    /// Asks the user to fill in a form made from `T`, which must be a struct without nesting.
    ///
    /// The handler starts again from the top when the answer is in.
    pub async fn elicit<T: Arguments>(&self, message: &str) -> Result<Elicited<T>> {
        self.fill_in(message, |form| form)
    }

    /// As [`elicit`](Self::elicit), but one of `approvers` answers in place of the caller. The tool must be a task.
    pub fn elicit_from<T: Arguments>(
        &self,
        approvers: impl IntoIterator<Item = impl AsRef<str>>,
        message: &str,
    ) -> impl Future<Output = Result<Elicited<T>>> + Send {
        let approvers: Vec<_> = approvers.into_iter().map(|subject| subject.as_ref().to_owned()).collect();
        async move { self.fill_in(message, |form| form.approvers(approvers)) }
    }

    fn fill_in<T: Arguments>(
        &self,
        message: &str,
        address: impl FnOnce(Question) -> Question,
    ) -> Result<Elicited<T>> {
        let (schema, read) = arguments::describe::<T>();
        let form = address(Question::form(message, schema.as_deref().unwrap_or(r#"{"type":"object"}"#)));
        elicited(Raw::scanned(&self.call.ask(None, &form.request()).map_err(Error::interrupted)?), read)
    }

    /// Asks the user to open a page. The handler starts again from the top when the answer is in.
    pub async fn elicit_url(&self, message: &str, url: &str) -> Result<Elicited<()>> {
        let answer =
            self.call.ask(None, &Question::url(message, url).request()).map_err(Error::interrupted)?;
        elicited(Raw::scanned(&answer), |_| Ok(()))
    }

    /// Asks the client's model. The handler starts again from the top when the answer is in.
    pub async fn sample(&self, params: Value) -> Result<Value> {
        self.ask([Question::sampling(params)]).await.map(|mut answers| answers.remove(0))
    }

    /// Asks for the client's roots. The handler starts again from the top when the answer is in.
    pub async fn list_roots(&self) -> Result<Value> {
        self.ask([Question::roots()]).await.map(|mut answers| answers.remove(0))
    }

    /// Asks several questions in one round, and gives the protocol's result for each.
    ///
    /// The handler starts again from the top when the answers are in.
    pub fn ask(
        &self,
        questions: impl IntoIterator<Item = Question>,
    ) -> impl Future<Output = Result<Vec<Value>>> + Send {
        // Now, because a future that held the caller's iterator might not be `Send`.
        let questions: Vec<_> = questions.into_iter().collect();
        async move {
            let ask = |question: &Question| self.call.ask(question.key.as_deref(), &question.request());
            let answers: Vec<_> = questions.iter().map(ask).collect();
            let interrupts = answers.iter().filter_map(|answer| answer.as_ref().err());
            match interrupts.max_by_key(|interrupt| **interrupt != crate::call::Interrupt::Suspended) {
                Some(interrupt) => Err(Error::interrupted(interrupt.clone())),
                None => Ok(answers.iter().flatten().map(|answer| tree(Raw::scanned(answer))).collect()),
            }
        }
    }

    /// Runs `work`, unless an earlier entry into this handler did, and gives its result either way.
    ///
    /// That holds along one chain of rounds. A client that sends a request twice makes the work run twice. In a task
    /// the result is stored before this returns; work that a crash interrupts before then runs again.
    pub async fn step<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let found = self.call.step_get(key).await;
        if let Some(result) = found.map_err(Error::interrupted)? {
            return Ok(serde_json::from_str(&result)?);
        }
        let result = finite::to_json(&work.await?)?;
        // Of two steps under one key that overlap, the first result stands.
        Ok(serde_json::from_str(&self.call.step_put(key, &result).await.map_err(Error::interrupted)?)?)
    }

    /// In a round built by hand, the client's answers by key. Only their shape is checked.
    pub fn input_responses(&self) -> Option<Value> {
        self.call.input_responses().map(|answers| tree(Raw::scanned(&answers)))
    }

    /// In a round built by hand, the state that the handler gave last time.
    pub fn request_state(&self) -> Option<String> {
        tree(Raw::scanned(&self.call.request_state()?)).as_str().map(str::to_owned)
    }
}

fn elicited<T>(answer: Raw<'_>, read: impl FnOnce(Raw<'_>) -> Result<T>) -> Result<Elicited<T>> {
    match answer.get_str("action").as_deref() {
        Some("accept") => read(answer.get("content").unwrap_or(Raw::EMPTY_OBJECT)).map(Elicited::Accept),
        Some("decline") => Ok(Elicited::Decline),
        _ => Ok(Elicited::Cancel),
    }
}
