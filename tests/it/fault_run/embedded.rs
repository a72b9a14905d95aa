//! A fault run with one gateway on SQLite. It needs Linux, which can limit the file size of a
//! running process.

use rlimit::{INFINITY, Resource, prlimit};

use super::{
    judge::judge,
    plan::*,
    service::{Service, supervised},
};
use crate::rig::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    FullDisk,
    KillOnAFullDisk,
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_repeated_or_misjudged_through_kills_and_a_full_disk() {
    let plan = Plan::with_defaults(600, 6);
    let mut rig = Rig::on_sqlite(VendorOffers::Lookup).await;
    set_up(&mut rig);
    let services = [Service::start(&rig, "serve")];
    let [gateway] = &services;
    let limit_file_size = |bytes| {
        let id = gateway.id().try_into().unwrap();
        prlimit(id, Resource::FSIZE, Some((bytes, INFINITY)), None).unwrap();
    };

    supervised(&services, async {
        for mut scheduled in plan.schedule(&[Fault::Kill, Fault::FullDisk, Fault::KillOnAFullDisk])
        {
            // A fault would test nothing if the gateway had not started yet.
            wait_for_some("the gateway listens", async || gateway.submit(API_KEYS[0], &[]).await)
                .await;
            println!("{:?}", scheduled.fault);
            let inject = async {
                sleep_within(&mut scheduled.rng, 100..900).await;
                if scheduled.fault != Fault::Kill {
                    // Put the limit anywhere in the write-ahead log, so that a commit is only
                    // partly written.
                    let written = std::fs::metadata(rig.path("didsend.db-wal")).unwrap().len();
                    limit_file_size(scheduled.rng.u64(..=written));
                    sleep_within(&mut scheduled.rng, 200..2000).await;
                    limit_file_size(4096);
                    wait_until("the disk is full", async || gateway.is_unready().await).await;
                }
                match scheduled.fault {
                    Fault::FullDisk => limit_file_size(INFINITY),
                    _ => gateway.kill_and_restart(),
                }
            };
            tokio::join!(
                produce(scheduled.numbers, async |notifications| gateway
                    .submit(API_KEYS[0], notifications)
                    .await),
                inject
            );
        }
        judge(&rig, &plan, None).await;
    })
    .await;
}
