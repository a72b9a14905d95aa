//! Runs the product's operations for a simulated operator or producer.

use serde_json::Value;

use super::{
    ground_truth::tenant_of,
    process::{ask, ops},
    world::world,
};
use crate::ops::{
    OpError, Operation, Ops,
    notifications::Notifications,
    resource::{Act, Action},
};

/// Runs an operation on some gateway. Returns `None` if it may or may not have been done.
pub async fn run<O: Operation>(parameters: Value) -> Option<Result<O::Output, OpError>> {
    // Each tenant has its own suppression list, so an operation on an `address` needs a tenant.
    let tenant = parameters["address"].as_str().map(tenant_of);
    let operation: O = serde_json::from_value(parameters).unwrap();
    let answer =
        ask(async |gateway| Box::pin(Ops { tenant, ..ops(&gateway) }.run(operation)).await).await;
    answer.filter(|answer| !matches!(answer, Err(OpError::Ledger(_))))
}

/// Runs an action on one notification. Returns whether it was done, or `None` if that is not known.
pub async fn act<A: Action<Notifications>>(mut parameters: Value) -> Option<bool> {
    let id = parameters["id"].as_str().unwrap().to_owned();
    world(|world| world.log(format_args!("{id}: someone asks for {} {parameters}", A::NAME)));
    parameters["note"] = "simulated".into();
    let answer = run::<Act<Notifications, A>>(parameters).await?;
    let said = answer.as_ref().map_or_else(ToString::to_string, |done| done.result.clone());
    world(|world| world.log(format_args!("{id}: {} answers: {said}", A::NAME)));
    Some(answer.is_ok())
}
