//! A fault run with an outbox, the relay, RabbitMQ, three gateways and PostgreSQL. The vendor has a
//! lookup and no idempotency key.

use fastrand::Rng;
use sqlx::{Connection, PgConnection};

use super::{
    judge::judge,
    plan::*,
    service::{Service, supervised},
};
use crate::rig::*;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillGateway,
    FreezeGateway,
    KillRelay,
    CrashPostgres,
    CrashRabbitMq,
    ReadOnlyDatabase,
    Cut(Link),
    Stall(Link),
}

impl Fault {
    fn is_of_a_process(self) -> bool {
        matches!(self, Self::KillGateway | Self::FreezeGateway | Self::KillRelay)
    }
}

#[derive(Clone, Copy, Debug)]
enum Link {
    Database,
    Broker,
    Vendor,
}

const FAULTS: [Fault; 14] = {
    use Fault::*;
    use Link::*;
    [
        KillGateway,
        KillGateway,
        FreezeGateway,
        FreezeGateway,
        KillRelay,
        CrashPostgres,
        CrashRabbitMq,
        ReadOnlyDatabase,
        Cut(Database),
        Cut(Broker),
        Cut(Vendor),
        Stall(Database),
        Stall(Broker),
        Stall(Vendor),
    ]
};

struct Cluster<'a> {
    postgres: Server,
    broker: Server,
    /// In the order of [`Link`].
    proxies: [Proxy; 3],
    /// The URL of the application's database, which has the outbox.
    shop: String,
    /// The gateways, and then the relay.
    services: [Service<'a>; 4],
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers; run scripts/test"]
async fn nothing_is_lost_repeated_or_misjudged_whatever_crashes_freezes_or_is_cut() {
    let plan = Plan::with_defaults(1400, FAULTS.len());
    let (postgres, broker) = tokio::join!(
        Server::dedicated(ServerKind::Postgres, ""),
        Server::dedicated(ServerKind::RabbitMq, "")
    );
    let mut rig = Rig::on_server(&postgres, VendorOffers::Lookup).await;
    let ledger = rig.ledger_url();
    let shop = postgres.create_database().await;
    let proxies = [
        Proxy::in_front_of(&ledger).await,
        Proxy::in_front_of(&broker.url()).await,
        Proxy::in_front_of(&rig.mock.url()).await,
    ];
    let [database, amqp, vendor] = proxies.each_ref().map(|proxy| &proxy.url);
    let outbox = url::Url::parse(database).unwrap().join(shop.rsplit('/').next().unwrap()).unwrap();
    rig.mock.set_faults(VENDOR_FAULTS);
    rig.set(CONFIG).set(&format!(
        "database = '{database}'
         relay = {{ outbox.url = '{outbox}', url = '{amqp}', queue = 'orders' }}
         sources.orders = {{ kind = 'amqp', url = '{amqp}', queue = 'orders' }}
         vendors.acme.send.url = '{vendor}send'
         vendors.acme.lookup.url = '{vendor}messages?reference={{{{ idempotency_key }}}}'"
    ));
    Queue { url: broker.url(), name: "orders".into() }.declare_and_flush().await;
    rig.run("migrate").await.expect_exit(0);
    Database::connect(&shop).await.run(&rig.run("outbox sql").await.expect_exit(0).stdout).await;
    let services =
        ["serve", "serve", "serve", "relay"].map(|command| Service::start(&rig, command));
    let cluster = Cluster { postgres, broker, proxies, shop, services };

    // In each round, the faults of processes run in parallel with the faults of servers and links.
    let mut schedule = plan.schedule(&FAULTS);
    supervised(&cluster.services, async {
        for round in schedule.chunks_mut(FAULTS.len()) {
            let (of_processes, others) =
                round.iter_mut().partition(|scheduled| scheduled.fault.is_of_a_process());
            tokio::join!(cluster.run_with_traffic(of_processes), cluster.run_with_traffic(others));
        }
        judge(&rig, &plan).await;
    })
    .await;
}

impl Cluster<'_> {
    async fn run_with_traffic(&self, faults: Vec<&mut ScheduledFault<Fault>>) {
        for ScheduledFault { fault, numbers, rng } in faults {
            let mut traffic_rng = rng.fork();
            let traffic = produce(numbers.clone(), async |notifications| {
                // A quarter of the traffic goes to the gateways, and the rest into the outbox.
                let choice = traffic_rng.usize(..12);
                if choice < 3 {
                    self.services[choice].submit(notifications).await
                } else {
                    self.put_in_outbox(notifications).await
                }
            });
            println!("{fault:?}");
            tokio::join!(traffic, self.inject(*fault, rng));
        }
    }

    async fn put_in_outbox(&self, notifications: &[Value]) -> Option<()> {
        let insert = "INSERT INTO didsend_outbox (id, payload)
                      SELECT note->>'id', note FROM json_array_elements($1::json) AS note ON CONFLICT DO NOTHING";
        let mut shop = PgConnection::connect(&self.shop).await.ok()?;
        sqlx::query(insert)
            .bind(json!(notifications).to_string())
            .execute(&mut shop)
            .await
            .ok()
            .map(drop)
    }

    async fn inject(&self, fault: Fault, rng: &mut Rng) {
        sleep_within(rng, 200..900).await;
        let gateway = &self.services[rng.usize(..3)];
        match fault {
            Fault::KillGateway => gateway.kill_and_restart(),
            Fault::KillRelay => self.services[3].kill_and_restart(),
            Fault::FreezeGateway => {
                gateway.signal("STOP");
                sleep_within(rng, 1000..LONGEST_FREEZE_MS).await;
                gateway.signal("CONT");
            }
            Fault::CrashPostgres => crash(&self.postgres).await,
            Fault::CrashRabbitMq => crash(&self.broker).await,
            Fault::ReadOnlyDatabase => {
                let mut server = Database::connect(&self.shop).await;
                for setting in ["on", "off"] {
                    server
                        .run(&format!("ALTER SYSTEM SET default_transaction_read_only = {setting}"))
                        .await;
                    server.run("SELECT pg_reload_conf()").await;
                    sleep_within(rng, 200..2000).await;
                }
            }
            Fault::Cut(link) | Fault::Stall(link) => {
                let proxy = &self.proxies[link as usize];
                // Stall briefly before a cut, so that the cut loses bytes that are in transit.
                let is_cut = matches!(fault, Fault::Cut(_));
                proxy.set(Flow::Stalled);
                sleep_within(rng, if is_cut { 20..200 } else { 500..LONGEST_STALL_MS }).await;
                if is_cut {
                    proxy.cut();
                }
                proxy.set(Flow::Open);
            }
        }
    }
}

async fn crash(server: &Server) {
    server.control("kill").await;
    server.control("start").await;
}
