//! Our requests to SendGrid, checked against SendGrid's own OpenAPI description. That is not ours to
//! ship, so `scripts/sendgrid-spec` runs this on a checkout of it.

use crate::rig::*;

/// Checks a body against the description of `POST /v3/mail/send`.
fn validate(body: &Value) -> Result<(), String> {
    let folder = std::env::var("SENDGRID_OAI").expect("run this with `scripts/sendgrid-spec`");
    let text = std::fs::read(format!("{folder}/spec/json/tsg_mail_v3.json")).unwrap();
    let mut compiler = boon::Compiler::new();
    compiler.enable_format_assertions();
    compiler.add_resource("urn:sendgrid", serde_json::from_slice(&text).unwrap()).unwrap();
    let mut schemas = boon::Schemas::new();
    let pointer = "/components/requestBodies/PostMailSend/content/application~1json/schema";
    let schema = compiler.compile(&format!("urn:sendgrid#{pointer}"), &mut schemas).unwrap();
    schemas.validate(body, schema).map_err(|error| format!("{error:#}"))
}

#[tokio::test]
#[ignore = "run by scripts/sendgrid-spec"]
async fn on_demand_every_kind_of_send_fits_sendgrids_own_description() {
    let sendgrid = Adapter::of_kind("sendgrid");
    let rig = sendgrid.rig().await;
    let gateway = rig.serve().await;
    let options =
        json!({ "acme": { "categories": ["receipts"], "custom_args": { "order": "1042" } } });
    gateway
        .submit_batch([
            order_mail("order"),
            sendgrid.notification("plain", 1),
            sendgrid.notification_with("options", json!({ "options": options })),
            json!({ "id": "html", "to": "ada@example.com", "subject": "Hi", "html": "<p>Hi</p>" }),
            json!({ "id": "template", "to": "ada@example.com", "vendor_template": "d-1", "data": { "n": 1 } }),
        ])
        .await;
    gateway.wait_for_count("SENT", 5).await;

    for call in rig.mock.received() {
        let mut body: Value = serde_json::from_str(&call.body).unwrap();
        assert_eq!(validate(&body), Ok(()));
        // This shows that the description was read, and can fail a request.
        body["personalizations"][0]["to"][0] = "ada@example.com".into();
        assert!(validate(&body).is_err());
    }
}
