//! `didsend mock`.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow};
use mock_provider::{Behaviour, Faults, MockProvider};
use serde_json::json;

use super::{Output, service::Signals};
use crate::config::parse_duration;

#[derive(clap::Args)]
#[command(
    after_help = "A RATE is a share from 0 to 1. Each is 0 unless it is given, or --rough sets it."
)]
pub struct Args {
    /// Where to listen
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8090")]
    listen: SocketAddr,
    /// Get a third of calls wrong, in all the ways below
    #[arg(long)]
    rough: bool,
    /// Deliver, and then close, reset or cut the connection
    #[arg(long, value_name = "RATE")]
    reply_lost: Option<f64>,
    /// Deliver nothing, and close the connection
    #[arg(long, value_name = "RATE")]
    request_lost: Option<f64>,
    /// Deliver, and never answer
    #[arg(long, value_name = "RATE")]
    timeout: Option<f64>,
    /// Deliver, and answer 5xx
    #[arg(long, value_name = "RATE")]
    server_error: Option<f64>,
    /// Answer 429
    #[arg(long, value_name = "RATE")]
    throttle: Option<f64>,
    /// Refuse the message for good, with 422
    #[arg(long, value_name = "RATE")]
    refuse: Option<f64>,
    /// Show the message late in the lookup
    #[arg(long, value_name = "RATE")]
    lookup_lag: Option<f64>,
    /// How late that is
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    lag: Duration,
    /// Ignore the Idempotency-Key header
    #[arg(long)]
    no_key: bool,
    /// Offer no lookup
    #[arg(long)]
    no_lookup: bool,
    /// The same seed gives each message the same faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub async fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let base = if args.rough { Faults::ROUGH } else { Faults::default() };
    let faults = Faults {
        reply_lost: args.reply_lost.unwrap_or(base.reply_lost),
        request_lost: args.request_lost.unwrap_or(base.request_lost),
        timeout: args.timeout.unwrap_or(base.timeout),
        server_error: args.server_error.unwrap_or(base.server_error),
        throttle: args.throttle.unwrap_or(base.throttle),
        refuse: args.refuse.unwrap_or(base.refuse),
        lookup_lag: args.lookup_lag.unwrap_or(base.lookup_lag),
    };
    let faults = faults.check().map_err(|why| anyhow!(why))?;
    let behaviour = Behaviour {
        key: !args.no_key,
        lookup: !args.no_lookup,
        faults,
        lag: args.lag,
        seed: args.seed,
    };
    let mut signals = Signals::new()?;
    let mock = MockProvider::start_at(args.listen, behaviour).await.with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", args.listen)
    })?;
    let url = mock.url();
    output.print(&json!({ "url": url, "faults": faults }), || {
        format!("The mock vendor is at {url}, and what it really delivers is at {url}/record. Ctrl-C stops it.")
    })?;

    signals.next().await;
    let record = mock.record();
    let (calls, delivered, duplicates) = (record.calls, record.delivered.len(), record.duplicates);
    Ok(output.print(
        &json!({ "calls": calls, "delivered": delivered, "duplicates": duplicates }),
        || format!("Calls: {calls}. Delivered: {delivered}. Duplicates: {duplicates}."),
    )?)
}
