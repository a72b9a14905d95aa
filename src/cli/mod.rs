//! The command line. This file maps each command to the module that runs it.
//!
//! `cli` may use every other module, and no production module uses `cli`.
//!
//! The commands, by what they act on:
//! - `notifications/`: `send`, `list`, `stats`, `show`, `reconcile` and `erase`
//! - `resource/`: listing, showing and acting, written once for every kind of resource
//! - `gateway/`: `serve` and `check`
//! - `approval`, `archive`, `ledger`, `statement`, `suppression`, `template`, `vendor`: the command of that name
//! - `audit_log`: `log`
//! - `outbox`: `outbox` and `relay`
//! - `setup`: `config check` and `migrate`
//! - `upgrade`: the progress of an upgrade of the ledger
//! - `completions`, `demo/`, `init/`, `mock`: the command of that name
//!
//! What the commands share:
//! - `args`: the global options and the list of commands
//! - `process`: parses the arguments, starts the runtime and reports an error
//! - `context`: gives a command its config, ledger or client, as the global options say
//! - `client`: runs an operation on the ledger, or through a gateway's API
//! - `output`: text, tables and JSON
//! - `exit_code`: the exit codes

mod approval;
mod archive;
mod args;
mod audit_log;
mod client;
mod completions;
mod context;
mod demo;
mod exit_code;
mod gateway;
mod init;
mod ledger;
mod mock;
mod notifications;
mod outbox;
mod output;
mod process;
mod resource;
mod setup;
mod statement;
mod suppression;
mod template;
mod upgrade;
mod vendor;

use std::process::ExitCode;

use self::{
    args::Command,
    context::Context,
    gateway::{check, serve},
    notifications::{erase, inspect, reconcile, send, stats},
    output::Output,
    resource::act,
    setup::ConfigCommand,
};

/// Runs the `didsend` program with this process's arguments.
pub fn main() -> ExitCode {
    process::run(run_command)
}

async fn run_command(command: Command, context: &Context) -> anyhow::Result<ExitCode> {
    let success = |()| ExitCode::SUCCESS;
    match command {
        Command::Demo(args) => demo::run(args, context.output).await,
        Command::Init(args) => init::run(args, context).map(success),
        Command::Mock(args) => mock::run(args, context.output).await.map(success),
        Command::Serve(args) => Ok(serve::run(args, context).await),
        Command::Send(args) => send::run(*args, context).await,
        Command::List(args) => inspect::list(*args, context).await.map(success),
        Command::Stats(args) => stats::run(args, context).await.map(success),
        Command::Show { id } => inspect::show(id, context).await.map(success),
        Command::Reconcile(args) => reconcile::run(*args, context).await,
        Command::Resolve(args) => act::run(*args, context).await,
        Command::Replay(args) => act::run(*args, context).await,
        Command::Ack(args) => act::run(*args, context).await,
        Command::Cancel(args) => act::run(*args, context).await,
        Command::Commit(args) => act::run(*args, context).await,
        Command::Rollback(args) => act::run(*args, context).await,
        Command::Assign(args) => act::run(*args, context).await,
        Command::Note(args) => act::run(*args, context).await,
        Command::Approval(command) => approval::run(*command, context).await,
        Command::Log(args) => audit_log::run(*args, context).await.map(success),
        Command::Statement(args) => statement::run(*args, context).await,
        Command::Suppression(command) => suppression::run(*command, context).await,
        Command::Template(command) => template::run(command, context).await.map(success),
        Command::Erase(args) => erase::run(args, context).await.map(success),
        Command::Archive(command) => archive::run(*command, context).await,
        Command::Ledger(command) => ledger::run(command, context).await,
        Command::Outbox(command) => outbox::run(command, context).await.map(success),
        Command::Relay(args) => Ok(outbox::relay(args, context).await),
        Command::Check(args) => check::run(args, context).await,
        Command::Vendor(command) => vendor::run(command, context).await,
        Command::Config(ConfigCommand::Check) => setup::check_config(context).map(success),
        Command::Migrate(args) => setup::migrate(args, context).await.map(success),
        Command::Completions { shell } => completions::run(shell).map(success),
    }
}
