//! Postfix's `smtp-sink` drops, delays or refuses each step of a call.

use super::*;

/// Sends one message to a sink with these flags. Returns the reason that its call ended with, its
/// state, and each message that the sink read up to the final dot.
async fn send_to_sink(flags: &str, settings: &str) -> (Value, String) {
    let as_user = "$( ((EUID)) || echo -u nobody)";
    let command = format!("smtp-sink {as_user} -D mail {flags} 127.0.0.1:$PORT 10");
    let sink = Server::dedicated(ServerKind::Program, &command).await;
    let rig = Rig::for_smtp(&sink, &format!("tls = 'none'\n{settings}")).await;

    let record = after_first_call(&rig.serve().await, order_mail("n")).await;

    let mail = std::fs::read_to_string(sink.folder.join("mail")).unwrap_or_default();
    (json!([first_call(&record).0, record["state"]]), mail)
}

const STEPS_BEFORE_THE_DOT: [&str; 5] = ["CONNECT", "EHLO", "MAIL", "RCPT", "DATA"];

#[tokio::test]
async fn the_bcc_is_in_the_envelope_and_in_no_header_with_or_without_extensions() {
    for flags in ["", "-p", "-e"] {
        let (verdict, mail) = send_to_sink(flags, "").await;

        assert_eq!(verdict, json!(["accepted", "SENT"]), "{flags}");
        let (envelope, mime) = mail.split_at(mail.find("Received: ").unwrap());
        assert_contains(envelope, &["X-Rcpt-Args: <archive@shop.example>"]);
        assert_is_order_mail(mime.as_bytes());
    }
}

#[tokio::test]
async fn a_hang_up_or_a_timeout_before_the_final_dot_is_not_sent() {
    for step in STEPS_BEFORE_THE_DOT {
        for fault in [format!("-q {step}"), format!("-Q {step}"), format!("-W {step}:60")] {
            let timeout = if fault.starts_with("-W") { "timeout = '1s'" } else { "" };
            let (verdict, mail) = send_to_sink(&fault, timeout).await;

            assert_eq!((verdict, &*mail), (json!(["connection_failed", "PENDING"]), ""), "{fault}");
        }
    }
}

#[tokio::test]
async fn a_hang_up_or_silence_after_the_final_dot_is_unknown() {
    let cases = [("-q .", "", "connection_lost"), ("-W .:60", "reply_timeout = '2s'", "timeout")];
    for (fault, settings, reason) in cases {
        let (verdict, mail) = send_to_sink(fault, settings).await;

        assert_eq!(verdict, json!([reason, "UNKNOWN"]), "{fault}");
        assert_eq!(mail.matches("X-Order: 1042").count(), 1);
    }
}

#[tokio::test]
async fn a_reply_to_the_final_dot_may_take_far_longer_than_the_timeout_and_its_lease() {
    let (verdict, mail) = send_to_sink("-W .:9", "timeout = '3s'").await;

    assert_eq!(verdict, json!(["accepted", "SENT"]));
    assert_eq!(mail.matches("X-Order: 1042").count(), 1);
}

#[tokio::test]
async fn a_refusal_at_any_step_is_never_doubt_and_is_final_only_if_it_is_about_the_message() {
    let cases = [
        ("-r CONNECT", "connection_failed", "PENDING"),
        ("-r EHLO", "connection_failed", "PENDING"),
        ("-r MAIL", "not_processed", "PENDING"),
        ("-r RCPT", "throttled", "PENDING"),
        ("-r DATA", "not_processed", "PENDING"),
        ("-r .", "not_processed", "PENDING"),
        ("-Q .", "connection_failed", "PENDING"),
        ("-f CONNECT", "access_refused", "PENDING"),
        ("-f EHLO,HELO", "access_refused", "PENDING"),
        ("-f MAIL", "access_refused", "PENDING"),
        ("-f RCPT", "refused", "FAILED"),
        ("-f DATA", "access_refused", "PENDING"),
        ("-f .", "refused", "FAILED"),
    ];
    for (fault, reason, state) in cases {
        let (verdict, mail) = send_to_sink(fault, "").await;

        assert_eq!(verdict, json!([reason, state]), "{fault}");
        // The sink keeps a copy of whatever it has read, even if it then refuses it.
        assert!(fault.ends_with('.') || mail.is_empty(), "{fault}");
    }
}
