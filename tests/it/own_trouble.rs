//! Alerts about didsend itself.
