//! A bulk cancel against a running dispatcher.
