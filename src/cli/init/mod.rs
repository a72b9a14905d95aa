//! `didsend init`.

use std::{
    fs::File,
    io::{ErrorKind, Write},
};

use anyhow::{Context as _, bail};
use serde_json::json;

use super::{Context, mock};
use crate::providers::Kind;

const MOCK_URL: &str = "http://127.0.0.1:8090";
const GATEWAY_URL: &str = "http://127.0.0.1:8080";

#[derive(clap::Args)]
pub struct Args {
    /// The kind of vendor. `http` is any API that you describe, and starts out as the mock's
    #[arg(long, value_enum, value_name = "KIND", default_value = "http")]
    vendor: Kind,
    /// Point it at `didsend mock --vendor KIND`, to try it with no account
    #[arg(long)]
    mock: bool,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    let (path, kind) = (context.config.display(), args.vendor);
    let text = match (kind, args.mock) {
        (Kind::Http, _) => template(kind).into(),
        (_, false) => head(kind, "${PUBLIC_URL}") + &template(kind).replace("#+ ", "# "),
        (_, true) => head(kind, GATEWAY_URL) + &mock_table(kind, MOCK_URL) + &mock_times(kind),
    };
    match File::create_new(&context.config) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{path} exists already; move it away, or name another file with --config")
        }
        file => file.and_then(|mut file| file.write_all(text.as_bytes())),
    }
    .with_context(|| format!("{path} cannot be written"))?;
    let settings = text.lines().filter(|line| !line.starts_with('#'));
    let variables: Vec<_> =
        settings.filter_map(|line| Some(line.split_once("${")?.1.split_once('}')?.0)).collect();
    Ok(context.output.print(
        &json!({ "written": path.to_string(), "variables": variables }),
        || {
            let steps =
                if variables.is_empty() { mock_steps(kind) } else { real_steps(kind, &variables) };
            format!("Wrote {path}. {steps}")
        },
    )?)
}

/// A vendor's table, with the mock's address and credentials, and its callbacks switched on.
pub fn mock_table(kind: Kind, url: &str) -> String {
    let mut table = template(kind).replace("#+ ", "").replace("${WEBHOOK_URL}", url);
    for (name, value) in mock::dialect(kind).settings() {
        table = table.replace(&format!("${{{name}}}"), value);
    }
    if kind == Kind::Webhook { table } else { table + &format!("base_url = \"{url}\"\n") }
}

pub fn has_lookup(kind: Kind) -> bool {
    matches!(kind, Kind::Postmark | Kind::GovukNotify | Kind::AliyunSms)
}

/// A line that starts with `#+` is optional, and is used with the mock.
fn template(kind: Kind) -> &'static str {
    match kind {
        Kind::Http => include_str!("http.toml"),
        Kind::Twilio => include_str!("twilio.toml"),
        Kind::Postmark => include_str!("postmark.toml"),
        Kind::Resend => include_str!("resend.toml"),
        Kind::GovukNotify => include_str!("govuk-notify.toml"),
        Kind::AliyunSms => include_str!("aliyun-sms.toml"),
        Kind::Webhook => include_str!("webhook.toml"),
    }
}

fn head(kind: Kind, public_url: &str) -> String {
    let (head, public) = include_str!("head.toml").split_once("#public\n").unwrap_or_default();
    match kind {
        Kind::AliyunSms | Kind::Webhook => format!("{head}\n"),
        // Only Twilio signs the URL, so only Twilio needs it.
        _ if kind != Kind::Twilio && public_url != GATEWAY_URL => {
            format!(
                "{head}{}\n",
                public
                    .replace("public_url = \"URL", "# public_url = \"https://notify.shop.example")
            )
        }
        _ => format!("{head}{}\n", public.replace("\"URL", &format!("\"{public_url}"))),
    }
}

fn mock_times(kind: Kind) -> String {
    let settle = if has_lookup(kind) { "lookup.settle" } else { "settle" };
    format!(
        "\n# These times suit only the mock.\ntimeout = \"2s\"\n{settle} = \"2s\"\n\n\
         [reconcile]\ndelays = [\"1s\", \"2s\", \"5s\"]\n"
    )
}

fn mock_steps(kind: Kind) -> String {
    let flags = match kind {
        Kind::Http => String::new(),
        Kind::AliyunSms | Kind::Webhook => format!(" --vendor {kind}"),
        _ => format!(" --vendor {kind} --callback-url {GATEWAY_URL}/v1/callbacks/{kind}"),
    };
    let message = mock::sample(kind, 1);
    let fields = message.as_object().into_iter().flatten().filter_map(|(name, value)| {
        Some(format!(" --{} '{}'", name.replace('_', "-"), value.as_str()?))
    });
    format!(
        "Now run each of these in a terminal of its own:\n\n  \
         didsend mock --rough{flags}\n  didsend serve\n  didsend send{} --wait",
        fields.collect::<String>()
    )
}

fn real_steps(kind: Kind, variables: &[&str]) -> String {
    let template = if matches!(kind, Kind::GovukNotify | Kind::AliyunSms) {
        " --vendor-template ID"
    } else {
        ""
    };
    format!(
        "Read it, set {}, and then run:\n\n  didsend serve\n  \
         didsend vendor probe {kind} --to YOUR_OWN_ADDRESS{template}",
        variables.join(", ")
    )
}
