//! `didsend mock`.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, anyhow};
use mock_provider::{Behaviour, Dialect, Faults, MockProvider};
use serde_json::{Value, json};

use super::{Output, gateway::service::Signals};
use crate::{config::parse_duration, providers::Kind};

#[derive(clap::Args)]
#[command(
    after_help = "A RATE is a share from 0 to 1. Each is 0 unless it is given, or --rough sets it."
)]
pub struct Args {
    /// Where to listen
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8090")]
    listen: SocketAddr,
    /// Whose API to play
    #[arg(long, value_enum, value_name = "KIND", default_value = "http")]
    vendor: Kind,
    /// Where to post status callbacks [default: post none]
    #[arg(long, value_name = "URL")]
    callback_url: Option<url::Url>,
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
    /// Deliver nothing, and answer 503. At 1, the vendor is down
    #[arg(long, value_name = "RATE")]
    unavailable: Option<f64>,
    /// Throttle the call
    #[arg(long, value_name = "RATE")]
    throttle: Option<f64>,
    /// Refuse the message for good
    #[arg(long, value_name = "RATE")]
    refuse: Option<f64>,
    /// Show the message late in the lookup
    #[arg(long, value_name = "RATE")]
    lookup_lag: Option<f64>,
    /// How late that is
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    lag: Duration,
    /// Post no callback for the message
    #[arg(long, value_name = "RATE")]
    callback_lost: Option<f64>,
    /// Send again under a repeated idempotency key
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
        unavailable: args.unavailable.unwrap_or(base.unavailable),
        throttle: args.throttle.unwrap_or(base.throttle),
        refuse: args.refuse.unwrap_or(base.refuse),
        lookup_lag: args.lookup_lag.unwrap_or(base.lookup_lag),
        callback_lost: args.callback_lost.unwrap_or(base.callback_lost),
    };
    let faults = faults.check().map_err(|why| anyhow!(why))?;
    let behaviour = Behaviour {
        dialect: dialect(args.vendor),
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
    if let Some(url) = &args.callback_url {
        mock.call_back_to(url.as_str()).context("callbacks cannot be set up")?;
    }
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

pub fn dialect(kind: Kind) -> Dialect {
    match kind {
        Kind::Http => Dialect::Plain,
        Kind::Twilio => Dialect::Twilio,
        Kind::Postmark => Dialect::Postmark,
        Kind::Resend => Dialect::Resend,
        Kind::GovukNotify => Dialect::GovukNotify,
        Kind::AliyunSms => Dialect::AliyunSms,
        Kind::Webhook => Dialect::Webhook,
    }
}

/// A recipient and content that suit this kind of vendor.
pub fn sample(kind: Kind, number: u32) -> Value {
    let (body, data) = (format!("Order {number} has shipped."), json!({ "order": number }));
    match kind {
        Kind::Http | Kind::Twilio | Kind::Webhook => {
            json!({ "to": format!("+1555{number:07}"), "body": body })
        }
        Kind::Postmark | Kind::Resend => {
            json!({ "to": format!("customer-{number}@shop.example"), "subject": "Your order", "body": body })
        }
        Kind::GovukNotify => {
            let (to, template) =
                (format!("customer-{number}@shop.example"), uuid::Uuid::from_u128(1));
            json!({ "to": to, "vendor_template": template, "data": data })
        }
        Kind::AliyunSms => {
            json!({ "to": format!("139{number:08}"), "vendor_template": "SMS_1", "data": data })
        }
    }
}
