//! Running a Rust handler as a task.

use std::any::Any;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use trunnion_protocol::json::Raw;

use super::{Context, Error, IntoOutput, Result};
use crate::call::{Call, Handler, Outcome, Output};

/// A cancelled handler that has not returned after this long is dropped.
const CLEANUP_TIME: Duration = Duration::from_secs(5);

/// Makes a handler that reads its arguments with `read`.
pub(super) fn spawning<A, F, Fut, R>(read: fn(Raw<'_>) -> Result<A>, function: F) -> Handler
where
    A: Send + 'static,
    F: Fn(A, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send + 'static,
    R: IntoOutput,
{
    let function = Arc::new(function);
    Box::new(move |call: Call| {
        let function = function.clone();
        call.runtime().clone().spawn(async move {
            let context = Context::new(call.clone());
            let work = async {
                if call.cancel_reason().is_some() {
                    return Ok(());
                }
                function(read(call.arguments())?, context.clone()).await?.complete(&call)
            };
            let overdue = async {
                context.cancelled().await;
                tokio::time::sleep(CLEANUP_TIME).await;
            };
            tokio::select! {
                biased;
                ended = catching_panics(work) => ended.unwrap_or_else(|error| error.complete(&call)),
                () = overdue => {}
            }
            // A clone of the context may outlive a handler that was skipped or dropped.
            _ = call.complete(Outcome::Complete(Output::Nothing));
        });
    })
}

async fn catching_panics(work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut work = pin!(work);
    poll_fn(|task| match catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(task))) {
        Ok(poll) => poll,
        Err(panic) => Poll::Ready(Err(Error::bug(format!("it panicked: {}", panic_text(&*panic))))),
    })
    .await
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("no message")
}
