//! The caller's limits and rights, between admitting a request and routing it.
//!
//! Nearly always they are settled on the spot. Where the store or the host has to be asked, the request is copied,
//! and dispatched again with the answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::Raw;
use trunnion_protocol::message::Request;
use trunnion_protocol::method::Method;
use trunnion_protocol::params::Params;

use super::dispatch::Admitted;
use super::errand::Errand;
use super::{Delivery, Engine, Ongoing};
use crate::auth::Verdict;
use crate::call::{Kind, TaskSupport};
use crate::catalog::Definition;
use crate::limit::{Payer, Toll};
use crate::observe::Stage;

/// How many `visible` tests of one request the host has at a time.
const TESTS_AT_ONCE: usize = 32;
/// A definition that is replaced during its test is tested anew. After this many tests it counts as hidden.
const MAX_ASKINGS: u8 = 8;

/// What has been settled for a request so far.
#[derive(Default)]
pub(super) struct Clearance {
    /// The request was let in, and has been counted against the rate, before it waited.
    pub has_waited: bool,
    /// How often the host has been asked.
    askings: u8,
    /// By the serial numbers of definitions, whether their tests passed.
    visible: BTreeMap<u64, bool>,
}

/// Why a request goes no further, for now or for good.
pub(super) enum Stop {
    Refused(RpcError),
    AskStore,
    AskHost(Vec<Arc<Definition>>),
}

impl From<RpcError> for Stop {
    fn from(refusal: RpcError) -> Self {
        Self::Refused(refusal)
    }
}

impl Clearance {
    pub fn has_asked_host(&self) -> bool {
        self.askings > 0
    }

    /// `None` if it has a test that has not been run.
    pub fn shows(&self, definition: &Definition) -> Option<bool> {
        match definition.visible {
            None => Some(true),
            Some(_) => self.visible.get(&definition.serial).copied(),
        }
    }
}

impl Engine {
    /// The checks that come before any definition is looked at.
    pub(super) fn clear(&self, admitted: &Admitted<'_>, delivery: &Delivery<'_>) -> Result<(), Stop> {
        let &Admitted { request, method, params, revision, clearance, .. } = admitted;
        let is_call = matches!(
            method,
            Method::CallTool | Method::GetPrompt | Method::ReadResource | Method::Complete | Method::Other
        );
        delivery.watch.iter().for_each(|watch| watch.begin_stages(is_call && self.rate.is_some()));
        if let Some(rate) = self.rate.as_ref().filter(|_| is_call && !clearance.has_waited) {
            let toll = rate.take(Payer::of(delivery.principal(), delivery.caller.address));
            if let Toll::AskStore = toll.inspect_err(|_| deny(delivery, Stage::RateLimit))? {
                return Err(Stop::AskStore);
            }
        }
        self.access.check_method(&request.method, delivery.principal(), revision).map_err(|refusal| {
            deny(delivery, if refusal.http_status == 403 { Stage::Authorize } else { Stage::Allowlist });
            let by_name = |kind: Kind| self.catalog.get(kind, &params.name?.as_str()?);
            let named = match method {
                _ if refusal.http_status != 403 => None,
                Method::CallTool => by_name(Kind::Tool),
                Method::GetPrompt => by_name(Kind::Prompt),
                Method::ReadResource => params
                    .uri
                    .and_then(Raw::as_str)
                    .filter(|uri| self.access.admits_uri(uri))
                    .and_then(|uri| self.catalog.resolve(&uri))
                    .map(|(found, _)| found),
                Method::Other => self.catalog.get(Kind::Method, &request.method),
                _ => None,
            };
            let is_known = |named: &Arc<Definition>| {
                named.visible.is_none() && self.access.judge(named, delivery.principal()) != Verdict::Hidden
            };
            match named.filter(is_known) {
                Some(named) => self.step_up(&named, admitted).into(),
                None => refusal.into(),
            }
        })
    }

    /// The refusal that names all that the request needs, since a client may ask for exactly that.
    pub(super) fn step_up(&self, definition: &Definition, admitted: &Admitted<'_>) -> RpcError {
        let &Admitted { request, params, revision, .. } = admitted;
        let is_task = definition.target.task.is_some_and(|policy| match revision.is_modern() {
            true => policy.support == TaskSupport::Required && params.declares_tasks(),
            false => revision.has_tasks() && params.task.is_some(),
        });
        let for_task = self.access.scopes_for("tasks/get").filter(|_| is_task);
        let more: Vec<_> = definition.scopes.iter().chain(for_task).cloned().collect();
        self.access.step_up(&request.method, &more)
    }

    /// The definition, if the caller may use it. One that is hidden gets the very refusal of one that is `unknown`.
    pub(super) fn authorize(
        &self,
        found: Option<Arc<Definition>>,
        admitted: &Admitted<'_>,
        delivery: &Delivery<'_>,
        unknown: impl FnOnce() -> RpcError,
    ) -> Result<Arc<Definition>, Stop> {
        let Some(definition) = found else { return Err(unknown().into()) };
        delivery.watch.iter().for_each(|watch| watch.reached(&definition.target));
        let refusal = match self.access.judge(&definition, delivery.principal()) {
            Verdict::Hidden => unknown(),
            _ if admitted.clearance.shows(&definition).is_none()
                && admitted.clearance.askings < MAX_ASKINGS =>
            {
                return Err(Stop::AskHost(vec![definition]));
            }
            _ if admitted.clearance.shows(&definition) != Some(true) => unknown(),
            Verdict::StepUp => self.step_up(&definition, admitted),
            Verdict::Allowed => return Ok(definition),
        };
        deny(delivery, if self.access.offers(&definition) { Stage::Authorize } else { Stage::Allowlist });
        Err(refusal.into())
    }

    /// Draws on the store, or runs the `tests`, and then dispatches the request again.
    pub(super) fn defer(
        &self,
        tests: Option<Vec<Arc<Definition>>>,
        admitted: &Admitted<'_>,
        delivery: &Delivery<'_>,
    ) -> Ongoing {
        // A stream is slowed, and not refused. A request that waits a second time still holds its first turn.
        let turn = match &self.account(delivery.caller).deferred {
            _ if delivery.origin.multiplexed => Some(self.scheduler.at_the_store.charge(1)),
            turns if admitted.clearance.has_waited => Some(turns.charge(1)),
            turns => turns.take_one(),
        };
        let Some(turn) = turn else {
            let responder = self.responder(admitted.request, admitted.revision);
            delivery.sink.finish(Some(responder.error(&RpcError::at_capacity("limits.calls"))));
            return None;
        };
        let &Admitted { request, method, revision, log_level, .. } = admitted;
        let (name, params) =
            (request.method.to_string(), request.params.map(|params| params.text().to_owned()));
        let (headers, caller, watch) =
            (delivery.headers.clone(), delivery.caller.clone(), delivery.watch.clone());
        let askings = admitted.clearance.askings + u8::from(tests.is_some());
        let engine = self.this.upgrade().expect("the engine is in use");
        Some(Errand::start(admitted, delivery, turn, |errand| async move {
            let mut clearance = Clearance { has_waited: true, askings, visible: BTreeMap::new() };
            match (tests, &engine.rate) {
                (Some(tests), _) => {
                    let (known, mut passed) = (&mut clearance.visible, 0);
                    for some in tests.chunks(TESTS_AT_ONCE) {
                        let run = |tested| {
                            engine.access.is_visible(tested, caller.principal().cloned(), &errand.origin)
                        };
                        let verdicts = join_all(some.iter().map(|tested| run(tested))).await;
                        passed += verdicts.iter().filter(|&&shows| shows).count();
                        known.extend(some.iter().map(|tested| tested.serial).zip(verdicts));
                        // A page is full, and it is known that there is another.
                        if passed > engine.config.protocol.page_size {
                            break;
                        }
                    }
                }
                (None, Some(rate)) => {
                    let drawn = rate
                        .draw(Payer::of(caller.principal().map(|caller| &**caller), caller.address))
                        .await;
                    drawn.inspect_err(|_| watch.iter().for_each(|watch| watch.denied_by(Stage::RateLimit)))?
                }
                (None, None) => {}
            }
            errand.hand_over(|id| {
                let request =
                    &Request { id, method: name.into(), params: params.as_deref().map(Raw::scanned) };
                let (params, peer, clearance) =
                    (&Params::read(request.params), errand.peer.as_ref(), &clearance);
                let delivery = Delivery {
                    origin: &errand.origin,
                    sink: errand.sink.clone(),
                    headers,
                    caller: &caller,
                    watch,
                };
                engine.dispatch(
                    &Admitted { request, method, params, revision, log_level, peer, clearance },
                    delivery,
                )
            });
            std::future::pending().await
        }))
    }
}

pub(super) fn deny(delivery: &Delivery<'_>, stage: Stage) {
    delivery.watch.iter().for_each(|watch| watch.denied_by(stage));
}
