//! Connections to vendors, against servers that others wrote and servers that misbehave.

mod deadlines;
mod http2;
mod proxies;
mod reuse;
mod stand_ins;

use crate::rig::*;

/// A rig whose one vendor is at this URL, and offers nothing that could settle a doubt.
async fn rig_for(vendor: &str) -> Rig {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.set(&format!("vendors.acme.send.url = '{vendor}/send'"));
    rig
}

/// Stock nginx in front of `upstream`, with these lines added to its `server` block.
async fn nginx(upstream: &str, settings: &str) -> Server {
    Server::own(Kind::Nginx, &format!("{settings}\nlocation / {{ proxy_pass {upstream}; }}")).await
}

/// Sends a notification, and fails unless it becomes SENT with no doubt on the way.
async fn send_without_doubt(gateway: &Gateway, id: &str) -> Value {
    gateway.send(id, id).await;
    let has_ended = |record: &Value| record["state"] == "SENT" || record["state"] == "UNKNOWN";
    let record = gateway.until_record(id, "has an outcome", has_ended).await;
    assert_eq!(record["state"], "SENT", "{record}");
    record
}
