//! The kinds of source. A new kind adds one line here.

use super::config::SourceKind;

pub const KINDS: &[SourceKind] = &[
    SourceKind::new::<super::amqp::config::AmqpSettings>("amqp"),
    SourceKind::new::<super::outbox::config::OutboxSettings>("outbox"),
    SourceKind::new::<super::smtp::config::SmtpSettings>("smtp"),
    SourceKind::new::<super::stomp::config::StompSettings>("stomp"),
    #[cfg(feature = "rocketmq")]
    SourceKind::new::<super::rocketmq::config::RocketMqSettings>("rocketmq"),
];
