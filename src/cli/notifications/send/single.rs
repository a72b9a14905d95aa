//! `didsend send --to ...`: submits one notification that flags describe.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Read},
};

use anyhow::{Context as _, bail};
use serde::Serialize;
use serde_json::{Value, json};

use super::submitter::Submitter;
use crate::{
    cli::{notifications::inspect::summary, output::Output},
    intake::{self, IntakeOutcome, SIZE_LIMIT},
    model::State,
    ops::{Ops, notifications::Notifications, parameters::parse_name_value, resource::Show},
};

// These serialize to the JSON that the API takes, so that intake validates both in the same way.
#[derive(clap::Args, Serialize)]
pub struct NotificationFlags {
    /// The recipient. For an e-mail, it can be given more than once
    #[arg(long, value_name = "RECIPIENT")]
    to: Vec<String>,
    /// Someone who gets a copy of an e-mail. Can be given more than once
    #[arg(long, value_name = "ADDRESS")]
    cc: Vec<String>,
    /// Someone who gets a copy that the others do not see. Can be given more than once
    #[arg(long, value_name = "ADDRESS")]
    bcc: Vec<String>,
    /// The message's text [default: standard input, if there is no other content]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// The notification's ID. Submitting the same ID again is harmless [default: a random ID]
    #[arg(long)]
    id: Option<String>,
    /// An e-mail's subject
    #[arg(long, value_name = "TEXT")]
    subject: Option<String>,
    /// An e-mail's HTML
    #[arg(long)]
    html: Option<String>,
    /// The ID of a template that is stored at the vendor
    #[arg(long, value_name = "ID")]
    vendor_template: Option<String>,
    /// The template's values, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = str::parse::<Value>)]
    data: Option<Value>,
    /// Where replies to an e-mail go
    #[arg(long, value_name = "ADDRESS")]
    reply_to: Option<String>,
    /// The sender [default: the one in the vendor's config]
    #[arg(long, value_name = "SENDER")]
    from: Option<String>,
    /// The route or vendor to send through
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// Do not send before this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    send_at: Option<String>,
    /// Do not send after this RFC 3339 time
    #[arg(long, value_name = "TIME")]
    expires_at: Option<String>,
    /// high, normal or low
    #[arg(long)]
    priority: Option<String>,
    /// A label, for display and search. Can be given more than once
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_name_value)]
    #[serde(skip)]
    label: Vec<(String, String)>,
}

/// Returns false if `--wait` was given and the notification is not SENT when the wait ends.
pub async fn send(
    submitter: &Submitter,
    flags: NotificationFlags,
    output: Output,
) -> anyhow::Result<bool> {
    let parsed = intake::parse(to_json(flags)?.to_string().as_bytes());
    let (id, seq, text) = match submitter.submit(vec![parsed]).await?.pop() {
        Some(IntakeOutcome::New(record)) => (record.id.clone(), record.seq, "Accepted."),
        Some(IntakeOutcome::Duplicate(id, seq)) => {
            (id, seq, "This was submitted before, so nothing was added.")
        }
        Some(IntakeOutcome::Rejected(rejection)) => bail!("{rejection}"),
        Some(IntakeOutcome::Deferred(_, backpressure)) => {
            bail!("{backpressure}, so this was not stored; send it again later")
        }
        None => bail!("the submission went unanswered; send it again"),
    };
    output.print_text(text)?;
    let has_waited = submitter.wait_if_asked(vec![seq]).await?.is_some();
    let ops = Ops { tenant: Some(submitter.tenant.clone()), ..submitter.ops.clone() };
    let view = ops.run(Show::<Notifications> { id }).await?;
    output.print(&view, || summary(&view))?;
    Ok(!has_waited || view.state == State::Sent)
}

/// Fills in the defaults: the body from standard input, and a random ID.
fn to_json(mut flags: NotificationFlags) -> anyhow::Result<Value> {
    let content = [&flags.body, &flags.html, &flags.subject, &flags.vendor_template];
    let has_content = content.iter().any(|field| field.is_some());
    if !has_content && !flags.to.is_empty() && !io::stdin().is_terminal() {
        let body = io::read_to_string(io::stdin().take(SIZE_LIMIT as u64 + 1))
            .context("the body on standard input must be UTF-8 text")?;
        flags.body = Some(body.trim_end().into());
    }
    flags.id.get_or_insert_with(|| uuid::Uuid::new_v4().to_string());
    let mut fields = json!(flags);
    fields["labels"] = json!(BTreeMap::from_iter(flags.label));
    Ok(fields)
}
