//! didsend looks for its own duplicates.
