//! Behaviour that only Twilio has.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::{SignedDuration, Timestamp};

use crate::rig::*;

const AUTH_TOKEN: &str = "mock-twilio-auth-token";
const API_KEY_SID: &str = "SK00000000000000000000000000000000";
const API_KEY_SECRET: &str = "mock-twilio-api-secret";

/// Every value of this form field, in all the calls for this recipient.
fn sent_values(rig: &Rig, to: &str, field: &str) -> Vec<String> {
    let mut values = Vec::new();
    for call in rig.mock.received().iter().filter(|call| call.to == to) {
        let form = form_urlencoded::parse(call.body.as_bytes()).into_owned();
        values.extend(
            form.filter(|(name, _)| name.eq_ignore_ascii_case(field)).map(|(_, value)| value),
        );
    }
    values
}

fn use_api_key(rig: &mut Rig) -> &mut Rig {
    rig.set(&format!(
        "[vendors.acme]\napi_key_sid = '{API_KEY_SID}'\napi_key_secret = '{API_KEY_SECRET}'"
    ))
}

async fn warnings_about(rig: &Rig, text: &str) -> usize {
    let warnings = rig.run_json("config check").await["warnings"].clone();
    warnings.as_array().unwrap().iter().filter(|warning| warning.to_string().contains(text)).count()
}

#[tokio::test]
async fn twilio_is_asked_to_retry_its_callback_and_the_callback_still_resolves_a_lost_reply() {
    let twilio = Adapter::of_kind("twilio");
    let rig = twilio.rig().await;
    let gateway = twilio.serve_and_submit(&rig, [lose_reply()]).await;
    gateway.wait_for("n", "UNKNOWN").await;

    let url: url::Url =
        sent_values(&rig, &twilio.recipient(1), "StatusCallback")[0].parse().unwrap();
    assert_eq!(url.fragment(), Some("rc=5&rp=all&rt=5000"));

    let post = rig.mock.callback(&twilio.recipient(1), Stage::Sent, |_| {}).unwrap();
    assert_eq!(gateway.call_back(&post).await, 200);
    assert_eq!(gateway.fetch_record("n").await["reason"], "found_by_callback");
}

#[tokio::test]
async fn each_call_gives_twilio_the_time_that_is_left_until_expires_at() {
    let twilio = Adapter::of_kind("twilio");
    let mut rig = twilio.rig().await;
    rig.set("vendors.acme.retry.delays = ['1100ms']");
    rig.mock
        .script(&twilio.recipient(1), [Act::answer(twilio.dialect.refusal(Refusal::Credentials))]);
    let gateway = rig.serve().await;
    let expires_at = Timestamp::from_second(Timestamp::now().as_second() + 3600).unwrap();

    gateway
        .accept(twilio.notification_with("n", json!({ "expires_at": expires_at.to_string() })))
        .await;

    let record = gateway.wait_for("n", "SENT").await;
    let seconds_left =
        |call: &Value| expires_at.duration_since(timestamp(&call["at"])).as_secs().to_string();
    let expected: Vec<_> =
        history_entries(&record, "call_started").into_iter().map(seconds_left).collect();
    assert_eq!(sent_values(&rig, &twilio.recipient(1), "ValidityPeriod"), expected);
    assert_ne!(expected[0], expected[1]);
}

#[tokio::test]
async fn expires_at_is_not_passed_on_beyond_twilios_range_or_over_an_option() {
    let twilio = Adapter::of_kind("twilio");
    let rig = twilio.rig().await;
    let gateway = rig.serve().await;
    let after = |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).to_string();
    let option = json!({ "acme": { "validityPeriod": 60 } });
    let cases = [
        (json!({}), vec![]),
        (json!({ "expires_at": after(11) }), vec![]),
        (json!({ "expires_at": after(1), "options": option }), vec!["60"]),
    ];
    for (number, (mut fields, expected)) in (1..).zip(cases) {
        let id = format!("n{number}");
        fields["to"] = twilio.recipient(number).into();
        gateway.accept(twilio.notification_with(&id, fields)).await;

        gateway.wait_for(&id, "SENT").await;
        assert_eq!(sent_values(&rig, &twilio.recipient(number), "ValidityPeriod"), expected);
    }
}

#[tokio::test]
async fn an_api_key_sends_and_looks_up_while_the_auth_token_checks_callbacks() {
    let twilio = Adapter::of_kind("twilio");
    let mut rig = twilio.rig().await;
    use_api_key(&mut rig);
    let echo = Act::answer(json_reply(401, json!([API_KEY_SECRET, AUTH_TOKEN])));
    let gateway = twilio.serve_and_submit(&rig, [echo, lose_reply()]).await;

    let record = gateway.wait_for_why("n", "may or may not be this one").await;

    let basic = format!("Basic {}", STANDARD.encode(format!("{API_KEY_SID}:{API_KEY_SECRET}")));
    assert_eq!(rig.mock.received()[1].headers["authorization"], basic);
    assert!(!record.to_string().contains("mock-twilio"), "{record}");
    let post = rig.mock.callback(&twilio.recipient(1), Stage::Sent, |_| {}).unwrap();
    assert_eq!(gateway.call_back(&post).await, 200);
    assert_eq!(gateway.fetch_record("n").await["state"], "SENT");
}

#[tokio::test]
async fn an_api_key_alone_sends_asks_for_no_callback_and_causes_a_warning() {
    let twilio = Adapter::of_kind("twilio");
    let mut rig = twilio.rig().await;
    use_api_key(&mut rig).unset("vendors.acme.auth_token");

    twilio.serve_and_submit(&rig, []).await.wait_for("n", "SENT").await;

    assert_eq!(sent_values(&rig, &twilio.recipient(1), "StatusCallback"), [""; 0]);
    assert_eq!(warnings_about(&rig, "callbacks cannot be checked").await, 1);
}

#[tokio::test]
async fn the_first_of_two_auth_tokens_sends_and_either_signs_a_callback() {
    let twilio = Adapter::of_kind("twilio");
    let mut rig = twilio.rig().await;
    rig.set(&format!("vendors.acme.auth_token = ['{AUTH_TOKEN}', 'next']"));
    let gateway = twilio.serve_and_submit(&rig, [lose_reply()]).await;
    gateway.wait_for("n", "UNKNOWN").await;
    gateway.stop().await;
    let post = rig.mock.callback(&twilio.recipient(1), Stage::Sent, |_| {}).unwrap();

    let gateway = rig.set("vendors.acme.auth_token = ['next', 'other']").serve().await;
    assert_eq!(gateway.call_back(&post).await, 401);
    gateway.stop().await;
    rig.set(&format!("vendors.acme.auth_token = ['next', '{AUTH_TOKEN}']"));
    let gateway = rig.serve().await;

    assert_eq!(gateway.call_back(&post).await, 200);
    assert_eq!(gateway.fetch_record("n").await["state"], "SENT");
    assert_eq!(rig.calls_and_deliveries(&twilio.recipient(1)), (1, 1));
}

/// This test contacts none of these hosts, because `config check` makes no connections.
#[tokio::test]
async fn a_public_url_that_twilio_cannot_reach_causes_a_warning_unless_twilio_is_a_local_mock() {
    let mut rig = Adapter::of_kind("twilio").rig().await;
    rig.set("public_url = 'http://127.0.0.1:8080'");
    assert_eq!(warnings_about(&rig, "cannot reach").await, 0);

    rig.set("vendors.acme.base_url = 'https://twilio.example'");
    let private = [
        "localhost",
        "127.0.0.1",
        "10.1.2.3",
        "[::1]",
        "[fd00::1]",
        "didsend",
        "a.svc.cluster.local",
    ];
    for (hosts, count) in [(&private[..], 1), (&["notify.shop.example", "203.0.113.7"], 0)] {
        for host in hosts {
            rig.set(&format!("public_url = 'https://{host}:8443'"));
            assert_eq!(warnings_about(&rig, "cannot reach").await, count, "{host}");
        }
    }
}

#[tokio::test]
async fn a_possible_match_at_twilio_is_shown_and_resolves_nothing() {
    let twilio = Adapter::of_kind("twilio");
    let rig = twilio.rig().await;
    let gateway = rig.serve().await;
    gateway.accept(twilio.notification("earlier", 1)).await;
    gateway.wait_for("earlier", "SENT").await;
    let likely = rig.mock.add_stranger(&twilio.recipient(1), "Hello");
    for _ in 0..150 {
        rig.mock.add_stranger(&twilio.recipient(1), "Your code is 4711");
    }
    rig.mock.script(&twilio.recipient(1), [Act::lose_request()]);
    gateway.accept(twilio.notification("n", 1)).await;

    let record = gateway.wait_for_why("n", "may or may not be this one").await;

    let matched_ids: Vec<_> = record["hints"]
        .as_array()
        .unwrap()
        .iter()
        .map(|possible_match| &possible_match["message_id"])
        .collect();
    assert_eq!((&record["state"], matched_ids), (&json!("UNKNOWN"), vec![&json!(likely)]));
    let shown = rig.run("show n").await.stdout;
    assert!(shown.contains(&likely) && !shown.contains("Your code"), "{shown}");
    assert_eq!(rig.mock.record().calls, 2);
}
