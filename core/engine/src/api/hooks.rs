//! What a server can do in the engine's place, or beside it.

use futures_util::TryFutureExt as _;
use serde_json::{Value, json};
use trunnion_protocol::json::Raw;

use super::middleware::Layers;
use super::{Context, IntoOutput, Result, Server, handler};
use crate::call::Handler;
use crate::error::SetupError;
use crate::principal::Principal;
use crate::text::tree;

impl Server {
    /// Replaces the encryption of request state. The engine still writes and checks the claims inside.
    ///
    /// `seal` gets the claims and gives a token. `unseal` does the reverse, and must fail for any token that `seal`
    /// did not make.
    pub fn set_state_codec<S, U>(
        &self,
        seal: impl Fn(String) -> S + Send + Sync + 'static,
        unseal: impl Fn(String) -> U + Send + Sync + 'static,
    ) -> Result<(), SetupError>
    where
        S: Future<Output = Result<String>> + Send + 'static,
        U: Future<Output = Result<String>> + Send + 'static,
    {
        self.engine.set_state_codec(hook(move |claims, _| seal(claims)), hook(move |token, _| unseal(token)))
    }

    /// Sets the hook that tells whom request state and handles are bound to. It runs before each call.
    pub fn set_state_principal<P>(&self, tell: impl Fn(Context) -> P + Send + Sync + 'static)
    where
        P: Future<Output = Result<Option<String>>> + Send + 'static,
    {
        self.engine.set_state_principal(hook(move |_, context| tell(context).map_ok(Value::from)));
    }

    /// Makes every request need credentials, and has `verify` check the tokens that no configured source knows.
    ///
    /// `None` is a bad token, and the client gets 401. An error says nothing against the token, and gives 503.
    /// The context has the request's [`headers`](Context::headers).
    pub fn set_token_verifier<P>(&self, verify: impl Fn(String, Context) -> P + Send + Sync + 'static)
    where
        P: Future<Output = Result<Option<Principal>>> + Send + 'static,
    {
        let as_text =
            |found: Option<Principal>| Value::from(found.map(|principal| json!(principal).to_string()));
        self.engine.set_token_verifier(hook(move |token, context| verify(token, context).map_ok(as_text)));
    }

    /// Sends the audit trail here, besides any `audit.path`. It is called on a thread of its own, and may block.
    pub fn set_audit_sink(&self, mut sink: impl FnMut(Value) + Send + 'static) {
        let each = move |events: &[String]| events.iter().for_each(|event| sink(tree(Raw::scanned(event))));
        self.engine.observers.set_audit_sink(Box::new(each));
    }
}

/// A handler that takes a hook's input, outside any middleware.
fn hook<F, R>(function: impl Fn(String, Context) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output = Result<R>> + Send + 'static,
    R: IntoOutput,
{
    let read = |arguments: Raw<'_>| Ok(arguments.get_str("input").unwrap_or_default().into_owned());
    handler::spawning(read, function, Layers::default())
}
