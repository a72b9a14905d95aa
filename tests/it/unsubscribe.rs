//! A notification with a `list` carries an unsubscribe link, which stops that list and nothing else.

use mail_parser::MessageParser;

use crate::rig::*;

const PUBLIC_URL: &str = "https://notify.shop.example/gateway";

#[tokio::test]
async fn only_a_post_to_the_link_unsubscribes_and_it_stops_only_that_list() {
    let smtp = Adapter::of_kind("smtp");
    let mut rig = smtp.rig().await;
    rig.write("templates/news/body.txt", "Leave: {{ unsubscribe_url }}");
    let gateway = rig.set("templates = 'templates'").serve().await;
    let outcome = async |id: &str, list: Option<&str>| {
        gateway.accept(smtp.notification_with(id, json!({ "list": list }))).await;
        gateway.wait_until_idle(id).await["reason"].clone()
    };
    gateway
        .accept(
            smtp.notification_with(
                "n",
                json!({ "list": "News", "template": "news", "body": null }),
            ),
        )
        .await;
    gateway.wait_for("n", "SENT").await;
    let mime = rig.mock.received()[0].body.clone();
    let mail = MessageParser::default().parse(&mime).unwrap();
    let link = mail.header_raw("List-Unsubscribe").unwrap().trim().trim_matches(['<', '>']);
    assert_eq!(
        mail.header_raw("List-Unsubscribe-Post").unwrap().trim(),
        "List-Unsubscribe=One-Click"
    );
    assert_eq!(mail.body_text(0).unwrap().trim(), format!("Leave: {link}"));
    let path = link.strip_prefix(PUBLIC_URL).unwrap();
    assert!(!path.contains("ada"));

    let page = gateway.get(path).send().await.unwrap().text().await.unwrap();
    assert_contains(page, &["a***@shop.example", "<form method=\"post\">"]);
    assert_eq!(gateway.post(&path[..path.len() - 2]).send().await.unwrap().status(), 404);
    assert_eq!(outcome("after-get", Some("news")).await, "accepted");
    for _ in 0..2 {
        let one_click = gateway
            .post(path)
            .header("origin", "https://mail.example")
            .body("List-Unsubscribe=One-Click");
        assert_eq!(one_click.send().await.unwrap().status(), 200);
    }

    assert_eq!(outcome("after-post", Some("NEWS")).await, "suppressed");
    assert_eq!(outcome("other-list", Some("offers")).await, "accepted");
    assert_eq!(outcome("receipt", None).await, "accepted");
    assert_eq!(rig.mock.record().calls, 4);
    assert_eq!(
        pick_each(&rig.run_json("suppression list").await, ["reason", "list"]),
        json!([["unsubscribe", "news"]])
    );
}

#[tokio::test]
async fn a_list_needs_one_recipient_and_a_public_url() {
    let smtp = Adapter::of_kind("smtp");
    let mut rig = smtp.rig().await;
    let gateway = rig.unset("public_url").serve().await;
    let cases = [
        (json!({ "list": "news", "cc": "b@example.com" }), "exactly one recipient"),
        (json!({ "list": "news" }), "`public_url`"),
    ];
    for (fields, cause) in cases {
        let (status, problem) = gateway.submit(smtp.notification_with("n", fields)).await;
        assert_eq!(json!([status, problem["field"]]), json!([422, "list"]));
        assert_contains(problem["detail"].as_str().unwrap(), &[cause]);
    }
}
