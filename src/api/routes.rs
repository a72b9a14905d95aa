//! Every route.

use std::sync::Arc;

use axum::{Json, Router, routing::get};
use serde_json::{Value, json};

use super::{
    alive, callbacks,
    catalogue::{Catalogue, content},
    files, own_metrics, ready, submit,
};
use crate::{
    config::Config,
    engine::Gateway,
    model::{Attachment, Priority},
    ops::{
        ANYONE, Offering, View,
        archive::{AckEntry, Archive, redrive::Mend},
        ledger,
        monitoring::{audit_log::Log, health},
        notifications::{
            Notifications, actions, cancel_all::CancelAll, erase::Erase, reconcile::Reconcile,
        },
        replays::{
            approvals,
            approvals::{Approvals, Guarded},
            replay::Replay,
        },
        vendors,
    },
};

/// All but the callbacks, which are only described here.
pub fn router(config: &Config) -> Router<Arc<Gateway>> {
    let mut api = Catalogue::new();
    intake(&mut api);

    api.subject::<Notifications>();
    api.action::<Notifications, actions::Cancel>();
    api.operation::<CancelAll>();
    api.action::<Notifications, actions::Commit>();
    api.action::<Notifications, actions::Rollback>();
    api.action::<Notifications, actions::Resolve>();
    api.action::<Notifications, actions::Ack>();
    api.action::<Notifications, actions::Assign>();
    api.action::<Notifications, actions::Note>();
    api.action::<Notifications, Reconcile>();
    api.action::<Notifications, Guarded<Replay>>();

    api.subject::<Archive>();
    api.action::<Archive, AckEntry>();
    api.action::<Archive, actions::Assign>();
    api.action::<Archive, actions::Note>();
    api.action::<Archive, Guarded<Mend>>();

    api.subject::<Approvals>();
    api.action::<Approvals, approvals::Approve>();
    api.action::<Approvals, approvals::Reject>();

    api.list::<Log>();
    api.list::<vendors::Vendors>();
    api.list::<vendors::Routes>();
    api.operation::<vendors::Pause>();
    api.operation::<vendors::Resume>();
    api.operation::<health::Stats>();
    api.operation::<health::Check>();
    api.operation::<Erase>();
    api.operation::<ledger::Status>();
    api.operation::<ledger::Verify>();
    api.operation::<ledger::Repair>();
    api.operation::<ledger::Restored>();
    api.operation::<ledger::Recovered>();
    files::add(&mut api);
    service(&mut api, config);

    let own = Offering::get("/openapi.json", "This description", &[]);
    api.describe(&own, answers("application/json", "object"));
    let document = Arc::new(api.document());
    api.router.route(&own.path, get(async move || Json(Value::clone(&document))))
}

fn intake(api: &mut Catalogue) {
    let notification = notification(api);
    let body = |schema| json!({ "required": true, "content": { "application/json": { "schema": schema } } });
    let responses = json!({ "202": api.answer::<View>("It is new, and durable"), "200": api.answer::<View>("It is a duplicate") });
    let one = Offering::post("/v1/notifications", "Submit a notification", submit::PRODUCERS);
    api.add(
        &one,
        json!({ "requestBody": body(notification.clone()), "responses": responses }),
        submit::one,
    );

    let responses =
        json!({ "200": api.answer::<submit::Results>("What became of each, in order") });
    let items = json!({ "type": "array", "maxItems": 1000, "items": notification });
    let batch = Offering::post("/v1/batches", "Submit several notifications", submit::PRODUCERS);
    api.add(&batch, json!({ "requestBody": body(items), "responses": responses }), submit::batch);

    let vendor =
        json!({ "name": "vendor", "in": "path", "required": true, "schema": { "type": "string" } });
    let callback = Offering::post(
        callbacks::PATH,
        "A vendor's status callback, authenticated in that vendor's way",
        &[],
    );
    api.describe(&callback, json!({ "parameters": [vendor], "responses": { "200": { "description": "It is stored" } } }));
}

fn service(api: &mut Catalogue, config: &Config) {
    api.add(
        &Offering::get("/healthz", "Whether the process lives", &[]),
        answers("application/json", "object"),
        alive,
    );
    api.add(
        &Offering::get(
            "/readyz",
            "Whether it can take notifications, and how its sources are",
            &[],
        ),
        answers("application/json", "object"),
        ready,
    );
    if config.metrics_listen.is_none() {
        api.add(
            &Offering::get("/metrics", "Prometheus metrics", ANYONE),
            answers("application/openmetrics-text", "string"),
            own_metrics,
        );
    }
}

fn answers(media_type: &str, kind: &str) -> Value {
    json!({ "responses": { "200": content("Done", media_type, json!({ "type": kind })) } })
}

/// Intake reads this with a parser of its own, so that each error can name its field.
fn notification(api: &mut Catalogue) -> Value {
    let identifier = json!({ "type": ["string", "integer"], "minLength": 1, "maxLength": 255 });
    let (text, time) =
        (json!({ "type": "string" }), json!({ "type": "string", "format": "date-time" }));
    let texts = json!({ "type": "object", "additionalProperties": text });
    let order = json!({
        "type": "object", "required": ["id"], "additionalProperties": false,
        "properties": { "id": identifier, "version": { "type": "integer" }, "cancelled": { "type": "boolean" } },
    });
    json!({
        "description": "It needs `to` and some content, unless it only cancels its order.",
        "type": "object", "required": ["id"], "additionalProperties": false,
        "properties": {
            "id": identifier, "to": text, "body": text, "subject": text, "html": text,
            "vendor_template": text, "data": { "type": "object" },
            "from": text, "reply_to": text, "headers": texts,
            "attachments": { "type": "array", "items": api.schema::<Attachment>() },
            "options": { "type": "object", "additionalProperties": { "type": "object" } },
            "route": text, "order": order, "effect": text, "send_at": time, "expires_at": time,
            "priority": api.schema::<Priority>(), "labels": texts,
            "schema_version": { "const": 1 }, "prepare": { "type": "boolean" },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_description_of_a_notification_has_every_field_that_intake_takes() {
        let (schema, mut fields) = (notification(&mut Catalogue::new()), crate::intake::FIELDS);
        fields.sort_unstable();
        assert_eq!(schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), fields);
    }
}
