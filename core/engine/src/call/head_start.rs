//! Running a Rust handler up to its first wait on the task that read its request.
//!
//! Most handlers never wait. They then cost no task, and their connection is not put to sleep and woken again.

use std::cell::RefCell;
use std::task::{Context, Waker};

use futures_util::future::BoxFuture;
use tokio::runtime::{self, Handle, RuntimeFlavor};

thread_local! {
    /// `Some` while a request is being submitted.
    static PLACE: RefCell<Option<Place>> = const { RefCell::new(None) };
}

struct Place {
    runtime: runtime::Id,
    work: Option<BoxFuture<'static, ()>>,
}

/// Takes the place away even after a panic.
struct Closing;

/// Calls `submit`, and then the handler that it has started, once no lock is held.
///
/// That is only for a runtime of one thread. With more, a handler that blocks must leave its connection to another.
pub(crate) fn giving<R>(runtime: &Handle, submit: impl FnOnce() -> R) -> R {
    if runtime.runtime_flavor() != RuntimeFlavor::CurrentThread {
        return submit();
    }
    PLACE.set(Some(Place { runtime: runtime.id(), work: None }));
    let (_closing, submitted) = (Closing, submit());
    if let Some(mut work) = PLACE.take().and_then(|place| place.work)
        && work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
    {
        runtime.spawn(work);
    }
    submitted
}

pub(crate) fn spawn(runtime: &Handle, work: BoxFuture<'static, ()>) {
    let left = PLACE.with_borrow_mut(|place| match place {
        Some(place) if place.work.is_none() && place.runtime == runtime.id() => place.work.replace(work),
        _ => Some(work),
    });
    if let Some(work) = left {
        runtime.spawn(work);
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        drop(PLACE.take());
    }
}
