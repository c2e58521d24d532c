//! Running a Rust handler as a task.

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::RefCell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, Once};
use std::task::Poll;
use std::time::Duration;

use super::arguments::Reader;
use super::middleware::Layers;
use super::{Context, Error, IntoOutput, Response, Result};
use crate::call::{Call, Handler, Outcome, Output};
use crate::text::join;

/// A cancelled handler that has not returned after this long is dropped.
const CLEANUP_TIME: Duration = Duration::from_secs(5);

/// Makes a handler that reads its arguments with `read`.
pub(super) fn spawning<A, F, Fut, R>(read: Reader<A>, function: F, layers: Layers) -> Handler
where
    A: Send + 'static,
    F: Fn(A, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R>> + Send + 'static,
    R: IntoOutput,
{
    let function = Arc::new(function);
    Box::new(move |call: Call| {
        let (function, layers) = (function.clone(), layers.clone());
        call.handlers().clone().spawn(async move {
            let context = Context::new(call.clone());
            let work = async {
                if call.cancel_reason().is_some() {
                    return Ok(());
                }
                let wrapped = layers.around(&context, || {
                    let function = function.clone();
                    Box::new(move |context| {
                        Box::pin(async move {
                            let arguments = read(context.call.arguments())?;
                            function(arguments, context).await.map(Response::new)
                        })
                    })
                });
                match wrapped {
                    Some(next) => Box::pin(next.run()).await?.complete(&call),
                    None => {
                        function(read(call.arguments())?, context.clone()).await?.__trunnion_complete(&call)
                    }
                }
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

thread_local! {
    /// `Some` while a handler is polled. It then takes the report of a panic.
    static PANIC_REPORT: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Sends handlers' panics to the server's log alone. The default hook writes to standard error itself, and so
/// would stall the runtime once a parent that never reads it lets it fill.
pub(super) fn log_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let describe = |report: &RefCell<Option<String>>| {
                let trace =
                    Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
                *report.try_borrow_mut().ok()?.as_mut()? = format!("it {panic}\n{}", join(trace, ""));
                Some(())
            };
            if PANIC_REPORT.try_with(describe).ok().flatten().is_none() {
                previous(panic);
            }
        }));
    });
}

pub(super) async fn catching_panics<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = pin!(work);
    poll_fn(|task| {
        let outer = PANIC_REPORT.replace(Some(String::new()));
        let polled = catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(task)));
        let report = PANIC_REPORT.replace(outer).filter(|report| !report.is_empty());
        polled.unwrap_or_else(|panic| {
            let report = report.unwrap_or_else(|| format!("it panicked: {}", panic_text(&*panic)));
            Poll::Ready(Err(Error::bug(report)))
        })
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
