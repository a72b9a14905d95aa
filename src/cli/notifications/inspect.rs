//! `didsend list` and `didsend show`, and how a notification is printed for people.

use crate::{
    cli::{
        context::Context,
        output::{escape_controls, field_table, table, with_assignee},
        resource::{
            list::{self, ListArgs, Tabular},
            show::{self, Describe},
        },
    },
    model::{NotificationId, Order, State, Step, Tenant, Time, format_duration},
    ops::{NotificationView, notifications::Notifications},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    list: ListArgs<Notifications>,
    /// Show recipients in full, without masking
    #[arg(long)]
    reveal: bool,
}

pub async fn list(Args { mut list, reveal }: Args, context: &Context) -> anyhow::Result<()> {
    list.filter.reveal = reveal;
    list::run(list, context).await
}

pub async fn show(id: NotificationId, context: &Context) -> anyhow::Result<()> {
    show::run::<Notifications>(id, context).await
}

fn step_name(step: Step) -> &'static str {
    match step {
        Step::Call => "call",
        Step::Repeat => "repeat",
        Step::Resend => "resend",
        Step::Lookup => "lookup",
        Step::CheckBack => "check-back",
        Step::LapseLease => "timeout",
        Step::Expire => "expiry",
        Step::GiveUp => "giving up",
    }
}

impl Tabular for Notifications {
    const HEADER: &str = "ID STATE REASON TO VENDOR CALLS AGE NEXT";

    fn row(view: &NotificationView, context: &Context, now: Time) -> Vec<String> {
        let next = match view.next_action.zip(view.next_action_at) {
            _ if view.contradiction.is_some() => "contradicted".into(),
            Some((step, at)) if at > now => {
                format!("{} in {}", step_name(step), format_duration(at.since(now)))
            }
            Some((step, at)) => {
                format!("{}, due {} ago", step_name(step), format_duration(now.since(at)))
            }
            None if view.needs_operator(now) => "needs a person".into(),
            None if view.state == State::Prepared => "needs a decision".into(),
            None if view.replayed_as.is_some() => "replayed".into(),
            None => "-".into(),
        };
        vec![
            context.id_with_tenant(view.id.as_str(), Some(&view.tenant)),
            view.state.to_string(),
            view.reason.to_string(),
            match (&view.to, view.recipients.len()) {
                (Some(first), count @ 2..) => format!("{first} and {} more", count - 1),
                (to, _) => to.clone().unwrap_or("-".into()),
            },
            view.vendor.to_string(),
            view.attempts.to_string(),
            format_duration(now.since(view.created_at)),
            with_assignee(next, view.assignee.as_deref()),
        ]
    }
}

impl Describe for Notifications {
    fn explain(view: &NotificationView) -> String {
        explain(view)
    }

    fn summary(view: &NotificationView) -> String {
        summary(view)
    }
}

/// The notification's state, why it is in that state, and what happens next.
pub fn summary(view: &NotificationView) -> String {
    format!("{}\n{}", headline(view), why_and_next(view))
}

/// The summary, with the notification's fields and its whole history.
pub fn explain(view: &NotificationView) -> String {
    let time = |time: Option<Time>| time.map(|time| time.to_string());
    let labels: Vec<_> =
        view.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let content = view.content.as_ref();
    let has_several = view.recipients.len() > 1;
    let delivery = match view.recipients.as_slice() {
        [only] => only.describe_delivery(),
        _ => view.delivery.map(|delivery| delivery.to_string()),
    };
    let fields = [
        ("To", if has_several { None } else { view.to.clone() }),
        ("Subject", content.and_then(|message| message.subject.as_deref()).map(shorten)),
        (
            "Body",
            content
                .and_then(|message| message.body.as_deref().or(message.html.as_deref()))
                .map(shorten),
        ),
        ("Template", content.and_then(|message| message.vendor_template.clone())),
        ("Tenant", (view.tenant != Tenant::default()).then(|| view.tenant.to_string())),
        ("Route", (view.route.as_str() != view.vendor.as_str()).then(|| view.route.to_string())),
        ("Vendor", Some(view.vendor.to_string())),
        ("Our key", Some(view.idempotency_key.to_string())),
        ("Their ID", view.vendor_message_id.clone()),
        ("Delivery", delivery),
        ("Order", view.order.as_ref().map(format_order)),
        ("Effect", view.effect.clone()),
        ("Labels", (!labels.is_empty()).then(|| labels.join(", "))),
        ("Send at", time(view.send_at)),
        ("Expires", time(view.expires_at)),
        ("Acknowledged", view.acknowledged_until.map(|until| format!("until {until}"))),
        ("Assigned to", view.assignee.clone()),
        ("Revision", Some(view.revision.to_string())),
    ];
    let mut history = Vec::new();
    for entry in view.history.iter().flatten() {
        history.push([format!("  {}", entry.at), entry.state.to_string(), entry.text.clone()]);
        if let Some(reply) = &entry.reply {
            history.push([String::new(), String::new(), format!("> {}", shorten(reply))]);
        }
    }
    let mut parts = vec![headline(view), field_table(fields), table(history), why_and_next(view)];
    if has_several {
        parts.insert(1, recipients_table(view));
    }
    parts.join("\n\n")
}

/// The history names each recipient by its number here.
fn recipients_table(view: &NotificationView) -> String {
    table((1..).zip(&view.recipients).map(|(number, recipient)| {
        [
            format!("  Recipient {number}"),
            recipient.kind.to_string(),
            recipient.address.clone().unwrap_or("(erased)".into()),
            recipient.describe_delivery().unwrap_or_default(),
        ]
    }))
}

fn format_order(Order { id, version, cancelled }: &Order) -> String {
    let version = version.map(|version| format!(", version {version}")).unwrap_or_default();
    format!("{id}{version}{}", if *cancelled { ", cancelled" } else { "" })
}

fn headline(view: &NotificationView) -> String {
    format!("{} is {} ({})", escape_controls(view.id.as_str()), view.state, view.reason)
}

fn why_and_next(view: &NotificationView) -> String {
    let lines = [("Why:", &view.why), ("Next:", &view.what_next)];
    table(lines.into_iter().filter_map(|(name, text)| Some([name.into(), text.clone()?])))
}

/// Puts the text on one line, and cuts it at 160 characters. `--json` prints all that is stored.
fn shorten(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(160) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
