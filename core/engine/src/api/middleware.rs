//! Code that wraps every entry into a handler.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::RwLock;

use super::{Context, IntoOutput, Result, Server};
use crate::call::Call;

type Layer = Arc<dyn Fn(Context, Next) -> BoxFuture<'static, Result<Response>> + Send + Sync>;
type Completion = Box<dyn FnOnce(&Call) -> Result<()> + Send>;
type Handler = Box<dyn FnOnce(Context) -> BoxFuture<'static, Result<Response>> + Send>;

/// A server's middleware, outermost first.
#[derive(Clone, Default)]
pub(super) struct Layers(Arc<RwLock<Option<Arc<[Layer]>>>>);

/// What a handler has returned, on its way out through the middleware.
pub struct Response {
    complete: Completion,
    is_error: bool,
}

/// The rest of the middleware, and then the handler.
pub struct Next {
    layers: Arc<[Layer]>,
    depth: usize,
    context: Context,
    handler: Handler,
}

impl Response {
    /// A result in place of the handler's.
    pub fn new(output: impl IntoOutput) -> Self {
        Self {
            is_error: output.__trunnion_is_error(),
            complete: Box::new(|call| output.__trunnion_complete(call)),
        }
    }

    /// Whether it is a [`ToolResult`](super::ToolResult) that is marked as an error.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    pub(super) fn complete(self, call: &Call) -> Result<()> {
        (self.complete)(call)
    }
}

impl Next {
    /// Runs it. A question comes out as an error that [`is_suspended`](super::Error::is_suspended), and must be passed on.
    pub async fn run(self) -> Result<Response> {
        match self.layers.get(self.depth).cloned() {
            Some(layer) => layer(self.context.clone(), Self { depth: self.depth + 1, ..self }).await,
            None => (self.handler)(self.context).await,
        }
    }
}

impl Layers {
    /// `None` if there is no middleware.
    pub fn around(&self, context: &Context, handler: impl FnOnce() -> Handler) -> Option<Next> {
        Some(Next { layers: self.0.read().clone()?, depth: 0, context: context.clone(), handler: handler() })
    }
}

impl Server {
    /// Wraps each entry into a handler, after authorization and validation. The first that is added is outermost.
    pub fn middleware<F>(&self, wrap: impl Fn(Context, Next) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Response>> + Send + 'static,
    {
        let layer: Layer = Arc::new(move |context, next| Box::pin(wrap(context, next)));
        let mut layers = self.layers.0.write();
        *layers = Some(layers.iter().flat_map(|earlier| earlier.iter().cloned()).chain([layer]).collect());
    }
}
