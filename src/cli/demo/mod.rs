//! `didsend demo`: the real gateway against the mock, judged by the mock's own record.

mod config;
mod incident;
mod judge;
mod retry_loop;

use std::{
    io::{self, IsTerminal},
    net::Ipv4Addr,
    process::ExitCode,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use mock_provider::{Behaviour, Dialect, Faults, MockProvider};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};

use self::{
    config::{CONCURRENCY, NAMESPACE, TIMEOUT},
    judge::{Belief, Judgement},
};
use super::{
    Output,
    gateway::service::Signals,
    mock,
    notifications::{inspect, wait::Counts},
    output::table,
};
use crate::{
    api,
    api::Listeners,
    config::Config,
    engine::Gateway,
    ledger::{Filter, Opening},
    model::{Namespace, NotificationId, State, Tenant},
    ops::{
        Ops, View, Who, monitoring::health::Stats, notifications::Notifications, resource::Show,
        vendors,
    },
    providers::Kind,
};

/// Longer than `settle`, so that only the witness check stands between it and a duplicate.
const LAG: Duration = Duration::from_millis(1300);
/// The notifications arrive in this many waves, as traffic does.
const WAVES: usize = 40;
const TICK: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// The kind of vendor that the mock plays
    #[arg(long, value_enum, value_name = "KIND", default_value = "http")]
    vendor: Kind,
    /// What an `http` vendor offers to settle a doubt
    #[arg(long, value_enum, default_value = "lookup", conflicts_with = "vendor")]
    offers: Offers,
    /// How many notifications to send
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    count: u32,
    /// Another seed gives other faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Stay up with the console, a flow of traffic, and a few rows that need a person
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

struct Order {
    key: String,
    /// As it is submitted.
    notification: Value,
}

pub async fn run(args: Args, output: Output) -> anyhow::Result<ExitCode> {
    // Caught, so that the temporary folder goes even then.
    let mut signals = Signals::new()?;
    if args.console {
        return incident::run(args.seed, signals, output).await.map(|()| ExitCode::SUCCESS);
    }
    tokio::select! {
        code = demonstrate(args, output) => code,
        () = signals.next() => Ok(ExitCode::FAILURE),
    }
}

async fn demonstrate(args: Args, output: Output) -> anyhow::Result<ExitCode> {
    let (key, lookup) = match (args.vendor, args.offers) {
        (Kind::Http, Offers::Neither) => (false, false),
        (Kind::Http, Offers::Both) => (true, true),
        (Kind::Http, Offers::Key) => (true, false),
        (kind, _) => (matches!(kind, Kind::Resend | Kind::Webhook), true),
    };
    let (dialect, seed) = (mock::dialect(args.vendor), args.seed);
    let behaviour = Behaviour { dialect, key, lookup, faults: Faults::ROUGH, lag: LAG, seed };
    let ours = MockProvider::start(behaviour).await?;
    let theirs = MockProvider::start(Behaviour { dialect: Dialect::Plain, ..behaviour }).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (api_url, client) =
        (format!("http://{}", listener.local_addr()?), crate::providers::client().build()?);
    let folder = tempfile::Builder::new().prefix("didsend-demo-").tempdir()?;
    let config =
        config::head(&api_url) + &config::vendor("mock", args.vendor, &ours.url(), &behaviour);
    let config = Config::parse(&config, &folder.path().join("didsend.toml"))?;
    for vendor in vendors::describe(&config) {
        output.narrate(&introduction(args.count, args.vendor, &vendor.lost_reply))?;
        vendor.callback_url.map(|url| ours.call_back_to(&url)).transpose()?;
    }
    let ledger = config.open_ledger(Opening::Migrate).await?;
    let (gateway, orders) = (Gateway::new(config, ledger), orders(args.vendor, args.count)?);
    let ops = Ops::at(&gateway, Who::system_user(), None);

    let listeners = Listeners { api: listener, metrics: None, callbacks: None };
    let serving = tokio::spawn(api::serve(gateway.clone(), listeners, Default::default()));
    let views = submit_and_watch(&client, &api_url, &orders, &ops, output).await;
    gateway.draining.cancel();
    serving.await??;
    let views = views?;
    output
        .narrate("\nNow a plain retry loop sends the same messages, and meets the same faults.")?;
    let plain = retry_loop::send_all(&client, &theirs.url(), &orders).await;

    let beliefs: Vec<_> =
        views.iter().map(|view| (view.idempotency_key.to_string(), belief(view))).collect();
    let (didsend, plain) =
        (Judgement::of(&beliefs, &ours.record()), Judgement::of(&plain, &theirs.record()));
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
        "ok": is_clean, "notifications": args.count, "states": ops.run(Stats {}).await?.states,
        "didsend": didsend, "retry_loop": plain, "example": example,
    });
    output.print(&report, || {
        let story = example.iter().map(|view| {
            format!("\nOne lost reply, as `didsend show` tells it:\n\n{}\n", inspect::story(view))
        });
        let verdict = if is_clean {
            "The ledger and the vendor's record agree."
        } else {
            "MISMATCH: the ledger and the vendor's record disagree."
        };
        format!("{}\n{}\n\n{verdict}", story.collect::<String>(), comparison(&didsend, &plain))
    })?;
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Submits through the HTTP API, shows the counts, and returns every record once nothing is left
/// to do.
async fn submit_and_watch(
    client: &reqwest::Client,
    api_url: &str,
    orders: &[Order],
    ops: &Ops,
    output: Output,
) -> anyhow::Result<Vec<View>> {
    let is_live = io::stdout().is_terminal() && !output.json;
    let target = if is_live { ProgressDrawTarget::stdout() } else { ProgressDrawTarget::hidden() };
    let live = ProgressBar::with_draw_target(None, target)
        .with_style(ProgressStyle::with_template("{msg}")?);
    let (began, mut waves, mut lines) =
        (Instant::now(), orders.chunks(orders.len().div_ceil(WAVES)), 0);
    loop {
        if let Some(wave) = waves.next() {
            let batch = wave.iter().map(|order| &order.notification);
            let request =
                client.post(format!("{api_url}/v1/batches")).json(&batch.collect::<Vec<_>>());
            request.send().await?.error_for_status()?;
        }
        sleep(TICK).await;
        let is_over =
            began.elapsed() > PATIENCE || (waves.len() == 0 && !ops.ledger.has_next_step().await?);
        let line = counts_line(began.elapsed(), &ops.run(Stats {}).await?.states);
        live.set_message(line.clone());
        // One line a second stays on the screen, or in the file.
        if is_over || began.elapsed().as_secs() > lines {
            lines += 1;
            live.suspend(|| output.narrate(&line))?;
        }
        if is_over {
            live.finish_and_clear();
            let all = ops.ledger.page(&Filter::default(), None, u32::MAX).await?.items;
            return Ok(all.into_iter().map(View::from).collect());
        }
    }
}

fn orders(kind: Kind, count: u32) -> anyhow::Result<Vec<Order>> {
    let order = |number| {
        let id: NotificationId =
            format!("order-{number:04}").parse().map_err(anyhow::Error::msg)?;
        let key = Namespace::named(NAMESPACE).key(&Tenant::default(), &id).to_string();
        let mut notification = mock::sample(kind, number);
        notification["id"] = json!(id);
        Ok(Order { key, notification })
    };
    (1..=count).map(order).collect()
}

fn belief(view: &View) -> Belief {
    match view.state {
        State::Sent => Belief::Sent,
        State::Failed | State::Skipped => Belief::NotSent,
        State::Unknown if view.next_action.is_none() => Belief::NeedsAPerson,
        _ => Belief::Unfinished,
    }
}

fn introduction(count: u32, kind: Kind, lost_reply: &str) -> String {
    let vendor = if kind == Kind::Http { "vendor".into() } else { format!("mock of `{kind}`") };
    format!(
        "Sending {count} notifications through a {vendor} that gets a third of its calls wrong.\n\
         When a reply is lost, {lost_reply}.\n"
    )
}

fn counts_line(elapsed: Duration, counts: &Counts) -> String {
    let shown = [State::Pending, State::Sending, State::Unknown, State::Sent, State::Failed];
    let cells = shown.map(|state| format!("{state} {:<5}", counts.get(&state).unwrap_or(&0)));
    format!("{:>5.1}s   {}", elapsed.as_secs_f64(), cells.join(" ").trim_end())
}

fn comparison(didsend: &Judgement, plain: &Judgement) -> String {
    let row = |name: &str, figure: fn(&Judgement) -> u64| {
        [format!("  {name}"), format!("{:>7}", figure(didsend)), format!("{:>16}", figure(plain))]
    };
    table([
        ["By the vendor's own record".into(), "didsend".into(), "plain retry loop".into()],
        row("calls", |it| it.calls),
        row("delivered", |it| it.delivered),
        row("refused by the vendor", |it| it.refused),
        row("UNKNOWN, left for a person", |it| it.unknown),
        row("duplicates", |it| it.duplicates),
        row("missing", |it| it.missing),
        row("false verdicts", |it| it.false_verdicts),
    ])
}
