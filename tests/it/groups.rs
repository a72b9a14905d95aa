//! A refused group waits alone.
