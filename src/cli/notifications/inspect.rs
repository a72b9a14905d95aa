//! Notifications, for people.

use crate::{
    cli::{
        Context,
        output::{harmless, table},
        resource::{
            act::Told,
            list::{ListArgs, Tabled},
        },
    },
    model::{Order, State, Time, spell_duration},
    ops::{View, notifications::Notifications},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    list: ListArgs<Notifications>,
    /// Give recipients in full
    #[arg(long)]
    reveal: bool,
}

pub async fn list(Args { mut list, reveal }: Args, context: &Context) -> anyhow::Result<()> {
    list.filter.reveal = reveal;
    crate::cli::resource::list::run(list, context).await
}

impl Tabled for Notifications {
    const HEADER: &str = "ID STATE REASON TO VENDOR CALLS AGE NEXT";

    fn row(view: &View, context: &Context, now: Time) -> Vec<String> {
        let next = match view.next_action.zip(view.next_action_at) {
            _ if view.contradiction.is_some() => "contradicted".into(),
            Some((step, at)) if at > now => format!("{step} in {}", spell_duration(at.since(now))),
            Some((step, at)) => format!("{step}, due {} ago", spell_duration(now.since(at))),
            None if view.state == State::Unknown => "needs a person".into(),
            None if view.state == State::Prepared => "needs a decision".into(),
            None if view.replayed_as.is_some() => "replayed".into(),
            None => "-".into(),
        };
        vec![
            context.named(view.id.as_str(), Some(&view.tenant)),
            view.state.to_string(),
            view.reason.to_string(),
            view.to.clone().unwrap_or("-".into()),
            view.vendor.to_string(),
            view.attempts.to_string(),
            spell_duration(now.since(view.created_at)),
            view.assignee.iter().fold(next, |next, assignee| format!("{next} ({assignee})")),
        ]
    }
}

impl Told for Notifications {
    fn story(view: &View) -> String {
        story(view)
    }

    fn summary(view: &View) -> String {
        summary(view)
    }
}

pub fn summary(view: &View) -> String {
    format!("{}\n{}", headline(view), outlook(view))
}

pub fn story(view: &View) -> String {
    let time = |time: Option<Time>| time.map(|time| time.to_string());
    let labels: Vec<_> =
        view.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let content = view.content.as_ref();
    let facts = [
        ("To", view.to.clone()),
        ("Subject", content.and_then(|it| it.subject.as_deref()).map(clip)),
        ("Body", content.and_then(|it| it.body.as_deref().or(it.html.as_deref())).map(clip)),
        ("Template", content.and_then(|it| it.vendor_template.clone())),
        ("Tenant", Some(view.tenant.to_string()).filter(|_| view.tenant != Default::default())),
        ("Route", Some(view.route.to_string()).filter(|route| route != view.vendor.as_str())),
        ("Vendor", Some(view.vendor.to_string())),
        ("Our key", Some(view.idempotency_key.to_string())),
        ("Their ID", view.vendor_message_id.clone()),
        ("Delivery", view.delivery.map(|delivery| delivery.to_string())),
        ("Order", view.order.as_ref().map(spell_order)),
        ("Effect", view.effect.clone()),
        ("Labels", Some(labels.join(", ")).filter(|labels| !labels.is_empty())),
        ("Send at", time(view.send_at)),
        ("Expires", time(view.expires_at)),
        ("Acknowledged", view.acknowledged_until.map(|until| format!("until {until}"))),
        ("Assigned to", view.assignee.clone()),
        ("Revision", Some(view.revision.to_string())),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?]));
    let mut history = Vec::new();
    for entry in view.history.iter().flatten() {
        history.push([format!("  {}", entry.at), entry.state.to_string(), entry.text.clone()]);
        let reply = entry.reply.as_ref().map(|reply| format!("> {}", clip(reply)));
        history.extend(reply.map(|reply| [String::new(), String::new(), reply]));
    }
    format!("{}\n\n{}\n\n{}\n\n{}", headline(view), table(facts), table(history), outlook(view))
}

fn spell_order(Order { id, version, cancelled }: &Order) -> String {
    let version = version.map(|version| format!(", version {version}")).unwrap_or_default();
    format!("{id}{version}{}", if *cancelled { ", cancelled" } else { "" })
}

fn headline(view: &View) -> String {
    format!("{} is {} ({})", harmless(view.id.as_str()), view.state, view.reason)
}

fn outlook(view: &View) -> String {
    let lines = [("Why:", &view.why), ("Next:", &view.what_next)];
    table(lines.into_iter().filter_map(|(name, text)| Some([name.into(), text.clone()?])))
}

/// `--json` has all that was kept.
fn clip(reply: &str) -> String {
    let line = reply.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(160) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
