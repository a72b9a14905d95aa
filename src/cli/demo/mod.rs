//! `didsend demo` runs the real gateway against the mock, and checks the ledger against the mock's
//! own record.
//!
//! `config` writes the gateway's config, `retry_loop` is the naive sender that the demo compares
//! with, `traffic` holds what they share, `score` counts each sender's mistakes, and `incident` is
//! `--console`. Like any command, the demo may use every module below `cli`.

mod config;
mod incident;
mod retry_loop;
mod score;
mod traffic;

use std::{
    io::{self, IsTerminal},
    net::Ipv4Addr,
    process::ExitCode,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use mock_provider::{Behaviour, Dialect, Faults, MockProvider};
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};

use self::{
    config::NAMESPACE,
    score::{Belief, Score},
    traffic::{LAG, Order, TICK},
};
use super::{
    gateway::service::StopSignals,
    notifications::{inspect, wait::StateCounts},
    output::{Output, table},
};
use crate::{
    api,
    api::Listeners,
    config::Config,
    engine::Gateway,
    ledger::{NotificationFilter, OpenMode},
    model::{Namespace, NotificationId, State, Tenant},
    ops::{
        NotificationView, Ops, Principal, monitoring::health::Stats, notifications::Notifications,
        resource::Show, vendors,
    },
    providers::{GENERIC_HTTP, VendorKind},
};

/// The notifications are submitted in this many batches, so that they arrive over time.
const BATCHES: usize = 40;
const TIME_LIMIT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// The kind of vendor that the mock imitates
    #[arg(long, value_enum, value_name = "KIND", default_value = "http")]
    vendor: VendorKind,
    /// What an `http` vendor offers for finding out whether a message was sent
    #[arg(long, value_enum, default_value = "lookup", conflicts_with = "vendor")]
    offers: Offers,
    /// How many notifications to send
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    count: u32,
    /// The random seed that chooses the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Keep running with the console, steady traffic, and a few notifications that need an operator
    #[arg(long, conflicts_with_all = ["vendor", "offers", "count"])]
    console: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Offers {
    Lookup,
    Key,
    Both,
    Neither,
}

pub async fn run(args: Args, output: Output) -> anyhow::Result<ExitCode> {
    // Catch the stop signals, so that the temporary folder is removed after Ctrl-C too.
    let mut signals = StopSignals::new()?;
    if args.console {
        return incident::run(args.seed, signals, output).await.map(|()| ExitCode::SUCCESS);
    }
    tokio::select! {
        code = demonstrate(args, output) => code,
        () = signals.next() => Ok(ExitCode::FAILURE),
    }
}

async fn demonstrate(args: Args, output: Output) -> anyhow::Result<ExitCode> {
    let (key, lookup) = match args.offers {
        _ if args.vendor != GENERIC_HTTP => (args.vendor.init.has_idempotency_key, true),
        Offers::Neither => (false, false),
        Offers::Both => (true, true),
        Offers::Key => (true, false),
        Offers::Lookup => (false, true),
    };
    let dialect = args.vendor.mock.dialect;
    let seed = args.seed;
    let behaviour = Behaviour { dialect, key, lookup, faults: Faults::ROUGH, lag: LAG, seed };
    let ours = MockProvider::start(behaviour).await?;
    let theirs = MockProvider::start(Behaviour { dialect: Dialect::Plain, ..behaviour }).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let api_url = format!("http://{}", listener.local_addr()?);
    let client = crate::providers::client().build()?;
    let folder = tempfile::Builder::new().prefix("didsend-demo-").tempdir()?;
    let config =
        config::head(&api_url) + &config::vendor("mock", args.vendor, &ours.url(), &behaviour);
    let config = Config::parse(&config, &folder.path().join("didsend.toml"))?;
    for vendor in vendors::vendor_views(&config) {
        output.print_text(&introduction(args.count, args.vendor, &vendor.lost_reply))?;
        vendor.callback_url.map(|url| ours.call_back_to(&url)).transpose()?;
    }
    let ledger = config.open_ledger(OpenMode::Migrate).await?;
    let gateway = Gateway::new(config, ledger);
    let orders = orders(args.vendor, args.count)?;
    let ops = Ops::new(&gateway, Principal::system_user(), None);

    let listeners = Listeners { api: listener, metrics: None, callbacks: None };
    let serving = tokio::spawn(api::serve(gateway.clone(), listeners, Default::default()));
    let views = submit_and_watch(&client, &api_url, &orders, &ops, output).await;
    gateway.draining.cancel();
    serving.await??;
    let views = views?;
    output.print_text(
        "\nNow a plain retry loop sends the same messages, and meets the same faults.",
    )?;
    let plain = retry_loop::send_all(&client, &theirs.url(), &orders).await;

    let beliefs: Vec<_> =
        views.iter().map(|view| (view.idempotency_key.to_string(), belief(view))).collect();
    let didsend = Score::of(&beliefs, &ours.record());
    let plain = Score::of(&plain, &theirs.record());
    let is_clean = didsend.is_clean() && views.len() == orders.len();
    let replies_lost = ours.record().replies_lost;
    let example =
        views.iter().filter(|view| replies_lost.contains(&view.idempotency_key.to_string()));
    let example =
        match example.min_by_key(|view| (view.attempts, view.state != State::Sent, &view.id)) {
            Some(view) => Some(ops.run(Show::<Notifications> { id: view.id.clone() }).await?),
            None => None,
        };
    let report = json!({
        "ok": is_clean, "notifications": args.count, "states": ops.run(Stats::default()).await?.states,
        "didsend": didsend, "retry_loop": plain, "example": example,
    });
    output.print(&report, || {
        let explanation = example.iter().map(|view| {
            format!("\nOne lost reply, as `didsend show` tells it:\n\n{}\n", inspect::explain(view))
        });
        let verdict = if is_clean {
            "The ledger and the vendor's record agree."
        } else {
            "MISMATCH: the ledger and the vendor's record disagree."
        };
        format!(
            "{}\n{}\n\n{verdict}",
            explanation.collect::<String>(),
            comparison(&didsend, &plain)
        )
    })?;
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Submits through the HTTP API, shows the counts, and returns every notification once the
/// gateway has nothing left to do.
async fn submit_and_watch(
    client: &reqwest::Client,
    api_url: &str,
    orders: &[Order],
    ops: &Ops,
    output: Output,
) -> anyhow::Result<Vec<NotificationView>> {
    let is_live = io::stdout().is_terminal() && !output.json;
    let target = if is_live { ProgressDrawTarget::stdout() } else { ProgressDrawTarget::hidden() };
    let live = ProgressBar::with_draw_target(None, target)
        .with_style(ProgressStyle::with_template("{msg}")?);
    let began = Instant::now();
    let mut batches = orders.chunks(orders.len().div_ceil(BATCHES));
    let mut lines = 0;
    loop {
        if let Some(orders) = batches.next() {
            let batch = orders.iter().map(|order| &order.notification);
            let request =
                client.post(format!("{api_url}/v1/batches")).json(&batch.collect::<Vec<_>>());
            request.send().await?.error_for_status()?;
        }
        sleep(TICK).await;
        let is_over = began.elapsed() > TIME_LIMIT
            || (batches.len() == 0 && !ops.ledger.has_next_step().await?);
        let line = counts_line(began.elapsed(), &ops.run(Stats::default()).await?.states);
        live.set_message(line.clone());
        // Print one permanent line each second. The live line is only for a terminal.
        if is_over || began.elapsed().as_secs() > lines {
            lines += 1;
            live.suspend(|| output.print_text(&line))?;
        }
        if is_over {
            live.finish_and_clear();
            let all = ops
                .ledger
                .list_notifications(&NotificationFilter::default(), None, u32::MAX)
                .await?
                .items;
            return Ok(all.into_iter().map(NotificationView::from).collect());
        }
    }
}

fn orders(kind: VendorKind, count: u32) -> anyhow::Result<Vec<Order>> {
    let order = |number| {
        let id: NotificationId =
            format!("order-{number:04}").parse().map_err(anyhow::Error::msg)?;
        let key = Namespace::named(NAMESPACE).key(&Tenant::default(), &id).to_string();
        let mut notification = kind.sample(number);
        notification["id"] = json!(id);
        Ok(Order { idempotency_key: key, notification })
    };
    (1..=count).map(order).collect()
}

fn belief(view: &NotificationView) -> Belief {
    match view.state {
        State::Sent => Belief::Sent,
        State::Failed | State::Skipped => Belief::NotSent,
        State::Unknown if view.next_action.is_none() => Belief::NeedsOperator,
        _ => Belief::Unfinished,
    }
}

fn introduction(count: u32, kind: VendorKind, lost_reply: &str) -> String {
    let vendor = if kind == GENERIC_HTTP { "vendor".into() } else { format!("mock of `{kind}`") };
    format!(
        "Sending {count} notifications through a {vendor} that gets a third of its calls wrong.\n\
         When a reply is lost, {lost_reply}.\n"
    )
}

fn counts_line(elapsed: Duration, counts: &StateCounts) -> String {
    let shown = [State::Pending, State::Sending, State::Unknown, State::Sent, State::Failed];
    let cells = shown.map(|state| format!("{state} {:<5}", counts.get(&state).unwrap_or(&0)));
    format!("{:>5.1}s   {}", elapsed.as_secs_f64(), cells.join(" ").trim_end())
}

fn comparison(didsend: &Score, plain: &Score) -> String {
    let row = |name: &str, figure: fn(&Score) -> u64| {
        [format!("  {name}"), format!("{:>7}", figure(didsend)), format!("{:>16}", figure(plain))]
    };
    table([
        ["By the vendor's own record".into(), "didsend".into(), "plain retry loop".into()],
        row("calls", |score| score.calls),
        row("delivered", |score| score.delivered),
        row("refused by the vendor", |score| score.refused),
        row("UNKNOWN, left for a person", |score| score.unknown),
        row("duplicates", |score| score.duplicates),
        row("missing", |score| score.missing),
        row("false verdicts", |score| score.false_verdicts),
    ])
}
