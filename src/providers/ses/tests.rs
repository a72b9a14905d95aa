//! What the adapter makes of replies and events, with no network.

use serde_json::{Value, json};

use super::KIND;
use crate::{
    model::DeliveryReport,
    providers::tests::{ErrorCase, KEY, fingerprint, mock_vendor, read_callback},
};

#[test]
fn each_of_sess_errors_holds_up_only_what_it_is_about_and_an_unknown_one_is_doubt() {
    let usual = ErrorCase::new(mock_vendor(KIND, ""), json!({ "to": "ada@real.example" }));
    let own =
        usual.with(json!({ "from": "News <news@shop.example>", "vendor_template": "welcome" }));
    let sender = "sender: news@shop.example";
    let not_verified = "Email address is not verified. The following identities failed the check in region EU-WEST-1:";
    let senders = format!("{not_verified} shop@shop.example, News <news@shop.example>");
    let recipient = format!("{not_verified} ada@real.example");
    let rows = [
        (400, "MessageRejected", &*senders, "account", sender),
        (400, "MessageRejected", &recipient, "alone", "alone"),
        (400, "MessageRejected", "Bad content", "message", "message"),
        (400, "BadRequestException", "Missing final '@domain'", "message", "message"),
        (400, "MailFromDomainNotVerifiedException", "", "account", sender),
        (400, "AccountSuspendedException", "", "account", "account"),
        (400, "SendingPausedException", "", "account", "account"),
        (400, "RequestExpired", "", "account", "account"),
        (400, "LimitExceededException", "", "throttled account", "throttled account"),
        (403, "com.amazon.coral.service#UnrecognizedClientException", "", "account", "account"),
        (404, "NotFoundException", "Configuration set <x> does not exist.", "account", "account"),
        (
            404,
            "NotFoundException",
            "Template welcome does not exist.",
            "account",
            "template: welcome",
        ),
        (
            429,
            "TooManyRequestsException",
            "Daily message quota exceeded.",
            "throttled account",
            "throttled account",
        ),
        (400, "NewException", "", "doubt", "doubt"),
        (500, "MessageRejected", "", "doubt", "doubt"),
    ];
    for (status, name, text, for_usual, for_own) in rows {
        usual.expect(status, json!({ "__type": name, "message": text }), for_usual);
        own.expect(status, json!({ "__type": name, "message": text }), for_own);
    }
}

#[test]
fn an_event_reports_on_each_recipient_that_it_names_and_an_out_of_office_reply_is_no_bounce() {
    let read = |mut event: Value| {
        event["mail"] = json!({ "messageId": "m", "tags": { "didsend": [KEY] }, "destination": ["a@b.example", "c@b.example"] });
        read_callback(
            &mock_vendor(KIND, ""),
            &json!({ "Type": "Notification", "Message": event.to_string() }),
        )
    };
    let bounce = |kind, status: Value| {
        let recipients = json!([{ "emailAddress": "c@b.example", "status": status }]);
        read(
            json!({ "eventType": "Bounce", "bounce": { "bounceType": kind, "bounceSubType": "General", "bouncedRecipients": recipients } }),
        )
    };
    let about = |report: DeliveryReport, to| (true, report.about(to));

    assert_eq!(read(json!({ "eventType": "Send" })), [(true, DeliveryReport::PENDING)]);
    assert_eq!(
        bounce("Permanent", json!("5.1.1")),
        [about(DeliveryReport::HARD_BOUNCE, "c@b.example")]
    );
    assert_eq!(
        bounce("Transient", json!("4.4.7")),
        [about(DeliveryReport::SOFT_BOUNCE, "c@b.example")]
    );
    assert_eq!(bounce("Transient", Value::Null), [about(DeliveryReport::PENDING, "c@b.example")]);
    assert_eq!(
        read(json!({ "eventType": "Reject" })),
        ["a@b.example", "c@b.example"].map(|to| about(DeliveryReport::UNDELIVERED, to))
    );
}

#[test]
fn the_fingerprint_is_the_one_that_existing_ledgers_hold() {
    assert_eq!(fingerprint(KIND, "region = 'eu-west-1'"), 7_567_005_396_911_292_782);
}
