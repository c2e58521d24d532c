//! The client's side against a server that lies.

use trunnion_protocol::envelope::{Encoding, Envelope, Intent, Received, SigningKey, Text};

use super::signer::Signer;
use super::{Correspondent, Opened, new_ed25519, new_secret};
use crate::config::{self, EnvelopeKey, EnvelopePeer};

const RESPONSE: &str = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
const PROGRESS: &str = r#"{"jsonrpc":"2.0","method":"notifications/progress"}"#;

struct Pair {
    client: Correspondent,
    server: Signer,
    is_stdio: bool,
}

/// The client's options and the server's.
fn options() -> [config::Envelope; 2] {
    let (secret, (private, public)) = (Some(new_secret()), new_ed25519());
    let peer =
        EnvelopePeer { id: "server".into(), key_id: "k".into(), ed25519: Some(public), ..Default::default() };
    let key = |secret, ed25519| EnvelopeKey { id: "k".into(), secret, ed25519 };
    [
        config::Envelope {
            id: "client".into(),
            key: key(secret, None),
            peers: vec![peer],
            ..Default::default()
        },
        config::Envelope { id: "server".into(), key: key(None, Some(private)), ..Default::default() },
    ]
}

fn on_both_transports(test: impl Fn(&Pair)) {
    [true, false].into_iter().for_each(|is_stdio| test(&Pair::new(is_stdio)));
}

fn frame(seq: u64, message: &str) -> String {
    format!(r#"{{"stream":"s","seq":{seq},"message":{message}}}"#)
}

fn end(seq: u64, count: u64) -> String {
    format!(r#"{{"stream":"s","seq":{seq},"end":true,"count":{count}}}"#)
}

fn message(text: &str, on: Option<u64>) -> Opened {
    Opened::Message { text: text.into(), on }
}

#[track_caller]
fn assert_fails(opened: Opened, expected: Option<u64>, words: &str) {
    let Opened::Failed { request, error } = opened else { panic!("{opened:?} is no failure ({words})") };
    assert_eq!(request, expected, "{words}");
    assert!(error.message.contains(words) && error.message.contains("unknown"), "{}", error.message);
}

impl Pair {
    fn new(is_stdio: bool) -> Self {
        let [client, server] = options();
        let client = Correspondent::new(&client, is_stdio).unwrap();
        Self { client, server: Signer::new(&server).unwrap(), is_stdio }
    }

    /// Gives the envelope's message id.
    fn send(&self, method: &str, request: Option<u64>) -> Text<'static> {
        let bytes = self.client.seal(&format!(r#"{{"method":"{method}"}}"#), request).unwrap();
        Received::decode(&bytes, false).unwrap().envelope.message_id.into_owned()
    }

    fn reply(&self, id: &Text<'_>, content: &str, change: impl FnOnce(&mut Envelope<'_>)) -> Vec<u8> {
        let client = Text::new("client");
        let mut envelope = self.server.enclose(Intent::Result, content, Some(&client), Some(id));
        change(&mut envelope);
        envelope.to_bytes(&self.server.key, Encoding::Compact)
    }

    /// On HTTP, in the response to request 1.
    fn open(&self, bytes: &[u8]) -> Opened {
        self.client.open(bytes, (!self.is_stdio).then_some(1))
    }

    fn hear(&self, id: &Text<'_>, content: &str) -> Opened {
        self.open(&self.reply(id, content, |_| {}))
    }
}

#[test]
fn a_true_reply_is_believed_once() {
    on_both_transports(|pair| {
        let reply = pair.reply(&pair.send("ping", Some(1)), RESPONSE, |_| {});
        assert_eq!(pair.open(&reply), message(RESPONSE, Some(1)));
        assert_fails(pair.open(&reply), (!pair.is_stdio).then_some(1), "received before");
        let null = pair.reply(&pair.send("note", None), "null", |_| {});
        assert_eq!(pair.client.open(&null, None), Opened::Nothing);
    });
}

#[test]
fn a_false_reply_fails_its_request() {
    type Change = fn(&mut Envelope<'_>);
    let lies: [(Change, &str); 11] = [
        (|reply| reply.sender = Text::new("other"), "sender or key is unknown"),
        (|reply| reply.recipient = Some(Text::new("other")), "addressed to someone else"),
        (|reply| reply.recipient = None, "addressed to someone else"),
        (|reply| reply.intent = Intent::Task, "neither"),
        (|reply| reply.intent = Intent::Error, "refused the envelope"),
        (|reply| reply.timestamp_ms -= 60_001, "expired"),
        (|reply| reply.timestamp_ms += 600_000, "future"),
        (|reply| reply.content = Text::new("{"), "not JSON"),
        (|reply| reply.content = Text::new("null"), "without a response"),
        (|reply| reply.content = Text::new(&RESPONSE.replace('1', "2")), "request's id"),
        (|reply| reply.content = Text::new(&RESPONSE.replace('1', "\"1\"")), "request's id"),
    ];
    on_both_transports(|pair| {
        for (lie, words) in lies {
            assert_fails(pair.open(&pair.reply(&pair.send("ping", Some(1)), RESPONSE, lie)), Some(1), words);
        }
        let good = pair.reply(&pair.send("ping", Some(1)), RESPONSE, |_| {});
        let forged = Received::decode(&good, false).unwrap().envelope;
        let forged =
            forged.to_bytes(&SigningKey::ed25519("k", new_ed25519().0.as_bytes()).unwrap(), Encoding::Json);
        assert_fails(pair.open(&forged), Some(1), "signature is wrong");
        assert!(!matches!(pair.open(&good), Opened::Message { .. }));
        pair.send("ping", Some(1));
        assert_fails(pair.open(RESPONSE.as_bytes()), Some(1), "no signature");
    });
}

#[test]
fn another_requests_reply_is_refused() {
    let pair = Pair::new(false);
    let [_, other] = [1, 2].map(|request| pair.send("ping", Some(request)));
    assert_fails(pair.hear(&other, RESPONSE), Some(1), "another message");
    let theirs = RESPONSE.replace('1', "2");
    assert_fails(pair.client.open(&pair.reply(&other, &theirs, |_| {}), None), None, "another message");
    assert_eq!(pair.client.open(&pair.reply(&other, &theirs, |_| {}), Some(2)), message(&theirs, Some(2)));
    on_both_transports(|pair| {
        let failed = (!pair.is_stdio).then_some(1);
        let id = pair.send("ping", Some(1));
        assert_fails(
            pair.open(&pair.reply(&id, RESPONSE, |reply| reply.correlation_id = None)),
            failed,
            "another",
        );
        pair.send("ping", Some(1));
        assert_fails(pair.hear(&Text::new("earlier"), RESPONSE), failed, "another message");
    });
}

#[test]
fn a_streams_response_waits_for_its_end() {
    on_both_transports(|pair| {
        let id = pair.send("tools/call", Some(1));
        assert_eq!(pair.hear(&id, &frame(0, PROGRESS)), message(PROGRESS, Some(1)));
        assert_eq!(pair.hear(&id, &frame(1, RESPONSE)), Opened::Nothing);
        assert_eq!(pair.hear(&id, &end(2, 2)), message(RESPONSE, Some(1)));
    });
}

#[test]
fn a_broken_stream_fails_its_request() {
    let broken = [
        (vec![frame(1, RESPONSE)], "gap"),
        (vec![frame(0, PROGRESS), frame(2, RESPONSE)], "gap"),
        (vec![frame(0, RESPONSE), end(2, 2)], "gap"),
        (vec![frame(0, RESPONSE), end(1, 2)], "wrong count"),
        (vec![frame(0, PROGRESS), end(1, 1)], "without a response"),
        (vec![frame(0, PROGRESS), RESPONSE.into()], "no end"),
        (vec![frame(0, RESPONSE), frame(1, PROGRESS)], "goes on"),
        (vec![frame(0, &RESPONSE.replace('1', "2"))], "request's id"),
    ];
    on_both_transports(|pair| {
        for (contents, words) in &broken {
            let id = pair.send("tools/call", Some(1));
            let last = contents.iter().map(|content| pair.hear(&id, content)).reduce(|_, later| later);
            assert_fails(last.unwrap(), Some(1), words);
        }
    });
}

#[test]
fn on_stdio_a_refusal_that_names_nothing_fails_the_largest_and_junk_fails_none() {
    let pair = Pair::new(true);
    let ids = [("a", 1), ("a much longer one", 2), ("b", 3)].map(|(method, id)| pair.send(method, Some(id)));
    assert_fails(pair.open(b"Listening on stdio"), None, "not a well-formed");
    let refusal = pair.reply(&ids[0], "{}", |reply| {
        (reply.intent, reply.recipient, reply.correlation_id) = (Intent::Error, None, None);
    });
    assert_fails(pair.open(&refusal), Some(2), "refused the envelope");
    assert_fails(pair.open(br#"{"jsonrpc":"2.0","error":{"code":-32600}}"#), Some(1), "no signature");
}

#[test]
fn on_stdio_news_answers_initialize_and_a_forgotten_request_is_ignored() {
    let pair = Pair::new(true);
    let hello = pair.send("initialize", Some(1));
    assert_eq!(pair.hear(&hello, RESPONSE), message(RESPONSE, Some(1)));
    pair.client.forget(1);
    assert_eq!(pair.hear(&hello, &frame(0, PROGRESS)), message(PROGRESS, None));
    assert_fails(pair.hear(&hello, &frame(1, RESPONSE)), None, "another message");
    let cancelled = pair.send("tools/call", Some(1));
    pair.client.forget(1);
    assert_eq!(
        [frame(0, PROGRESS), end(1, 1)].map(|late| pair.hear(&cancelled, &late)),
        [Opened::Nothing, Opened::Nothing]
    );
    (0..4096).for_each(|_| _ = pair.send("note", None));
    assert_fails(pair.hear(&cancelled, "null"), None, "another message");
}

#[test]
fn options_and_messages_that_cannot_work_are_refused() {
    let [mut client, _] = options();
    client.format = crate::config::EnvelopeFormat::Binary;
    assert!(Correspondent::new(&client, true).is_err_and(|fault| fault.contains("stdio")));
    let binary = Correspondent::new(&client, false).unwrap();
    assert_eq!(binary.content_type(), "application/octet-stream");
    assert!(binary.seal(&format!("\"{}\"", "x".repeat(1 << 20)), Some(1)).is_err());
    client.peers.push(EnvelopePeer { id: "second".into(), ..client.peers[0].clone() });
    assert!(Correspondent::new(&client, false).is_err_and(|fault| fault.contains("one id")));
}
