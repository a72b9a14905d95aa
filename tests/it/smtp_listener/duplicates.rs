//! Each recipient gets a mail once, however it is sent again.

use crate::rig::*;

/// The envelope of each call that the mock got by SMTP, without the domains.
fn envelopes(rig: &Rig) -> Vec<String> {
    let users = |target: &str| {
        target
            .split("&to=")
            .skip(1)
            .map(|to| to.split("%40").next().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut envelopes: Vec<_> =
        rig.mock.received().iter().map(|call| users(&call.target)).collect();
    envelopes.sort();
    envelopes
}

fn at_example(users: &str) -> Vec<String> {
    users.split(' ').map(|user| format!("{user}@example.com")).collect()
}

#[tokio::test]
async fn a_mail_that_is_built_again_is_a_duplicate_and_other_content_under_its_id_is_refused() {
    let mut rig = Adapter::of_kind("smtp").rig().await;
    let gateway = rig.serve_smtp("").await;
    let mut client = gateway.smtp().await;
    let mail = |try_number, encoding, text| {
        format!(
            "X-Didsend-Id: order-7\nReceived: by r{try_number}\nDate: {try_number} Jan 2031 09:00:00 +0000\nMessage-ID: <{try_number}@app>\n\
             Subject: Hi\nContent-Type: multipart/mixed; boundary=b{try_number}\n\n--b{try_number}\n\
             Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: {encoding}\n\n{text}\n--b{try_number}--"
        )
    };

    assert_eq!(
        client.send(&at_example("a"), &mail(1, "8bit", "Grüße")).await,
        "250 2.0.0 Ok: queued as order-7"
    );
    assert_eq!(
        client.send(&at_example("A"), &mail(2, "base64", "R3LDvMOfZQ==")).await,
        "250 2.0.0 Ok: already queued as order-7"
    );
    assert_contains(
        client.send(&at_example("a"), &mail(3, "8bit", "Other")).await,
        &["554", "is taken"],
    );

    let record = gateway.wait_for("order-7", "SENT").await;
    let deliveries: Value = history_entries(&record, "delivery")
        .iter()
        .map(|entry| pick(entry, ["message_id", "duplicate"]))
        .collect();
    assert_eq!(deliveries, json!([["1@app", false], ["2@app", true]]));
    rig.run("erase --to a@example.com --yes").await.expect_exit(0);
    assert_contains(
        client.send(&at_example("a"), &mail(4, "8bit", "Grüße")).await,
        &["already queued"],
    );
    assert_eq!(rig.mock.record().calls, 1);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn text_that_only_looks_like_a_content_id_tells_two_mails_apart() {
    let mut rig = Adapter::of_kind("smtp").rig().await;
    let gateway = rig.serve_smtp("").await;
    let mut client = gateway.smtp().await;
    for (number, code) in [(111, "250"), (222, "554")] {
        let mail = format!("X-Didsend-Id: n\nSubject: Hi\n\nhttps://a.example/?cid:{number}");
        assert_eq!(client.send(&at_example("a"), &mail).await[..3], *code);
    }
}

#[tokio::test]
async fn recipients_that_a_relay_splits_and_regroups_get_the_mail_once_each() {
    let mut rig = Adapter::of_kind("smtp").rig().await;
    let gateway = rig.serve_smtp("").await;
    let mut client = gateway.smtp().await;
    let mail = "Message-ID: <m@app>\nTo: a@example.com, b@example.com\nCc: c@example.com, d@example.com\nSubject: Hi\n\nHello";

    assert_contains(client.send(&at_example("a e"), mail).await, &["Ok: queued as m@app"]);
    assert_contains(client.send(&at_example("d a c"), mail).await, &["Ok: queued as m@app~"]);
    assert_contains(client.send(&at_example("e b f a"), mail).await, &["Ok: queued as m@app~"]);
    assert_contains(
        client.send(&at_example("a b c d e f"), mail).await,
        &["already queued as m@app and 2 more"],
    );

    gateway.wait_for_count("SENT", 3).await;
    assert_eq!(envelopes(&rig), ["a e", "b f", "d c"]);
    gateway.stop().await;
    let _gateway = rig.set("retention.records = '1ms'").serve().await;
    rig.open_ledger().await.wait_for_count("mail_recipients", 0).await;
}

#[tokio::test]
async fn overlapping_envelopes_that_reach_two_gateways_at_once_reach_each_recipient_once() {
    let mut rig = Adapter::of_kind("smtp").rig().await;
    let gateways = [rig.serve_smtp("").await, rig.serve().await];
    let users: Vec<_> = (0..120).map(|number| format!("u{number:03}")).collect();
    let mail = format!(
        "X-Didsend-Id: all\nTo: {}\nSubject: Hi\n\nHello",
        at_example(&users.join(" ")).join(",\n ")
    );
    let send = async |start: usize| {
        let mut client = gateways[start / 10 % 2].smtp().await;
        let envelope = at_example(&users[start..start + 60].join(" "));
        wait_until("it is taken", async || client.send(&envelope, &mail).await.starts_with("250"))
            .await;
    };

    futures_util::future::join_all((0..=60).step_by(10).map(send)).await;

    rig.run("stats --watch").await.expect_exit(0);
    let mut got: Vec<_> = envelopes(&rig).join(" ").split(' ').map(String::from).collect();
    got.sort();
    assert_eq!(got, users);
}

#[tokio::test]
async fn mail_with_no_id_at_all_is_new_each_time() {
    let mut rig = Adapter::of_kind("smtp").rig().await;
    let gateway = rig.serve_smtp("").await;
    for _ in 0..2 {
        assert_contains(
            gateway.smtp().await.send(&at_example("a"), "Subject: Hi\n\nHello").await,
            &["Ok: queued as"],
        );
    }
    gateway.wait_for_count("SENT", 2).await;
    assert_contains(
        &rig.mock.received()[1].body,
        &["From: bounces@shop.example\r\nDate: ", "\r\nMessage-ID: <"],
    );
}
