//! Who may send, what ends a message, and the limits on a session.

use crate::rig::*;

const MAIL: &str = "From: shop@shop.example\nTo: ada@example.com\nSubject: Hi\n\nHello";
const ADA: &[&str] = &["ada@example.com"];

async fn rig() -> Rig {
    Adapter::of_kind("smtp").rig().await
}

#[tokio::test]
async fn with_tenants_no_mail_is_taken_without_a_login_and_the_login_chooses_the_tenant() {
    let mut rig = rig().await;
    let gateway = rig
        .set("tenants = { a.api_keys = ['key-a'], b.api_keys = ['key-b'] }")
        .serve_smtp("")
        .await;
    let mut client = gateway.smtp().await;
    assert_eq!(client.say("MAIL FROM:<a@shop.example>").await[..3], *"530");
    for (user, key, code) in [("a", "key-b", "535"), ("nobody", "", "535"), ("a", "", "421")] {
        assert_eq!(client.log_in(user, key).await[..3], *code);
    }
    assert_eq!(client.reply().await, "");

    let mut client = gateway.smtp().await;
    for (line, code) in [("AUTH LOGIN", "334"), ("Yg==", "334"), ("a2V5LWI=", "235")] {
        assert_eq!(client.say(line).await[..3], *code);
    }
    assert_eq!(
        client.send(ADA, &format!("X-Didsend-Id: n\n{MAIL}")).await,
        "250 2.0.0 Ok: queued as n"
    );

    assert_eq!(pick_each(&rig.run_json("list").await, ["tenant", "id"]), json!([["b", "n"]]));
}

#[tokio::test]
async fn a_config_that_would_make_an_open_relay_or_expose_a_key_is_refused() {
    let mut rig = rig().await;
    rig.set("sources.mail = { kind = 'smtp', listen = '0.0.0.0:2525' }");
    assert_contains(rig.run("config check").await.expect_exit(1).stderr, &["open relay"]);
    rig.set("tenants.a.api_keys = ['key-a']");
    assert_contains(
        rig.run("config check").await.expect_exit(1).stderr,
        &["sources.mail.cert_file", "unencrypted"],
    );
    rig.set("sources.mail.tls = 'none'").run("config check").await.expect_exit(0);
}

#[tokio::test]
async fn only_crlf_dot_crlf_ends_the_data_so_no_mail_can_be_smuggled() {
    let mut rig = rig().await;
    let gateway = rig.serve_smtp("").await;
    let mut client = gateway.smtp().await;
    let endings = ["\n.\n", "\r\n.\n", "\n.\r\n", "\r.\r", "\r\n.\r\r\n", "\r.\r\n", "\r\n.\r"];
    for ending in endings {
        client.begin(ADA).await;
        let smuggled = "MAIL FROM:<x@shop.example>\r\nRCPT TO:<eve@example.com>\r\nDATA\r\nSubject: Evil\r\n\r\nx";
        let reply = client.say(&format!("Subject: Hi\r\n\r\nHello{ending}{smuggled}\r\n.")).await;
        assert_eq!(reply[..4], *"250 ");
        assert_eq!(client.say("NOOP").await, "250 2.0.0 Ok");
    }

    gateway.wait_for_count("SENT", endings.len()).await;

    assert_eq!(rig.recipients(), [ADA[0]; 7]);
    assert!(rig.mock.received().iter().all(|call| call.body.contains("Subject: Evil")));
}

#[tokio::test]
async fn a_dot_that_was_doubled_after_a_bare_lf_arrives_single() {
    let mut rig = rig().await;
    let gateway = rig.serve_smtp("").await;
    let mut client = gateway.smtp().await;

    client.begin(ADA).await;
    client.say("Subject: Hi\r\n\r\nline\n..doubled\n.single\r\n.").await;

    gateway.wait_for_count("SENT", 1).await;
    assert!(rig.mock.received()[0].body.ends_with("line\r\n.doubled\r\n.single\r\n"));
}

#[tokio::test]
async fn mail_past_a_limit_is_refused_with_the_cause_and_the_session_goes_on() {
    let mut rig = rig().await;
    let gateway = rig.serve_smtp("").await;
    let mut client = gateway.smtp().await;
    let nested = |depth| {
        (0..depth)
            .map(|n| format!("Content-Type: multipart/mixed; boundary=b{n}x\n\n--b{n}x\n"))
            .collect::<String>()
            + "\nx"
    };
    let cases = [
        (
            format!("{MAIL}{}", format!("\n{}", "x".repeat(60_000)).repeat(245)),
            "552 5.3.4 A mail may be 14 MiB",
        ),
        (format!("{MAIL}{}", "x".repeat(64 << 10)), "A line is over 64 KiB"),
        (format!("{MAIL}\0"), "contains NUL"),
        (nested(21), "nested more than 20 deep"),
        (
            format!("Content-Type: multipart/mixed; boundary=b\n\n{}", "--b\n\nx\n".repeat(501)),
            "more than 500 MIME parts",
        ),
        (format!("{}{MAIL}", "A: b\n".repeat(50_000)), "over 256 KiB"),
        ("Hello".into(), "put an empty line before the text"),
        (format!("X-Didsend-Prority: low\n{MAIL}"), "`X-Didsend-Prority` is not known"),
        (format!("X-Didsend-Route: none\n{MAIL}"), "`X-Didsend-Route` is not known"),
    ];
    for (mail, cause) in cases {
        let reply = client.send(ADA, &mail).await;
        assert!(reply.starts_with('5') && reply.contains(cause), "{reply}");
    }
    assert_eq!(client.say("MAIL FROM:<a@shop.example> SIZE=15000000").await[..3], *"552");
    assert_eq!(rig.run_json("list").await["items"], json!([]));
    assert_eq!(client.send(ADA, &nested(20)).await[..3], *"250");

    client.say("MAIL FROM:<>").await;
    for _ in 0..30 {
        assert_eq!(client.say("RCPT TO:<nobody>").await[..3], *"553");
    }
    for number in 0..=1000 {
        assert_eq!(
            client.say(&format!("RCPT TO:<{number}@example.com>")).await[..3],
            *if number < 1000 { "250" } else { "452" }
        );
    }
}

#[tokio::test]
async fn a_client_that_is_one_too_many_idle_or_not_speaking_smtp_is_disconnected() {
    let mut rig = rig().await;
    let gateway = rig.serve_smtp("max_connections = 1").await;
    let mut first = gateway.smtp().await;
    assert_contains(
        SmtpClient::connect(gateway.smtp_port("mail").await).await.reply().await,
        &["421", "too many connections"],
    );
    for _ in 0..20 {
        assert_eq!(first.say("NONSENSE").await[..3], *"500");
    }
    assert_eq!(first.say("NONSENSE").await[..3], *"421");

    let gateway = rig.serve_smtp("max_connections = 9").await;
    assert_eq!(gateway.smtp().await.say("POST / HTTP/1.1").await[..3], *"421");
    let mut client = gateway.smtp().await;
    client.write("x".repeat(4096)).await;
    assert_contains(client.reply().await, &["4,096 bytes"]);

    let gateway = rig.serve_smtp("idle_timeout = '100ms'").await;
    let mut idle = SmtpClient::connect(gateway.smtp_port("mail").await).await;
    idle.reply().await;
    assert_contains(idle.reply().await, &["421", "idle for too long"]);
}

#[tokio::test]
async fn a_full_tenant_or_an_unwritable_ledger_gets_a_4xx_and_a_later_try_is_sent_once() {
    let mut rig = rig().await;
    let gateway = rig.set("tenants.default.max_backlog = 1").serve_smtp("").await;
    rig.run("vendor pause acme").await.expect_exit(0);
    let mut client = gateway.smtp().await;
    let mut send = async |id| client.send(ADA, &format!("X-Didsend-Id: {id}\n{MAIL}")).await;
    let mut ledger = rig.open_ledger().await;

    ledger.refuse_writes().await;
    assert_eq!(send("a").await[..3], *"451");
    ledger.allow_writes().await;
    wait_until("the ledger takes it", async || send("a").await.starts_with("250")).await;
    assert_contains(send("b").await, &["451", "max_backlog"]);
    rig.run("vendor resume acme").await.expect_exit(0);
    wait_until("there is room", async || send("b").await.starts_with("250")).await;

    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.mock.record().calls, 2);
}
