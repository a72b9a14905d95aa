//! The command line.

mod approval;
mod archive;
mod client;
mod demo;
mod gateway;
mod init;
mod ledger;
mod mock;
mod notifications;
mod outbox;
mod output;
mod resource;
mod setup;
mod statement;
mod vendor;

#[cfg(test)]
pub mod samples {
    pub use super::{
        init::mock_table,
        mock::{dialect, sample},
    };
}

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Context as _;
use clap::{CommandFactory, Parser, Subcommand};

use self::{
    gateway::{check, serve, service},
    notifications::{erase, inspect, send},
    output::Output,
    resource::{act, act::ActArgs, list, list::ListArgs},
};
use crate::{
    config::parse_url,
    model::{NotificationId, State, Tenant},
    ops::{
        monitoring::{audit_log::Log, health::Check},
        notifications::{Notifications, actions, reconcile::Reconcile},
        replays::{approvals::Guarded, replay::Replay},
    },
};

type Act<A> = Box<ActArgs<Notifications, A>>;

/// A notification gateway that records SENT, FAILED or UNKNOWN, and acts only on evidence.
#[derive(Parser)]
#[command(version, after_help = "New here? Run `didsend demo`, and then `didsend init`.")]
struct Cli {
    /// The config file
    #[arg(
        long,
        global = true,
        help_heading = "Options for every command",
        value_name = "FILE",
        env = "DIDSEND_CONFIG",
        default_value = "didsend.toml"
    )]
    config: PathBuf,
    /// Print JSON, for scripts
    #[arg(long, global = true, help_heading = "Options for every command")]
    json: bool,
    /// Act on this tenant's notifications only
    #[arg(long, global = true, help_heading = "Options for every command", value_name = "NAME")]
    tenant: Option<Tenant>,
    /// Go through this gateway's API, and need no config
    #[arg(long, global = true, help_heading = "Options for every command", env = "DIDSEND_URL", value_parser = parse_url)]
    url: Option<url::Url>,
    /// Your token as an operator
    #[arg(
        long,
        global = true,
        help_heading = "Options for every command",
        env = "DIDSEND_TOKEN",
        hide_env_values = true
    )]
    token: Option<String>,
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
    List(Box<inspect::Args>),
    /// Tell one notification's story
    Show {
        /// The notification's ID
        id: NotificationId,
    },
    /// Ask the vendor now, about one notification or every UNKNOWN one
    #[command(
        after_help = "A vendor with a key and no lookup is asked by repeating the call under that key. \
                      That cannot send twice, but it does send a message that never arrived."
    )]
    Reconcile(Act<Reconcile>),
    /// Record what a person found out, or withdraw that
    Resolve(Act<actions::Resolve>),
    /// Send an UNKNOWN or FAILED notification again, unless the vendor has it
    Replay(Act<Guarded<Replay>>),
    /// Take a notification out of its alert, leaving its state alone
    Ack(Act<actions::Ack>),
    /// Stop any further call for a notification
    Cancel(Act<actions::Cancel>),
    /// Let a half message go out, in its producer's place
    Commit(Act<actions::Commit>),
    /// Stop a half message for good, in its producer's place
    Rollback(Act<actions::Rollback>),
    /// Say who is looking into a notification
    Assign(Act<actions::Assign>),
    /// Add a note to a notification's history
    Note(Act<actions::Note>),
    /// Approve or reject another operator's replay
    #[command(subcommand)]
    Approval(Box<approval::Command>),
    /// List what operators have done, newest first
    Log(Box<ListArgs<Log>>),
    /// Hold the ledger against a vendor's export
    Statement(Box<statement::Args>),
    /// Stop one person's notifications, and remove their data
    Erase(erase::Args),
    /// See to the messages that a source brought and the gateway could not take
    #[command(subcommand)]
    Archive(Box<archive::Command>),
    /// Back up, move, verify or recover the ledger
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Create or rewind a transactional outbox
    #[command(subcommand)]
    Outbox(outbox::Command),
    /// Publish an outbox to RabbitMQ
    Relay(service::LogArgs),
    /// Exit 0 if all is well, 2 if something needs a person, 3 if it cannot tell
    Check(Check),
    /// See and test what each vendor offers
    #[command(subcommand)]
    Vendor(vendor::Command),
    /// Work with the config file
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Create the ledger, or bring its schema up to date
    Migrate,
    /// Print a shell's completion script
    #[command(after_help = "For bash, add this to ~/.bashrc:  source <(didsend completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Find mistakes in the config, and say what each vendor does about a lost reply
    Check,
}

/// For SQLite to close its file in good order. Nothing is lost if it cannot.
const CLOSING_PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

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
    let run = |runtime: tokio::runtime::Runtime| {
        let ended = runtime.block_on(cli.run());
        runtime.shutdown_timeout(CLOSING_PATIENCE);
        ended
    };
    runtime.and_then(run).unwrap_or_else(|error| {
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
            url: self.url,
            token: self.token.filter(|it| !it.is_empty()),
            output: Output { json: self.json },
        };
        match self.command {
            Command::Demo(args) => return demo::run(args, context.output).await,
            Command::Send(args) => return send::run(*args, &context).await,
            Command::Check(args) => return check::run(args, &context).await,
            Command::Vendor(command) => return vendor::run(command, &context).await,
            Command::Serve(args) => return Ok(serve::run(args, &context).await),
            Command::Relay(args) => return Ok(outbox::relay(args, &context).await),
            Command::Archive(command) => return archive::run(*command, &context).await,
            Command::Approval(command) => return approval::run(*command, &context).await,
            Command::Ledger(command) => return ledger::run(command, &context).await,
            Command::Statement(args) => return statement::run(*args, &context).await,
            Command::Reconcile(mut args) => {
                args.filter.state =
                    args.filter.state.or(args.target.is_none().then_some(State::Unknown));
                args.yes = true;
                return act::run(*args, &context).await;
            }
            Command::Resolve(args) => return act::run(*args, &context).await,
            Command::Replay(args) => return act::run(*args, &context).await,
            Command::Ack(args) => return act::run(*args, &context).await,
            Command::Cancel(args) => return act::run(*args, &context).await,
            Command::Commit(args) => return act::run(*args, &context).await,
            Command::Rollback(args) => return act::run(*args, &context).await,
            Command::Assign(args) => return act::run(*args, &context).await,
            Command::Note(args) => return act::run(*args, &context).await,
            Command::Outbox(command) => outbox::run(command, &context).await?,
            Command::Init(args) => init::run(args, &context)?,
            Command::Config(ConfigCommand::Check) => setup::check_config(&context)?,
            Command::Migrate => setup::migrate(&context).await?,
            Command::Completions { shell } => complete(shell)?,
            Command::Mock(args) => mock::run(args, context.output).await?,
            Command::List(args) => inspect::list(*args, &context).await?,
            Command::Show { id } => act::show::<Notifications>(id, &context).await?,
            Command::Log(args) => list::run(*args, &context).await?,
            Command::Erase(args) => erase::run(args, &context).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn complete(shell: clap_complete::Shell) -> io::Result<()> {
    // The generator would panic if its reader left.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "didsend", &mut script);
    io::stdout().write_all(&script)
}

/// The options that every command has.
pub struct Context {
    config: PathBuf,
    tenant: Option<Tenant>,
    url: Option<url::Url>,
    token: Option<String>,
    output: Output,
}

impl Context {
    /// An ID, with its tenant where that is not plain.
    fn named(&self, id: &str, tenant: Option<&Tenant>) -> String {
        match tenant.filter(|it| self.tenant.is_none() && **it != Tenant::default()) {
            Some(tenant) => format!("{id} ({tenant})"),
            None => id.into(),
        }
    }
}
