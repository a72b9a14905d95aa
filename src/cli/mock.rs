//! `didsend mock`: runs a mock vendor, which gets as many calls wrong as it is told to.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow};
use mock_provider::{Behaviour, Dialect, Faults, MockProvider};
use serde_json::json;

use super::{Output, gateway::service::StopSignals};
use crate::{config::parse_duration, providers::VendorKind};

#[derive(clap::Args)]
#[command(
    after_help = "A RATE is the share of calls that get the fault, from 0 to 1: 0.05 is 5%. Each \
                  is 0 unless you give it, or --rough sets it."
)]
pub struct Args {
    /// Where to listen. With `--vendor smtp`, the mock takes mail on the next port up
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8090")]
    listen: SocketAddr,
    /// The vendor whose API the mock imitates
    #[arg(long, value_enum, value_name = "KIND", default_value = "http")]
    vendor: VendorKind,
    /// Where to post status callbacks [default: post none]
    #[arg(long, value_name = "URL")]
    callback_url: Option<url::Url>,
    /// Make about a third of calls go wrong, with a mix of the faults below. Leave this out when
    /// you try `didsend vendor probe`
    #[arg(long)]
    rough: bool,
    /// Deliver the message, and then break the connection, so that the reply is lost
    #[arg(long, value_name = "RATE")]
    reply_lost: Option<f64>,
    /// Deliver nothing, and close the connection
    #[arg(long, value_name = "RATE")]
    request_lost: Option<f64>,
    /// Deliver the message, and never answer
    #[arg(long, value_name = "RATE")]
    timeout: Option<f64>,
    /// Deliver the message, but answer with a 5xx error
    #[arg(long, value_name = "RATE")]
    server_error: Option<f64>,
    /// Deliver nothing, and answer 503. At 1, the vendor is down
    #[arg(long, value_name = "RATE")]
    unavailable: Option<f64>,
    /// Deliver nothing, and answer that the rate limit is exceeded
    #[arg(long, value_name = "RATE")]
    throttle: Option<f64>,
    /// Refuse the message permanently
    #[arg(long, value_name = "RATE")]
    refuse: Option<f64>,
    /// Deliver the message, but leave it out of lookups until --lag has passed
    #[arg(long, value_name = "RATE")]
    lookup_lag: Option<f64>,
    /// How long --lookup-lag hides a message
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    lag: Duration,
    /// Post no callback for the message
    #[arg(long, value_name = "RATE")]
    callback_lost: Option<f64>,
    /// Ignore idempotency keys, so that a repeated call delivers the message again
    #[arg(long)]
    no_key: bool,
    /// Offer no lookup, so that didsend cannot ask whether a message was sent
    #[arg(long)]
    no_lookup: bool,
    /// The random seed. With the same seed, each message gets the same faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub async fn run(args: Args, output: Output) -> anyhow::Result<()> {
    let defaults = if args.rough { Faults::ROUGH } else { Faults::default() };
    let faults = Faults {
        reply_lost: args.reply_lost.unwrap_or(defaults.reply_lost),
        request_lost: args.request_lost.unwrap_or(defaults.request_lost),
        timeout: args.timeout.unwrap_or(defaults.timeout),
        server_error: args.server_error.unwrap_or(defaults.server_error),
        unavailable: args.unavailable.unwrap_or(defaults.unavailable),
        throttle: args.throttle.unwrap_or(defaults.throttle),
        refuse: args.refuse.unwrap_or(defaults.refuse),
        lookup_lag: args.lookup_lag.unwrap_or(defaults.lookup_lag),
        callback_lost: args.callback_lost.unwrap_or(defaults.callback_lost),
    };
    let faults = faults.check().map_err(|reason| anyhow!(reason))?;
    let behaviour = Behaviour {
        dialect: args.vendor.mock.dialect,
        key: !args.no_key,
        lookup: !args.no_lookup,
        faults,
        lag: args.lag,
        seed: args.seed,
    };
    let mut signals = StopSignals::new()?;
    let mock = MockProvider::start_at(args.listen, behaviour).await.with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", args.listen)
    })?;
    if let Some(url) = &args.callback_url {
        mock.call_back_to(url.as_str()).context("callbacks cannot be set up")?;
    }
    let url = mock.url();
    output.print(&json!({ "url": url, "faults": faults }), || {
        let address = match behaviour.dialect {
            Dialect::Smtp => format!("smtp://{}", SocketAddr::new(args.listen.ip(), mock.smtp_port())),
            _ => url.clone(),
        };
        format!("The mock vendor is at {address}, and what it really delivers is at {url}/record. Ctrl-C stops it.")
    })?;

    signals.next().await;
    let record = mock.record();
    let calls = record.calls;
    let delivered = record.delivered.len();
    let duplicates = record.duplicates;
    Ok(output.print(
        &json!({ "calls": calls, "delivered": delivered, "duplicates": duplicates }),
        || format!("Calls: {calls}. Delivered: {delivered}. Duplicates: {duplicates}."),
    )?)
}
