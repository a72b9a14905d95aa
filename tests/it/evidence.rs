//! Evidence from vendors counts however they spell it.
