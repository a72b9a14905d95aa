//! The list of every route of the API.

use std::sync::Arc;

use axum::{Json, Router, routing::get};
use serde_json::{Value, json};

use super::{
    callbacks,
    catalogue::{Catalogue, content},
    files,
    monitoring::{alive, caller_metrics, ready},
    submit,
};
use crate::{
    config::Config,
    engine::Gateway,
    intake::UNSUBSCRIBE_PATH,
    model::{Attachment, ListName, MAX_RECIPIENTS, Priority},
    ops::{
        ANYONE, EndpointSpec, NotificationView,
        archive::{AckEntry, Archive, redrive::Redrive},
        ledger,
        monitoring::{audit_log::AuditLog, health},
        notifications::{
            Notifications, actions,
            batches::{BatchStates, CampaignIds, PreviewBatch},
            cancel_all::CancelAll,
            erase::Erase,
            reconcile::Reconcile,
        },
        outbox::Rewind,
        replays::{
            approvals::{self, Approvals, CheckedReplay},
            replay::Replay,
        },
        suppressions::{AddSuppression, RemoveSuppression, Suppressions},
        templates::PreviewTemplate,
        vendors,
    },
};

/// Every route except those for callbacks and unsubscribing. They may have a listener of their own,
/// so they are only described here.
pub fn router(config: &Config) -> Router<Arc<Gateway>> {
    let mut api = Catalogue::new();
    add_submission_routes(&mut api);
    describe_callback_route(&mut api);
    describe_unsubscribe_route(&mut api);

    api.resource::<Notifications>();
    api.action::<Notifications, actions::Cancel>();
    api.operation::<PreviewBatch>();
    api.operation::<BatchStates>();
    api.operation::<CampaignIds>();
    api.operation::<CancelAll>();
    api.action::<Notifications, actions::Commit>();
    api.action::<Notifications, actions::Rollback>();
    api.action::<Notifications, actions::Resolve>();
    api.action::<Notifications, actions::Ack>();
    api.action::<Notifications, actions::Assign>();
    api.action::<Notifications, actions::Note>();
    api.action::<Notifications, Reconcile>();
    api.action::<Notifications, CheckedReplay<Replay>>();

    api.resource::<Archive>();
    api.action::<Archive, AckEntry>();
    api.action::<Archive, actions::Assign>();
    api.action::<Archive, actions::Note>();
    api.action::<Archive, CheckedReplay<Redrive>>();

    api.resource::<Approvals>();
    api.action::<Approvals, approvals::Approve>();
    api.action::<Approvals, approvals::Reject>();

    api.list::<Suppressions>();
    api.operation::<AddSuppression>();
    api.operation::<RemoveSuppression>();

    api.list::<AuditLog>();
    api.list::<vendors::Vendors>();
    api.list::<vendors::Routes>();
    api.operation::<vendors::Pause>();
    api.operation::<vendors::Resume>();
    api.operation::<vendors::Probe>();
    api.operation::<PreviewTemplate>();
    api.operation::<Rewind>();
    api.operation::<health::Stats>();
    api.operation::<health::Check>();
    api.operation::<Erase>();
    api.operation::<ledger::GetLedgerStatus>();
    api.operation::<ledger::Verify>();
    api.operation::<ledger::Repair>();
    api.operation::<ledger::StartRecovery>();
    api.operation::<ledger::EndRecovery>();
    files::add_routes(&mut api);
    add_monitoring_routes(&mut api, config);

    let openapi = EndpointSpec::get("/openapi.json", "This description", &[]);
    api.describe(&openapi, ok_response("application/json", "object"));
    let document = Arc::new(api.document());
    api.router.route(&openapi.path, get(async move || Json(Value::clone(&document))))
}

fn add_submission_routes(api: &mut Catalogue) {
    let notification = notification_schema(api);

    let endpoint =
        EndpointSpec::post("/v1/notifications", "Submit a notification", submit::PRODUCERS);
    let operation = json!({
        "requestBody": json_request(notification.clone()),
        "responses": {
            "202": api.json_response::<NotificationView>("It is new, and durable"),
            "200": api.json_response::<NotificationView>("It is a duplicate"),
        },
    });
    api.add(&endpoint, operation, submit::submit_one);

    let endpoint =
        EndpointSpec::post("/v1/batches", "Submit several notifications", submit::PRODUCERS);
    let items =
        json!({ "type": "array", "maxItems": submit::MAX_BATCH_ITEMS, "items": notification });
    let results = api.json_response::<submit::BatchResults>("What became of each, in order");
    let operation = json!({ "requestBody": json_request(items), "responses": { "200": results } });
    api.add(&endpoint, operation, submit::submit_batch);
}

fn describe_callback_route(api: &mut Catalogue) {
    let summary = "A vendor's status callback, authenticated in that vendor's way";
    let vendor =
        json!({ "name": "vendor", "in": "path", "required": true, "schema": { "type": "string" } });
    let operation = json!({
        "parameters": [vendor],
        "responses": { "200": { "description": "It is stored" } },
    });
    api.describe(&EndpointSpec::post(callbacks::PATH, summary, &[]), operation);
}

fn describe_unsubscribe_route(api: &mut Catalogue) {
    let path = format!("{UNSUBSCRIBE_PATH}{{token}}");
    let token =
        json!({ "name": "token", "in": "path", "required": true, "schema": { "type": "string" } });
    let page = |description| content(description, "text/html", json!({ "type": "string" }));
    let operation = json!({ "parameters": [token], "responses": { "200": page("Done"), "404": page("The link is not ours") } });
    api.describe(
        &EndpointSpec::get(&path, "The page behind an unsubscribe link. It changes nothing", &[]),
        operation.clone(),
    );
    api.describe(
        &EndpointSpec::post(&path, "Unsubscribe from the link's mailing list", &[]),
        operation,
    );
}

fn add_monitoring_routes(api: &mut Catalogue, config: &Config) {
    api.add(
        &EndpointSpec::get("/healthz", "Whether the process lives", &[]),
        ok_response("application/json", "object"),
        alive,
    );
    api.add(
        &EndpointSpec::get(
            "/readyz",
            "Whether it can take notifications, and how its sources are",
            &[],
        ),
        ok_response("application/json", "object"),
        ready,
    );
    if config.metrics_listen.is_none() {
        api.add(
            &EndpointSpec::get("/metrics", "Prometheus metrics", ANYONE),
            ok_response("application/openmetrics-text", "string"),
            caller_metrics,
        );
    }
}

fn json_request(schema: Value) -> Value {
    json!({ "required": true, "content": { "application/json": { "schema": schema } } })
}

/// Describes an operation whose response has no schema beyond its JSON type.
fn ok_response(media_type: &str, json_type: &str) -> Value {
    json!({ "responses": { "200": content("Done", media_type, json!({ "type": json_type })) } })
}

/// This schema is not derived, because intake reads a notification with a parser of its own, so
/// that each error can name its field.
fn notification_schema(api: &mut Catalogue) -> Value {
    let identifier = json!({ "type": ["string", "integer"], "minLength": 1, "maxLength": 255 });
    let text = json!({ "type": "string" });
    let time = json!({ "type": "string", "format": "date-time" });
    let texts = json!({ "type": "object", "additionalProperties": text });
    let list = json!({ "type": "array", "items": text, "maxItems": MAX_RECIPIENTS });
    let recipients = json!({ "anyOf": [text, list] });
    let order = json!({
        "type": "object", "required": ["id"], "additionalProperties": false,
        "properties": { "id": identifier, "version": { "type": "integer" }, "cancelled": { "type": "boolean" } },
    });
    json!({
        "description": "It needs `to` and some content, unless it only cancels its order.",
        "type": "object", "required": ["id"], "additionalProperties": false,
        "properties": {
            "id": identifier, "to": recipients, "cc": recipients, "bcc": recipients,
            "body": text, "subject": text, "html": text,
            "template": text, "locale": text, "list": api.schema::<ListName>(),
            "vendor_template": text, "data": { "type": "object" },
            "from": text, "reply_to": text, "headers": texts,
            "attachments": { "type": "array", "items": api.schema::<Attachment>() },
            "options": { "type": "object", "additionalProperties": { "type": "object" } },
            "route": text, "order": order, "effect": text, "send_at": time, "expires_at": time,
            "priority": api.schema::<Priority>(), "labels": texts,
            "traceparent": text, "schema_version": { "const": 1 }, "prepare": { "type": "boolean" },
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_description_of_a_notification_has_every_field_that_intake_takes() {
        let schema = notification_schema(&mut Catalogue::new());
        let mut fields = crate::intake::FIELDS;
        fields.sort_unstable();
        assert_eq!(schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), fields);
    }
}
