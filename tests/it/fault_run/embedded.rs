//! One gateway on SQLite. Only Linux can cap the files of a process that is running.

use rlimit::{INFINITY, Resource, prlimit};

use super::{
    service::{Service, supervised},
    verdict::judge,
    *,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    FullDisk,
    KillOnAFullDisk,
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_repeated_or_misjudged_through_kills_and_a_full_disk() {
    let (plan, mut rig) = (Plan::of(600, 6), Rig::on_sqlite(Offers::Lookup).await);
    rig.set(CONFIG).mock.set_faults(VENDORS_FAULTS);
    let services = [Service::start(&rig, "serve")];
    let [gateway] = &services;
    let cap = |bytes| {
        let id = gateway.id().try_into().unwrap();
        prlimit(id, Resource::FSIZE, Some((bytes, INFINITY)), None).unwrap();
    };

    supervised(&services, async {
        for mut blow in plan.schedule(&[Fault::Kill, Fault::FullDisk, Fault::KillOnAFullDisk]) {
            // One that has not started has nothing to lose.
            until("the gateway listens", async || gateway.submit(&[]).await).await;
            println!("{:?}", blow.fault);
            let strike = async {
                linger(&mut blow.dice, 100..900).await;
                if blow.fault != Fault::Kill {
                    // Anywhere in the write-ahead log, so that a commit is cut off part of the way.
                    let written = std::fs::metadata(rig.path("didsend.db-wal")).unwrap().len();
                    cap(blow.dice.u64(..=written));
                    linger(&mut blow.dice, 200..2000).await;
                    cap(4096);
                    until("the disk is full", async || gateway.is_unready().await).await;
                }
                match blow.fault {
                    Fault::FullDisk => cap(INFINITY),
                    _ => gateway.kill_and_restart(),
                }
            };
            tokio::join!(produce(blow.numbers, async |notes| gateway.submit(notes).await), strike);
        }
        judge(&rig, &plan).await;
    })
    .await;
}
