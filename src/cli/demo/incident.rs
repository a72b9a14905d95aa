//! `didsend demo --console`: a small shop's traffic, and an incident to practise on.

use std::{net::Ipv4Addr, time::Duration};

use anyhow::Context;
use mock_provider::{Act, Behaviour, Faults, MockProvider, Wire};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};

use super::{
    config,
    traffic::{LAG, TICK},
};
use crate::{
    api,
    api::Listeners,
    cli::{
        gateway::service::StopSignals,
        output::{Output, table},
    },
    config::Config,
    console,
    engine::Gateway,
    intake,
    ledger::{OpenMode, PoisonMessage},
    model::{State, Tenant},
    ops::{
        Ops, Principal,
        notifications::Notifications,
        replays::{approvals::CheckedReplay, replay::Replay},
        resource,
        resource::Show,
    },
    providers::GENERIC_HTTP,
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

pub async fn run(seed: u64, mut signals: StopSignals, output: Output) -> anyhow::Result<()> {
    let bare = Behaviour { key: false, lookup: false, lag: LAG, seed, ..Behaviour::default() };
    let rough = Behaviour { lookup: true, faults: Faults::ROUGH, ..bare };
    let sms = MockProvider::start(rough).await?;
    let legacy = MockProvider::start(bare).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let staff = STAFF.map(|(name, role)| (name, role, uuid::Uuid::new_v4().simple().to_string()));
    let operators = staff.iter().map(|(name, role, token)| {
        format!("operators.{name} = {{ role = '{role}', token = '{token}' }}\n")
    });
    let text = [
        config::head(&url) + "alerts.unknown_older_than = '10s'\n",
        operators.collect(),
        config::vendor("sms", GENERIC_HTTP, &sms.url(), &rough),
        config::vendor("legacy", GENERIC_HTTP, &legacy.url(), &bare),
    ];
    let folder = tempfile::Builder::new().prefix("didsend-demo-").tempdir()?;
    let config = Config::parse(&text.concat(), &folder.path().join("didsend.toml"))?;
    let ledger = config.open_ledger(OpenMode::Migrate).await?;
    let gateway = Gateway::new(config, ledger);
    let listeners = Listeners { api: listener, metrics: None, callbacks: None };
    let serving = tokio::spawn(api::serve(gateway.clone(), listeners, console::router()));

    let demo = async {
        let reviewer = Principal::from_token(&staff[1].2, &gateway.config())
            .context("an operator is missing")?;
        create_incident(&Ops::new(&gateway, reviewer, None), &legacy).await?;
        print_sign_in(&url, &staff, &legacy.url(), output)?;
        submit_for_ever(&gateway, seed).await
    };
    let outcome = tokio::select! {
        outcome = demo => outcome,
        () = signals.next() => Ok(()),
    };
    gateway.draining.cancel();
    outcome.and(serving.await?)
}

/// Creates the incident: some UNKNOWN notifications, some archived messages, and a replay that
/// waits for approval.
async fn create_incident(ops: &Ops, legacy: &MockProvider) -> anyhow::Result<()> {
    for (order, went_out) in IN_DOUBT {
        let notification = shipped(order, "legacy");
        let act = if went_out { Act::deliver().over(Wire::Closed) } else { Act::lose_request() };
        legacy.script(notification["to"].as_str().unwrap_or_default(), [act]);
        submit(ops, &notification).await?;
    }
    for raw in POISON.map(str::as_bytes) {
        let rejection = intake::parse(raw).err().context("the poison is a good message")?;
        let reason = rejection.reason;
        let error = rejection.to_string();
        let metadata = intake::partial_metadata(raw);
        let poison = PoisonMessage {
            raw,
            outbox_id: None,
            reason,
            error,
            metadata,
            signature: &Default::default(),
        };
        let source = "orders".parse().map_err(anyhow::Error::msg)?;
        ops.ledger.archive(&source, &Tenant::default(), &[poison]).await?;
    }
    let id = || "shipped-1002".parse().map_err(anyhow::Error::msg);
    while ops.run(Show::<Notifications> { id: id()? }).await?.state != State::Unknown {
        sleep(TICK).await;
    }
    let note = "The customer has rung to say that nothing came.".into();
    let action = CheckedReplay {
        replay: Replay { note, accept_duplicate_risk: true, despite_lookup: false },
    };
    ops.run(resource::Act::<Notifications, _> { id: id()?, if_revision: None, action }).await?;
    Ok(())
}

fn print_sign_in(
    url: &str,
    staff: &[(&str, &str, String)],
    legacy: &str,
    output: Output,
) -> std::io::Result<()> {
    let console = format!("{url}/console");
    let record = format!("{legacy}/record");
    let tokens: Value = staff.iter().map(|(name, _, token)| (*name, token.as_str())).collect();
    output.print(&json!({ "console": console, "tokens": tokens, "vendor_record": record }), || {
        let rows = staff
            .iter()
            .map(|(name, role, token)| [format!("  {name}"), format!("({role})"), token.clone()]);
        format!(
            "The console is at {console}. Sign in with one of these tokens:\n\n{}\n\nThe vendor \
             `sms` loses replies, and didsend asks it what it sent. The vendor `legacy` cannot be \
             asked,\nso you must resolve its UNKNOWN notifications. What it really delivered is at \
             {record}.\n\nTo use the commands too, run: export DIDSEND_URL={url} DIDSEND_TOKEN=TOKEN\n\n\
             Ctrl-C stops the demo, and removes its ledger.",
            table(rows)
        )
    })
}

/// Submits notifications until an error occurs.
async fn submit_for_ever(gateway: &Gateway, seed: u64) -> anyhow::Result<()> {
    let ops = Ops::new(gateway, Principal::system_user(), None);
    let mut rng = fastrand::Rng::with_seed(seed);
    for order in 1006.. {
        submit(&ops, &shipped(order, if rng.u8(..8) == 0 { "legacy" } else { "sms" })).await?;
        sleep(Duration::from_millis(rng.u64(..400))).await;
    }
    Ok(())
}

fn shipped(order: u32, route: &str) -> Value {
    let mut notification = GENERIC_HTTP.sample(order);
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
        Some(intake::IntakeOutcome::Rejected(why)) => anyhow::bail!("{why}"),
        _ => Ok(()),
    }
}
