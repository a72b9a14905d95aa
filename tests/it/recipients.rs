//! An e-mail with several recipients is one notification, and each recipient has its own delivery.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::rig::*;

const MAIL_KINDS: [&str; 6] = ["postmark", "resend", "smtp", "ses", "sendgrid", "mailgun"];

fn each_delivery(record: &Value) -> Value {
    record["recipients"]
        .as_array()
        .unwrap()
        .iter()
        .map(|to| pick(to, ["delivery", "bounce"]))
        .collect()
}

#[tokio::test]
async fn every_mail_vendor_gets_every_recipient_and_file_in_one_call() {
    for kind in MAIL_KINDS {
        let rig = Adapter::of_kind(kind).rig().await;
        let gateway = rig.serve().await;

        gateway.accept(order_mail("n")).await;

        let record = gateway.wait_for("n", "SENT").await;
        let kinds: Value =
            record["recipients"].as_array().unwrap().iter().map(|to| to["kind"].clone()).collect();
        assert_eq!(
            json!([record["to"], kinds]),
            json!([order_mail("n")["to"][0], ["to", "to", "cc", "bcc"]])
        );
        let [call] = &rig.mock.received()[..] else { panic!("{kind} did not get one call") };
        let request = format!("{} {}", call.target.replace("%40", "@"), call.body);
        assert_contains(&request, &["ada@example.com", "zoe@example.com", "accounts@example.com"]);
        assert_eq!(request.matches("archive@shop.example").count(), 1, "{kind}");
        let body = serde_json::from_str::<Value>(&call.body).unwrap_or_default();
        let (found, expected) = match kind {
            "smtp" => {
                assert_is_order_mail(call.body.as_bytes());
                continue;
            }
            "ses" => {
                assert_is_order_mail(
                    &STANDARD.decode(body["Content"]["Raw"]["Data"].as_str().unwrap()).unwrap(),
                );
                continue;
            }
            "mailgun" => {
                assert_contains(
                    &call.body,
                    &["name=\"inline\"; filename=\"logo\"", "name=\"bcc\"", "%PDF-1.7"],
                );
                continue;
            }
            "postmark" => (
                json!([body["Bcc"], body["Attachments"][0]["ContentID"]]),
                json!(["archive@shop.example", "cid:logo"]),
            ),
            "resend" => (
                json!([body["bcc"], body["attachments"][0]["content_id"]]),
                json!([["archive@shop.example"], "logo"]),
            ),
            _ => (
                json!([body["personalizations"][0]["bcc"], body["attachments"][0]["content_id"]]),
                json!([[{ "email": "archive@shop.example" }], "logo"]),
            ),
        };
        assert_eq!(found, expected);
    }
}

#[tokio::test]
async fn a_vendor_that_takes_one_recipient_refuses_several_and_drops_none() {
    for adapter in all_adapters()
        .filter(|adapter| !MAIL_KINDS.contains(&adapter.kind) && adapter.kind != "webhook")
    {
        let rig = adapter.rig().await;
        let gateway = rig.serve().await;
        for (field, value) in [
            ("to", json!(["a@example.com", "b@example.com"])),
            ("cc", json!("b@example.com")),
            ("bcc", json!("b@example.com")),
        ] {
            let fields = with_fields(json!({ "to": "a@example.com" }), json!({ field: value }));
            let (status, problem) = gateway.submit(adapter.notification_with("n", fields)).await;
            assert_eq!(json!([status, problem["field"]]), json!([422, field]));
        }
    }
}

#[tokio::test]
async fn a_bad_list_of_recipients_is_refused_and_the_entry_is_named() {
    let postmark = Adapter::of_kind("postmark");
    let rig = postmark.rig().await;
    let gateway = rig.serve().await;
    let many = |count| (0..count).map(|number| format!("n{number}@example.com")).collect::<Value>();
    let cases = [
        (json!({ "cc": ["a@example.com", "nobody"] }), "cc[1]"),
        (json!({ "bcc": "a@example.com, b@example.com" }), "bcc"),
        (json!({ "cc": "a@example.com\r\nBcc: eve@example.com" }), "cc"),
        (json!({ "cc": many(50) }), "cc"),
        (json!({ "to": [] }), "to"),
        (json!({ "headers": { "Bcc": "eve@example.com" } }), "headers.Bcc"),
    ];
    for (fields, field) in cases {
        let (status, problem) = gateway.submit(postmark.notification_with("n", fields)).await;
        assert_eq!(json!([status, problem["field"]]), json!([422, field]), "{problem}");
    }

    gateway
        .accept(postmark.notification_with("n", json!({ "cc": many(49), "bcc": "N1@example.com" })))
        .await;

    assert_eq!(gateway.wait_for("n", "SENT").await["recipients"].as_array().unwrap().len(), 50);
}

#[tokio::test]
async fn any_valid_address_is_taken() {
    let addresses = [
        "\"Lovelace, Ada\" <ada@example.com>",
        "Ada Lovelace (accounts) <ada@example.com>",
        "o'brien+orders@mail.example.com",
        "\"ada lovelace\"@example.com",
        "李雷 <li@example.com>",
        "ada@bücher.example",
    ];
    for kind in MAIL_KINDS {
        let adapter = Adapter::of_kind(kind);
        let rig = adapter.rig().await;
        let gateway = rig.serve().await;
        for (id, to) in ids(addresses.len()).iter().zip(addresses) {
            gateway.accept(adapter.notification_with(id, json!({ "to": to }))).await;
        }
        gateway.wait_for_count("SENT", addresses.len()).await;
        assert_eq!(rig.mock.record().delivered.len(), addresses.len());
    }
}

#[tokio::test]
async fn a_callback_about_one_recipient_changes_only_that_recipients_delivery_and_is_an_event() {
    for kind in ["postmark", "ses", "sendgrid", "mailgun"] {
        let adapter = Adapter::of_kind(kind);
        let mut rig = adapter.rig().await;
        let endpoint = rig.add_subscriber().await;
        let gateway = rig.serve().await;
        let first = adapter.recipient(1);
        gateway
            .accept(adapter.notification_with("n", json!({ "cc": "Eve <eve@example.com>" })))
            .await;
        gateway.wait_for("n", "SENT").await;
        let report = async |to: &str, stage| {
            let post = rig.mock.callback(&first, stage, |message| message.to = to.into());
            assert_eq!(gateway.call_back(&post.unwrap()).await, 200);
            let record = gateway.fetch_record("n").await;
            json!([record["delivery"], each_delivery(&record)])
        };

        assert_eq!(
            report("stranger@example.com", Stage::Bounced).await,
            json!([null, [[null, null], [null, null]]]),
            "{kind}"
        );
        assert_eq!(
            report(&first, Stage::Delivered).await,
            json!([null, [["delivered", null], [null, null]]])
        );
        assert_eq!(
            report("EVE@example.com", Stage::Bounced).await,
            json!(["undelivered", [["delivered", null], ["undelivered", "hard"]]])
        );

        let events = endpoint.wait_for_accepted(2).await;
        let event =
            events.iter().find(|event| event["type"] == "notification.undelivered").unwrap();
        assert_eq!(event["data"]["bounce"], "hard");
        assert!(!json!(events).to_string().contains("example.com"));
        rig.run("ledger verify").await.expect_exit(0);
    }
}

#[tokio::test]
async fn the_allow_list_search_and_erasure_all_cover_a_bcc() {
    let smtp = Adapter::of_kind("smtp");
    let mut rig = smtp.rig().await;
    let gateway = rig.set("allow_recipients = ['*@shop.example']").serve().await;
    let with_bcc = |bcc| smtp.notification_with("n", json!({ "bcc": bcc }));
    let (status, problem) = gateway.submit(with_bcc("eve@example.com")).await;
    assert_eq!(json!([status, problem["field"]]), json!([422, "bcc"]));
    gateway.accept(with_bcc("Hidden <hidden@shop.example>")).await;
    gateway.wait_for("n", "SENT").await;

    let found = rig.run_json("list --to HIDDEN@shop.example").await;
    assert_eq!(pick_each(&found, ["id", "to"]), json!([["n", "a***@shop.example"]]));
    assert!(!rig.run_json("list").await.to_string().contains("hidden@"));
    assert_eq!(
        rig.run_json("erase --to hidden@shop.example --note asked --yes").await["erased"],
        1
    );

    assert!(!gateway.fetch_record("n").await.to_string().contains("shop.example"));
    assert_eq!(rig.open_ledger().await.count("other_addresses").await, 0);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn the_command_line_and_a_csv_file_take_several_recipients() {
    let rig = Adapter::of_kind("smtp").rig().await;
    rig.write(
        "rows.csv",
        "id,to,CC,bcc,subject,body\nfile,a@x.example,\"b@x.example; c@x.example\",,Hi,Hello\n",
    );
    rig.run("send --file rows.csv").await.expect_exit(0);
    let flags = "--to a@x.example --to b@x.example --bcc c@x.example --subject Hi --body Hello";
    rig.run(&format!("send --id flags {flags}")).await.expect_exit(0);

    rig.serve().await.wait_for_count("SENT", 2).await;

    for call in rig.mock.received() {
        assert!(
            call.target.ends_with("&to=a%40x.example&to=b%40x.example&to=c%40x.example"),
            "{}",
            call.target
        );
    }
    assert_contains(rig.run("show flags").await.stdout, &["bcc", "c@x.example"]);
}

#[tokio::test]
async fn a_route_fails_over_from_postmark_to_ses_to_smtp_with_the_same_message_but_never_after_doubt()
 {
    let mut rig = Adapter::of_kind("postmark").rig().await;
    let ses = Adapter::of_kind("ses").add_vendor(&mut rig, "ses").await;
    let mailpit = Mailpit::start("").await;
    rig.set(&format!(
        "default_route = 'mail'\nroutes.mail.vendors = ['acme', 'ses', 'relay']\nreconcile.delays = ['1h']
         vendors.relay = {{ kind = 'smtp', host = 'localhost', port = {}, tls = 'none', from = 'shop@shop.example' }}",
        mailpit.server.port()
    ));
    let refuse = |kind| Act::answer(Adapter::of_kind(kind).dialect.refusal(Refusal::Credentials));
    let cases = [
        (lose_reply(), None, ["UNKNOWN", "acme"], [1, 0, 0]),
        (refuse("postmark"), Some(lose_reply()), ["UNKNOWN", "ses"], [1, 1, 0]),
        (refuse("postmark"), Some(refuse("ses")), ["SENT", "relay"], [1, 1, 1]),
    ];
    let gateway = rig.serve().await;
    for (id, (at_postmark, at_ses, outcome, totals)) in ids(3).iter().zip(cases) {
        rig.mock.script(order_mail(id)["to"][0].as_str().unwrap(), [at_postmark]);
        ses.script("ada@example.com", at_ses);
        gateway.accept(order_mail(id)).await;

        assert_eq!(gateway.wait_for(id, outcome[0]).await["vendor"], outcome[1]);
        let [postmark, ses] = [&rig.mock, &ses].map(|mock| mock.record().delivered.len());
        assert_eq!([postmark, ses, mailpit.messages().await.len()], totals);
    }

    // Mailpit puts the envelope in headers of its own, ahead of the message as it came.
    let raw = String::from_utf8(mailpit.get("message/latest/raw").await).unwrap();
    assert_is_order_mail(&raw.as_bytes()[raw.find("\nFrom: ").unwrap() + 1..]);
}
