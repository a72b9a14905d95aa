//! The `smtp` kind against real mail servers. Each test is judged by the server's own records.

mod faults;
mod logins;
mod postfix;
mod postfix_log;

use crate::rig::*;

fn mail_to(id: &str, to: impl Into<Value>) -> Value {
    json!({ "id": id, "to": to.into(), "subject": id, "body": "Hello" })
}

/// Submits a notification, and returns its record once its first call has ended.
async fn after_first_call(gateway: &Gateway, notification: Value) -> Value {
    let id = notification["id"].as_str().unwrap().to_owned();
    gateway.accept(notification).await;
    let has_ended = |record: &Value| !history_entries(record, "call_ended").is_empty();
    gateway.wait_for_record(&id, "has been called", has_ended).await
}

/// The reason and the server's words in the history entry of a notification's first call.
fn first_call(record: &Value) -> (&str, &str) {
    let entry = history_entries(record, "call_ended")[0];
    (entry["reason"].as_str().unwrap(), entry["reply"].as_str().unwrap_or_default())
}
