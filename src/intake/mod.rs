//! The one way in: parse, route, and commit.

pub mod file;
mod legible;
mod parse;
mod rejection;

use std::{collections::BTreeSet, sync::Arc};

pub use legible::{legible, only_id};
#[cfg(test)]
pub use parse::FIELDS;
pub use parse::{SIZE_LIMIT, parse};
pub use rejection::Rejection;

use crate::{
    config::Config,
    ledger::{Admission, Fault, Ledger, LedgerError, Offer, Pressure, Routing, Submission},
    model::{Defaults, Message, Notification, NotificationId, Receipt, Record, Seq, Tenant},
};

/// One thing that was submitted.
pub struct Arrival {
    pub parsed: Result<Notification, Rejection>,
    /// Why the config refuses it, unless it is a duplicate.
    pub objection: Option<Rejection>,
    pub receipt: Option<Receipt>,
}

impl From<Result<Notification, Rejection>> for Arrival {
    fn from(parsed: Result<Notification, Rejection>) -> Self {
        Self { parsed, objection: None, receipt: None }
    }
}

/// What became of one submission.
pub enum Outcome {
    New(Arc<Record>),
    Duplicate(NotificationId, Seq),
    Rejected(Rejection),
    /// It was not stored, and can be submitted again.
    Deferred(NotificationId, Pressure),
}

impl Outcome {
    pub fn seq(&self) -> Option<Seq> {
        match self {
            Self::New(record) => Some(record.seq),
            Self::Duplicate(_, seq) => Some(*seq),
            Self::Rejected(_) | Self::Deferred(..) => None,
        }
    }
}

/// Answers each item in order, once the new ones are durable. A bad item spoils no other.
pub async fn submit(
    config: &Config,
    ledger: &Ledger,
    tenant: &Tenant,
    items: Vec<impl Into<Arrival>>,
) -> Result<Vec<Outcome>, LedgerError> {
    let mut submissions = Vec::with_capacity(items.len());
    let mut waiting = Vec::with_capacity(items.len());
    let arrivals: Vec<Arrival> = items.into_iter().map(Into::into).collect();
    let erased = erased_among_invalid(ledger, tenant, &arrivals).await;
    for Arrival { parsed, objection, receipt } in arrivals {
        waiting.push(offer(config, tenant, parsed, objection, &erased).map(
            |(id, offer, refusal)| {
                submissions.push(Submission {
                    tenant: tenant.clone(),
                    id: id.clone(),
                    offer,
                    receipt,
                    lineage: None,
                });
                (id, refusal)
            },
        ));
    }
    let admissions =
        if submissions.is_empty() { Vec::new() } else { ledger.admit(submissions).await? };
    let mut admissions = admissions.into_iter();
    let outcomes = waiting.into_iter().map(|item| match item {
        Err(rejection) => Ok(Outcome::Rejected(rejection)),
        Ok((id, refusal)) => match (admissions.next(), refusal) {
            (Some(Admission::New(record)), _) => Ok(Outcome::New(record)),
            (Some(Admission::Duplicate(seq)), _) => Ok(Outcome::Duplicate(id, seq)),
            (Some(Admission::Deferred(pressure)), _) => Ok(Outcome::Deferred(id, pressure)),
            (Some(Admission::Conflict), refusal) => {
                let forged = refusal.filter(|refusal| refusal.fault == Fault::BadSignature);
                Ok(Outcome::Rejected(forged.unwrap_or_else(Rejection::conflict).about(&id)))
            }
            (_, Some(rejection)) => Ok(Outcome::Rejected(rejection.about(&id))),
            (_, None) => Err(LedgerError::Unavailable("a submission went unanswered".into())),
        },
    });
    outcomes.collect()
}

/// For a submitter that waits: puts each answer in the next empty place, and leaves the places of
/// deferred ones empty. Returns why, if there are any.
pub fn fill_in(outcomes: &mut [Option<Outcome>], answers: Vec<Outcome>) -> Option<Pressure> {
    let mut pressure = None;
    for (place, answer) in outcomes.iter_mut().filter(|it| it.is_none()).zip(answers) {
        match answer {
            Outcome::Deferred(_, why) => pressure = Some(why),
            answer => *place = Some(answer),
        }
    }
    pressure
}

/// Under an erased ID even an invalid submission is a duplicate. Otherwise a source would put the
/// erased data into the archive.
async fn erased_among_invalid(
    ledger: &Ledger,
    tenant: &Tenant,
    arrivals: &[Arrival],
) -> BTreeSet<String> {
    let mut ids = Vec::new();
    for arrival in arrivals {
        if let Err(Rejection { id: Some(id), .. }) = &arrival.parsed {
            ids.push(id.as_str());
        }
    }
    // If the ledger cannot say, the submission is refused for the fault that it has.
    ledger.erased_among(tenant.as_str(), &ids).await.unwrap_or_default()
}

/// Even what the config refuses goes to the ledger, which may know it from before.
fn offer(
    config: &Config,
    tenant: &Tenant,
    parsed: Result<Notification, Rejection>,
    objection: Option<Rejection>,
    erased: &BTreeSet<String>,
) -> Result<(NotificationId, Offer, Option<Rejection>), Rejection> {
    let notification = match (parsed, &objection) {
        (Ok(notification), _) => notification,
        (Err(_), Some(objection)) => return Err(objection.clone()),
        (Err(rejection), None) => {
            return match rejection.id.clone() {
                Some(id)
                    if rejection.fault == Fault::UnknownEvent || erased.contains(id.as_str()) =>
                {
                    Ok((id, Offer::IdOnly, Some(rejection)))
                }
                _ => Err(rejection),
            };
        }
    };
    let id = notification.id.clone();
    Ok(match objection.map_or_else(|| route(config, tenant, &notification.message), Err) {
        Ok(routing) => (id, Offer::Routed(notification, routing), None),
        Err(rejection) => (id, Offer::Refused(notification), Some(rejection)),
    })
}

pub fn route(config: &Config, tenant: &Tenant, message: &Message) -> Result<Routing, Rejection> {
    let routes = config.tenants.get(tenant).map_or(&[][..], |tenant| &tenant.routes);
    let default_route = match routes {
        [only] => Some(only),
        _ => config.default_route.as_ref().filter(|route| routes.contains(route)),
    };
    let chosen = match &message.route {
        Some(route) => routes.iter().find(|known| known.as_str() == route),
        // A bare cancellation is never sent, so any vendor's books will do.
        None => default_route.or(routes.first().filter(|_| message.is_bare())),
    };
    let (name, route) =
        chosen.and_then(|it| config.policies.routes.get_key_value(it)).ok_or_else(|| {
            let routes = routes.iter().map(|route| route.as_str()).collect::<Vec<_>>().join(", ");
            let trouble = if message.route.is_some() { "is not known" } else { "is required" };
            Rejection::invalid("route", format!("{trouble}; use one of {routes}"))
        })?;
    if let Some(other) = message.options.keys().find(|vendor| !route.vendors.contains(vendor)) {
        let why = format!("is for a vendor that is not on its route, `{name}`");
        return Err(Rejection::invalid(format!("options.{other}"), why));
    }
    // A backup that cannot carry it would be found out only in an outage.
    let mut vendors = route.vendors.iter().flat_map(|name| config.vendors.get(name));
    for vendor in vendors.clone().filter(|_| !message.is_bare()) {
        vendor.check(message).map_err(|refusal| Rejection::invalid(refusal.field, refusal.why))?;
    }
    let first = vendors.next().ok_or_else(|| Rejection::invalid("route", "has no vendor"))?;
    let defaults =
        Defaults { route: default_route.map(ToString::to_string), from: first.from.clone() };
    let route = Some(name.clone()).filter(|name| name.as_str() != first.name.as_str());
    Ok(Routing { vendor: first.name.clone(), route, hash: message.hash(&defaults), defaults })
}
