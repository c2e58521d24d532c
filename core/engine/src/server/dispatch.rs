//! From an admitted request to its answer or its handler. Both eras meet here.

use std::borrow::Cow;
use std::sync::Arc;

use trunnion_protocol::error::{RpcError, excerpt};
use trunnion_protocol::json::{Object, Raw, Type};
use trunnion_protocol::level::Level;
use trunnion_protocol::message::Request;
use trunnion_protocol::method::Method;
use trunnion_protocol::outgoing::{Reply, Responder};
use trunnion_protocol::params::{self, Params};
use trunnion_protocol::revision::Revision;
use trunnion_protocol::task::TaskId;
use trunnion_protocol::template::Match;

use super::clearance::{Clearance, Stop, deny};
use super::{Delivery, Engine, Ongoing, modern};
use crate::call::{self, Job, Kind, Offer, Peer, Pending, Retry, Tasking};
use crate::catalog::Definition;
use crate::observe::Stage;
use crate::subscriptions::Filter;

/// A request that has passed its era's checks.
pub(super) struct Admitted<'a> {
    pub request: &'a Request<'a>,
    pub method: Method,
    pub params: &'a Params<'a>,
    pub revision: Revision,
    pub log_level: Option<Level>,
    pub peer: Option<&'a Arc<Peer>>,
    pub clearance: &'a Clearance,
}

enum Step<'a> {
    Answer(Reply),
    Listen(Filter, Option<Vec<TaskId>>),
    Started(Arc<dyn Pending>),
    Enter(Entrance<'a>),
}

/// A handler to enter, with arguments that have not met its schema yet.
struct Entrance<'a> {
    definition: Arc<Definition>,
    arguments: Cow<'a, str>,
    uri: Option<Cow<'a, str>>,
    offer: Option<Offer>,
}

impl Engine {
    pub(super) fn dispatch(&self, admitted: &Admitted<'_>, delivery: Delivery<'_>) -> Ongoing {
        let responder = self.responder(admitted.request, admitted.revision);
        let step = self.route(admitted, &delivery);
        delivery.watch.iter().filter(|_| step.is_ok()).for_each(|watch| watch.end_stages());
        let reply = match step {
            Err(Stop::Refused(refusal)) => responder.error(&refusal),
            Err(Stop::AskStore) => return self.defer(None, admitted, &delivery),
            Err(Stop::AskHost(tests)) => return self.defer(Some(tests), admitted, &delivery),
            Ok(Step::Answer(reply)) => reply,
            Ok(Step::Listen(filter, tasks)) => {
                let (id, peer) = (Some(admitted.request.id), admitted.peer.cloned());
                let subscription = self.subscriptions.open(
                    filter,
                    id,
                    peer,
                    delivery.origin,
                    delivery.sink.clone(),
                    delivery.caller.inbound(delivery.origin),
                );
                match tasks {
                    Some(tasks) => self.follow(tasks, subscription.clone(), &delivery),
                    None => subscription.acknowledge(None),
                }
                return Some(subscription);
            }
            Ok(Step::Started(request)) => return Some(request),
            Ok(Step::Enter(entrance)) => return Some(self.submit(entrance, admitted, delivery)),
        };
        delivery.sink.finish(Some(reply));
        None
    }

    fn submit(&self, entrance: Entrance<'_>, admitted: &Admitted<'_>, delivery: Delivery<'_>) -> Arc<Job> {
        let (Entrance { definition, arguments: sent, uri, offer }, params) = (entrance, admitted.params);
        let (responder, target) = (self.responder(admitted.request, admitted.revision), &definition.target);
        let (coerced, refusal) = match self.validate(&definition, Raw::scanned(&sent)) {
            Ok(Cow::Owned(coerced)) => (Some(coerced), None),
            Ok(Cow::Borrowed(_)) => (None, None),
            Err(problems) => (None, Some(call::invalid_arguments(responder, target, &problems))),
        };
        let text = |value: Option<Raw<'_>>| value.map(|value| value.text().into());
        let has_rounds = matches!(target.kind, Kind::Tool | Kind::Prompt | Kind::Resource);
        let is_retry = has_rounds && params.request_state.or(params.input_responses).is_some();
        let request = call::Request {
            id: responder.id.into(),
            revision: admitted.revision,
            sent_arguments: coerced.as_ref().map(|_| Box::from(&*sent)),
            arguments: coerced.map_or_else(|| sent.into(), Into::into),
            uri: uri.map(Into::into),
            meta: params.meta.unwrap_or(Raw::EMPTY_OBJECT).text().into(),
            progress_token: text(params.progress_token),
            retry: is_retry.then(|| Retry {
                state: text(params.request_state),
                responses: text(params.input_responses),
            }),
            log_level: admitted.log_level,
            headers: delivery.headers,
            extensions: delivery.caller.extensions.clone(),
            peer: admitted.peer.cloned(),
            principal: delivery.caller.principal().cloned(),
            budget: delivery.caller.inbound(delivery.origin).clone(),
            traceparent: delivery.watch.and_then(|watch| watch.traceparent()),
            task: offer.map(Tasking::Offered),
        };
        Job::submit(request, target.clone(), delivery.origin, delivery.sink, refusal)
    }

    pub(super) fn responder<'a>(&'a self, request: &Request<'a>, revision: Revision) -> Responder<'a> {
        Responder { id: request.id.text(), revision, server_info: &self.scheduler.server_info }
    }

    fn route<'a>(&self, admitted: &Admitted<'a>, delivery: &Delivery<'_>) -> Result<Step<'a>, Stop> {
        let &Admitted { request, params, revision, .. } = admitted;
        if delivery.origin.is_stopping() && !admitted.clearance.has_waited {
            return Err(RpcError::shutting_down().into());
        }
        self.clear(admitted, delivery)?;
        match admitted.method {
            Method::CallTool => {
                let (definition, arguments) = self.named(Kind::Tool, admitted, delivery)?;
                if let Some(headers) = delivery.headers.as_ref().filter(|_| revision.is_modern()) {
                    modern::check_mirrored(&definition.mirrored, arguments, headers)?;
                }
                let offer = self.offer(&definition.target, admitted, delivery).map_err(|refusal| {
                    if refusal.http_status == 403 { self.step_up(&definition, admitted) } else { refusal }
                })?;
                Ok(Step::Enter(Entrance { definition, arguments: arguments.text().into(), uri: None, offer }))
            }
            Method::Task(method) => Ok(Step::Started(self.task_method(method, admitted, delivery)?)),
            Method::GetPrompt => self.get_prompt(admitted, delivery),
            Method::ReadResource => self.read_resource(admitted, delivery),
            Method::Complete => self.complete(admitted, delivery),
            Method::List(list) => self.list(list, admitted, delivery).map(Step::Answer),
            Method::Discover => Ok(Step::Answer(self.discovery(self.responder(request, revision), delivery))),
            Method::Listen => Ok(self.listen(params, delivery)?),
            _ => {
                let unknown = || {
                    deny(delivery, Stage::Allowlist);
                    RpcError::method_not_found(&request.method, revision)
                };
                let definition = self.authorize(
                    self.catalog.get(Kind::Method, &request.method),
                    admitted,
                    delivery,
                    unknown,
                )?;
                Ok(enter(definition, Object::build(|own| own.extend(params.object(), &["_meta"]))))
            }
        }
    }

    fn named<'a>(
        &self,
        kind: Kind,
        admitted: &Admitted<'a>,
        delivery: &Delivery<'_>,
    ) -> Result<(Arc<Definition>, Raw<'a>), Stop> {
        let name = params::required_string("params.name", admitted.params.name)?;
        let arguments = admitted.params.arguments(self.config.protocol.strict)?;
        Ok((
            self.authorize(self.catalog.get(kind, &name), admitted, delivery, || unknown(kind, &name))?,
            arguments,
        ))
    }

    fn get_prompt<'a>(&self, admitted: &Admitted<'a>, delivery: &Delivery<'_>) -> Result<Step<'a>, Stop> {
        let (definition, arguments) = self.named(Kind::Prompt, admitted, delivery)?;
        check_strings("params.arguments", arguments)?;
        match definition.required.iter().find(|name| arguments.get(name).is_none()) {
            Some(name) => Err(RpcError::invalid_params(format!("Missing required argument: {name}")).into()),
            None => Ok(enter(definition, arguments.text())),
        }
    }

    /// A resource that is hidden does not fall through to a template, which might serve the same thing.
    fn read_resource<'a>(&self, admitted: &Admitted<'a>, delivery: &Delivery<'_>) -> Result<Step<'a>, Stop> {
        let uri = params::required_string("params.uri", admitted.params.uri)?;
        let not_found = || RpcError::resource_not_found(&uri, admitted.revision);
        if !self.access.admits_uri(&uri) {
            deny(delivery, Stage::Allowlist);
            return Err(not_found().into());
        }
        let (found, matched) = self.catalog.resolve(&uri).unzip();
        let definition = self.authorize(found, admitted, delivery, not_found)?;
        match matched {
            Some(Match::Variables(variables)) => Ok(Step::Enter(Entrance {
                definition,
                arguments: variables.into(),
                uri: Some(uri),
                offer: None,
            })),
            Some(Match::Escapes(variable)) => {
                let message = format!("Resource not found: {variable} must be a relative path without ..");
                Err(RpcError { message, ..not_found() }.into())
            }
            _ => Err(not_found().into()),
        }
    }

    fn complete<'a>(&self, admitted: &Admitted<'a>, delivery: &Delivery<'_>) -> Result<Step<'a>, Stop> {
        if !self.offers(Kind::Completion) {
            return Err(RpcError::method_not_found(&admitted.request.method, admitted.revision).into());
        }
        let (params, responder) =
            (admitted.params.object(), self.responder(admitted.request, admitted.revision));
        let reference = params::required_object("params.ref", params.get("ref"))?;
        let (kind, owner) = match reference.get_str("type").as_deref() {
            Some("ref/prompt") => {
                (Kind::Prompt, params::required_string("params.ref.name", reference.get("name"))?)
            }
            Some("ref/resource") => {
                (Kind::Resource, params::required_string("params.ref.uri", reference.get("uri"))?)
            }
            _ => {
                return Err(
                    RpcError::invalid_params("params.ref.type must be ref/prompt or ref/resource").into()
                );
            }
        };
        let argument = params::required_object("params.argument", params.get("argument"))?;
        let name = params::required_string("params.argument.name", argument.get("name"))?;
        params::required_string("params.argument.value", argument.get("value"))?;
        let context = params::optional_object("params.context", params.get("context"), false)?;
        let chosen = params::optional_object("params.context.arguments", context.get("arguments"), false)?;
        check_strings("params.context.arguments", chosen)?;
        // Suggestions can tell as much as what they are for.
        let method = if kind == Kind::Prompt { "prompts/get" } else { "resources/read" };
        let is_usable = |found: &Arc<Definition>| {
            self.access.lists(found) && self.access.may_use(method, delivery.principal())
        };
        self.authorize(self.catalog.get(kind, &owner).filter(is_usable), admitted, delivery, || {
            unknown(kind, &owner)
        })?;
        let Some(definition) = self.catalog.completion((kind, &owner), &name) else {
            let none = r#"{"values":[],"total":0,"hasMore":false}"#;
            return Ok(Step::Answer(responder.result(|result| result.json("completion", none))));
        };
        let arguments = Object::build(|arguments| {
            arguments.json("ref", reference.text());
            arguments.json("argument", argument.text());
            arguments.json("context", &Object::build(|context| context.json("arguments", chosen.text())));
        });
        Ok(enter(definition, arguments))
    }

    fn listen<'a>(&self, params: &Params<'_>, delivery: &Delivery<'_>) -> Result<Step<'a>, RpcError> {
        let mut filter = Filter::read(params.object(), self.config.protocol.list_changed)?;
        filter.caller = delivery.caller.principal().cloned();
        self.subscriptions.narrow(&mut filter);
        let tasks = self.tasks_to_follow(params, delivery)?;
        if !delivery.sink.can_stream() {
            return Err(RpcError::invalid_request("Accept must admit text/event-stream").with_status(406));
        }
        // On HTTP each has a connection, and is bounded by that.
        if delivery.origin.multiplexed && self.subscriptions.count() >= self.config.limits.connections {
            return Err(RpcError::at_capacity("limits.connections"));
        }
        Ok(Step::Listen(filter, tasks))
    }

    fn validate<'v>(
        &self,
        definition: &Definition,
        arguments: Raw<'v>,
    ) -> Result<Cow<'v, str>, Vec<crate::schema::Problem>> {
        // Prompts and URIs can carry nothing but strings.
        let coerces =
            self.config.protocol.coerce || matches!(definition.target.kind, Kind::Prompt | Kind::Resource);
        match definition.input.as_ref().filter(|_| definition.checks_input) {
            Some(schema) if coerces => schema.check_coercing(arguments, self.config.limits.depth),
            Some(schema) => schema.check(arguments).map(|()| arguments.text().into()),
            None => Ok(arguments.text().into()),
        }
    }
}

fn enter<'a>(definition: Arc<Definition>, arguments: impl Into<Cow<'a, str>>) -> Step<'a> {
    Step::Enter(Entrance { definition, arguments: arguments.into(), uri: None, offer: None })
}

fn unknown(kind: Kind, name: &str) -> RpcError {
    RpcError::invalid_params(format!("Unknown {}: {}", kind.name(), excerpt(name)))
}

fn check_strings(place: &str, object: Raw<'_>) -> Result<(), RpcError> {
    match object.members().find(|(_, value)| !value.is(Type::String)) {
        Some((name, _)) => {
            Err(RpcError::invalid_params(format!("{place}.{} must be a string", excerpt(&name))))
        }
        None => Ok(()),
    }
}
