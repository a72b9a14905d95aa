//! What each kind of vendor gets of a mail that came by SMTP.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::rig::*;

const HEAD: &str = "From: Shop <shop@shop.example>\nTo: \"Lovelace, Ada\" <ada@example.com>, shown@example.com\n\
    Date: Fri, 31 Jan 2031 09:00:00 +0000\nMessage-ID: <m@app>\nReply-To: help@shop.example\nX-Order: 1042\n\
    Subject: =?iso-8859-1?q?Gr=FC=DFe?=\n";
const BODY: &str = "Content-Type: multipart/mixed; boundary=m\n\n--m\nContent-Type: multipart/alternative; boundary=a\n\n\
    --a\nContent-Type: text/plain; charset=shift_jis\nContent-Transfer-Encoding: base64\n\ngrGC8YLJgr+CzQ==\n\
    --a\nContent-Type: multipart/related; boundary=r\n\n--r\nContent-Type: text/html; charset=utf-8\n\n<img src=\"cid:a/b\">é\n\
    --r\nContent-Type: image/png\nContent-ID: <a/b>\nContent-Transfer-Encoding: base64\n\niVBORw==\n--r--\n--a--\n\
    --m\nContent-Type: text/csv; charset=iso-8859-1\nContent-Disposition: attachment; filename*=utf-8''M%C3%A4rz.csv\n\
    Content-Transfer-Encoding: quoted-printable\n\nM=E4rz\n--m--";
const ENVELOPE: &[&str] = &["hidden@example.com", "ada@example.com"];

/// Each part is a subtype of `text`, and its content.
fn multipart(kind: &str, parts: &[(&str, &str)]) -> String {
    let parts: String = parts
        .iter()
        .map(|(kind, text)| format!("--b\nContent-Type: text/{kind}\n\n{text}\n"))
        .collect();
    format!("Content-Type: multipart/{kind}; boundary=b\n\n{parts}--b--")
}

fn with_private_headers() -> String {
    format!(
        "Bcc: hidden@example.com,\n only-here@example.com\n{HEAD}x-didsend-id: n\nX-Didsend-Labels: a=1, b=2\nX-Didsend-Priority: low\n{BODY}"
    )
}

#[tokio::test]
async fn a_vendor_that_takes_mime_gets_it_unchanged_less_bcc_and_our_headers() {
    let expected = format!("{HEAD}{BODY}\n").replace('\n', "\r\n");
    for kind in ["smtp", "ses", "mailgun"] {
        let mut rig = Adapter::of_kind(kind).rig().await;
        let gateway = rig.serve_smtp("").await;

        gateway.smtp().await.send(ENVELOPE, &with_private_headers()).await;

        let record = gateway.wait_for("n", "SENT").await;
        assert_eq!(pick(&record, ["labels", "priority"]), json!([{ "a": "1", "b": "2" }, "low"]));
        assert_eq!(rig.run_json("show n").await["content"]["body"], "こんにちは");
        let call = &rig.mock.received()[0];
        let (mime, envelope) = match kind {
            "smtp" => (call.body.clone(), call.target.replace("%40", "@")),
            "ses" => {
                let body: Value = call.body.parse().unwrap();
                let mime = BASE64_STANDARD
                    .decode(body["Content"]["Raw"]["Data"].as_str().unwrap())
                    .unwrap();
                (String::from_utf8(mime).unwrap(), body["Destination"].to_string())
            }
            _ => {
                assert!(call.target.ends_with("/messages.mime"));
                let (start, rest) = call.body.split_at(call.body.find("From: Shop").unwrap());
                (rest[..expected.len()].into(), format!("{start}{}", &rest[expected.len()..]))
            }
        };
        assert_eq!(mime, expected, "{kind}");
        assert_contains(&envelope, ENVELOPE);
        assert!(!envelope.contains("shown@") && !envelope.contains("only-here@"), "{envelope}");
    }
}

#[tokio::test]
async fn for_any_other_vendor_the_mail_is_taken_apart_and_a_lost_reply_is_still_resolved() {
    for kind in ["resend", "sendgrid", "postmark"] {
        let mut rig = Adapter::of_kind(kind).rig().await;
        rig.mock.script("ada@example.com", [lose_reply()]);
        let gateway = rig.serve_smtp("").await;

        gateway.smtp().await.send(ENVELOPE, &with_private_headers()).await;

        gateway.wait_for("n", "SENT").await;
        assert_eq!(rig.mock.record().delivered.len(), 1);
        let call = &rig.mock.received()[0];
        assert_contains(&call.body, &["こんにちは", "TeRyeg==", "hidden@example.com"]);
        assert!(!call.body.contains("shown@") && !call.body.contains("only-here@"));
        if kind == "postmark" {
            let fields = ["To", "Bcc", "ReplyTo", "Subject", "HtmlBody", "Headers", "Attachments"];
            let expected = json!([
                "\"Lovelace, Ada\" <ada@example.com>", "hidden@example.com", "help@shop.example", "Grüße",
                "<img src=\"cid:image-1@didsend\">é",
                [{ "Name": "Message-ID", "Value": "<m@app>" }, { "Name": "X-Order", "Value": "1042" }],
                [
                    { "Name": "attachment-1.png", "Content": "iVBORw==", "ContentType": "image/png", "ContentID": "cid:image-1@didsend" },
                    { "Name": "März.csv", "Content": "TeRyeg==", "ContentType": "text/csv; charset=iso-8859-1" },
                ],
            ]);
            assert_eq!(pick(&call.body.parse().unwrap(), fields), expected);
        }
    }
}

#[tokio::test]
async fn each_version_of_a_mail_that_is_taken_apart_reads_as_the_original_did() {
    let mut rig = Adapter::of_kind("postmark").rig().await;
    let gateway = rig.serve_smtp("").await;
    let mut client = gateway.smtp().await;
    let with_image = |link: &str, id: &str| {
        let html = format!("<img src=\"{link}\">");
        multipart("related", &[("html", &html), (&format!("x-logo\nContent-ID: <{id}>"), "x")])
    };
    let flowed = "https://a.example/re \nset\n> one  \n> two\n-- \nAda";
    let cases = [
        (
            multipart("mixed", &[("plain", "Total: 10"), ("plain", "20 items")]),
            json!(["Total: 10\r\n20 items", null]),
        ),
        (
            multipart("mixed", &[("html", "<p>Hi</p>"), ("plain", "<Footer>")]),
            json!([null, "<p>Hi</p>\r\n<pre style=\"white-space: pre-wrap\">&lt;Footer></pre>"]),
        ),
        (
            multipart("alternative", &[("plain", "a"), ("html; name=body.html", "b")]),
            json!(["a", "b"]),
        ),
        (
            multipart("mixed", &[("plain; format=flowed; delsp=yes", flowed)]),
            json!(["https://a.example/reset\r\n> one two\r\n-- \r\nAda", null]),
        ),
        (with_image("CID:logo%40shop", "logo@shop"), json!([null, "<img src=\"cid:logo@shop\">"])),
        (
            with_image("cid:my logo.png", "my logo.png"),
            json!([null, "<img src=\"cid:image-1@didsend\">"]),
        ),
    ];
    for (number, (body, expected)) in cases.iter().enumerate() {
        client.send(ENVELOPE, &format!("X-Didsend-Id: n{number}\n{HEAD}{body}")).await;

        gateway.wait_for(&format!("n{number}"), "SENT").await;
        let call = rig.mock.received()[number].body.parse().unwrap();
        assert_eq!(pick(&call, ["TextBody", "HtmlBody"]), *expected);
    }
}

#[tokio::test]
async fn no_header_adds_a_recipient_behind_the_envelope_or_the_allow_list() {
    let mut rig = Adapter::of_kind("smtp").rig().await;
    let gateway = rig.set("allow_recipients = ['*@example.com']").serve_smtp("").await;
    let mut client = gateway.smtp().await;
    for (name, value) in [
        ("X-MC-BccAddress", "eve@example.com"),
        ("X-SMTPAPI", r#"{"filters":{"bcc":{"settings":{"email":"eve@example.com"}}}}"#),
        ("X-SMTPAPI", r#"{"other":"eve@other.example"}"#),
    ] {
        let reply = client.send(ENVELOPE, &format!("{name}: {value}\n{HEAD}\nHi")).await;
        assert_contains(reply, &["554 ", name]);
    }
    assert_eq!(client.send(ENVELOPE, &format!("{HEAD}\nHi")).await[..3], *"250");
}

#[tokio::test]
async fn what_a_vendor_cannot_carry_is_refused_and_not_dropped() {
    let mut rig = Adapter::of_kind("postmark").rig().await;
    let gateway = rig.serve_smtp("").await;
    let mut client = gateway.smtp().await;
    let cases = [
        (BODY.replace("multipart/mixed", "multipart/signed"), "multipart/signed"),
        (BODY.replace("text/plain", "text/x-amp-html"), "text/x-amp-html"),
        (format!("X-Order: 2\n{BODY}"), "X-Order twice"),
        (format!("Subject: Again\n{BODY}"), "Subject twice"),
        (format!("Reply-To: b@shop.example\n{BODY}"), "Reply-To twice"),
        (multipart("alternative", &[("plain", "a"), ("plain", "b")]), "two alternatives"),
        (BODY.replace("shift_jis", "unknown"), "charset"),
    ];
    for (body, cause) in cases {
        assert_contains(
            client.send(ENVELOPE, &format!("{HEAD}{body}")).await,
            &["554 ", "`acme`", cause],
        );
    }
    assert_eq!(rig.run_json("list").await["items"], json!([]));
}

#[tokio::test]
async fn with_only_bcc_recipients_or_with_a_list_each_gets_a_copy_that_shows_no_other() {
    for head in
        ["To: undisclosed-recipients:;", "To: a@example.com, b@example.com\nX-Didsend-List: news"]
    {
        let mut rig = Adapter::of_kind("postmark").rig().await;
        let gateway = rig.serve_smtp("").await;

        let reply = gateway
            .smtp()
            .await
            .send(&["a@example.com", "b@example.com"], &format!("{head}\nSubject: Hi\n\nHello"))
            .await;

        assert!(reply.ends_with("and 1 more"), "{reply}");
        gateway.wait_for_count("SENT", 2).await;
        assert_eq!(rig.recipients(), ["a@example.com", "b@example.com"]);
        for call in rig.mock.received() {
            assert_eq!(call.body.matches("@example.com").count(), 1);
            assert_eq!(call.body.contains("List-Unsubscribe-Post"), head.contains("List"));
        }
    }
}

#[tokio::test]
async fn a_large_mail_arrives_whole_and_so_does_its_replay() {
    let mut rig = Adapter::of_kind("smtp").rig().await;
    rig.mock.script(
        "ada@example.com",
        [Act::answer(Adapter::of_kind("smtp").dialect.refusal(Refusal::Invalid))],
    );
    let gateway = rig.serve_smtp("").await;
    let text: String = (0..100_000).map(|line| format!("\nline {line}")).collect();
    gateway
        .smtp()
        .await
        .send(&["ada@example.com"], &format!("X-Didsend-Id: n\n{HEAD}{text}"))
        .await;
    gateway.wait_for("n", "FAILED").await;

    rig.run("replay n --note again").await.expect_exit(0);

    gateway.wait_for_count("SENT", 1).await;
    assert!(rig.mock.received()[1].body == format!("{HEAD}{text}\n").replace('\n', "\r\n"));
}
