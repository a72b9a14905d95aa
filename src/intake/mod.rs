//! The one way in: parse, route, and commit.

pub mod file;
mod parse;
mod rejection;

pub use parse::{SIZE_LIMIT, parse};
pub use rejection::{Fault, Rejection};

use crate::{
    config::Config,
    ledger::{Admission, Ledger, LedgerError, Routing, Submission},
    model::{Defaults, Message, Notification, NotificationId, Record, Seq, Tenant, VendorName},
};

/// What became of one submission.
pub enum Outcome {
    New(Box<Record>),
    Duplicate(NotificationId, Seq),
    Rejected(Rejection),
}

/// Answers each item in order, once the new ones are durable. A bad item spoils no other.
pub async fn submit(
    config: &Config,
    ledger: &Ledger,
    tenant: &Tenant,
    items: Vec<Result<Notification, Rejection>>,
) -> Result<Vec<Outcome>, LedgerError> {
    let mut submissions = Vec::with_capacity(items.len());
    let mut waiting = Vec::with_capacity(items.len());
    for item in items {
        waiting.push(item.map(|notification| {
            // Even what the config refuses goes to the ledger, which may know it from before.
            let (routing, unroutable) = match route(config, &notification.message) {
                Ok(routing) => (Some(routing), None),
                Err(rejection) => (None, Some(rejection)),
            };
            let id = notification.id.clone();
            submissions.push(Submission { tenant: tenant.clone(), notification, routing });
            (id, unroutable)
        }));
    }
    let admissions =
        if submissions.is_empty() { Vec::new() } else { ledger.admit(submissions).await? };
    let mut admissions = admissions.into_iter();
    let outcomes = waiting.into_iter().map(|item| match item {
        Err(rejection) => Ok(Outcome::Rejected(rejection)),
        Ok((id, unroutable)) => match (admissions.next(), unroutable) {
            (Some(Admission::New(record)), _) => Ok(Outcome::New(record)),
            (Some(Admission::Duplicate(seq)), _) => Ok(Outcome::Duplicate(id, seq)),
            (Some(Admission::Conflict), _) => {
                Ok(Outcome::Rejected(Rejection::conflict().about(&id)))
            }
            (_, Some(rejection)) => Ok(Outcome::Rejected(rejection.about(&id))),
            (_, None) => Err(LedgerError::Unavailable("a submission went unanswered".into())),
        },
    });
    outcomes.collect()
}

fn route(config: &Config, message: &Message) -> Result<Routing, Rejection> {
    let default_route = config.default_route.as_ref().map(VendorName::as_str);
    let route = message.route.as_deref().or(default_route);
    let vendor =
        route.and_then(|route| config.vendors.get(&route.parse().ok()?)).ok_or_else(|| {
            let routes =
                config.vendors.keys().map(VendorName::as_str).collect::<Vec<_>>().join(", ");
            let trouble = if route.is_some() { "is not known" } else { "is required" };
            Rejection::invalid("route", format!("{trouble}; use one of {routes}"))
        })?;
    vendor
        .adapter
        .check(message)
        .map_err(|refusal| Rejection::invalid(refusal.field, refusal.why))?;
    let defaults = Defaults { route: default_route.map(str::to_owned), from: vendor.from.clone() };
    Ok(Routing { vendor: vendor.name.clone(), hash: message.hash(&defaults), defaults })
}
