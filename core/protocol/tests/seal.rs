//! Sealed request state: the official SDK's tokens, and every way in which one can be wrong.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trunnion_protocol::json::{Raw, canonical, quoted, scan};
use trunnion_protocol::seal::{Holder, Keys, Lifetime, Purpose, Request, StateClaims};

const NOW: f64 = 1_800_000_000.5;
const HOLDER: Holder<'_> = Holder { audience: Some("shop"), principal: Some(b"ada") };

fn keys(secrets: &[u8], purpose: Purpose) -> Keys {
    Keys::derive(&secrets.iter().map(|&byte| vec![byte; 32]).collect::<Vec<_>>(), purpose).unwrap()
}

fn request() -> Request<'static> {
    Request { method: "tools/call", target: "buy", arguments: Raw::scanned(r#"{"b":1,"a":2}"#) }
}

fn claims() -> String {
    let claims = StateClaims { state: Raw::scanned(r#""s""#), journal: None };
    claims.write(request(), HOLDER, Lifetime { now: NOW, ttl: 0.25 }, || [7; 8])
}

#[test]
fn the_official_sdks_tokens_open() {
    let Some(data) = std::env::var_os("TRUNNION_TEST_DATA") else {
        return eprintln!("skipped: TRUNNION_TEST_DATA is not set");
    };
    let text =
        std::fs::read_to_string(std::path::Path::new(&data).join("vectors/request-state.json")).unwrap();
    let vectors = scan(&text, 9).unwrap();
    let secrets: Vec<_> =
        vectors.get("keys").unwrap().items().map(|key| key.as_wtf8().unwrap().into()).collect();
    let keys = Keys::derive(&secrets, Purpose::RequestState).unwrap();
    let (audience, minted) =
        (vectors.get_str("audience"), vectors.get("minted_at").unwrap().as_f64().unwrap());
    let cases: Vec<_> = vectors.get("cases").unwrap().items().collect();
    assert!(cases.len() >= 8);
    for case in cases {
        let field = |name| case.get_str(name).unwrap();
        let (params, principal) = (field("params_json"), case.get("principal").unwrap().as_wtf8());
        let params = scan(&params, 99).unwrap();
        let target = params.get_str("name").or(params.get_str("uri")).unwrap();
        let arguments = params.get("arguments").unwrap_or(Raw::EMPTY_OBJECT);
        let request = Request { method: &field("method"), target: &target, arguments };
        let holder = Holder { audience: audience.as_deref(), principal: principal.as_deref() };
        let plaintext = keys.open(&field("token")).unwrap();
        assert_eq!(plaintext, field("claims_json"));
        let opened =
            StateClaims::read(&plaintext, request, holder, minted + 1.0).map(|o| o.claims.state.as_wtf8());
        assert_eq!(opened, Ok(case.get("state").unwrap().as_wtf8()), "{}", field("name"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_altered_token_opens(
        state in ".{0,9}",
        nonce in any::<[u8; 12]>(),
        at in any::<prop::sample::Index>(),
        removed in 0_usize..3,
        inserted in "[A-Za-z0-9_=+/. -]{0,2}",
    ) {
        let keys = keys(&[1, 2], Purpose::RequestState);
        let token = keys.seal(&quoted(&state), &nonce);
        prop_assert_eq!(keys.open(&token), Ok(quoted(&state)));
        let (mut altered, at) = (token.clone(), at.index(token.len() + 1));
        altered.replace_range(at..token.len().min(at + removed), &inserted);
        prop_assert_eq!(keys.open(&altered).is_ok(), altered == token);
    }
}

#[test]
fn the_first_key_seals_and_all_open() {
    let ring = |secrets: &[u8]| keys(secrets, Purpose::RequestState);
    let token = ring(&[1, 2]).seal("x", &[0; 12]);
    assert_eq!(
        [ring(&[1]), ring(&[2, 1]), ring(&[2])].map(|keys| keys.open(&token).is_ok()),
        [true, true, false]
    );
    assert!(keys(&[1], Purpose::Handle).open(&token.replacen('v', "h", 1)).is_err());
    for bad in [vec![vec![1; 31]], vec![vec![1; 32], vec![1; 32]], vec![]] {
        assert!(Keys::derive(&bad, Purpose::RequestState).is_err());
    }
}

#[test]
fn claims_hold_for_one_request_holder_and_time() {
    let read = |request, holder, now| StateClaims::read(&claims(), request, holder, now).map(drop);
    let with_arguments = |text| Request { arguments: Raw::scanned(text), ..request() };
    assert_eq!(read(with_arguments(r#"{ "a": 2, "\u0062": 1 }"#), HOLDER, NOW - 60.0), Ok(()));
    let refusals = [
        (read(request(), HOLDER, NOW + 0.25), "expired"),
        (read(request(), HOLDER, NOW - 60.5), "made in the future"),
        (read(Request { method: "prompts/get", ..request() }, HOLDER, NOW), "another method"),
        (read(Request { target: "sell", ..request() }, HOLDER, NOW), "another target"),
        (read(with_arguments(r#"{"b":1,"a":2.0}"#), HOLDER, NOW), "other arguments"),
        (read(request(), Holder { audience: Some("bank"), ..HOLDER }, NOW), "another audience"),
        (read(request(), Holder { audience: None, ..HOLDER }, NOW), "another audience"),
        (read(request(), Holder { principal: Some(b"bob"), ..HOLDER }, NOW), "another principal"),
        (read(request(), Holder { principal: None, ..HOLDER }, NOW), "another principal"),
    ];
    refusals.into_iter().for_each(|(refusal, cause)| assert_eq!(refusal, Err(cause)));
    for (good, bad) in
        [(r#""v":1"#, r#""v":2"#), (r#""s":"s""#, r#""s":5"#), (r#""exp""#, r#""x""#), (r#""p""#, r#""q""#)]
    {
        assert!(StateClaims::read(&claims().replace(good, bad), request(), HOLDER, NOW).is_err(), "{bad}");
    }
}

#[test]
fn canonical_values_are_spelt_as_cpython_spells_them() {
    let cases = [
        (
            "[1.0, 1e2, -0.0, -0, 0e5, 1E400, 12345678901234567890123]",
            "[1.0,100.0,-0.0,0,0.0,Infinity,12345678901234567890123]",
        ),
        (
            "[1e15, 1e16, 1.5e300, 0.0001, 0.00001234, 5e-324]",
            "[1000000000000000.0,1e+16,1.5e+300,0.0001,1.234e-05,5e-324]",
        ),
        ("[2.98023223876953125e-8, 123.456]", "[2.9802322387695312e-08,123.456]"),
        (
            r#"{"😀":1,"\uffff":2,"\ud800":"\u007f\/\b é"}"#,
            r#"{"\ud800":"\u007f/\b \u00e9","\uffff":2,"\ud83d\ude00":1}"#,
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(canonical(scan(text, 9).unwrap()), expected);
    }
}
