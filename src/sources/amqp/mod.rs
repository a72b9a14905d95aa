//! RabbitMQ.

pub mod broker;
pub mod config;
