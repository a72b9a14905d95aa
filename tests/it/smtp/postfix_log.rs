//! `didsend statement` settles doubts from the log that a real Postfix has written.

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use super::*;

/// Forwards to Postfix, and hangs up on the client at each final dot. The dot itself is passed on,
/// unless the message's subject is `cut`. Returns the port that it listens on.
async fn lose_every_reply_of(postfix: &Server) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let postfix_port = postfix.port();
    tokio::spawn(async move {
        loop {
            let (client, _) = listener.accept().await.unwrap();
            let server = TcpStream::connect(("127.0.0.1", postfix_port)).await.unwrap();
            tokio::spawn(forward_until_the_dot(client, server));
        }
    });
    port
}

async fn forward_until_the_dot(mut client: TcpStream, mut server: TcpStream) {
    let (commands, mut to_client) = client.split();
    let (mut replies, mut to_server) = server.split();
    let mut is_cut = false;
    let forward_lines = async {
        let mut lines = BufReader::new(commands).lines();
        while let Some(line) = lines.next_line().await.unwrap().filter(|line| line != ".") {
            is_cut |= line == "Subject: cut";
            to_server.write_all(format!("{line}\r\n").as_bytes()).await.unwrap();
        }
    };
    tokio::select! {
        () = forward_lines => {}
        _ = tokio::io::copy(&mut replies, &mut to_client) => {}
    }
    if !is_cut {
        to_server.write_all(b".\r\n").await.unwrap();
        BufReader::new(replies).read_line(&mut String::new()).await.unwrap();
    }
}

#[tokio::test]
async fn only_our_message_id_with_the_queue_managers_line_is_evidence_and_absence_never_is() {
    let mailpit = Mailpit::start("").await;
    let postfix = mailpit.postfix_in_front("body_checks = regexp:{ {/viagra/ REJECT} }").await;
    let port = lose_every_reply_of(&postfix).await;
    let rig = Rig::for_smtp(&postfix, &format!("tls = 'none'\nport = {port}")).await;
    let gateway = rig.serve().await;
    let notifications = [
        ("queued", json!({ "cc": "eve@example.com" })),
        ("refused", json!({ "body": "viagra" })),
        ("own", json!({ "headers": { "Message-ID": "<order-1042@shop.example>" } })),
        ("cut", json!({})),
    ];
    for (id, fields) in notifications {
        let notification = with_fields(mail_to(id, format!("{id}@example.com")), fields);
        assert_eq!(after_first_call(&gateway, notification).await["state"], "UNKNOWN");
    }
    wait_until("Postfix has finished", async || {
        let log = postfix.log();
        log.matches(": removed").count() == 2 && log.matches("disconnect from").count() == 4
    })
    .await;
    rig.write("mail.log", postfix.log());
    let complete =
        format!("--complete-from 2020-01-01T00:00:00Z --complete-until {}", jiff::Timestamp::now());

    let report = rig.run_json(&format!("statement acme mail.log --apply {complete}")).await;

    let mut found = discrepancies(&report);
    found.sort();
    found.dedup();
    // Whether Postfix logs the Message-ID of a message that is cut off depends on its buffers.
    found.retain(|discrepancy| discrepancy != "hint cut");
    assert_eq!(found, ["hint own", "hint refused", "went_out queued"]);
    assert_eq!(
        pick_each(&rig.run_json("list").await, ["id", "state", "delivery"]),
        json!([
            ["cut", "UNKNOWN", null],
            ["own", "UNKNOWN", null],
            ["refused", "UNKNOWN", null],
            ["queued", "SENT", "delivered"]
        ])
    );
    let mut subjects: Vec<_> =
        mailpit.messages().await.iter().map(|mail| mail["Subject"].to_string()).collect();
    subjects.sort();
    assert_eq!(subjects, ["\"own\"", "\"queued\""]);
    rig.run("ledger verify").await.expect_exit(0);
}
