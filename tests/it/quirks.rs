//! What only one vendor does.

use crate::rig::{adapter::*, *};

#[tokio::test]
async fn resends_409_for_a_request_still_running_is_repeated_until_it_has_an_answer() {
    let resend = Adapter::of("resend");
    let mut rig = resend.rig().await;
    rig.impatient();

    let record =
        resend.send(&rig, [Act::deliver().over(Wire::Held)]).await.until_at_rest("n").await;

    let statuses: Value =
        entries(&record, "call_ended").iter().map(|it| it["status"].clone()).collect();
    assert_eq!(statuses, json!([null, 409, 200]));
    assert_eq!(pick(&record, ["state", "contradiction"]), json!(["SENT", null]));
    assert_eq!(rig.calls_and_deliveries(&resend.to(1)), (3, 1));
}

#[tokio::test]
async fn resends_409_for_a_key_used_with_other_content_alerts_and_ends_all_calls() {
    let resend = Adapter::of("resend");
    let rig = resend.rig().await;
    let taken = Act::answer(resend.dialect.refusal(Refusal::KeyReused));

    let record = resend.send(&rig, [taken]).await.until_at_rest("n").await;

    assert_eq!(
        pick(&record, ["state", "reason", "contradiction"]),
        json!(["UNKNOWN", "key_taken", "key_taken"])
    );
    assert_has(rig.run("reconcile n").await.stdout, &["cannot be repeated"]);
    rig.run("check").await.expect(2);
    assert_eq!(rig.mock.record().calls, 1);
}

#[tokio::test]
async fn twilios_likely_matches_are_hints_that_settle_nothing() {
    let twilio = Adapter::of("twilio");
    let rig = twilio.rig().await;
    let gateway = rig.serve().await;
    gateway.accept(twilio.note("earlier", 1)).await;
    gateway.until("earlier", "SENT").await;
    let likely = rig.mock.add_stranger(&twilio.to(1), "Hello");
    for _ in 0..150 {
        rig.mock.add_stranger(&twilio.to(1), "Your code is 4711");
    }
    rig.mock.script(&twilio.to(1), [Act::lose_request()]);
    gateway.accept(twilio.note("n", 1)).await;

    let record = gateway.until_why("n", "a hint and no proof").await;

    let hinted: Vec<_> =
        record["hints"].as_array().unwrap().iter().map(|it| &it["message_id"]).collect();
    assert_eq!((&record["state"], hinted), (&json!("UNKNOWN"), vec![&json!(likely)]));
    let shown = rig.run("show n").await.stdout;
    assert!(shown.contains(&likely) && !shown.contains("Your code"), "{shown}");
    assert_eq!(rig.mock.record().calls, 2);
}

#[tokio::test]
async fn notifys_smoke_test_recipients_which_it_never_lists_do_not_make_its_lookup_look_behind() {
    let notify = Adapter::of("govuk-notify");
    let mut rig = notify.rig().await;
    let gateway = rig.impatient().serve().await;
    gateway.accept(notify.note_with("smoke", json!({ "to": "07700 900111" }))).await;
    gateway.until("smoke", "SENT").await;
    rig.mock.script(&notify.to(1), [Act::lose_request()]);

    gateway.accept(notify.note("n", 1)).await;

    gateway.until("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries(&notify.to(1)), (2, 1));
}

#[tokio::test]
async fn postmark_is_asked_in_the_stream_that_the_message_went_to() {
    let postmark = Adapter::of("postmark");
    let mut rig = postmark.rig().await;
    let gateway = rig.impatient().serve().await;
    rig.mock.script(&postmark.to(1), [lose_reply()]);

    gateway
        .accept(
            postmark.note_with("n", json!({ "options": { "acme": { "messageStream": "news" } } })),
        )
        .await;

    assert_eq!(gateway.until_at_rest("n").await["reason"], "found_by_lookup");
    assert_eq!(rig.calls_and_deliveries(&postmark.to(1)), (1, 1));
}

#[tokio::test]
async fn a_code_in_the_body_decides_where_the_status_would_mislead() {
    let cases = [
        ("aliyun-sms", 200, json!({ "Code": "isv.OUT_OF_SERVICE" }), "access_refused"),
        ("aliyun-sms", 200, json!({ "Code": "isv.DAY_LIMIT_CONTROL" }), "throttled"),
        ("aliyun-sms", 400, json!({ "Code": "Throttling.User" }), "throttled"),
        ("aliyun-sms", 200, json!({ "Code": "isp.SYSTEM_ERROR" }), "ambiguous_reply"),
        ("aliyun-sms", 400, json!({ "Code": "Unheard.Of" }), "ambiguous_reply"),
        ("aliyun-sms", 200, json!({ "Message": "OK" }), "unreadable_reply"),
        ("postmark", 422, json!({ "ErrorCode": 405 }), "access_refused"),
        ("postmark", 422, json!({ "ErrorCode": 406 }), "refused"),
        ("postmark", 200, json!({ "ErrorCode": 406, "MessageID": "m" }), "ambiguous_reply"),
        ("postmark", 200, json!({ "MessageID": "m" }), "accepted"),
        ("webhook", 410, json!({}), "access_refused"),
        ("webhook", 202, json!({}), "accepted"),
    ];
    for (kind, status, body, reason) in cases {
        let adapter = Adapter::of(kind);
        let rig = adapter.rig().await;
        let gateway = adapter.send(&rig, [Act::answer(reply(status, body.clone()))]).await;
        let record = gateway
            .until_record("n", "is called", |it| !entries(it, "call_ended").is_empty())
            .await;
        assert_eq!(entries(&record, "call_ended")[0]["reason"], reason, "{kind}: {body}");
    }
}

#[tokio::test]
async fn an_http_lookup_reads_every_page_by_token_or_by_number() {
    let http = Adapter::of("http");
    for pages in ["next = '$.next_page', parameter = 'page'", "parameter = 'page', first = 1"] {
        let mut rig = http.rig().await;
        rig.unset("vendors.acme.lookup.pages")
            .set(&format!("vendors.acme.lookup.pages = {{ {pages} }}"));
        rig.impatient().set("reconcile.delays = ['1h']");
        let gateway = http.send(&rig, [lose_reply()]).await;
        gateway.until("n", "UNKNOWN").await;
        for _ in 0..45 {
            rig.mock.add_stranger(&http.to(1), "Hello");
        }

        assert_eq!(rig.json("reconcile n").await["reason"], "found_by_lookup", "{pages}");
        assert_eq!(rig.mock.record().lookups, 3);
    }
}

#[tokio::test]
async fn a_list_that_never_ends_or_leads_to_another_host_is_not_absence() {
    let http = Adapter::of("http");
    let mut rig = http.rig().await;
    rig.set("reconcile.delays = ['1h']");
    let elsewhere = MockProvider::start(Behaviour::default()).await.unwrap();
    let gateway = http.send(&rig, [lose_reply()]).await;
    gateway.until("n", "UNKNOWN").await;

    for (next, words) in [
        ("/messages?to=1".into(), "had not ended"),
        (elsewhere.url() + "/messages?to=1", "another host"),
    ] {
        rig.mock.set_lookup(answering(reply(200, json!({ "messages": [], "next": next }))));
        assert_has(rig.run("reconcile n").await.stdout, &["is UNKNOWN", words]);
    }
    assert_eq!(elsewhere.record().lookups, 0);
}

#[tokio::test]
async fn a_page_with_nothing_at_next_ends_the_list_only_if_it_is_known_to_be_short() {
    let http = Adapter::of("http");
    let mut rig = http.rig().await;
    rig.set("reconcile.delays = ['1h']\nvendors.acme.lookup.pages.next = '$.nxet'");
    let gateway = http.send(&rig, [Act::lose_request()]).await;
    gateway.until("n", "UNKNOWN").await;
    rig.mock.add_stranger(&http.to(1), "Hello");

    assert_has(rig.run("reconcile n").await.stdout, &["nothing at `pages.next`"]);
    rig.set("vendors.acme.lookup.pages.size = 20");
    assert_has(rig.run("reconcile n").await.stdout, &["no accepted message is listed"]);
}

#[tokio::test]
async fn postmarks_bounce_after_a_delivery_may_be_an_auto_reply_and_sets_no_delivery() {
    let postmark = Adapter::of("postmark");
    let rig = postmark.rig().await;
    let id = postmark.send(&rig, []).await.until("n", "SENT").await["vendor_message_id"].clone();
    let events = json!([{ "Type": "Delivered" }, { "Type": "Bounced" }]);
    rig.mock.set_lookup(answering(reply(200, json!({ "MessageID": id, "MessageEvents": events }))));

    assert_eq!(rig.json("reconcile n").await["delivery"], Value::Null);
}

#[tokio::test]
async fn a_token_in_a_url_is_blanked_out_of_an_error_page_that_echoes_it() {
    for (kind, key) in [("webhook", "url"), ("http", "send.url")] {
        let adapter = Adapter::of(kind);
        let mut rig = adapter.rig().await;
        rig.env.push(("HOOK", rig.mock.url() + "/send?token=s3cret-s3cret"));
        rig.set(&format!("vendors.acme.{key} = '${{HOOK}}'"));
        let echo =
            Act::answer(status(404).set_body_string("Cannot POST /send?token=s3cret-s3cret"));

        let record = adapter.send(&rig, [echo]).await.until("n", "SENT").await;

        assert_eq!(
            entries(&record, "call_ended")[0]["reply"],
            "Cannot POST /send?token=*************"
        );
    }
}
