//! `didsend demo --console`: a small shop's traffic, and an incident to practise on.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::Context;
use mock_provider::{Act, Behaviour, Faults, MockProvider, Wire};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};

use super::{LAG, TICK, config};
use crate::{
    api,
    api::Listeners,
    cli::{Output, gateway::service::Signals, mock, output::table},
    config::Config,
    console,
    engine::Gateway,
    intake,
    ledger::{Opening, Poison},
    model::{State, Tenant},
    ops::{
        Ops, Who,
        notifications::Notifications,
        replays::{approvals::Guarded, replay::Replay},
        resource,
        resource::Show,
    },
    providers::Kind,
};

const STAFF: [(&str, &str); 3] =
    [("on-call", "operator"), ("reviewer", "operator"), ("support", "viewer")];
/// The orders whose messages the `legacy` vendor leaves in doubt, and whether each went out.
const IN_DOUBT: [(u32, bool); 5] =
    [(1001, true), (1002, false), (1003, true), (1004, true), (1005, false)];
const POISON: [&str; 2] = [
    r#"{"id":"shipped-997","route":"sms","to":"+15550000997","text":"Order 997 has shipped."}"#,
    r#"{"id":"shipped-998","route":"sms","to":"+15550000998","body":"Order 998 has "shipped"."}"#,
];

pub async fn run(seed: u64, mut signals: Signals, output: Output) -> anyhow::Result<()> {
    let bare = Behaviour { key: false, lookup: false, lag: LAG, seed, ..Behaviour::default() };
    let rough = Behaviour { lookup: true, faults: Faults::ROUGH, ..bare };
    let (sms, legacy) = (MockProvider::start(rough).await?, MockProvider::start(bare).await?);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let staff = STAFF.map(|(name, role)| (name, role, uuid::Uuid::new_v4().simple().to_string()));
    let operators = staff.iter().map(|(name, role, token)| {
        format!("operators.{name} = {{ role = '{role}', token = '{token}' }}\n")
    });
    let text = [
        config::head(&url) + "alerts.unknown_older_than = '10s'\n",
        operators.collect(),
        config::vendor("sms", Kind::Http, &sms.url(), &rough),
        config::vendor("legacy", Kind::Http, &legacy.url(), &bare),
    ];
    let folder = tempfile::Builder::new().prefix("didsend-demo-").tempdir()?;
    let config = Config::parse(&text.concat(), &folder.path().join("didsend.toml"))?;
    let ledger = config.open_ledger(Opening::Migrate).await?;
    let gateway = Gateway::new(config, ledger);
    let listeners = Listeners { api: listener, metrics: None, callbacks: None };
    let serving = tokio::spawn(api::serve(gateway.clone(), listeners, console::router()));

    let play = async {
        let reviewer =
            Who::holding(&staff[1].2, &gateway.config()).context("an operator is missing")?;
        stage(&Ops::at(&gateway, reviewer, None), &legacy).await?;
        invite(&url, &staff, &legacy.url(), output)?;
        trade(&gateway, seed).await
    };
    let played = tokio::select! {
        played = play => played,
        () = signals.next() => Ok(()),
    };
    gateway.draining.cancel();
    played.and(serving.await?)
}

/// Leaves some doubts, some poison, and a replay that waits for approval.
async fn stage(ops: &Ops, legacy: &MockProvider) -> anyhow::Result<()> {
    for (order, went_out) in IN_DOUBT {
        let notification = shipped(order, "legacy");
        let act = if went_out { Act::deliver().over(Wire::Closed) } else { Act::lose_request() };
        legacy.script(notification["to"].as_str().unwrap_or_default(), [act]);
        submit(ops, &notification).await?;
    }
    for raw in POISON.map(str::as_bytes) {
        let rejection = intake::parse(raw).err().context("the poison is a good message")?;
        let (reason, error, legible) =
            (rejection.fault, rejection.to_string(), intake::legible(raw));
        let poison =
            Poison { raw, outbox_id: None, reason, error, legible, signature: &Default::default() };
        let source = "orders".parse().map_err(anyhow::Error::msg)?;
        ops.ledger.archive(&source, &Tenant::default(), &[poison]).await?;
    }
    let id = || "shipped-1002".parse().map_err(anyhow::Error::msg);
    while ops.run(Show::<Notifications> { id: id()? }).await?.state != State::Unknown {
        sleep(TICK).await;
    }
    let note = "The customer has rung to say that nothing came.".into();
    let action =
        Guarded { replay: Replay { note, accept_duplicate_risk: true, despite_lookup: false } };
    ops.run(resource::Act::<Notifications, _> { id: id()?, if_revision: None, action }).await?;
    Ok(())
}

fn invite(
    url: &str,
    staff: &[(&str, &str, String)],
    legacy: &str,
    output: Output,
) -> std::io::Result<()> {
    let (console, record) = (format!("{url}/console"), format!("{legacy}/record"));
    let tokens: Value = staff.iter().map(|(name, _, token)| (*name, token.as_str())).collect();
    output.print(&json!({ "console": console, "tokens": tokens, "vendor_record": record }), || {
        let rows = staff.iter().map(|(name, role, token)| [format!("  {name}"), format!("({role})"), token.clone()]);
        format!(
            "The console is at {console}. Sign in with one of these tokens:\n\n{}\n\n\
             The vendor `sms` loses replies, and its lookup settles them. `legacy` cannot be asked, so its\n\
             doubts are yours to settle. What it really delivered is at {record}.\n\n\
             Ctrl-C stops the demo, and removes its ledger.",
            table(rows)
        )
    })
}

/// Ends only with an error.
async fn trade(gateway: &Gateway, seed: u64) -> anyhow::Result<()> {
    let (ops, mut dice) =
        (Ops::at(gateway, Who::system_user(), None), fastrand::Rng::with_seed(seed));
    for order in 1006.. {
        submit(&ops, &shipped(order, if dice.u8(..8) == 0 { "legacy" } else { "sms" })).await?;
        sleep(Duration::from_millis(dice.u64(..400))).await;
    }
    Ok(())
}

fn shipped(order: u32, route: &str) -> Value {
    let mut notification = mock::sample(Kind::Http, order);
    notification["id"] = json!(format!("shipped-{order}"));
    notification["route"] = json!(route);
    notification["order"] = json!({ "id": order });
    notification["labels"] =
        json!({ "warehouse": if order.is_multiple_of(3) { "north" } else { "south" } });
    notification
}

async fn submit(Ops { config, ledger, .. }: &Ops, notification: &Value) -> anyhow::Result<()> {
    let parsed = intake::parse(notification.to_string().as_bytes());
    match intake::submit(config, ledger, &Tenant::default(), vec![parsed]).await?.pop() {
        Some(intake::Outcome::Rejected(why)) => anyhow::bail!("{why}"),
        _ => Ok(()),
    }
}
