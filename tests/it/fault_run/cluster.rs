//! A fault run with an outbox, the relay, RabbitMQ, three gateways and PostgreSQL. The SMS vendor
//! has a lookup and no idempotency key. Mail goes to Postfix, which has neither.
//!
//! The tenant `shop` uses the outbox, `billing` uses the API, and `support` uses SMTP.

use fastrand::Rng;
use sqlx::{Connection, PgConnection};

use super::{
    judge::judge,
    mail,
    plan::*,
    service::{Service, supervised},
};
use crate::rig::*;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillGateway,
    FreezeGateway,
    /// Rotates the vendor's token, and has one gateway reload.
    Reload,
    KillRelay,
    CrashPostgres,
    CrashRabbitMq,
    ReadOnlyDatabase,
    Cut(Link),
    Stall(Link),
}

impl Fault {
    fn is_of_a_process(self) -> bool {
        matches!(self, Self::KillGateway | Self::FreezeGateway | Self::Reload | Self::KillRelay)
    }
}

#[derive(Clone, Copy, Debug)]
enum Link {
    Database,
    Broker,
    Vendor,
    Postfix,
}

const FAULTS: [Fault; 17] = {
    use Fault::*;
    use Link::*;
    [
        KillGateway,
        KillGateway,
        FreezeGateway,
        FreezeGateway,
        Reload,
        KillRelay,
        CrashPostgres,
        CrashRabbitMq,
        ReadOnlyDatabase,
        Cut(Database),
        Cut(Broker),
        Cut(Vendor),
        Cut(Postfix),
        Stall(Database),
        Stall(Broker),
        Stall(Vendor),
        Stall(Postfix),
    ]
};

struct Cluster<'a> {
    rig: &'a Rig,
    postgres: Server,
    broker: Server,
    /// In the order of [`Link`].
    proxies: [Proxy; 4],
    /// The URL of the application's database, which has the outbox.
    shop: String,
    /// The gateways, and then the relay.
    services: [Service<'a>; 4],
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers; run scripts/test"]
async fn nothing_is_lost_repeated_or_misjudged_whatever_crashes_freezes_or_is_cut() {
    let plan = Plan::with_defaults(1700, FAULTS.len());
    let (postgres, broker, postfix) = tokio::join!(
        Server::dedicated(ServerKind::Postgres, ""),
        Server::dedicated(ServerKind::RabbitMq, ""),
        Server::dedicated(ServerKind::Postfix, "")
    );
    let mut rig = Rig::on_server(&postgres, VendorOffers::Lookup).await;
    let ledger = rig.ledger_url();
    let shop = postgres.create_database().await;
    let proxies = [
        Proxy::in_front_of(&ledger).await,
        Proxy::in_front_of(&broker.url()).await,
        Proxy::in_front_of(&rig.mock.url()).await,
        Proxy::in_front_of(&postfix.url()).await,
    ];
    let [database, amqp, vendor, smtp] = proxies.each_ref().map(|proxy| &proxy.url);
    let outbox = url::Url::parse(database).unwrap().join(shop.rsplit('/').next().unwrap()).unwrap();
    set_up(&mut rig);
    rig.trust(&postfix);
    rig.set(&mail::config(url::Url::parse(smtp).unwrap().port().unwrap())).set(&format!(
        "database = '{database}'
         relay = {{ outbox.url = '{outbox}', url = '{amqp}', queue = 'orders', tenant = 'shop' }}
         sources.orders = {{ kind = 'amqp', url = '{amqp}', queue = 'orders', tenant = 'shop' }}
         vendors.acme.send.url = '{vendor}send'
         vendors.acme.lookup.url = '{vendor}messages?reference={{{{ idempotency_key }}}}'"
    ));
    Queue { url: broker.url(), name: "orders".into() }.declare_and_flush().await;
    rig.run("migrate").await.expect_exit(0);
    Database::connect(&shop).await.run(&rig.run("outbox sql").await.expect_exit(0).stdout).await;
    let services =
        ["serve", "serve", "serve", "relay"].map(|command| Service::start(&rig, command));
    let cluster = Cluster { rig: &rig, postgres, broker, proxies, shop, services };

    // In each round, the faults of processes run in parallel with the faults of servers and links.
    let mut schedule = plan.schedule(&FAULTS);
    supervised(&cluster.services, async {
        for round in schedule.chunks_mut(FAULTS.len()) {
            let (of_processes, others) =
                round.iter_mut().partition(|scheduled| scheduled.fault.is_of_a_process());
            tokio::join!(cluster.run_with_traffic(of_processes), cluster.run_with_traffic(others));
        }
        judge(&rig, &plan, Some(&postfix)).await;
    })
    .await;
}

impl Cluster<'_> {
    async fn run_with_traffic(&self, faults: Vec<&mut ScheduledFault<Fault>>) {
        for ScheduledFault { fault, numbers, rng } in faults {
            let mut traffic_rng = rng.fork();
            let (mails, texts): (Vec<_>, Vec<_>) =
                numbers.clone().partition(|&number| mail::is_mail(number));
            // The tenant is part of a notification's identity, so it is fixed before the first try.
            let (by_api, by_outbox): (Vec<_>, Vec<_>) =
                texts.into_iter().partition(|number| number % 4 == 1);
            let gateways = &self.services[..3];
            println!("{fault:?}");
            tokio::join!(
                produce(by_outbox, async |notifications| self.put_in_outbox(notifications).await),
                produce(by_api, async |notifications| {
                    gateways[traffic_rng.usize(..3)].submit(API_KEYS[1], notifications).await
                }),
                mail::produce(self.rig, gateways, &mails),
                self.inject(*fault, rng)
            );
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
            Fault::Reload => {
                self.rig.write("next-token", format!("token {}", rng.u64(..)));
                std::fs::rename(self.rig.path("next-token"), self.rig.path("vendor-token"))
                    .unwrap();
                gateway.reload().await;
            }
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
