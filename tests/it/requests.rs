//! The requests that a vendor receives, and what didsend stores and logs about them.

use crate::rig::*;

const SPECIAL_CHARACTERS: &str = "\"quoted\" \\ a&b=c+d%20 {{ to }} ${HOME} <b>é😀\r\nX-Evil: 1";

#[tokio::test]
async fn text_arrives_unchanged_in_json_a_form_or_a_url_and_cannot_add_a_header() {
    let layouts = [
        "json = { to = '{{ to }}', body = '{{ body }}' }",
        "form = { to = '{{ to }}', body = '{{ body }}' }",
        "method = 'GET'\nurl = 'MOCK/send?to={{ to }}&body={{ body }}'",
    ];
    for layout in layouts {
        let mut rig = Rig::new(VendorOffers::Nothing).await;
        rig.unset("vendors.acme.send.json");
        rig.set(&format!("[vendors.acme.send]\nheaders.X-Subject = '{{{{ subject }}}}'\n{layout}"));
        let gateway = rig.serve().await;

        gateway
            .accept(json!({ "id": "n", "to": TO, "body": SPECIAL_CHARACTERS, "subject": "é\r\nX-Evil: 1" }))
            .await;

        gateway.wait_for("n", "SENT").await;
        let delivered = &rig.mock.record().delivered[0];
        let call = &rig.mock.received()[0];
        assert_eq!(
            (delivered.to.as_str(), delivered.body.as_str()),
            (TO, SPECIAL_CHARACTERS),
            "{layout}"
        );
        assert_eq!(call.headers["x-subject"], "%C3%A9%0D%0AX-Evil: 1");
        assert!(!call.headers.contains_key("x-evil"));
    }
}

#[tokio::test]
async fn structured_fields_keep_their_shape_and_absent_ones_are_left_out() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(
        r#"[vendors.acme]
        from = "Shop"
        [vendors.acme.send.json]
        sender = { name = "{{ from }}" }
        answer_to = [{ email = "{{ reply_to }}" }]
        template = "{{ vendor_template }}"
        values = "{{ data }}"
        note = "${{ id }} for {{ tenant }}, $${NOT_READ}"
        stream = "outbound"
        tracked = true"#,
    );
    let gateway = rig.unset("vendors.acme.send.json.reference").serve().await;
    let data = json!({ "total": 9_007_199_254_740_993_u64, "price": 0.1, "items": ["a"] });
    let options = json!({ "acme": { "stream": "broadcast", "tag": 7 } });

    gateway.accept(json!({ "id": 42, "to": TO, "vendor_template": "shipped", "data": data, "options": options })).await;

    gateway.wait_for("42", "SENT").await;
    let expected = json!({
        "to": TO, "sender": { "name": "Shop" }, "template": "shipped", "values": data,
        "note": "$42 for default, ${NOT_READ}", "stream": "broadcast", "tag": 7, "tracked": true,
    });
    assert_eq!(serde_json::from_str::<Value>(&rig.mock.received()[0].body).unwrap(), expected);
}

#[tokio::test]
async fn a_repeat_keeps_its_first_body_and_uses_the_current_credentials() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    rig.env.push(("TOKEN", "the-old-token".into()));
    rig.set("reconcile.delays = ['1h']\n[vendors.acme.send]\nheaders.Authorization = 'Bearer ${TOKEN}'\njson.channel = 'sms'");
    rig.serve_with_unknown([lose_reply()]).await.stop().await;
    rig.env.push(("TOKEN", "the-new-token".into()));

    let record = rig.set("vendors.acme.send.json.channel = 'rcs'").run_json("reconcile n").await;

    let calls = rig.mock.received();
    assert_eq!((&record["state"], &calls[1].body), (&json!("SENT"), &calls[0].body));
    assert_eq!(calls[1].headers["authorization"], "Bearer the-new-token");
    assert_eq!(rig.calls_and_deliveries(TO), (2, 1));
}

#[tokio::test]
async fn a_repeat_sends_the_same_attachment_and_the_ledger_holds_it_once() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    rig.set("reconcile.delays = ['1h']\nvendors.acme.send.json = { files = '{{ attachments }}', channel = 'old' }");
    rig.mock.script("n", [lose_reply()]);
    let content = "SGkh".repeat(10_000);
    let attachments = json!({ "attachments": [{ "filename": "a.txt", "content": content }] });
    let gateway = rig.serve().await;
    gateway.accept(notification_with("n", attachments)).await;
    gateway.wait_for("n", "UNKNOWN").await;
    gateway.stop().await;
    let mut ledger = rig.open_ledger().await;
    let stored = "SELECT request FROM requests UNION ALL SELECT message FROM contents";
    let stored = ledger.select_texts(stored).await;
    assert!(stored.len() == 2 && !stored.concat().contains("SGkh"), "{stored:?}");
    assert_eq!(ledger.count("attachments WHERE length(content) = 30000").await, 1);

    let record = rig.set("vendors.acme.send.json.channel = 'new'").run_json("reconcile n").await;

    let calls = rig.mock.received();
    assert_eq!((&record["state"], &calls[1].body), (&json!("SENT"), &calls[0].body));
    assert_contains(&calls[0].body, &[&content]);
    assert_eq!(ledger.count("requests").await, 0);
}

#[tokio::test]
async fn a_large_call_that_a_crash_interrupts_is_repeated_with_its_first_body() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    rig.set("vendors.acme = { timeout = '5s', send.json.channel = 'old' }");
    rig.mock.script("n", [Act::deliver().over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.accept(notification_with("n", json!({ "body": "x".repeat(100_000) }))).await;
    rig.wait_for_calls(1).await;

    gateway.kill();
    rig.mock.release();

    rig.set("vendors.acme.send.json.channel = 'new'").serve().await.wait_for("n", "SENT").await;
    let calls = rig.mock.received();
    assert!(calls[1].body == calls[0].body);
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
async fn a_vendor_with_no_key_gets_the_same_request_after_a_doubt_and_none_is_stored_before_one() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.use_short_timeout()
        .set("reconcile.delays = ['1h']\nvendors.acme.send.json.channel = 'old'");
    let gateway = rig.serve_with_unknown([Act::lose_request()]).await;
    gateway.accept(notification("plain")).await;
    gateway.wait_for("plain", "SENT").await;
    gateway.stop().await;
    assert_eq!(rig.open_ledger().await.count("requests").await, 1);

    let gateway = rig.set("vendors.acme.send.json.channel = 'new'").serve().await;
    wait_until("the absence is believed", async || {
        rig.run_json("reconcile n").await["state"] != "UNKNOWN"
    })
    .await;

    gateway.wait_for("n", "SENT").await;
    let calls = rig.mock.received();
    assert_eq!(calls[2].body, calls[0].body);
}

#[tokio::test]
async fn a_corrected_password_in_the_body_reaches_a_notification_that_was_refused() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("vendors.acme.send.json.login.password = 'wrong'")
        .mock
        .script(TO, [Act::answer(status_reply(401)).over(Wire::Held)]);
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    rig.wait_for_calls(1).await;
    gateway.process.signal("TERM");
    wait_for_some("the gateway drains", async || gateway.logged("draining").pop()).await;
    rig.mock.release();
    gateway.process.finish().await.expect_exit(0);

    rig.set("vendors.acme.send.json.login.password = 'right'")
        .serve()
        .await
        .wait_for("n", "SENT")
        .await;

    assert_contains(&rig.mock.received()[1].body, &[r#""login":{"password":"right"}"#]);
}

#[tokio::test]
async fn a_queued_message_is_not_cut_down_to_fit_a_changed_config() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set("vendors.acme.send.json.subject = '{{ subject }}'");
    rig.run("send --id n --to a@example.com --subject Invoice --body Hello").await.expect_exit(0);

    let gateway = rig.unset("vendors.acme.send.json.subject").serve().await;
    gateway.wait_for("n", "unsendable").await;
    gateway.stop().await;

    assert_eq!(rig.mock.record().calls, 0);
    rig.set("vendors.acme.send.json.subject = '{{ subject }}'")
        .serve()
        .await
        .wait_for("n", "SENT")
        .await;
    assert_contains(&rig.mock.received()[0].body, &["Invoice"]);
}

#[tokio::test]
async fn secrets_stay_out_of_the_ledger_and_secrets_and_personal_data_stay_out_of_logs_and_metrics()
{
    let secrets = ["s3cret-in-header", "s3cret-in-query", "s3cret-in-body", "s3cret-typed-in"];
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.env.extend(["A", "B", "C"].into_iter().zip(secrets.map(String::from)));
    rig.set(
        r#"alerts = { unknown_older_than = "0s", interval = "20ms" }
        [vendors.acme.send]
        url = "MOCK/send?token=${B}&to={{ to }}"
        headers.Authorization = "Bearer ${A}"
        json = { account = "${C}", api_key = "s3cret-typed-in" }"#,
    );
    let echo = json_reply(401, json!({ "error": format!("{} is not valid for {TO}", secrets[0]) }));
    rig.mock.script(TO, [Act::answer(echo), Act::deliver().over(Wire::Reset)]);
    let gateway = rig.serve().await;

    gateway.accept(json!({ "id": "n", "to": TO, "body": "your code is 481516" })).await;

    gateway.wait_for("n", "SENT").await;
    assert_contains(format!("{:?}", rig.mock.received()[1]), &secrets);
    let published = gateway.metrics().await + &gateway.stop().await.stderr;
    assert_contains(&published, &["call in doubt", "not getting through"]);
    assert!(
        !["s3cret", &TO[1..], "481516"].iter().any(|private| published.contains(private)),
        "{published}"
    );
    let everything = "SELECT request FROM requests UNION SELECT body FROM replies
        UNION SELECT message FROM contents UNION SELECT event FROM history_overflow
        UNION SELECT identity FROM vendor_identities
        UNION SELECT history || delivery_state FROM notifications";
    let ledger = rig.open_ledger().await.select_texts(everything).await.concat();
    assert!(ledger.contains("481516") && !ledger.contains("s3cret"));
}

#[tokio::test]
async fn a_proxy_is_used_only_when_the_config_names_it() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let proxy = MockProvider::start(Behaviour::default()).await.unwrap();
    rig.env.extend(["HTTP_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, proxy.url())));
    rig.add_vendor("behind", "MOCK").set(&format!("vendors.behind.proxy = '{}'", proxy.url()));
    let gateway = rig.serve().await;

    for route in ["acme", "behind"] {
        gateway.accept(json!({ "id": route, "to": route, "body": "Hello", "route": route })).await;
        gateway.wait_for(route, "SENT").await;
    }

    let recipients =
        |mock: &MockProvider| mock.received().into_iter().map(|call| call.to).collect::<Vec<_>>();
    assert_eq!([recipients(&rig.mock), recipients(&proxy)], [["acme"], ["behind"]]);
}
