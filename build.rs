//! Rebuilds the program when a migration or a runbook is added.

fn main() {
    // Macros embed these folders, and cannot see a new file in them by themselves.
    println!("cargo:rerun-if-changed=runbooks");
    println!("cargo:rerun-if-changed=migrations");
}
