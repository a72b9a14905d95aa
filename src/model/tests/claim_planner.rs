//! To be filled from the ledger.
