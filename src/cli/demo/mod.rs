//! `didsend demo`: the real gateway against the mock, judged by the mock's own record.

mod judge;
mod retry_loop;

use std::{
    io::{self, IsTerminal},
    net::Ipv4Addr,
    process::ExitCode,
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use mock_provider::{Behaviour, Faults, MockProvider};
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};

use self::judge::{Belief, Judgement};
use super::{Output, inspect, output::table, service::Signals, wait::Counts};
use crate::{
    api,
    config::Config,
    engine::Gateway,
    ledger::{Filter, Opening},
    model::{Namespace, NotificationId, State, Tenant},
    ops::{Ops, View},
};

const NAMESPACE: &str = "demo";
const CONCURRENCY: usize = 64;
const TIMEOUT: Duration = Duration::from_millis(800);
/// Longer than `settle`, so that only the witness check stands between it and a duplicate.
const LAG: Duration = Duration::from_millis(1300);
/// The notifications arrive in this many waves, as traffic does.
const WAVES: usize = 40;
const TICK: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// What the vendor offers to settle a doubt
    #[arg(long, value_enum, default_value = "lookup")]
    offers: Offers,
    /// How many notifications to send
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    count: u32,
    /// Another seed gives other faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Offers {
    Lookup,
    Key,
    Both,
    Neither,
}

struct Order {
    id: NotificationId,
    key: String,
    to: String,
    body: String,
}

pub async fn run(args: Args, output: Output) -> anyhow::Result<ExitCode> {
    // Caught, so that the temporary folder goes even then.
    let mut signals = Signals::new()?;
    tokio::select! {
        code = demonstrate(args, output) => code,
        () = signals.next() => Ok(ExitCode::FAILURE),
    }
}

async fn demonstrate(args: Args, output: Output) -> anyhow::Result<ExitCode> {
    let (key, lookup) = (
        matches!(args.offers, Offers::Key | Offers::Both),
        matches!(args.offers, Offers::Lookup | Offers::Both),
    );
    let behaviour = Behaviour { key, lookup, faults: Faults::ROUGH, lag: LAG, seed: args.seed };
    output.narrate(&introduction(args.count, &behaviour))?;
    let folder = tempfile::Builder::new().prefix("didsend-demo-").tempdir()?;
    let (ours, theirs) = (
        MockProvider::start(behaviour.clone()).await?,
        MockProvider::start(behaviour.clone()).await?,
    );
    let config =
        Config::parse(&config(&ours.url(), &behaviour), &folder.path().join("didsend.toml"))?;
    let ledger = config.open_ledger(Opening::Migrate).await?;
    let (gateway, orders) = (Gateway::new(config, ledger), orders(args.count)?);
    let ops = Ops { config: &gateway.config, ledger: &gateway.ledger, tenant: None };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (api_url, client) =
        (format!("http://{}", listener.local_addr()?), crate::vendor::client().build()?);

    let serving = tokio::spawn(api::serve(gateway.clone(), listener, None));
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
    let example = match example.min_by_key(|view| (view.attempts, &view.id)) {
        Some(view) => Some(ops.show(&view.id).await?),
        None => None,
    };
    let report = json!({
        "ok": is_clean, "notifications": args.count, "states": ops.counts().await?,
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
    ops: &Ops<'_>,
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
            let batch = wave
                .iter()
                .map(|order| json!({ "id": order.id, "to": order.to, "body": order.body }));
            let request =
                client.post(format!("{api_url}/v1/batches")).json(&batch.collect::<Vec<_>>());
            request.send().await?.error_for_status()?;
        }
        sleep(TICK).await;
        let is_over =
            began.elapsed() > PATIENCE || (waves.len() == 0 && !ops.ledger.has_next_step().await?);
        let line = counts_line(began.elapsed(), &ops.counts().await?);
        live.set_message(line.clone());
        // One line a second stays on the screen, or in the file.
        if is_over || began.elapsed().as_secs() > lines {
            lines += 1;
            live.suspend(|| output.narrate(&line))?;
        }
        if is_over {
            live.finish_and_clear();
            return Ok(ops.list(Filter::default(), None, u32::MAX).await?.items);
        }
    }
}

fn orders(count: u32) -> anyhow::Result<Vec<Order>> {
    let order = |number| {
        let id: NotificationId =
            format!("order-{number:04}").parse().map_err(anyhow::Error::msg)?;
        let key = Namespace::named(NAMESPACE).key(&Tenant::default(), &id).to_string();
        Ok(Order {
            id,
            key,
            to: format!("+1555{number:07}"),
            body: format!("Order {number} has shipped."),
        })
    };
    (1..=count).map(order).collect()
}

fn config(url: &str, behaviour: &Behaviour) -> String {
    let timeout = TIMEOUT.as_millis();
    let mut config = format!(
        r#"namespace = "{NAMESPACE}"
        reconcile.delays = ["300ms"]
        [vendors.mock]
        kind = "http"
        concurrency = {CONCURRENCY}
        timeout = "{timeout}ms"
        retry.delays = ["100ms"]
        send.url = "{url}/send"
        send.json = {{ reference = "{{{{ idempotency_key }}}}", to = "{{{{ to }}}}", body = "{{{{ body }}}}" }}
        send.message_id = "$.id"
        "#
    );
    if behaviour.key {
        config += "idempotency = { header = \"Idempotency-Key\", window = \"24h\" }\n";
    }
    if behaviour.lookup {
        config += &format!(
            r#"[vendors.mock.lookup]
            url = "{url}/messages?reference={{{{ idempotency_key }}}}"
            records = "$.messages"
            status = "$.status"
            message_id = "$.id"
            sent = ["delivered"]
            settle = "300ms"
            settle_unwitnessed = "1600ms"
            retention = "1d"
            "#
        );
    }
    config
}

fn belief(view: &View) -> Belief {
    match view.state {
        State::Sent => Belief::Sent,
        State::Failed | State::Skipped => Belief::NotSent,
        State::Unknown if view.next_action.is_none() => Belief::NeedsAPerson,
        _ => Belief::Unfinished,
    }
}

fn introduction(count: u32, behaviour: &Behaviour) -> String {
    let offers = match (behaviour.key, behaviour.lookup) {
        (false, true) => "It has no idempotency key, but it can be asked what it sent.",
        (true, false) => "It cannot be asked what it sent, but it honours an idempotency key.",
        (true, true) => "It honours an idempotency key, and it can be asked what it sent.",
        (false, false) => "It has no idempotency key, and it cannot be asked what it sent.",
    };
    format!(
        "Sending {count} notifications through a vendor that gets a third of its calls wrong.\n{offers}\n"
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
