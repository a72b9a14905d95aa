//! A vendor receives every field of a notification, or else the notification is refused at intake.

use std::collections::BTreeMap;

use crate::rig::*;

const UUID: &str = "8e222534-7f05-4972-86e3-17c5d9f894e2";
const TEXT: &str = "a&b=c+d \"é\" 100%";

/// Sends a notification with these fields, and returns the request's path and its parameters. The
/// parameters come from the JSON body, the form or the query, and our idempotency key is replaced
/// with `KEY`.
async fn request_for(kind: &str, fields: Value) -> (String, Value) {
    let adapter = Adapter::of_kind(kind);
    let rig = adapter.rig().await;
    let gateway = rig.serve().await;
    gateway.accept(adapter.notification_with("n", fields)).await;
    let key = gateway.wait_for("n", "SENT").await["idempotency_key"].as_str().unwrap().to_owned();
    let request = rig.mock.received().remove(0);
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let fields = format!("{query}{}", request.body).replace(&key, "KEY");
    let form = || {
        let mut form = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in form_urlencoded::parse(fields.as_bytes()) {
            form.entry(name).or_default().push(value);
        }
        form.into_iter().map(|(name, values)| (name, values.join(" and "))).collect()
    };
    (path.into(), serde_json::from_str(&fields).unwrap_or_else(|_| form()))
}

fn mail(options: Value) -> Value {
    json!({
        "from": "Shop <news@shop.example>", "reply_to": "help@shop.example", "subject": TEXT,
        "html": "<b>Hi</b>", "headers": { "X-Order": "1042" }, "options": { "acme": options },
        "attachments": [{ "filename": "a.txt", "content": "SGk=", "content_type": "text/plain" }],
    })
}

fn template(name: &str) -> Value {
    json!({ "subject": null, "body": null, "vendor_template": name, "data": { "name": TEXT, "total": 7 } })
}

#[tokio::test]
async fn postmark_gets_every_field_and_our_key_beside_the_producers_metadata() {
    let expected = json!({
        "From": "Shop <news@shop.example>", "To": "ada-1@shop.example", "ReplyTo": "help@shop.example",
        "Subject": TEXT, "TextBody": "Hello", "HtmlBody": "<b>Hi</b>",
        "Headers": [{ "Name": "X-Order", "Value": "1042" }],
        "Attachments": [{ "Name": "a.txt", "Content": "SGk=", "ContentType": "text/plain" }],
        "MessageStream": "outbound", "Tag": "orders", "Metadata": { "order": "1042", "didsend": "KEY" },
    });
    let options = json!({ "Tag": "orders", "Metadata": { "order": "1042" } });
    assert_eq!(request_for("postmark", mail(options)).await, ("/email".into(), expected));

    for (name, id_and_alias) in [("42", json!([42, null])), ("shipped", json!([null, "shipped"]))] {
        let (path, body) = request_for("postmark", template(name)).await;
        assert_eq!(
            (&*path, pick(&body, ["TemplateId", "TemplateAlias"])),
            ("/email/withTemplate", id_and_alias)
        );
        assert_eq!(body["TemplateModel"], template(name)["data"]);
    }
}

#[tokio::test]
async fn resend_gets_every_field_and_our_key_beside_the_producers_tags() {
    let tag = json!({ "name": "order", "value": "1042" });
    let expected = json!({
        "from": "Shop <news@shop.example>", "to": ["ada-1@shop.example"], "reply_to": "help@shop.example",
        "subject": TEXT, "text": "Hello", "html": "<b>Hi</b>", "headers": { "X-Order": "1042" },
        "attachments": [{ "filename": "a.txt", "content": "SGk=", "content_type": "text/plain" }],
        "topic_id": UUID, "tags": [tag, { "name": "didsend", "value": "KEY" }],
    });
    assert_eq!(
        request_for("resend", mail(json!({ "topic_id": UUID, "tags": [tag] }))).await.1,
        expected
    );

    let (_, body) = request_for("resend", template("shipped")).await;
    assert_eq!(body["template"], json!({ "id": "shipped", "variables": template("")["data"] }));
}

#[tokio::test]
async fn twilio_gets_every_field_and_our_key_in_the_callback_url() {
    let options = json!({ "acme": { "MediaUrl": ["https://a.example", "https://b.example"], "ValidityPeriod": 60 } });
    let expected = json!({
        "To": "+15550000001", "From": "Shop", "Body": TEXT, "ValidityPeriod": "60",
        "MediaUrl": "https://a.example and https://b.example",
        "StatusCallback": "https://notify.shop.example/gateway/v1/callbacks/acme?key=KEY#rc=5&rp=all&rt=5000",
    });
    assert_eq!(
        request_for("twilio", json!({ "from": "Shop", "body": TEXT, "options": options })).await.1,
        expected
    );

    let content = format!("HX{:032}", 1);
    let service = format!("MG{:032}", 2);
    let mut fields = template(&content);
    fields["from"] = json!(service);
    let (_, form) = request_for("twilio", fields).await;
    assert_eq!(
        pick(&form, ["From", "MessagingServiceSid", "ContentSid", "ContentVariables"]),
        json!([null, service, content, json!({ "name": TEXT, "total": "7" }).to_string()])
    );
}

#[tokio::test]
async fn govuk_notify_gets_an_sms_or_an_email_depending_on_the_recipient() {
    let data = json!({ "name": TEXT });
    let sms = json!({ "vendor_template": UUID, "data": data, "from": UUID });
    let email = json!({ "vendor_template": UUID, "to": "ada@shop.example", "reply_to": UUID });

    let expected = json!({ "phone_number": "+447700900101", "template_id": UUID, "personalisation": data, "sms_sender_id": UUID, "reference": "KEY" });
    assert_eq!(request_for("govuk-notify", sms).await, ("/v2/notifications/sms".into(), expected));
    let expected = json!({ "email_address": "ada@shop.example", "template_id": UUID, "email_reply_to_id": UUID, "reference": "KEY" });
    assert_eq!(
        request_for("govuk-notify", email).await,
        ("/v2/notifications/email".into(), expected)
    );
}

#[tokio::test]
async fn aliyun_sms_gets_every_field_as_text_in_a_signed_query() {
    let fields = json!({
        "to": "+8613900000001", "vendor_template": "SMS_1", "data": { "name": TEXT, "total": 7 },
        "options": { "acme": { "SmsUpExtendCode": "90999" } },
    });
    let expected = json!({
        "PhoneNumbers": "13900000001", "SignName": "模拟商店", "TemplateCode": "SMS_1", "OutId": "KEY",
        "TemplateParam": json!({ "name": TEXT, "total": "7" }).to_string(), "SmsUpExtendCode": "90999",
    });
    assert_eq!(request_for("aliyun-sms", fields).await.1, expected);
}

#[tokio::test]
async fn a_webhook_gets_the_whole_notification() {
    let mut data = Adapter::of_kind("webhook")
        .notification_with("n", mail(json!({ "to": "not the recipient" })));
    let (_, event) = request_for("webhook", data.clone()).await;

    data["tenant"] = json!("default");
    data["options"] = data["options"]["acme"].clone();
    assert_eq!(pick(&event, ["type", "data"]), json!(["notification.send", data]));
}

#[tokio::test]
async fn what_a_vendor_cannot_carry_is_refused_at_intake_by_name() {
    let option = |name: &str, value: Value| json!({ "options": { "acme": { name: value } } });
    let unencoded = json!({ "attachments": [{ "filename": "a", "content": "not base64!" }] });
    let cases = [
        (
            "twilio",
            vec![
                (json!({ "to": "ada@shop.example" }), "to"),
                (json!({ "to": "5550100" }), "to"),
                (json!({ "subject": "Hi" }), "subject"),
                (json!({ "body": "x".repeat(1601) }), "body"),
                (json!({ "body": null, "vendor_template": "shipped" }), "vendor_template"),
                (
                    option("statuscallback", json!("https://a.example")),
                    "options.acme.statuscallback",
                ),
            ],
        ),
        (
            "postmark",
            vec![
                (json!({ "to": "a@shop.example, b@shop.example" }), "to"),
                (json!({ "subject": null }), "subject"),
                (json!({ "subject": "Hi\r\nBcc: eve@shop.example" }), "subject"),
                (json!({ "vendor_template": "shipped" }), "body"),
                (json!({ "headers": { "BCC": "eve@shop.example" } }), "headers.BCC"),
                (option("cc", json!("eve@shop.example")), "options.acme.cc"),
                (option("Metadata", json!({ "didsend": "mine" })), "options.acme.Metadata"),
            ],
        ),
        (
            "resend",
            vec![
                (json!({ "to": TO }), "to"),
                (json!({ "data": { "name": "Ada" } }), "data"),
                (unencoded, "attachments[0].content"),
                (
                    option("tags", json!([{ "name": "didsend", "value": "mine" }])),
                    "options.acme.tags",
                ),
            ],
        ),
        (
            "govuk-notify",
            vec![
                (json!({ "to": "Ada" }), "to"),
                (json!({ "body": "Hello" }), "body"),
                (json!({ "from": "Shop" }), "from"),
                (json!({ "vendor_template": "shipped" }), "vendor_template"),
                (option("reference", json!("mine")), "options.acme.reference"),
            ],
        ),
        (
            "aliyun-sms",
            vec![
                (json!({ "to": "13900000001,13900000002" }), "to"),
                (json!({ "to": "+13900000001" }), "to"),
                (json!({ "body": "Hello" }), "body"),
                (json!({ "data": { "name": "x".repeat(7000) } }), "data"),
                (option("OutId", json!("mine")), "options.acme.OutId"),
            ],
        ),
    ];
    for (kind, cases) in cases {
        let adapter = Adapter::of_kind(kind);
        let rig = adapter.rig().await;
        let gateway = rig.serve().await;
        for (fields, field) in cases {
            let (status, problem) =
                gateway.submit(adapter.notification_with("n", fields.clone())).await;
            assert_eq!((status, &problem["field"]), (422, &json!(field)), "{kind}: {fields}");
        }
        assert_eq!(rig.mock.record().calls, 0);
    }
}
