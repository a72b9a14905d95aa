//! `didsend reconcile`. Unlike other actions, it takes every UNKNOWN notification by default, and
//! never asks for confirmation.

use std::process::ExitCode;

use crate::{
    cli::{
        context::Context,
        resource::{act, action_args::ActionArgs},
    },
    model::State,
    ops::notifications::{Notifications, reconcile::Reconcile},
};

pub async fn run(
    mut args: ActionArgs<Notifications, Reconcile>,
    context: &Context,
) -> anyhow::Result<ExitCode> {
    if args.target.is_none() && args.filter.state.is_none() {
        args.filter.state = Some(State::Unknown);
    }
    args.yes = true;
    act::run(args, context).await
}
