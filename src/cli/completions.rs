//! `didsend completions`, which prints a shell's completion script.

use std::io::{self, Write};

use clap::CommandFactory;

use super::args::Cli;

pub fn run(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if a write fails, as on a broken pipe, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "didsend", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
