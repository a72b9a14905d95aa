//! Behaviour that only one kind of vendor has. `adapters` has the tests that all kinds share, and
//! `twilio` has Twilio's.

use crate::rig::*;

#[tokio::test]
async fn a_409_from_resend_for_a_request_still_running_is_repeated_until_it_has_an_answer() {
    let resend = Adapter::of_kind("resend");
    let mut rig = resend.rig().await;
    rig.use_short_timeout();

    let record = resend
        .serve_and_submit(&rig, [Act::deliver().over(Wire::Held)])
        .await
        .wait_until_idle("n")
        .await;

    let statuses: Value = history_entries(&record, "call_ended")
        .iter()
        .map(|entry| entry["status"].clone())
        .collect();
    assert_eq!(statuses, json!([null, 409, 200]));
    assert_eq!(pick(&record, ["state", "contradiction"]), json!(["SENT", null]));
    assert_eq!(rig.calls_and_deliveries(&resend.recipient(1)), (3, 1));
}

#[tokio::test]
async fn a_409_from_resend_for_a_key_used_with_other_content_alerts_and_ends_all_calls() {
    let resend = Adapter::of_kind("resend");
    let rig = resend.rig().await;
    let key_reused = Act::answer(resend.dialect.refusal(Refusal::KeyReused));

    let record = resend.serve_and_submit(&rig, [key_reused]).await.wait_until_idle("n").await;

    assert_eq!(
        pick(&record, ["state", "reason", "contradiction"]),
        json!(["UNKNOWN", "key_taken", "key_taken"])
    );
    assert_contains(rig.run("reconcile n").await.stdout, &["cannot be repeated"]);
    rig.run("check").await.expect_exit(2);
    assert_eq!(rig.mock.record().calls, 1);
}

#[tokio::test]
async fn a_govuk_notify_smoke_test_recipient_is_never_listed_and_so_is_not_used_as_a_canary() {
    let notify = Adapter::of_kind("govuk-notify");
    let mut rig = notify.rig().await;
    let gateway = rig.use_short_timeout().serve().await;
    gateway.accept(notify.notification_with("smoke", json!({ "to": "07700 900111" }))).await;
    gateway.wait_for("smoke", "SENT").await;
    rig.mock.script(&notify.recipient(1), [Act::lose_request()]);

    gateway.accept(notify.notification("n", 1)).await;

    gateway.wait_for("n", "SENT").await;
    assert_eq!(rig.calls_and_deliveries(&notify.recipient(1)), (2, 1));
}

#[tokio::test]
async fn postmark_is_asked_in_the_stream_that_the_message_went_to() {
    let postmark = Adapter::of_kind("postmark");
    let mut rig = postmark.rig().await;
    let gateway = rig.use_short_timeout().serve().await;
    rig.mock.script(&postmark.recipient(1), [lose_reply()]);

    gateway
        .accept(
            postmark.notification_with(
                "n",
                json!({ "options": { "acme": { "messageStream": "news" } } }),
            ),
        )
        .await;

    assert_eq!(gateway.wait_until_idle("n").await["reason"], "found_by_lookup");
    assert_eq!(rig.calls_and_deliveries(&postmark.recipient(1)), (1, 1));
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
        let adapter = Adapter::of_kind(kind);
        let rig = adapter.rig().await;
        let gateway =
            adapter.serve_and_submit(&rig, [Act::answer(json_reply(status, body.clone()))]).await;
        let record = gateway
            .wait_for_record("n", "is called", |record| {
                !history_entries(record, "call_ended").is_empty()
            })
            .await;
        assert_eq!(history_entries(&record, "call_ended")[0]["reason"], reason, "{kind}: {body}");
    }
}

#[tokio::test]
async fn an_http_lookup_reads_every_page_by_token_or_by_number() {
    let http = Adapter::of_kind("http");
    for pages in ["next = '$.next_page', parameter = 'page'", "parameter = 'page', first = 1"] {
        let mut rig = http.rig().await;
        rig.unset("vendors.acme.lookup.pages")
            .set(&format!("vendors.acme.lookup.pages = {{ {pages} }}"));
        rig.use_short_timeout().set("reconcile.delays = ['1h']");
        let gateway = http.serve_and_submit(&rig, [lose_reply()]).await;
        gateway.wait_for("n", "UNKNOWN").await;
        for _ in 0..45 {
            rig.mock.add_stranger(&http.recipient(1), "Hello");
        }

        assert_eq!(rig.run_json("reconcile n").await["reason"], "found_by_lookup", "{pages}");
        assert_eq!(rig.mock.record().lookups, 3);
    }
}

#[tokio::test]
async fn a_list_that_never_ends_or_leads_to_another_host_is_not_absence() {
    let http = Adapter::of_kind("http");
    let mut rig = http.rig().await;
    rig.set("reconcile.delays = ['1h']");
    let elsewhere = MockProvider::start(Behaviour::default()).await.unwrap();
    let gateway = http.serve_and_submit(&rig, [lose_reply()]).await;
    gateway.wait_for("n", "UNKNOWN").await;

    for (next, message) in [
        ("/messages?to=1".into(), "had not ended"),
        (elsewhere.url() + "/messages?to=1", "another host"),
    ] {
        rig.mock.set_lookup(answering(json_reply(200, json!({ "messages": [], "next": next }))));
        assert_contains(rig.run("reconcile n").await.stdout, &["is UNKNOWN", message]);
    }
    assert_eq!(elsewhere.record().lookups, 0);
}

#[tokio::test]
async fn a_page_with_no_next_link_ends_the_list_only_if_it_is_known_to_be_short() {
    let http = Adapter::of_kind("http");
    let mut rig = http.rig().await;
    rig.set("reconcile.delays = ['1h']\nvendors.acme.lookup.pages.next = '$.nxet'");
    let gateway = http.serve_and_submit(&rig, [Act::lose_request()]).await;
    gateway.wait_for("n", "UNKNOWN").await;
    rig.mock.add_stranger(&http.recipient(1), "Hello");

    assert_contains(rig.run("reconcile n").await.stdout, &["nothing at `pages.next`"]);
    rig.set("vendors.acme.lookup.pages.size = 20");
    assert_contains(
        rig.run("reconcile n").await.stdout,
        &["does not list the message as accepted"],
    );
}

#[tokio::test]
async fn postmarks_bounce_after_a_delivery_may_be_an_auto_reply_and_sets_no_delivery() {
    let postmark = Adapter::of_kind("postmark");
    let rig = postmark.rig().await;
    let id =
        postmark.serve_and_submit(&rig, []).await.wait_for("n", "SENT").await["vendor_message_id"]
            .clone();
    let events = json!([{ "Type": "Delivered" }, { "Type": "Bounced" }]);
    rig.mock.set_lookup(answering(json_reply(
        200,
        json!({ "MessageID": id, "MessageEvents": events }),
    )));

    assert_eq!(rig.run_json("reconcile n").await["delivery"], Value::Null);
}

#[tokio::test]
async fn a_token_in_a_url_is_blanked_out_of_an_error_page_that_echoes_it() {
    for (kind, key) in [("webhook", "url"), ("http", "send.url")] {
        let adapter = Adapter::of_kind(kind);
        let mut rig = adapter.rig().await;
        rig.env.push(("HOOK", rig.mock.url() + "/send?token=s3cret-s3cret"));
        rig.set(&format!("vendors.acme.{key} = '${{HOOK}}'"));
        let echo =
            Act::answer(status_reply(404).set_body_string("Cannot POST /send?token=s3cret-s3cret"));

        let record = adapter.serve_and_submit(&rig, [echo]).await.wait_for("n", "SENT").await;

        assert_eq!(
            history_entries(&record, "call_ended")[0]["reply"],
            "Cannot POST /send?token=*************"
        );
    }
}
