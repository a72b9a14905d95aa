//! What is particular to Twilio.
