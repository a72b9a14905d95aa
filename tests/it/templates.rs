//! Templates are files, and are rendered when a notification is accepted.

use crate::rig::*;

async fn rig_with_templates() -> Rig {
    let mut rig = Adapter::of_kind("postmark").rig().await;
    rig.write("templates/_layout.html", "<main>{% block text %}{% endblock %}</main>");
    rig.write("templates/hello/subject.txt", "Hello {{ name }}\n");
    rig.write("templates/hello/body.txt", "Dear {{ name }}");
    rig.write(
        "templates/hello/body.html",
        "{% extends '_layout.html' %}{% block text %}{{ name }}{% endblock %}",
    );
    rig.write("templates/hello/de/subject.txt", "Hallo {{ name }}");
    rig.write("templates/hello/de-CH/subject.txt", "Grüezi {{ name }}");
    rig.set("templates = 'templates'");
    rig
}

fn hello(id: &str, locale: Option<&str>, data: Value) -> Value {
    json!({ "id": id, "to": "ada@example.com", "template": "hello", "locale": locale, "data": data })
}

#[tokio::test]
async fn a_locale_falls_back_to_its_language_and_then_to_the_default_and_data_stays_text() {
    let rig = rig_with_templates().await;
    let gateway = rig.serve().await;
    let name = "<b>{{ 1 }}&";
    for (id, (locale, greeting)) in ids(4).iter().zip([
        (Some("de_ch"), "Grüezi"),
        (Some("de-AT"), "Hallo"),
        (Some("fr"), "Hello"),
        (None, "Hello"),
    ]) {
        gateway.accept(hello(id, locale, json!({ "name": name }))).await;
        gateway.wait_for(id, "SENT").await;

        let sent: Value = rig.mock.received().last().unwrap().body.parse().unwrap();
        assert_eq!(
            pick(&sent, ["Subject", "TextBody", "HtmlBody"]),
            json!([
                format!("{greeting} {name}"),
                format!("Dear {name}"),
                "<main>&lt;b&gt;{{ 1 }}&amp;</main>"
            ])
        );
    }
}

#[tokio::test]
async fn what_cannot_be_rendered_is_refused_and_the_field_is_named() {
    let rig = rig_with_templates().await;
    rig.write(
        "templates/loop/body.txt",
        "{% for a in n %}{% for b in n %}{% for c in n %}{% endfor %}{% endfor %}{% endfor %}",
    );
    let gateway = rig.serve().await;
    let cases = [
        (json!({ "data": {} }), "data.name"),
        (json!({ "data": { "name": null } }), "data.name"),
        (json!({ "data": { "name": "a\r\nBcc: eve@example.com" } }), "subject"),
        (json!({ "template": "../hello" }), "template"),
        (json!({ "locale": "../de" }), "locale"),
        (json!({ "subject": "Mine" }), "subject"),
        (json!({ "template": "loop", "data": { "n": vec![0; 1000] } }), "data"),
    ];
    for (fields, field) in cases {
        let (status, problem) =
            gateway.submit(with_fields(hello("n", None, json!({ "name": "Ada" })), fields)).await;
        assert_eq!(json!([status, problem["field"]]), json!([422, field]), "{problem}");
    }
}

#[tokio::test]
async fn a_redelivery_is_a_duplicate_after_its_template_was_edited_or_removed() {
    let mut rig = rig_with_templates().await;
    let gateway = rig.serve().await;
    let to = |name| hello("n", None, json!({ "name": name }));
    gateway.accept(to("Ada")).await;
    gateway.wait_for("n", "SENT").await;
    gateway.stop().await;

    rig.write("templates/hello/body.txt", "Hi {{ name }}");
    for gateway in [rig.serve().await, rig.unset("templates").serve().await] {
        assert_eq!(
            [gateway.submit(to("Ada")).await.0, gateway.submit(to("Eve")).await.0],
            [200, 409]
        );
    }
    assert_eq!(rig.mock.record().calls, 1);
    rig.run("ledger verify").await.expect_exit(0);
}

#[tokio::test]
async fn preview_shows_the_result_and_config_check_names_a_broken_file() {
    let rig = rig_with_templates().await;
    let preview =
        rig.run(r#"template preview hello --locale de --data {"name":"Ada"}"#).await.expect_exit(0);
    assert_contains(preview.stdout, &["Hallo Ada", "<main>Ada</main>"]);
    assert_contains(
        rig.run_json("config check").await["warnings"].to_string(),
        &["hello/de has no body.txt"],
    );

    rig.write("templates/hello/de/body.txt", "Liebe\n{{ name");

    assert_contains(
        rig.run("config check").await.expect_exit(1).stderr,
        &["hello/de/body.txt has a mistake on line 2"],
    );
}
