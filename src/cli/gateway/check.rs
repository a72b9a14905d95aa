//! `didsend check`, which reports the alerts for cron jobs and monitors. It works even when no
//! gateway is running.

use std::process::ExitCode;

use crate::{
    cli::{
        context::Context,
        exit_code::{CANNOT_TELL, NEEDS_OPERATOR},
        output::format_counts,
    },
    ops::monitoring::health::{Check, CheckReport},
};

pub async fn run(check: Check, context: &Context) -> anyhow::Result<ExitCode> {
    let report = context.client().await?.run(check.clone()).await?;
    context.output.print(&report, || format_report(&report))?;
    if report.ok {
        Ok(ExitCode::SUCCESS)
    } else if report.alerts.iter().any(|alert| check.fails_on(alert)) {
        Ok(NEEDS_OPERATOR.into())
    } else {
        Ok(CANNOT_TELL.into())
    }
}

fn format_report(report: &CheckReport) -> String {
    let mut lines: Vec<_> = report.alerts.iter().map(|alert| alert.text.clone()).collect();
    lines.extend(report.unchecked.iter().cloned());
    if report.ok {
        let headline = if report.alerts.is_empty() {
            "No alert is firing."
        } else {
            "The alerts above do not change the exit code unless you pass --all."
        };
        lines.push(format!("{headline} {}", format_counts(&report.counts.states)));
    }
    lines.join("\n")
}
