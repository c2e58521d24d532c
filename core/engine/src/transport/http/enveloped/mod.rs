//! The endpoint with signed envelopes. Each is a POST, and is answered with status 200 whatever becomes of it.

mod legacy;

use std::sync::Arc;
use std::time::Duration;

use http::header::HeaderMap;
use http::{Method, Response, StatusCode};
use trunnion_protocol::envelope::Intent;
use trunnion_protocol::error::RpcError;
use trunnion_protocol::message::Refusal;
use trunnion_protocol::outgoing;

pub(super) use self::legacy::Legacy;
use super::body::{self, Incoming};
use super::negotiate::{self, Accepts};
use super::response::{self, Body, Hold};
use super::service::Service;
use super::stream::{Opening, Stream};
use crate::auth::Caller;
use crate::envelope::{NO_RESPONSE, Reception, Rejection, ReturnAddress};
use crate::server::Delivery;
use crate::transport::way::Way;

impl Service {
    pub async fn handle_enveloped(
        &self,
        reception: &Reception,
        method: &Method,
        headers: &HeaderMap,
        incoming: Incoming,
        bearer: &Caller,
    ) -> Response<Body> {
        let screened = match *method {
            Method::POST => negotiate::check_content_type(headers, true),
            _ => Err(RpcError::invalid_request("Send a POST that holds a signed envelope").with_status(405)),
        };
        if let Err(refusal) = screened {
            body::decline(incoming, headers);
            return self.refuse(refusal, bearer);
        }
        let (engine, budget) = (&self.run.engine, bearer.inbound(&self.run.origin));
        let served = match body::read(incoming, headers, &engine.config.limits, budget).await {
            Ok(bytes) => self.serve(reception, bytes, Accepts::of_envelopes(headers), bearer).await,
            Err(refusal) if refusal.error.http_status == 413 => Err(reception.reject_too_large()),
            Err(refusal) => return self.refuse(refusal.error, bearer),
        };
        served.unwrap_or_else(|rejection| {
            let reply = engine.observe_rejection(&rejection.caller(bearer), &rejection);
            signed(&rejection.address, Intent::Error, &reply.text)
        })
    }

    async fn serve(
        &self,
        reception: &Reception,
        bytes: bytes::Bytes,
        accepts: Accepts,
        bearer: &Caller,
    ) -> Result<Response<Body>, Rejection> {
        let engine = &self.run.engine;
        let while_the_store_is_asked = bearer.inbound(&self.run.origin).charge(bytes.len());
        let letter = reception.open(&bytes, true).await?;
        drop(while_the_store_is_asked);
        let content = letter.content.with_escapes();
        let checked = reception.scan(&letter, &content, engine.config.limits.depth)?;
        let grant = letter.grant(bearer.grant.as_ref());
        let turn = grant.account.connections.take_one();
        let caller = Caller { grant: Some(grant), ..bearer.clone() };
        let stream = Stream::with_room(accepts, letter.address.room());
        let submitted = async {
            let value = checked?;
            // The headers are not signed, so neither the engine nor a handler is shown them.
            let delivery = Delivery::new(&self.run.origin, stream.clone(), None, &caller);
            let hold = match Way::of(value, engine) {
                _ if turn.is_none() => Err(RpcError::at_capacity("limits.connections_per_principal")),
                _ if self.is_held_back(value, &caller) => Err(RpcError::at_capacity("limits.buffered_bytes")),
                Way::Modern(request, params) => {
                    Ok(Hold::Request(engine.serve_modern(&request, &params, delivery)))
                }
                way => {
                    Box::pin(self.submit_legacy(&self.senders[letter.sender.number], way, value, delivery))
                        .await
                }
            };
            let id = || value.get("id").filter(|id| id.is_request_id()).map(|id| id.text().to_owned());
            hold.map_err(|error| Refusal { id: id(), error })
        };
        let submitted = submitted.await;
        // A long call must not keep its request's bytes, which no budget counts any more.
        drop(content);
        let address = letter.address;
        drop(letter.content);
        drop(bytes);
        let mut response = match submitted {
            Ok(hold) => self.answer(stream, hold, &address).await,
            Err(Refusal { id, error }) => {
                let reply = outgoing::error(id.as_deref(), &error, None);
                engine.observe_refusal(&caller, &reply);
                signed(&address, Intent::Result, &reply.text)
            }
        };
        response.body_mut().keep(turn);
        Ok(response::counted(response, self.run.engine.account(&caller)))
    }

    async fn answer(&self, stream: Arc<Stream>, mut hold: Hold, address: &ReturnAddress) -> Response<Body> {
        let keep_alive = self.run.engine.config.http.keep_alive;
        let silence = match stream.opening(keep_alive).await {
            Some(Opening::Single(reply)) => {
                hold.release();
                return signed(address, Intent::Result, &reply.text);
            }
            Some(Opening::Nothing) => return signed(address, Intent::Result, NO_RESPONSE),
            Some(Opening::Events) => keep_alive,
            None => Duration::ZERO,
        };
        let attached = stream.attach(None).unwrap_or_default();
        let mut response = response::events(stream, attached, hold, silence, keep_alive);
        response.body_mut().sign(address.stream(true));
        response
    }
}

fn signed(address: &ReturnAddress, intent: Intent, content: &str) -> Response<Body> {
    let (content_type, body) = address.body(intent, content);
    response::document(StatusCode::OK, content_type, body)
}
