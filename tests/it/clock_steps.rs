//! The ledger's clock jumps.
