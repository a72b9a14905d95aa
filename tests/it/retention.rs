//! Retention and erasure leave nothing behind, and hold up no one.
