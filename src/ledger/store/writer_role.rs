//! Which of a process's connections a transaction runs on.

/// On PostgreSQL each role has a connection of its own, so intake goes on while the other
/// connection waits for a vendor's rate limit that another gateway has locked. SQLite allows only
/// one writer, so there the roles share a connection.
#[derive(Clone, Copy, PartialEq)]
pub enum WriterRole {
    General,
    Intake,
}
