//! Rebuilds the program when a migration is added.

fn main() {
    // `sqlx::migrate!` embeds this folder, and cannot see a new file in it by itself.
    println!("cargo:rerun-if-changed=migrations");
}
