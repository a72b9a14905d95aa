//! Setup that the connection tests share.

use crate::rig::*;

/// A rig whose only vendor is at this URL, and offers nothing that could resolve a doubt.
pub async fn rig_for(vendor: &str) -> Rig {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(&format!("vendors.acme.send.url = '{vendor}/send'"));
    rig
}

/// Starts stock nginx in front of `upstream`, with these lines added to its `server` block.
pub async fn nginx(upstream: &str, settings: &str) -> Server {
    Server::dedicated(
        ServerKind::Nginx,
        &format!("{settings}\nlocation / {{ proxy_pass {upstream}; }}"),
    )
    .await
}

/// Sends a notification, and checks that it becomes SENT without first being UNKNOWN.
pub async fn send_without_doubt(gateway: &Gateway, id: &str) -> Value {
    gateway.send(id, id).await;
    let has_ended = |record: &Value| record["state"] == "SENT" || record["state"] == "UNKNOWN";
    let record = gateway.wait_for_record(id, "has an outcome", has_ended).await;
    assert_eq!(record["state"], "SENT", "{record}");
    record
}
