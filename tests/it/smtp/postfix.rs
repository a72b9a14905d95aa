//! Mail goes through Postfix, and Mailpit receives it.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;

/// The recipients to whom Postfix has delivered, sorted, once it has delivered to `count`.
async fn wait_for_delivered(postfix: &Server, count: usize) -> Vec<String> {
    wait_for_some("Postfix has delivered", async || {
        let log = postfix.log();
        let lines = log.lines().filter(|line| line.contains("status=sent"));
        let mut recipients: Vec<_> =
            lines.map(|line| line.split(['<', '>']).nth(1).unwrap().to_owned()).collect();
        recipients.sort();
        Some(recipients).filter(|recipients| recipients.len() >= count)
    })
    .await
}

#[tokio::test]
async fn an_order_confirmation_arrives_intact_by_starttls_and_by_implicit_tls() {
    let mailpit = Mailpit::start("").await;
    let postfix = mailpit.postfix_in_front("").await;
    let implicit = format!("tls = 'implicit'\nport = {}", postfix.tls_port());
    for (count, settings) in [(1, ""), (2, &implicit)] {
        let rig = Rig::for_smtp(&postfix, settings).await;
        let record = after_first_call(&rig.serve().await, order_mail("n")).await;

        assert_eq!(mailpit.wait_for_messages(count).await.len(), count);
        let mail = mailpit.get_json("message/latest").await;
        let sent = order_mail("n");
        let text = mail["Text"].as_str().unwrap().trim_end().replace("\r\n", "\n");
        assert_eq!(json!([mail["Subject"], text]), pick(&sent, ["subject", "body"]));
        assert_contains(mail["HTML"].as_str().unwrap(), &[sent["html"].as_str().unwrap()]);
        assert_eq!(
            pick(&mail, ["To", "Cc", "Bcc", "ReplyTo"]),
            json!([
                [{ "Name": "Lovelace, Ada", "Address": "ada@example.com" }, { "Name": "Zoë Müller", "Address": "zoe@example.com" }],
                [{ "Name": "", "Address": "accounts@example.com" }],
                [{ "Name": "", "Address": "archive@shop.example" }],
                [{ "Name": "", "Address": "help@shop.example" }],
            ])
        );
        let files = [
            (&mail["Inline"], json!(["logo.png", "image/png", "logo"]), LOGO),
            (&mail["Attachments"], json!(["Rechnung März.pdf", "application/pdf", ""]), PDF),
        ];
        for (list, description, content) in files {
            let [file] = &list.as_array().unwrap()[..] else { panic!("{list}") };
            assert_eq!(pick(file, ["FileName", "ContentType", "ContentID"]), description);
            let [id, part] = [&mail["ID"], &file["PartID"]].map(|text| text.as_str().unwrap());
            assert_eq!(mailpit.get(&format!("message/{id}/part/{part}")).await, content);
        }
        let [key, queue_id] =
            ["idempotency_key", "vendor_message_id"].map(|name| record[name].as_str().unwrap());
        assert_contains(postfix.log(), &[&format!("{queue_id}: message-id=<{key}@shop.example>")]);
        let raw = mailpit.get("message/latest/raw").await;
        assert_contains(String::from_utf8_lossy(&raw), &["using TLSv1.3", "X-Order: 1042"]);
    }
    let mut delivered = wait_for_delivered(&postfix, 8).await;
    delivered.dedup();
    assert_eq!(
        delivered,
        ["accounts@example.com", "ada@example.com", "archive@shop.example", "zoe@example.com"]
    );
}

#[tokio::test]
async fn ten_mib_of_attachments_arrive_whole_and_a_servers_size_limit_is_a_final_refusal() {
    let content: Vec<_> = (0..10_u32 << 20).map(|index| (index % 251) as u8).collect();
    let attachment = json!({ "filename": "scan.bin", "content": STANDARD.encode(&content) });
    let large =
        with_fields(mail_to("n", "ada@example.com"), json!({ "attachments": [attachment] }));
    let mailpit = Mailpit::start("").await;

    // Postfix's default limit is 10 MB, which it applies after Base64.
    for (limit, state) in [("", "FAILED"), ("message_size_limit = 20000000", "SENT")] {
        let postfix = mailpit.postfix_in_front(limit).await;
        let mut rig = Rig::for_smtp(&postfix, "timeout = '80s'").await;
        // A debug build is so slow over this much that PostgreSQL would end its transaction.
        let gateway = rig.set("database = 'sqlite://didsend.db'").serve().await;
        assert_eq!(after_first_call(&gateway, large.clone()).await["state"], state);
        if state == "SENT" {
            let [mail] = &mailpit.wait_for_messages(1).await[..] else { panic!("not one message") };
            let id = mail["ID"].as_str().unwrap();
            assert!(mailpit.get(&format!("message/{id}/part/2")).await == content);
        }
    }
}

#[tokio::test]
async fn a_backlog_shares_a_few_connections_and_survives_the_server_closing_them() {
    let mailpit = Mailpit::start("").await;
    let postfix = mailpit.postfix_in_front("").await;
    let rig = Rig::for_smtp(&postfix, "concurrency = 4\nidle_timeout = '10m'").await;
    let gateway = rig.serve().await;

    gateway.submit_batch(ids(100).iter().map(|id| mail_to(id, "ada@example.com"))).await;

    mailpit.wait_for_messages(100).await;
    assert!(postfix.log().matches(": connect from").count() <= 4, "{}", postfix.log());
    wait_until("the queue is empty", async || postfix.log().matches(": removed").count() == 100)
        .await;
    postfix.control("stop").await;
    postfix.control("start").await;
    let record = after_first_call(&gateway, mail_to("later", "ada@example.com")).await;
    assert_eq!(pick(&record, ["state", "attempts"]), json!(["SENT", 1]));
    assert_eq!(mailpit.wait_for_messages(101).await.len(), 101);
}

const RECIPIENT_RULES: &str = "smtpd_recipient_restrictions = check_recipient_access inline:{
    {gone@example.com = 550 5.1.1 User unknown}, {busy@example.com = 450 4.2.0 Greylisted} }";

#[tokio::test]
async fn a_mailbox_that_is_refused_for_good_is_undelivered_and_the_others_get_the_message() {
    let postfix = Server::dedicated(ServerKind::Postfix, RECIPIENT_RULES).await;
    let rig = Rig::for_smtp(&postfix, "").await;
    let gateway = rig.serve().await;

    let alone = after_first_call(&gateway, mail_to("alone", "gone@example.com")).await;
    let both =
        after_first_call(&gateway, mail_to("both", ["gone@example.com", "ada@example.com"])).await;

    let gone = json!({ "address": "gone@example.com", "kind": "to", "delivery": "undelivered", "bounce": "hard" });
    let ada =
        json!({ "address": "ada@example.com", "kind": "to", "delivery": null, "bounce": null });
    let [gone, ada] = [gone, ada].map(|recipient| {
        with_fields(
            recipient,
            json!({ "complained": false, "opted_out": false, "suppressed": null }),
        )
    });
    assert_eq!(
        pick(&alone, ["state", "vendor_code", "recipients"]),
        json!(["FAILED", "5.1.1", [gone]])
    );
    assert_eq!(
        pick(&both, ["state", "delivery", "recipients"]),
        json!(["SENT", "undelivered", [gone, ada]])
    );
    assert_eq!(wait_for_delivered(&postfix, 1).await, ["ada@example.com"]);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn a_temporary_refusal_of_one_recipient_holds_the_whole_message_back_and_no_other() {
    let postfix = Server::dedicated(ServerKind::Postfix, RECIPIENT_RULES).await;
    let rig = Rig::for_smtp(&postfix, "retry.delays = ['200ms']\nconcurrency = 1").await;
    let gateway = rig.serve().await;

    let record =
        after_first_call(&gateway, mail_to("n", ["ada@example.com", "busy@example.com"])).await;
    assert_eq!(first_call(&record).0, "throttled");
    after_first_call(&gateway, mail_to("other", "eve@example.com")).await;
    assert_eq!(wait_for_delivered(&postfix, 1).await, ["eve@example.com"]);

    wait_until("the queue is empty", async || postfix.log().contains(": removed")).await;
    postfix.control("stop").await;
    let config = postfix.folder.join("main.cf");
    std::fs::write(&config, std::fs::read_to_string(&config).unwrap().replace("busy@", "idle@"))
        .unwrap();
    postfix.control("start").await;
    gateway.wait_for("n", "SENT").await;
    assert_eq!(
        wait_for_delivered(&postfix, 3).await,
        ["ada@example.com", "busy@example.com", "eve@example.com"]
    );
}

#[tokio::test]
async fn a_refusal_to_relay_or_to_use_tls_is_about_our_account_and_sends_nothing() {
    let cases = [
        ("smtpd_relay_restrictions = reject_unauth_destination", "", "Relay access denied"),
        ("smtpd_relay_restrictions = defer_unauth_destination", "", "Relay access denied"),
        ("smtpd_relay_restrictions = reject", "", "Access denied"),
        ("smtpd_client_restrictions = reject", "", "Client host rejected"),
        ("smtpd_tls_security_level = encrypt", "tls = 'none'", "STARTTLS"),
        ("smtpd_tls_security_level = none", "", "does not offer STARTTLS"),
        ("", "username = 'shop'\npassword = 'secret'", "does not offer AUTH"),
    ];
    for (config, settings, words) in cases {
        let postfix = Server::dedicated(ServerKind::Postfix, config).await;
        let rig = Rig::for_smtp(&postfix, settings).await;

        let record = after_first_call(&rig.serve().await, order_mail("n")).await;

        let (reason, reply) = first_call(&record);
        assert_eq!(
            json!([reason, record["state"], record["recipients"][0]["delivery"]]),
            json!(["access_refused", "PENDING", null]),
            "{config}"
        );
        assert_contains(reply, &[words]);
        assert!(!postfix.log().contains("message-id="), "{config}");
    }
}

#[tokio::test]
async fn a_certificate_that_is_untrusted_or_for_another_name_gets_no_mail() {
    let postfix = Server::dedicated(ServerKind::Postfix, "").await;
    let other = Server::shared(ServerKind::Postgres);
    for (trusted, host) in [(&other, "localhost"), (&postfix, "127.0.0.1")] {
        let mut rig = Rig::for_smtp(&postfix, &format!("host = '{host}'")).await;
        rig.trust(trusted);

        let record = after_first_call(&rig.serve().await, order_mail("n")).await;

        assert_eq!(first_call(&record).0, "connection_failed");
        assert_contains(first_call(&record).1, &["certificate"]);
    }
    assert!(!postfix.log().contains("client="));
}

#[tokio::test]
async fn an_international_address_is_sent_and_needs_smtputf8_only_for_the_part_before_its_at_sign()
{
    let with_utf8 = Server::dedicated(ServerKind::Postfix, "").await;
    let without = Server::dedicated(ServerKind::Postfix, "smtputf8_enable = no").await;
    let cases = [
        (&with_utf8, &["ada@xn--bcher-kva.example", "用户@example.com"][..]),
        (&without, &["ada@xn--bcher-kva.example"]),
    ];
    for (postfix, expected) in cases {
        let rig = Rig::for_smtp(postfix, "").await;
        let gateway = rig.serve().await;

        after_first_call(&gateway, mail_to("name", "用户@example.com")).await;
        after_first_call(&gateway, mail_to("domain", "ada@bücher.example")).await;

        assert_eq!(wait_for_delivered(postfix, expected.len()).await, expected);
    }
}
