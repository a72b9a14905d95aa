//! The command line.

mod archive;
mod check;
mod demo;
mod init;
mod inspect;
mod mock;
mod operate;
mod outbox;
mod output;
mod send;
mod serve;
mod service;
mod setup;
mod vendor;
mod wait;

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::{Context as _, bail};
use clap::{Parser, Subcommand};

use self::output::Output;
use crate::{
    config::Config,
    ledger::{Ledger, Opening},
    model::{Actor, Decision, Tenant},
    ops::Ops,
};

/// A notification gateway that records SENT, FAILED or UNKNOWN, and acts only on evidence.
#[derive(Parser)]
#[command(version, after_help = "New here? Run `didsend demo`, and then `didsend init`.")]
struct Cli {
    /// The config file
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "DIDSEND_CONFIG",
        default_value = "didsend.toml"
    )]
    config: PathBuf,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    /// Act on this tenant's notifications only
    #[arg(long, global = true, value_name = "NAME")]
    tenant: Option<Tenant>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch notifications go through a vendor that loses replies
    Demo(demo::Args),
    /// Write a commented config, for the mock or for a real vendor
    Init(init::Args),
    /// Run a vendor that misbehaves on request, and records what it really delivers
    Mock(mock::Args),
    /// Run the gateway
    Serve(serve::Args),
    /// Submit one notification, or a file of them
    Send(Box<send::Args>),
    /// List notifications, newest first
    List(Box<inspect::ListArgs>),
    /// Tell one notification's story
    Show(inspect::ShowArgs),
    /// Ask the vendor now, about one notification or every UNKNOWN one
    Reconcile(operate::ReconcileArgs),
    /// Record what a person found out, or withdraw that
    Resolve(operate::ResolveArgs),
    /// Take a notification out of its alert, leaving its state alone
    Ack(operate::AckArgs),
    /// Stop any further call for a notification
    Cancel(operate::CancelArgs),
    /// Let a half message go out, in its producer's place
    Commit(inspect::ShowArgs),
    /// Stop a half message for good, in its producer's place
    Rollback(inspect::ShowArgs),
    /// Read the messages that a source brought and the gateway could not take
    #[command(subcommand)]
    Archive(archive::Command),
    /// Create or rewind a transactional outbox
    #[command(subcommand)]
    Outbox(outbox::Command),
    /// Publish an outbox to RabbitMQ
    Relay(service::LogArgs),
    /// Exit 0 if all is well, 2 if something needs a person, 3 if it cannot tell
    Check(check::Args),
    /// See and test what each vendor offers
    #[command(subcommand)]
    Vendor(vendor::Command),
    /// Work with the config file
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Create the ledger, or bring its schema up to date
    Migrate,
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Find mistakes in the config, and say what each vendor does about a lost reply
    Check,
}

/// Runs the `didsend` program with this process's arguments.
pub fn main() -> ExitCode {
    // To a monitor, 2 from `check` means trouble in the ledger, so its own failures exit 3.
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|word| word == "check") => {
            drop(error.print());
            return check::CANNOT_TELL.into();
        }
        Err(error) => error.exit(),
    };
    let is_check = matches!(cli.command, Command::Check(_));
    let output = Output { json: cli.json };
    let runtime = tokio::runtime::Runtime::new().context("the runtime cannot start");
    runtime.and_then(|runtime| runtime.block_on(cli.run())).unwrap_or_else(|error| {
        let reader_left = error
            .downcast_ref::<io::Error>()
            .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe);
        if !reader_left {
            output.error(&format!("{error:#}"));
        }
        if is_check { check::CANNOT_TELL.into() } else { ExitCode::FAILURE }
    })
}

impl Cli {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let context = Context {
            config: self.config,
            tenant: self.tenant,
            output: Output { json: self.json },
        };
        match self.command {
            Command::Demo(args) => return demo::run(args, context.output).await,
            Command::Send(args) => return send::run(*args, &context).await,
            Command::Check(args) => return check::run(args, &context).await,
            Command::Vendor(command) => return vendor::run(command, &context).await,
            Command::Serve(args) => return Ok(serve::run(args, &context).await),
            Command::Relay(args) => return Ok(outbox::relay(args, &context).await),
            Command::Archive(command) => archive::run(command, &context).await?,
            Command::Outbox(command) => outbox::run(command, &context).await?,
            Command::Commit(args) => operate::decide(&args.id, Decision::Commit, &context).await?,
            Command::Rollback(args) => {
                operate::decide(&args.id, Decision::Rollback, &context).await?
            }
            Command::Init(args) => init::run(args, &context)?,
            Command::Config(ConfigCommand::Check) => setup::check_config(&context)?,
            Command::Migrate => setup::migrate(&context).await?,
            Command::Mock(args) => mock::run(args, context.output).await?,
            Command::List(args) => inspect::list(*args, &context).await?,
            Command::Show(args) => inspect::show(args, &context).await?,
            Command::Reconcile(args) => operate::reconcile(args, &context).await?,
            Command::Resolve(args) => operate::resolve(args, &context).await?,
            Command::Ack(args) => operate::ack(args, &context).await?,
            Command::Cancel(args) => operate::cancel(args, &context).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The options that every command has.
struct Context {
    config: PathBuf,
    tenant: Option<Tenant>,
    output: Output,
}

/// An open ledger, and the config that it is worked under.
struct Desk {
    config: Config,
    ledger: Ledger,
    tenant: Option<Tenant>,
}

impl Context {
    async fn open(&self, opening: Opening) -> anyhow::Result<Desk> {
        let config = Config::load(&self.config)?;
        let ledger = config.open_ledger(opening).await?;
        // A tenant that has left the config still has rows to look at.
        if let Some(tenant) =
            self.tenant.as_ref().filter(|tenant| !config.tenants.contains_key(tenant))
            && !ledger.tallies().await?.iter().any(|tally| tally.tenant == *tenant)
        {
            bail!("there is no tenant `{tenant}`; check [tenants] in {}", self.config.display());
        }
        let desk = Desk { config, ledger, tenant: self.tenant.clone() };
        if let Err(error) = desk.ops().catch_up().await {
            output::warn(&format!("some rows shown as SENDING are really UNKNOWN, but {error}"));
        }
        Ok(desk)
    }
}

impl Desk {
    fn ops(&self) -> Ops<'_> {
        Ops { config: &self.config, ledger: &self.ledger, tenant: self.tenant.clone() }
    }
}

fn system_user() -> Actor {
    Actor(whoami::username().unwrap_or_else(|_| "an unnamed user".into()))
}
