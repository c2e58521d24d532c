//! HS256 envelopes in the json encoding: signs each request, and verifies each reply.

use std::borrow::Cow;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::Sha256;

use crate::check::Heard;
use crate::exchange::{FIRST_ID, Task, excerpt, write_digits};

// The harness configures the server with the same names.
const DRIVER: &str = "bench.driver";
const SERVER: &str = "bench.server";
const KEY_ID: &str = "bench";
const VERSION: &str = "7h3/0.1";
const TIME_WIDTH: usize = 13;
const SIGNATURE_WIDTH: usize = 43;
const CLOSING: &str = r#""}}"#;

pub struct Signer {
    keyed: Hmac<Sha256>,
    /// Random, and followed by the request's id in a message id or nonce: a server outlives many runs.
    run: String,
    /// An envelope is written in its canonical form: these parts, with the time between the first two.
    before_time: String,
    after_time: String,
    unsigned_end: String,
}

impl Signer {
    pub fn new(secret: &str, task: &Task) -> Result<Self> {
        let mut random = [0; 12];
        getrandom::fill(&mut random).ok().context("the system gave no random bytes")?;
        let (run, content) = (BASE64.encode(random), json!(task.body()));
        Ok(Self {
            keyed: Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length"),
            before_time: format!(
                "{{\"body\":{{\"content\":{content},\"intent\":\"TASK\"}},\"header\":{{\
                 \"messageId\":\"m{run}{FIRST_ID}\",\"nonce\":\"n{run}{FIRST_ID}\",\
                 \"recipient\":\"{SERVER}\",\"sender\":\"{DRIVER}\",\"timestampMs\":"
            ),
            after_time: format!(r#","ttlMs":60000,"version":"{VERSION}"}}"#),
            unsigned_end: format!(
                r#","signature":{{"alg":"HS256","keyId":"{KEY_ID}","value":"{}{CLOSING}"#,
                "_".repeat(SIGNATURE_WIDTH)
            ),
            run,
        })
    }

    /// An envelope with room for its time and signature.
    pub fn blank(&self) -> String {
        [&*self.before_time, &"_".repeat(TIME_WIDTH), &self.after_time, &self.unsigned_end].concat()
    }

    /// Stamps and signs the blank envelope that `bytes` starts with.
    pub fn sign(&self, bytes: &mut [u8]) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        write_digits(now.as_millis() as u64, &mut bytes[self.before_time.len()..][..TIME_WIDTH]);
        let (signed, rest) = bytes.split_at_mut(self.before_time.len() + TIME_WIDTH + self.after_time.len());
        let signature = self.keyed.clone().chain_update(signed).chain_update("}").finalize().into_bytes();
        let room = &mut rest[self.unsigned_end.len() - CLOSING.len() - SIGNATURE_WIDTH..][..SIGNATURE_WIDTH];
        BASE64.encode_slice(signature, room).expect("32 bytes make 43 characters");
    }

    /// The id of the request that a correct reply answers. Anything else is an error.
    pub fn check(&self, task: &Task, reply: &[u8]) -> Result<u64> {
        self.answered_id(task, reply).with_context(|| format!("wrong envelope: {}", excerpt(reply)))
    }

    fn answered_id(&self, task: &Task, reply: &[u8]) -> Result<u64> {
        let envelope: Envelope = serde_json::from_str(str::from_utf8(reply)?)?;
        let Envelope { body, header, signature } = &envelope;
        ensure!(signature.alg == "HS256" && signature.key_id == KEY_ID, "signed with another key");
        let mut canonical = Vec::with_capacity(reply.len());
        serde_json::to_writer(&mut canonical, &envelope)?;
        let mut claimed = [0; 32];
        let is_whole = BASE64.decode_slice(signature.value, &mut claimed) == Ok(claimed.len());
        let is_signed = is_whole && self.keyed.clone().chain_update(canonical).verify_slice(&claimed).is_ok();
        ensure!(is_signed, "a bad signature");
        ensure!(header.version == VERSION, "another version");
        ensure!(header.sender == SERVER, "from another sender");
        ensure!(header.recipient == DRIVER, "for another recipient");
        ensure!(body.intent == "RESULT", "a refusal");
        let Heard::Answer { id } = task.check(body.content.as_bytes())? else { bail!("not an answer") };
        let digits = body.correlation_id.strip_prefix('m').and_then(|rest| rest.strip_prefix(&self.run));
        ensure!(digits.is_some_and(|digits| digits.parse() == Ok(id)), "correlated with another request");
        Ok(id)
    }
}

/// Fields are in alphabetical order, so serializing one gives the bytes that were signed.
#[derive(Deserialize, Serialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    body: Body<'a>,
    header: Header<'a>,
    #[serde(skip_serializing)]
    signature: Signature<'a>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    capability: Option<&'a str>,
    content: Cow<'a, str>,
    correlation_id: &'a str,
    intent: &'a str,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Header<'a> {
    message_id: &'a str,
    nonce: &'a str,
    recipient: &'a str,
    sender: &'a str,
    timestamp_ms: u64,
    ttl_ms: u64,
    version: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Signature<'a> {
    alg: &'a str,
    key_id: &'a str,
    value: &'a str,
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const SECRET: &str = "a secret of the test";
    const ID: u64 = FIRST_ID + 907;

    fn signature(secret: &str, envelope: &Value) -> String {
        let mut signed = json!({"body": envelope["body"], "header": envelope["header"]});
        signed.sort_all_objects();
        let keyed = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
        BASE64.encode(keyed.chain_update(signed.to_string()).finalize().into_bytes())
    }

    fn request(task: &Task, signer: &Signer, id: u64) -> Value {
        let mut line = Vec::new();
        task.stdio_request(Some(signer)).append(id, &mut line);
        serde_json::from_slice(&line).unwrap()
    }

    #[test]
    fn each_request_is_signed_and_new() {
        let task = Task::echo(200);
        let [one, other] = [(); 2].map(|()| Signer::new(SECRET, &task).unwrap());
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
        let began = now();
        let [first, rest @ ..] =
            [(&one, ID), (&one, ID + 1), (&other, ID)].map(|(by, id)| request(&task, by, id));
        assert!((began..=now()).contains(&first["header"]["timestampMs"].as_u64().unwrap()));
        for next in rest {
            assert_eq!(next["signature"]["value"], signature(SECRET, &next));
            assert_ne!(next["header"]["messageId"], first["header"]["messageId"]);
            assert_ne!(next["header"]["nonce"], first["header"]["nonce"]);
        }
    }

    #[test]
    fn only_the_servers_signed_answer_to_that_request_passes() {
        let task = Task::echo(200);
        let signer = Signer::new(SECRET, &task).unwrap();
        let message_id = |signer, id| request(&task, signer, id)["header"]["messageId"].clone();
        let call = request(&task, &signer, ID);
        let call: Value = serde_json::from_str(call["body"]["content"].as_str().unwrap()).unwrap();
        let answer = |text: &Value| {
            json!({"id": ID, "result": {"content": [{"type": "text", "text": text}]}}).to_string()
        };
        let right = json!({
            "header": {
                "version": VERSION, "messageId": "1", "nonce": "2", "timestampMs": 3, "ttlMs": 4,
                "sender": SERVER, "recipient": DRIVER,
            },
            "body": {
                "intent": "RESULT", "correlationId": message_id(&signer, ID),
                "content": answer(&call["params"]["arguments"]["text"]),
            },
            "signature": {"alg": "HS256", "keyId": KEY_ID},
        });
        let signed = |secret, mut reply: Value| {
            reply["signature"]["value"] = signature(secret, &reply).into();
            reply
        };
        let check = |reply: &Value| signer.check(&task, reply.to_string().as_bytes());
        let cause = |reply: &Value| check(reply).unwrap_err().root_cause().to_string();
        assert_eq!(check(&signed(SECRET, right.clone())).unwrap(), ID);

        assert_eq!(cause(&signed("another secret", right.clone())), "a bad signature");
        let mut altered = signed(SECRET, right.clone());
        altered["header"]["nonce"] = "5".into();
        assert_eq!(cause(&altered), "a bad signature");
        assert!(check(&right).is_err(), "unsigned");

        let another_run = Signer::new(SECRET, &task).unwrap();
        for (field, value, expected) in [
            ("/signature/keyId", json!("other"), "signed with another key"),
            ("/signature/alg", json!("ED25519"), "signed with another key"),
            ("/header/version", json!("7h3/0.2"), "another version"),
            ("/header/sender", json!(DRIVER), "from another sender"),
            ("/header/recipient", json!(SERVER), "for another recipient"),
            ("/body/intent", json!("ERROR"), "a refusal"),
            ("/body/correlationId", message_id(&signer, ID + 1), "correlated with another request"),
            ("/body/correlationId", message_id(&another_run, ID), "correlated with another request"),
            ("/body/content", json!(answer(&json!("other"))), "not the text that was sent"),
        ] {
            let mut wrong = right.clone();
            *wrong.pointer_mut(field).unwrap() = value;
            assert_eq!(cause(&signed(SECRET, wrong)), expected, "{field}");
        }
    }
}
