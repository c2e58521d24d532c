//! Seals and opens a 1 kB request state `COUNT` times, by the engine's steps, and prints the seconds that each took.

use std::hint::black_box;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use trunnion_protocol::json::{Raw, quoted};
use trunnion_protocol::seal::{Holder, Keys, Lifetime, Purpose, Request, StateClaims};

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).unwrap();
    bytes
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

fn main() {
    let count: u32 = std::env::args().nth(1).and_then(|count| count.parse().ok()).expect("usage: seal COUNT");
    let keys = Keys::derive(&[random::<32>().into()], Purpose::RequestState).unwrap();
    let request =
        Request { method: "tools/call", target: "deploy", arguments: Raw::scanned(r#"{"env":"prod"}"#) };
    let (holder, state) = (Holder { audience: Some("bench"), principal: None }, "x".repeat(1000));
    let began = Instant::now();
    for _ in 0..count {
        let state = quoted(black_box(&state));
        let claims = StateClaims { state: Raw::scanned(&state), journal: None };
        let plaintext = claims.write(request, holder, Lifetime { now: now(), ttl: 600.0 }, random);
        let plaintext = keys.open(&black_box(keys.seal(&plaintext, &random()))).unwrap();
        assert_eq!(StateClaims::read(&plaintext, request, holder, now()).unwrap().claims, claims);
    }
    println!("{}", began.elapsed().as_secs_f64() / f64::from(count));
}
