//! `didsend check`, for cron and monitors. It needs no running gateway.

use std::process::ExitCode;

use crate::{
    cli::{Context, notifications::wait::spell},
    ops::monitoring::health::Check,
};

pub const NEEDS_A_PERSON: u8 = 2;
pub const CANNOT_TELL: u8 = 3;

pub async fn run(check: Check, context: &Context) -> anyhow::Result<ExitCode> {
    let checked = context.desk().await?.run(check.clone()).await?;
    context.output.print(&checked, || {
        let verdict = if checked.alerts.is_empty() { "All is well." } else { "Nothing is stuck." };
        let verdict = checked.ok.then(|| format!("{verdict} {}", spell(&checked.counts.states)));
        checked
            .alerts
            .iter()
            .map(|alert| alert.text.clone())
            .chain(checked.unchecked.iter().cloned())
            .chain(verdict)
            .collect::<Vec<_>>()
            .join("\n")
    })?;
    if checked.ok {
        Ok(ExitCode::SUCCESS)
    } else if checked.alerts.iter().any(|alert| check.counts(alert)) {
        Ok(NEEDS_A_PERSON.into())
    } else {
        Ok(CANNOT_TELL.into())
    }
}
