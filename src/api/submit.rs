//! `POST /v1/notifications` and `POST /v1/batches`.

use std::{fmt, sync::Arc};

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{
    Deserializer, Serialize,
    de::{self, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    access::Caller,
    body::{self, API_BUDGET},
    problem::Problem,
    state::GatewayState,
};
use crate::{
    config::Role,
    engine::{Gateway, traces},
    formats::json,
    intake::{self, IntakeOutcome, Rejection, SIZE_LIMIT},
    ledger::StoredNotification,
    model::{Notification, NotificationId, TraceParent, clean_recipient},
    ops::{NotificationView, notifications::Notifications, resource::Show},
};

pub const PRODUCERS: &[Role] = &[Role::Producer];
pub const MAX_BATCH_ITEMS: usize = 1000;
const MAX_BATCH_BYTES: usize = 16 << 20;

pub async fn submit_one(
    State(gateway): GatewayState,
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Problem> {
    caller.require_role(PRODUCERS)?;
    let body = body::read(body, SIZE_LIMIT, "a notification", &API_BUDGET).await?;
    let parsed = intake::parse(&body);
    // The response shows these, and the record that intake returns does not hold them.
    let recipients_and_labels = match &parsed {
        Ok(Notification { message, labels, .. }) => {
            let mut recipients = message.to_recipients();
            for recipient in &mut recipients {
                recipient.address = clean_recipient(&recipient.address).into();
            }
            Some((recipients, labels.clone()))
        }
        Err(_) => None,
    };
    let outcome = submit(&gateway, &caller, &headers, vec![parsed]).await?.pop();
    match (outcome, recipients_and_labels) {
        (Some(IntakeOutcome::New(record)), Some((recipients, labels))) => {
            let stored =
                StoredNotification { record: Arc::unwrap_or_clone(record), recipients, labels };
            Ok((StatusCode::ACCEPTED, Json(NotificationView::from(stored))).into_response())
        }
        (Some(IntakeOutcome::Duplicate(id, _)), _) => {
            Ok(Json(caller.0.run(Show::<Notifications> { id }).await?).into_response())
        }
        (Some(IntakeOutcome::Deferred(_, backpressure)), _) => Err(backpressure.into()),
        (Some(IntakeOutcome::Rejected(rejection)), _) => Err(rejection.into()),
        _ => Err(Problem::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the submission went unanswered; repeat it",
        )),
    }
}

#[derive(Serialize, JsonSchema)]
pub struct BatchResults {
    results: Vec<ItemResult>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct ItemResult {
    id: Option<NotificationId>,
    status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Problem>,
}

impl From<IntakeOutcome> for ItemResult {
    fn from(outcome: IntakeOutcome) -> Self {
        match outcome {
            IntakeOutcome::New(record) => {
                Self { id: Some(record.id.clone()), status: 202, problem: None }
            }
            IntakeOutcome::Duplicate(id, _) => Self { id: Some(id), status: 200, problem: None },
            IntakeOutcome::Deferred(id, backpressure) => {
                Self { id: Some(id), status: 429, problem: Some(backpressure.into()) }
            }
            IntakeOutcome::Rejected(rejection) => {
                let id = rejection.id.clone();
                let problem = Problem::from(rejection);
                Self { id, status: problem.status, problem: Some(problem) }
            }
        }
    }
}

pub async fn submit_batch(
    State(gateway): GatewayState,
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    caller.require_role(PRODUCERS)?;
    let body = body::read(body, MAX_BATCH_BYTES, "a batch", &API_BUDGET).await?;
    json::check_limits(&body, json::VALUE_LIMIT).map_err(|why| match why {
        json::JsonLimitError::TooManyValues(_) => {
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a batch {why}; split it"))
        }
        // The whole batch is refused, because serde_json cannot split out an item with that name.
        json::JsonLimitError::ReservedName => Rejection::malformed(format!("a batch {why}")).into(),
    })?;
    let parsed =
        split_batch(&body)?.iter().map(|item| intake::parse(item.get().as_bytes())).collect();
    let outcomes = submit(&gateway, &caller, &headers, parsed).await?;
    let results: Vec<_> = outcomes.into_iter().map(ItemResult::from).collect();
    let longest_wait = results.iter().filter_map(|item| item.problem.as_ref()?.retry_after).max();
    let retry_after = longest_wait.map(|seconds| [(RETRY_AFTER, seconds)]);
    Ok((retry_after, Json(BatchResults { results })))
}

/// Hands the items to intake, and counts the outcomes.
async fn submit(
    gateway: &Gateway,
    Caller(ops): &Caller,
    headers: &HeaderMap,
    mut items: Vec<Result<Notification, Rejection>>,
) -> Result<Vec<IntakeOutcome>, Problem> {
    let trace_parent = headers.get(TraceParent::NAME).and_then(|value| value.to_str().ok());
    for notification in items.iter_mut().flatten() {
        traces::adopt_header(notification, trace_parent);
    }
    let tenant = ops.tenant.clone().unwrap_or_default();
    let outcomes = intake::submit(&ops.config, &gateway.ledger, &tenant, items).await?;
    for outcome in &outcomes {
        gateway.metrics.count_submission(&tenant, outcome);
    }
    Ok(outcomes)
}

/// Splits a JSON array into the text of its items, so that one bad item does not fail the others.
fn split_batch(body: &[u8]) -> Result<Vec<&RawValue>, Problem> {
    let mut deserializer = serde_json::Deserializer::from_slice(body);
    let mut has_too_many = false;
    let items = deserializer
        .deserialize_seq(BatchVisitor { has_too_many: &mut has_too_many })
        .and_then(|items| deserializer.end().map(|()| items));
    items.map_err(|error| {
        if has_too_many {
            let why = format!("a batch may hold {MAX_BATCH_ITEMS} items at most; split it");
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, why)
        } else if error.is_data() {
            Rejection::malformed("a batch must be a JSON array of notifications").into()
        } else {
            Rejection::malformed(format!("this is not valid JSON: {error}")).into()
        }
    })
}

/// Collects the items of an array, and stops at the first item past the limit.
struct BatchVisitor<'a> {
    has_too_many: &'a mut bool,
}

impl<'de> Visitor<'de> for BatchVisitor<'_> {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = array.next_element()? {
            if items.len() == MAX_BATCH_ITEMS {
                *self.has_too_many = true;
                return Err(de::Error::custom("too many"));
            }
            items.push(item);
        }
        Ok(items)
    }
}
