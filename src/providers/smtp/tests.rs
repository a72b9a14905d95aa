//! What the adapter makes of the replies that real servers give, with no network.

use futures_util::FutureExt;
use serde_json::json;

use super::{
    KIND,
    adapter::Smtp,
    refusals::{Step, refused_mailbox, report},
    vendor::queue_id,
    wire::{Reply, Wire},
};
use crate::{
    fuzz::fuzz,
    model::{Bounce, Message, Verdict},
    providers::{
        tests::{fingerprint, who_waits},
        transport::WriteTracker,
    },
};

async fn read(text: &[u8]) -> std::io::Result<Reply> {
    let stream = Box::new(std::io::Cursor::new([text, b"\r\n"].concat()));
    Wire::new(stream, WriteTracker::default()).read_reply().await
}

#[tokio::test]
async fn each_refusal_holds_up_only_what_it_is_about() {
    use Step::*;
    let adapter = Smtp { name: "acme".parse().unwrap(), default_from: None, envelope_from: None };
    let message: Message =
        serde_json::from_value(json!({ "to": "ada@real.example", "from": "news@shop.example" }))
            .unwrap();
    let sender = "sender: news@shop.example";
    let rows = [
        (Greeting, "421 4.7.0 mx Error: too many connections from 192.0.2.1", "throttled account"),
        (Greeting, "421 4.3.2 Service not available", "connection failed"),
        (Greeting, "554 5.7.1 No SMTP service here", "account"),
        (Mail, "530 5.7.0 Must issue a STARTTLS command first", "account"),
        (Mail, "552 5.3.4 Message size exceeds fixed limit", "message"),
        (Mail, "553 5.7.1 Not owned by you", sender),
        (Mail, "451 4.3.0 Temporary lookup failure", "not processed"),
        (Rcpt, "554 5.7.1 <ada@real.example>: Relay access denied", "account"),
        (Rcpt, "454 4.7.1 <ada@real.example>: Relay access denied", "account"),
        (Rcpt, "550 relay not permitted", "account"),
        (Rcpt, "550 5.7.54 SMTP; Unable to relay recipient in non-accepted domain", "account"),
        (Rcpt, "553 sorry, that domain isn't in my list of allowed rcpthosts (#5.7.1)", "account"),
        (Rcpt, "554 5.7.1 <h[192.0.2.1]>: Client host rejected: Access denied", "account"),
        (
            Rcpt,
            "554 5.7.1 <ada@real.example>: Recipient address rejected: Access denied",
            "account",
        ),
        (Rcpt, "504 5.5.2 <app>: Helo command rejected: need fully-qualified hostname", "account"),
        (Rcpt, "553 5.7.1 <news@shop.example>: Sender address rejected: not owned by user", sender),
        (Rcpt, "550 5.1.0 <news@shop.example>: Sender address rejected: User unknown", sender),
        (
            Rcpt,
            "450 4.2.0 <ada@real.example>: Recipient address rejected: Greylisted",
            "throttled alone",
        ),
        (
            Rcpt,
            "452 4.2.2 The email account that you tried to reach is over quota",
            "throttled alone",
        ),
        (Rcpt, "421 4.4.2 mx Error: timeout exceeded", "connection failed"),
        (Rcpt, "451 4.7.1 Service unavailable - try again later", "throttled alone"),
        (Rcpt, "450 4.2.0 <h[192.0.2.1]>: Client host rejected: Greylisted", "throttled alone"),
        (Rcpt, "451 4.7.1 Rate limit exceeded", "throttled account"),
        (Rcpt, "550 5.7.1 Rate limit exceeded", "throttled account"),
        (Rcpt, "554 5.7.1 Recipient address rejected: Policy: Quota exceeded", "throttled account"),
        (Rcpt, "552 Too many recipients", "message"),
        (Rcpt, "452 4.5.3 Error: too many recipients", "throttled alone"),
        (FinalDot, "554 5.7.1 Rate limit exceeded", "throttled account"),
        (FinalDot, "554 Email address is not verified. Failed: ada@real.example", "alone"),
        (FinalDot, "554 Account suspended", "account"),
        (Data, "554 5.7.1 Data command rejected", "account"),
        (FinalDot, "554 5.7.1 Spam message rejected by this relay", "message"),
        (FinalDot, "500 5.3.0 Error: command failed", "message"),
        (FinalDot, "554 Message rejected: Email address is not verified.", sender),
        (FinalDot, "550 5.4.5 Daily user sending limit exceeded.", "account"),
        (FinalDot, "454 Throttling failure: Maximum sending rate exceeded.", "throttled account"),
        (FinalDot, "451 4.3.0 Error: queue file write error", "not processed"),
    ];
    for (step, text, expected) in rows {
        let reply = read(text.as_bytes()).await.unwrap();
        assert_eq!(who_waits(&report(step, &reply, &adapter, &message)), expected, "{text}");
        assert!(step != Rcpt || refused_mailbox(&reply, true).is_none(), "{text}");
    }
}

#[tokio::test]
async fn a_permanent_refusal_of_one_mailbox_is_a_hard_bounce_only_if_the_mailbox_does_not_exist() {
    let rows = [
        (
            "550 5.1.1 <a@b.example>: Recipient address rejected: User unknown in relay recipient table",
            Some(Bounce::Hard),
        ),
        (
            "550-5.1.1 The email account that you tried\r\n550 5.1.1 to reach does not exist.",
            Some(Bounce::Hard),
        ),
        ("550 Unrouteable address", Some(Bounce::Hard)),
        ("552 5.2.2 Mailbox full", Some(Bounce::Soft)),
        ("552 Mailbox quota exceeded", None),
        ("550 Account disabled", None),
        ("550 <relay@b.example> is not welcome", None),
        ("554 5.7.1 <a@b.example>: Recipient address rejected: Access denied", None),
    ];
    for (text, bounce) in rows {
        let reply = read(text.as_bytes()).await.unwrap();
        assert_eq!(refused_mailbox(&reply, false).expect(text).bounce, bounce, "{text}");
    }
}

#[tokio::test]
async fn a_reply_that_is_not_smtp_or_never_ends_is_an_error() {
    let endless = "250-x\r\n".repeat(100_000);
    for text in ["OK", "25 OK", "2500 OK", "250-cut off", "HTTP/1.1 200 OK", &endless] {
        assert!(read(text.as_bytes()).await.is_err(), "{text:.20}");
    }
}

#[test]
fn any_reply_is_read_or_refused_and_yields_only_text_that_can_be_stored() {
    let adapter = Smtp { name: "acme".parse().unwrap(), default_from: None, envelope_from: None };
    let samples =
        ["250-mx\r\n250 2.0.0 Ok: queued as 4F2A1", "550 5.1.1 <a@b.example>: User unknown"];
    fuzz(&samples, |bytes| {
        let Ok(reply) = read(bytes).now_or_never().unwrap() else { return false };
        let report = report(Step::Rcpt, &reply, &adapter, &Message::default());
        assert!(matches!(report.verdict, Verdict::NoEffect(_)));
        assert!(
            report
                .code
                .iter()
                .chain(&queue_id(&reply.text))
                .all(|text| text.len() <= 255 && !text.contains('\0'))
        );
        true
    });
}

#[test]
fn the_servers_id_for_a_message_is_kept_only_if_the_reply_names_one() {
    let replies =
        ["250 2.0.0 Ok: queued as 4F2A1", "250 OK id=1qA-00b-2C", "250 2.0.0 OK 1700 a - gsmtp"];
    assert_eq!(replies.map(queue_id), [Some("4F2A1".into()), Some("1qA-00b-2C".into()), None]);
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    assert_eq!(
        fingerprint(KIND, "host = 'acme.example'\nusername = 'u'\npassword = 'p'"),
        -8_972_080_159_611_689_481
    );
}
