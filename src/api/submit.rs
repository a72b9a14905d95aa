//! `POST /v1/notifications` and `POST /v1/batches`.

use std::{fmt, sync::Arc};

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{StatusCode, header::RETRY_AFTER},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::{
    Deserializer, Serialize,
    de::{self, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{
    Problem, Shared,
    access::Caller,
    body::{API, read},
};
use crate::{
    config::Role,
    engine::Gateway,
    formats::json,
    intake,
    intake::{Outcome, Rejection, SIZE_LIMIT},
    ledger::Stored,
    model::{Notification, NotificationId},
    ops::{View, notifications::Notifications, resource::Show},
};

pub const PRODUCERS: &[Role] = &[Role::Producer];
const BATCH_ITEMS: usize = 1000;
const BATCH_BYTES: usize = 16 << 20;

pub async fn one(State(gateway): Shared, caller: Caller, body: Body) -> Result<Response, Problem> {
    caller.expect(PRODUCERS)?;
    let body = read(body, SIZE_LIMIT, "a notification", &API).await?;
    let parsed = intake::parse(&body);
    let searchable = parsed
        .as_ref()
        .ok()
        .map(|Notification { message, labels, .. }| (message.to.clone(), labels.clone()));
    match (submit(&gateway, &caller, vec![parsed]).await?.pop(), searchable) {
        (Some(Outcome::New(record)), Some((to, labels))) => {
            let view = View::from(Stored { record: Arc::unwrap_or_clone(record), to, labels });
            Ok((StatusCode::ACCEPTED, Json(view)).into_response())
        }
        (Some(Outcome::Duplicate(id, _)), _) => {
            Ok(Json(caller.0.run(Show::<Notifications> { id }).await?).into_response())
        }
        (Some(Outcome::Deferred(_, pressure)), _) => Err(pressure.into()),
        (Some(Outcome::Rejected(rejection)), _) => Err(rejection.into()),
        _ => Err(Problem::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the submission went unanswered; repeat it",
        )),
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BatchResults")]
pub struct Results {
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

pub async fn batch(
    State(gateway): Shared,
    caller: Caller,
    body: Body,
) -> Result<impl IntoResponse, Problem> {
    caller.expect(PRODUCERS)?;
    let body = read(body, BATCH_BYTES, "a batch", &API).await?;
    json::expect_at_most(&body, json::VALUE_LIMIT).map_err(|why| match why {
        json::Unfit::TooManyValues(_) => {
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a batch {why}; split it"))
        }
        // serde_json will not split out an item that has it.
        json::Unfit::ReservedName => Rejection::malformed(format!("a batch {why}")).into(),
    })?;
    let parsed = items(&body)?.iter().map(|item| intake::parse(item.get().as_bytes())).collect();
    let results =
        submit(&gateway, &caller, parsed).await?.into_iter().map(|outcome| match outcome {
            Outcome::New(record) => {
                ItemResult { id: Some(record.id.clone()), status: 202, problem: None }
            }
            Outcome::Duplicate(id, _) => ItemResult { id: Some(id), status: 200, problem: None },
            Outcome::Deferred(id, pressure) => {
                ItemResult { id: Some(id), status: 429, problem: Some(pressure.into()) }
            }
            Outcome::Rejected(rejection) => {
                let (id, problem) = (rejection.id.clone(), Problem::from(rejection));
                ItemResult { id, status: problem.status, problem: Some(problem) }
            }
        });
    let results: Vec<_> = results.collect();
    let wait = results.iter().filter_map(|it| it.problem.as_ref()?.retry_after).max();
    Ok((wait.map(|seconds| [(RETRY_AFTER, seconds)]), Json(Results { results })))
}

async fn submit(
    gateway: &Gateway,
    caller: &Caller,
    items: Vec<Result<Notification, Rejection>>,
) -> Result<Vec<Outcome>, Problem> {
    let tenant = &caller.0.tenant.clone().unwrap_or_default();
    let outcomes = intake::submit(&gateway.config, &gateway.ledger, tenant, items).await?;
    outcomes.iter().for_each(|outcome| gateway.metrics.count_submission(tenant, outcome));
    Ok(outcomes)
}

fn items(body: &[u8]) -> Result<Vec<&RawValue>, Problem> {
    /// Stops at the first item past the limit.
    struct Items<'a>(&'a mut bool);

    impl<'de> Visitor<'de> for Items<'_> {
        type Value = Vec<&'de RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
            let items = std::iter::from_fn(|| seq.next_element().transpose()).take(BATCH_ITEMS + 1);
            let items: Vec<_> = items.collect::<Result<_, _>>()?;
            *self.0 = items.len() > BATCH_ITEMS;
            if *self.0 { Err(de::Error::custom("too many")) } else { Ok(items) }
        }
    }

    let (mut json, mut too_many) = (serde_json::Deserializer::from_slice(body), false);
    let items =
        json.deserialize_seq(Items(&mut too_many)).and_then(|items| json.end().map(|()| items));
    items.map_err(|error| match error.is_data() {
        _ if too_many => Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a batch may hold {BATCH_ITEMS} items at most; split it"),
        ),
        true => Rejection::malformed("a batch must be a JSON array of notifications").into(),
        false => Rejection::malformed(format!("this is not valid JSON: {error}")).into(),
    })
}
