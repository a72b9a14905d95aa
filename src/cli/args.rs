//! The program's arguments: the global options, and the list of commands.
//!
//! clap derives each command and flag from its name here, and its `--help` from its doc comment.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{
    approval, archive, demo,
    gateway::{serve, service},
    init, ledger, mock,
    notifications::{erase, inspect, send, stats},
    outbox,
    resource::{action_args::ActionArgs, list::ListArgs},
    setup, statement, suppression, template, vendor,
};
use crate::{
    config::parse_url,
    model::{NotificationId, Tenant},
    ops::{
        monitoring::{audit_log::AuditLog, health::Check},
        notifications::{Notifications, actions, reconcile::Reconcile},
        replays::{approvals::CheckedReplay, replay::Replay},
    },
};

type NotificationAction<A> = Box<ActionArgs<Notifications, A>>;

/// A notification gateway that records SENT, FAILED or UNKNOWN, and acts only on evidence.
#[derive(Parser)]
#[command(version, after_help = "New here? Run `didsend demo`, and then `didsend init`.")]
pub struct Cli {
    /// The config file
    #[arg(
        long,
        global = true,
        help_heading = "Options for every command",
        value_name = "FILE",
        env = "DIDSEND_CONFIG",
        default_value = "didsend.toml"
    )]
    pub config: PathBuf,
    /// Print JSON, for scripts
    #[arg(long, global = true, help_heading = "Options for every command")]
    pub json: bool,
    /// Act on this tenant's notifications only
    #[arg(long, global = true, help_heading = "Options for every command", value_name = "NAME")]
    pub tenant: Option<Tenant>,
    /// Run the command through the API of the gateway at this URL. No config is needed
    #[arg(
        long,
        global = true,
        help_heading = "Options for every command",
        env = "DIDSEND_URL",
        value_parser = parse_url
    )]
    pub url: Option<url::Url>,
    /// Your operator token, or with --url your tenant's API key
    #[arg(
        long,
        global = true,
        help_heading = "Options for every command",
        env = "DIDSEND_TOKEN",
        hide_env_values = true
    )]
    pub token: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a demo, in which notifications go through a mock vendor that loses replies
    Demo(demo::Args),
    /// Write a commented config, for the mock or for a real vendor
    Init(init::Args),
    /// Run a mock vendor that injects the faults you choose, and records what it really delivers
    Mock(mock::Args),
    /// Run the gateway
    Serve(serve::Args),
    /// Submit one notification, or a file of them
    Send(Box<send::Args>),
    /// List notifications, newest first
    List(Box<inspect::Args>),
    /// Count notifications by state, or watch a campaign by its label
    Stats(stats::Args),
    /// Show a notification's state, its history, and what happens next
    Show {
        /// The notification's ID
        id: NotificationId,
    },
    /// Ask the vendor now whether a notification was sent [default: every UNKNOWN notification]
    #[command(
        after_help = "If the vendor has an idempotency key but no lookup, didsend repeats the call \
                      with the same key. That cannot cause a duplicate, but it does send the \
                      message if the first call never arrived."
    )]
    Reconcile(NotificationAction<Reconcile>),
    /// Record by hand that a notification was sent or failed, or undo that
    Resolve(NotificationAction<actions::Resolve>),
    /// Send an UNKNOWN or FAILED notification again, unless the vendor shows that it was sent
    Replay(NotificationAction<CheckedReplay<Replay>>),
    /// Acknowledge a notification, so that it stops alerting. Its state does not change
    Ack(NotificationAction<actions::Ack>),
    /// Cancel a notification, so that no more calls are made to send it
    Cancel(NotificationAction<actions::Cancel>),
    /// Commit a prepared message, so that it is sent
    Commit(NotificationAction<actions::Commit>),
    /// Roll back a prepared message, so that it is never sent
    Rollback(NotificationAction<actions::Rollback>),
    /// Assign a notification to whoever is investigating it
    Assign(NotificationAction<actions::Assign>),
    /// Add a note to a notification's history
    Note(NotificationAction<actions::Note>),
    /// Approve or reject a replay that another operator requested
    #[command(subcommand)]
    Approval(Box<approval::Command>),
    /// List what operators have done, newest first
    Log(Box<ListArgs<AuditLog>>),
    /// Compare the ledger with a vendor's export of its messages, to resolve UNKNOWN notifications
    Statement(Box<statement::Args>),
    /// List, add, remove or import the addresses that get no messages
    #[command(subcommand)]
    Suppression(Box<suppression::Command>),
    /// Preview a message template
    #[command(subcommand)]
    Template(template::Command),
    /// Stop a person's notifications, and erase their personal data
    Erase(erase::Args),
    /// List, correct and replay messages from a queue or outbox that didsend could not accept
    #[command(subcommand)]
    Archive(Box<archive::Command>),
    /// Back up, move, verify or recover the ledger, which is didsend's database
    #[command(subcommand)]
    Ledger(ledger::Command),
    /// Create or rewind a transactional outbox
    #[command(subcommand)]
    Outbox(outbox::Command),
    /// Publish the rows of an outbox table to RabbitMQ
    Relay(service::LogArgs),
    /// Check for alerts. Exits 0 if all is well, 2 if an operator is needed, 3 if it cannot tell
    Check(Check),
    /// List, pause, resume or test vendors
    #[command(subcommand)]
    Vendor(vendor::Command),
    /// Check the config file
    #[command(subcommand)]
    Config(setup::ConfigCommand),
    /// Create the ledger, or bring its schema up to date
    Migrate(setup::MigrateArgs),
    /// Print a shell's completion script
    #[command(after_help = "For bash, add this to ~/.bashrc:  source <(didsend completions bash)")]
    Completions { shell: clap_complete::Shell },
}
