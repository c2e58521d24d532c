//! The server's side: which envelopes are let in, and as whom.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use trunnion_protocol::envelope::{
    EXPIRED, Envelope, Fault, Intent, REPLAYED, Received, Replays, TOO_MANY, Text, VerifyingKey, Window,
};
use trunnion_protocol::error::{INVALID_REQUEST, PARSE_ERROR, RpcError, excerpt};
use trunnion_protocol::json::Raw;
use trunnion_protocol::message::{self, Refusal};
use trunnion_protocol::outgoing::{self, Reply};

use super::reply::ReturnAddress;
use super::signer::Signer;
use super::{keys, now_ms};
use crate::auth::Caller;
use crate::auth::Grant;
use crate::config::{self, EnvelopePeer};
use crate::limit::Accounts;
use crate::log::Complaint;
use crate::principal::Principal;
use crate::store::{Mark, Store};

/// Keeps a sender apart from a token's subject of the same name.
const ISSUER: &str = "envelope";
/// A mark outlives its envelope by this much and the skew, since a replica whose clock is behind still takes it.
const CLOCK_MARGIN: Duration = Duration::from_secs(300);
/// A message id is kept for as long as its call runs, outside any budget, and each frame of a stream repeats it.
const MAX_ID_BYTES: usize = 4096;
const STORE_FAILED: Fault = "the store could not record it";
const NOT_JSON: Fault = "its content is not JSON";

pub(crate) struct Reception {
    signer: Arc<Signer>,
    /// By their ids, as JSON text.
    senders: HashMap<String, Sender>,
    window: Window,
    /// Where replicas agree on what has been received.
    store: Option<Arc<Store>>,
    started_ms: u64,
    complaints: Mutex<HashMap<Fault, Complaint>>,
}

pub(crate) struct Sender {
    /// From 0, in the order of the options.
    pub number: usize,
    pub correlates: bool,
    keys: Vec<(Text<'static>, VerifyingKey, Arc<Grant>)>,
    replays: Mutex<Replays>,
}

/// An envelope that has been let in.
pub(crate) struct Letter<'a> {
    pub sender: &'a Sender,
    pub content: Text<'a>,
    pub address: ReturnAddress,
    grant: &'a Arc<Grant>,
}

/// An envelope that is answered with an `ERROR`.
pub(crate) struct Rejection {
    pub cause: Fault,
    pub address: ReturnAddress,
    /// The sender, if the envelope itself was good.
    grant: Option<Arc<Grant>>,
}

impl Reception {
    pub fn new(options: &config::Envelope, accounts: &Accounts, store: &Arc<Store>) -> Result<Self, String> {
        let (signer, mut senders) = (Arc::new(Signer::new(options)?), HashMap::new());
        for (index, peer) in options.peers.iter().enumerate() {
            let number = senders.len();
            let sender = senders.entry(Text::new(&peer.id).json().to_owned()).or_insert_with(|| Sender {
                number,
                correlates: peer.correlates,
                keys: Vec::new(),
                replays: Mutex::new(Replays::new(options.per_sender)),
            });
            let grant = Grant::new(principal(peer), accounts);
            sender.keys.push((Text::new(&peer.key_id), keys::verifying(peer, index)?, grant));
        }
        Ok(Self {
            signer,
            senders,
            window: keys::window(options),
            store: store.is_shared().then(|| store.clone()),
            started_ms: now_ms(),
            complaints: Mutex::default(),
        })
    }

    pub fn count_senders(&self) -> usize {
        self.senders.len()
    }

    pub fn check_fits_stdio(&self) -> Result<(), String> {
        self.signer.check_fits_stdio()
    }

    /// Applies the receive rules. It waits only for a shared store.
    pub async fn open<'a>(&'a self, bytes: &'a [u8], is_http: bool) -> Result<Letter<'a>, Rejection> {
        let received = Received::decode(bytes, is_http).map_err(|cause| self.reject(cause, None))?;
        let mut admitted = self.admit(&received, is_http);
        let envelope = received.envelope;
        if let Some(store) = self.store.as_ref().filter(|_| admitted.is_ok()) {
            admitted = Box::pin(self.record(store, &envelope)).await.and(admitted);
        }
        let (sender, grant) = admitted.map_err(|cause| self.reject(cause, Some(&envelope)))?;
        let address = ReturnAddress::new(&self.signer, Some(envelope.sender), Some(envelope.message_id));
        Ok(Letter { sender, content: envelope.content, address, grant })
    }

    /// Scans a letter's content. What is JSON at all is answered as it would be without an envelope.
    pub fn scan<'c>(
        &self,
        letter: &Letter<'_>,
        content: &'c str,
        max_depth: usize,
    ) -> Result<Result<Raw<'c>, Refusal>, Rejection> {
        match message::check(content.as_bytes(), max_depth) {
            Err(refusal) if refusal.error.code == PARSE_ERROR => {
                self.complain(NOT_JSON, letter.grant.principal.subject.as_deref());
                let (address, grant) = (letter.address.for_refusal(), Some(letter.grant.clone()));
                Err(Rejection { cause: NOT_JSON, address, grant })
            }
            checked => Ok(checked),
        }
    }

    pub fn reject_too_large(&self) -> Rejection {
        self.reject("it is larger than limits.message_bytes", None)
    }

    fn admit(&self, received: &Received<'_>, is_http: bool) -> Result<(&Sender, &Arc<Grant>), Fault> {
        let (now, envelope) = (now_ms(), &received.envelope);
        let (sender, grant) = received.verify(now, self.window, |sender, key_id| {
            let sender = self.senders.get(sender.json())?;
            let (_, key, grant) = sender.keys.iter().find(|(id, ..)| id == key_id)?;
            Some((key, (sender, grant)))
        })?;
        if envelope.recipient.as_ref() != Some(&self.signer.id) {
            return Err("it is not addressed to this server");
        }
        if envelope.intent != Intent::Task {
            return Err("it is not a TASK");
        }
        if envelope.message_id.with_escapes().len() > MAX_ID_BYTES {
            return Err("its message id is too long");
        }
        // A client on stdio may well sign before the process that it has started is up.
        if is_http && self.store.is_none() && envelope.timestamp_ms < self.started_ms {
            return Err("it is stamped before this server started");
        }
        sender.replays.lock().reserve(envelope, now).map(|()| (sender, grant))
    }

    async fn record(&self, store: &Store, envelope: &Envelope<'_>) -> Result<(), Fault> {
        let [recipient, sender, id, nonce] =
            [&self.signer.id, &envelope.sender, &envelope.message_id, &envelope.nonce]
                .map(|text| text.json().as_bytes());
        let life = envelope.expires_ms().saturating_sub(now_ms()) + self.window.skew_ms;
        let mark = Mark::of(&[b"envelope", recipient, sender, id, nonce]);
        match store.spend_mark(mark, Duration::from_millis(life) + CLOCK_MARGIN).await {
            Ok(true) if envelope.expires_ms() < now_ms() => Err(EXPIRED),
            Ok(true) => Ok(()),
            Ok(false) => Err(REPLAYED),
            Err(_) => Err(STORE_FAILED),
        }
    }

    fn reject(&self, cause: Fault, envelope: Option<&Envelope<'_>>) -> Rejection {
        // Only a configured name is logged, since any other is a stranger's text.
        let known = envelope.filter(|envelope| self.senders.contains_key(envelope.sender.json()));
        self.complain(cause, known.and_then(|envelope| envelope.sender.get()).as_deref());
        let (sender, id) = envelope.map(|envelope| (&envelope.sender, &envelope.message_id)).unzip();
        Rejection { cause, address: ReturnAddress::of_refusal(&self.signer, sender, id), grant: None }
    }

    fn complain(&self, cause: Fault, sender: Option<&str>) {
        self.complaints.lock().entry(cause).or_default().make(|| match sender {
            Some(sender) => format!("an envelope in the name of {:?} is refused: {cause}", excerpt(sender)),
            None => format!("an envelope is refused: {cause}"),
        });
    }
}

impl Letter<'_> {
    /// The sender as a caller. If a token was needed too, it lasts no longer than that.
    pub fn grant(&self, token: Option<&Arc<Grant>>) -> Arc<Grant> {
        let Some(expiry) = token.and_then(|token| token.principal.expires_at) else {
            return self.grant.clone();
        };
        let principal = Principal { expires_at: Some(expiry), ..Principal::clone(&self.grant.principal) };
        Arc::new(Grant { principal: Arc::new(principal), account: self.grant.account.clone() })
    }
}

impl Rejection {
    /// Whom the audit trail names.
    pub fn caller(&self, bearer: &Caller) -> Caller {
        Caller { grant: self.grant.clone().or_else(|| bearer.grant.clone()), ..bearer.clone() }
    }

    /// The same words for every cause. The status is not sent, and only tells the audit trail what happened.
    pub fn reply(&self) -> Reply {
        let (code, status) = match self.cause {
            NOT_JSON => (PARSE_ERROR, 400),
            TOO_MANY => (INVALID_REQUEST, 429),
            STORE_FAILED => (INVALID_REQUEST, 503),
            _ => (INVALID_REQUEST, 401),
        };
        outgoing::error(Some("null"), &RpcError::new(code, "Invalid envelope").with_status(status), None)
    }
}

fn principal(peer: &EnvelopePeer) -> Principal {
    Principal {
        tenant: peer.tenant.clone(),
        issuer: Some(ISSUER.into()),
        scopes: peer.scopes.clone(),
        claims: [("keyId".into(), peer.key_id.clone().into())].into_iter().collect(),
        ..Principal::new(&peer.id)
    }
}
