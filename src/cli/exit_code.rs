//! The exit codes that scripts and monitors rely on, besides 0 for success and 1 for failure.

use std::process::ExitCode;

/// The command found a problem that an operator must deal with.
pub const NEEDS_OPERATOR: u8 = 2;
/// The command could not find out whether there is a problem.
pub const CANNOT_TELL: u8 = 3;

pub fn success_if(has_succeeded: bool) -> ExitCode {
    if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
