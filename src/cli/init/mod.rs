//! `didsend init`: writes a first config, and says what to run next.
//!
//! Each kind's own part of the config is in its folder in `providers`. `head.toml` is the part that
//! goes before it. This module may use `providers`, and the CLI's context and output.

use std::{
    fs::File,
    io::{ErrorKind, Write},
};

use anyhow::{Context as _, bail};
use serde_json::json;

use super::Context;
use crate::providers::{Callbacks, GENERIC_HTTP, VendorKind};

const MOCK_URL: &str = "http://127.0.0.1:8090";
const GATEWAY_URL: &str = "http://127.0.0.1:8080";

#[derive(clap::Args)]
pub struct Args {
    /// The kind of vendor. `http` is for any API that you describe in the config, and is first set
    /// up for `didsend mock`
    #[arg(long, value_enum, value_name = "KIND", default_value = "http")]
    vendor: VendorKind,
    /// Write the config for `didsend mock --vendor KIND`, so that you can try that vendor with no
    /// account
    #[arg(long)]
    mock: bool,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    let path = context.config.display();
    let kind = args.vendor;
    let text = config_text(kind, args.mock);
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
    let steps = if variables.is_empty() { mock_steps(kind) } else { real_steps(kind, &variables) };
    let report = json!({ "written": path.to_string(), "variables": variables });
    Ok(context.output.print(&report, || format!("Wrote {path}. {steps}"))?)
}

fn config_text(kind: VendorKind, for_mock: bool) -> String {
    if kind == GENERIC_HTTP {
        kind.init.toml.into()
    } else if for_mock {
        head(kind, for_mock) + &kind.mock_table(MOCK_URL) + &mock_times(kind)
    } else {
        head(kind, for_mock) + &kind.init.toml.replace("#+ ", "# ")
    }
}

/// The keys above the vendor's table. The part of `head.toml` after `#public` is about callbacks.
fn head(kind: VendorKind, for_mock: bool) -> String {
    let (general, callbacks) =
        include_str!("head.toml").split_once("#public\n").unwrap_or_default();
    let public_url = match kind.init.callbacks {
        Callbacks::None => return format!("{general}\n"),
        _ if for_mock => format!("public_url = \"{GATEWAY_URL}\""),
        Callbacks::UrlInEachCall => "public_url = \"${PUBLIC_URL}\"".into(),
        Callbacks::SetUpAtVendor => "# public_url = \"https://notify.shop.example\"".into(),
    };
    format!("{general}{}\n", callbacks.replace("public_url = \"URL\"", &public_url))
}

fn mock_times(kind: VendorKind) -> String {
    let settle = if kind.init.has_lookup { "lookup.settle" } else { "settle" };
    format!(
        "\n# These times suit only the mock.\ntimeout = \"2s\"\n{settle} = \"2s\"\n\n\
         [reconcile]\ndelays = [\"1s\", \"2s\", \"5s\"]\n"
    )
}

fn mock_steps(kind: VendorKind) -> String {
    let mut mock_flags = String::new();
    if kind != GENERIC_HTTP {
        mock_flags += &format!(" --vendor {kind}");
    }
    if kind.init.callbacks != Callbacks::None {
        mock_flags += &format!(" --callback-url {GATEWAY_URL}/v1/callbacks/{kind}");
    }
    let message = kind.sample(1);
    let fields = message.as_object().into_iter().flatten();
    let send_flags: String = fields
        .filter_map(|(name, value)| {
            Some(format!(" --{} '{}'", name.replace('_', "-"), value.as_str()?))
        })
        .collect();
    format!(
        "Now run each of these in a terminal of its own:\n\n  \
         didsend mock --rough{mock_flags}\n  didsend serve\n  didsend send{send_flags} --wait"
    )
}

fn real_steps(kind: VendorKind, variables: &[&str]) -> String {
    let template = if kind.init.needs_vendor_template { " --vendor-template ID" } else { "" };
    format!(
        "Read the file, set these environment variables: {}. Then run:\n\n  didsend serve\n  \
         didsend vendor probe {kind} --to YOUR_OWN_ADDRESS{template}",
        variables.join(", ")
    )
}
