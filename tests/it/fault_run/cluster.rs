//! An outbox, the relay, RabbitMQ, three gateways, PostgreSQL, and a vendor with a lookup and no key.

use sqlx::{Connection, PgConnection};

use super::{
    service::{Service, supervised},
    verdict::judge,
    *,
};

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
    shop: String,
    /// The gateways, and then the relay.
    services: [Service<'a>; 4],
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers; run scripts/test"]
async fn nothing_is_lost_repeated_or_misjudged_whatever_crashes_freezes_or_is_cut() {
    let plan = Plan::of(1400, FAULTS.len());
    let (postgres, broker) =
        tokio::join!(Server::own(Kind::Postgres, ""), Server::own(Kind::RabbitMq, ""));
    let mut rig = Rig::on(&postgres, Offers::Lookup).await;
    let (ledger, shop) = (rig.database(), postgres.database().await);
    let proxies = [
        Proxy::before(&ledger).await,
        Proxy::before(&broker.url()).await,
        Proxy::before(&rig.mock.url()).await,
    ];
    let [database, amqp, vendor] = proxies.each_ref().map(|proxy| &proxy.url);
    let outbox = url::Url::parse(database).unwrap().join(shop.rsplit('/').next().unwrap()).unwrap();
    rig.mock.set_faults(VENDORS_FAULTS);
    rig.set(CONFIG).set(&format!(
        "database = '{database}'
         relay = {{ outbox.url = '{outbox}', url = '{amqp}', queue = 'orders' }}
         sources.orders = {{ kind = 'amqp', url = '{amqp}', queue = 'orders' }}
         vendors.acme.send.url = '{vendor}send'
         vendors.acme.lookup.url = '{vendor}messages?reference={{{{ idempotency_key }}}}'"
    ));
    Queue { url: broker.url(), name: "orders".into() }.declare_for_a_crash().await;
    rig.run("migrate").await.expect(0);
    Database::at(&shop).await.run(&rig.run("outbox sql").await.expect(0).stdout).await;
    let services = ["serve", "serve", "serve", "relay"].map(|it| Service::start(&rig, it));
    let cluster = Cluster { postgres, broker, proxies, shop, services };

    // Faults of processes and those of servers and links come side by side.
    let of_a_process = |it: &Blow<Fault>| {
        matches!(it.fault, Fault::KillGateway | Fault::FreezeGateway | Fault::KillRelay)
    };
    let mut schedule = plan.schedule(&FAULTS).into_iter();
    supervised(&cluster.services, async {
        while let round @ [_, ..] =
            &mut schedule.by_ref().take(FAULTS.len()).collect::<Vec<_>>()[..]
        {
            let (some, others) = round.iter_mut().partition(|it| of_a_process(it));
            tokio::join!(cluster.suffer(some), cluster.suffer(others));
        }
        judge(&rig, &plan).await;
    })
    .await;
}

impl Cluster<'_> {
    async fn suffer(&self, blows: Vec<&mut Blow<Fault>>) {
        for Blow { fault, numbers, dice } in blows {
            let mut routes = dice.fork();
            let traffic = produce(numbers.clone(), async |notes| match routes.usize(..12) {
                gateway @ ..3 => self.services[gateway].submit(notes).await,
                _ => self.put_in_outbox(notes).await,
            });
            println!("{fault:?}");
            tokio::join!(traffic, self.strike(*fault, dice));
        }
    }

    async fn put_in_outbox(&self, notes: &[Value]) -> Option<()> {
        let insert = "INSERT INTO didsend_outbox (id, payload)
                      SELECT note->>'id', note FROM json_array_elements($1::json) AS note ON CONFLICT DO NOTHING";
        let mut shop = PgConnection::connect(&self.shop).await.ok()?;
        sqlx::query(insert).bind(json!(notes).to_string()).execute(&mut shop).await.ok().map(drop)
    }

    async fn strike(&self, fault: Fault, dice: &mut Rng) {
        linger(dice, 200..900).await;
        let gateway = &self.services[dice.usize(..3)];
        match fault {
            Fault::KillGateway => gateway.kill_and_restart(),
            Fault::KillRelay => self.services[3].kill_and_restart(),
            Fault::FreezeGateway => {
                gateway.signal("STOP");
                linger(dice, 1000..LONGEST_FREEZE_MS).await;
                gateway.signal("CONT");
            }
            Fault::CrashPostgres => crash(&self.postgres).await,
            Fault::CrashRabbitMq => crash(&self.broker).await,
            Fault::ReadOnlyDatabase => {
                let mut server = Database::at(&self.shop).await;
                for setting in ["on", "off"] {
                    server
                        .run(&format!("ALTER SYSTEM SET default_transaction_read_only = {setting}"))
                        .await;
                    server.run("SELECT pg_reload_conf()").await;
                    linger(dice, 200..2000).await;
                }
            }
            Fault::Cut(link) | Fault::Stall(link) => {
                let proxy = &self.proxies[link as usize];
                // A cut follows a short stall, so that something is on its way.
                let is_cut = matches!(fault, Fault::Cut(_));
                proxy.set(Flow::Stalled);
                linger(dice, if is_cut { 20..200 } else { 500..LONGEST_STALL_MS }).await;
                if is_cut {
                    proxy.cut();
                }
                proxy.set(Flow::Open);
            }
        }
    }
}

async fn crash(server: &Server) {
    server.act("kill").await;
    server.act("start").await;
}
