//! The config values that name a RabbitMQ broker, a queue or an exchange.

use lapin::{
    types::ShortString,
    uri::{AMQPScheme, AMQPUri},
};

use super::broker::Broker;
use crate::formats::{
    config_values::{Text, from_text},
    diagnostic::Remark,
};

from_text!(AmqpName(ShortString), |text: &str| {
    ShortString::try_new(text).ok().filter(|_| !text.is_empty()).ok_or("must be 1 to 255 bytes")
});

pub fn broker(
    url: &Text,
    ca_file: Option<Text>,
    folder: &std::path::Path,
) -> Result<Broker, Remark> {
    let form = "must be a URL such as \"amqps://user:password@host/%2f\", with any special \
                character in the password percent-encoded";
    let uri: AMQPUri = url.0.parse().map_err(|_| Remark::new("url", form))?;
    if uri.vhost.is_empty() {
        return Err(Remark::new(
            "url",
            "names no virtual host; for the default one, end it in /%2f",
        ));
    }
    if ca_file.is_some() && uri.scheme != AMQPScheme::AMQPS {
        return Err(Remark::new("ca_file", "has no effect without TLS; start `url` with amqps://"));
    }
    let authorities = ca_file.map(|file| std::fs::read_to_string(folder.join(file.0))).transpose();
    let unreadable = |error| Remark::new("ca_file", format!("cannot be read as PEM: {error}"));
    Ok(Broker { uri, authorities: authorities.map_err(unreadable)? })
}
