//! Starting points that tests in several files share.

use std::fs;

use mock_provider::{Act, Wire};
use serde_json::Value;

use super::{
    builders::{TO, ids, notification, status_reply},
    fixture::{Rig, VendorOffers},
    gateway::Gateway,
    queue::Queue,
};

impl Rig {
    /// Starts a gateway, submits the notification `n` to [`TO`], and waits until `n` is UNKNOWN.
    /// The mock handles the calls to that recipient as `script` says, in order.
    pub async fn serve_with_unknown(&self, script: impl IntoIterator<Item = Act>) -> Gateway {
        self.mock.script(TO, script);
        let gateway = self.serve().await;
        gateway.send("n", TO).await;
        gateway.wait_for("n", "UNKNOWN").await;
        gateway
    }

    /// Starts a gateway, and submits notifications that become FAILED. The mock refuses only the
    /// first call for each, so a replay succeeds.
    pub async fn serve_with_failed(
        &self,
        notifications: impl IntoIterator<Item = Value>,
    ) -> Gateway {
        let gateway = self.serve().await;
        for notification in notifications {
            self.mock
                .script(notification["to"].as_str().unwrap(), [Act::answer(status_reply(422))]);
            gateway.accept(notification.clone()).await;
            gateway.wait_for(notification["id"].as_str().unwrap(), "FAILED").await;
        }
        gateway
    }

    /// Starts a gateway with five calls that the mock has delivered but not yet answered. The route
    /// resends on doubt, so a call that is wrongly put in doubt shows up as a duplicate.
    pub async fn serve_with_five_calls_in_flight(&mut self) -> Gateway {
        self.set(
            "default_route = 'codes'\nroutes.codes = { vendors = ['acme'], on_doubt = 'resend' }",
        );
        for id in ids(5) {
            self.mock.script(&id, [Act::deliver().over(Wire::Held)]);
        }
        let gateway = self.serve().await;
        gateway.submit_batch(ids(5).iter().map(|id| notification(id))).await;
        self.wait_for_calls(5).await;
        gateway
    }

    /// Starts a gateway with a RabbitMQ source, and publishes these invalid messages one at a time,
    /// so that they become the archive's entries 1, 2 and so on.
    pub async fn serve_with_archived(&mut self, messages: &[Value]) -> (Gateway, Queue) {
        let queue = Queue::new();
        let gateway = self.set(&queue.source_config()).serve().await;
        gateway.wait_for_source("up").await;
        for (index, message) in messages.iter().enumerate() {
            queue.publish([message.clone()]).await;
            self.wait_for_archived(index + 1).await;
        }
        (gateway, queue)
    }

    /// Overwrites the SQLite ledger with `backup.db`.
    pub fn put_backup_in_place(&self) {
        for file in ["didsend.db-wal", "didsend.db-shm"] {
            drop(fs::remove_file(self.path(file)));
        }
        fs::copy(self.path("backup.db"), self.path("didsend.db")).unwrap();
    }
}

/// Backs up an empty ledger, runs `lost_work`, restores the backup, and starts a recovery. So the
/// mock remembers what `lost_work` sent, and the ledger does not.
pub async fn restored_after(
    offers: VendorOffers,
    lost_work: impl AsyncFnOnce(&Rig) -> Gateway,
) -> Rig {
    let mut rig = Rig::on_sqlite(offers).await;
    rig.use_short_timeout().run("migrate").await.expect_exit(0);
    rig.run("ledger backup backup.db").await.expect_exit(0);
    lost_work(&rig).await.stop().await;
    rig.put_backup_in_place();
    rig.run("ledger restored").await.expect_exit(0);
    rig
}
