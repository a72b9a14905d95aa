//! What each vendor's refusals mean.
