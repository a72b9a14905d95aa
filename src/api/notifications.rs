//! Reading, cancelling, and deciding half messages.

use std::fmt::Display;

use axum::{
    Json,
    extract::{Path, RawQuery, State, rejection::PathRejection},
};
use serde_json::{Value, json};

use super::{Problem, Shared, access::Caller};
use crate::{
    config::parse_duration,
    ledger::Filter,
    model::{Decision, NotificationId, Seq},
    ops::{Listing, View, parse_label, parse_state},
};

const PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;

type IdInPath = Result<Path<String>, PathRejection>;

pub async fn show(
    State(gateway): Shared,
    caller: Caller,
    path: IdInPath,
) -> Result<Json<View>, Problem> {
    Ok(Json(caller.ops(&gateway).show(&id(path)?).await?))
}

pub async fn cancel(
    State(gateway): Shared,
    caller: Caller,
    path: IdInPath,
) -> Result<Json<View>, Problem> {
    Ok(Json(caller.ops(&gateway).cancel(&id(path)?, caller.actor(), None).await?))
}

pub async fn commit(
    State(gateway): Shared,
    caller: Caller,
    path: IdInPath,
) -> Result<Json<View>, Problem> {
    Ok(Json(caller.ops(&gateway).decide(&id(path)?, Decision::Commit, caller.actor()).await?))
}

pub async fn roll_back(
    State(gateway): Shared,
    caller: Caller,
    path: IdInPath,
) -> Result<Json<View>, Problem> {
    Ok(Json(caller.ops(&gateway).decide(&id(path)?, Decision::Rollback, caller.actor()).await?))
}

pub async fn stats(State(gateway): Shared, caller: Caller) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({ "states": caller.ops(&gateway).counts().await? })))
}

#[derive(serde::Serialize)]
pub struct Page {
    items: Vec<View>,
    next: Option<String>,
}

pub async fn list(
    State(gateway): Shared,
    caller: Caller,
    RawQuery(query): RawQuery,
) -> Result<Json<Page>, Problem> {
    let (mut filter, mut cursor, mut limit) = (Filter::default(), None, PAGE);
    let (query, now, mut seen) = (query.unwrap_or_default(), gateway.ledger.now(), Vec::new());
    for (name, value) in
        form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty())
    {
        let wrong = |why: &dyn Display| Problem::parameter(&name, format_args!("is wrong: {why}"));
        let ago = || parse_duration(&value).map(|age| Some(now - age)).map_err(|why| wrong(&why));
        if seen.contains(&name) || value.contains('\0') {
            return Err(wrong(&"give it once, and with no NUL"));
        }
        match &*name {
            "state" => filter.state = Some(parse_state(&value).map_err(|why| wrong(&why))?),
            // An unescaped `+44...` arrives as ` 44...`, and would silently match nothing.
            "to" => {
                filter.to = Some(
                    value.strip_prefix(' ').map_or(value.to_string(), |rest| format!("+{rest}")),
                )
            }
            "order" => filter.order = Some(value.to_string()),
            "label" => filter.label = Some(parse_label(&value).map_err(|why| wrong(&why))?),
            "vendor" => filter.vendor = Some(value.parse().map_err(|why| wrong(&why))?),
            "vendor_message_id" => filter.vendor_message_id = Some(value.to_string()),
            "older_than" => filter.created_before = ago()?,
            "newer_than" => filter.created_after = ago()?,
            "cursor" => {
                cursor =
                    Some(Seq(value.parse().map_err(|_| wrong(&"pass the last page's `next`"))?))
            }
            "limit" => {
                let asked = value.parse::<u32>().ok().filter(|&limit| limit > 0);
                limit = asked
                    .ok_or_else(|| wrong(&"it takes a whole number from 1"))?
                    .min(LARGEST_PAGE);
            }
            _ => {
                let known = "state, to, order, label, vendor, vendor_message_id, older_than, newer_than, limit, cursor";
                return Err(Problem::parameter(
                    &name,
                    format_args!("is not a parameter; use {known}"),
                ));
            }
        }
        seen.push(name);
    }
    let Listing { items, next } = caller.ops(&gateway).list(filter, cursor, limit).await?;
    Ok(Json(Page { items, next: next.map(|seq| seq.0.to_string()) }))
}

fn id(path: IdInPath) -> Result<NotificationId, Problem> {
    let Path(id) = path.map_err(|_| Problem::parameter("id", "must be percent-encoded UTF-8"))?;
    id.parse().map_err(|why| Problem::parameter("id", why))
}
