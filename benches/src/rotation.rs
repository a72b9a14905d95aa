//! Rotates a vendor's token, a tenant's key and the certificate, and adds a vendor, under 1,000
//! requests a second with some replies lost. It fails if a request fails, or if a message is lost or
//! doubled.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    process::Command,
    time::Duration,
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use reqwest::Certificate;
use tokio::time::{Instant, sleep_until};

use crate::{
    Bench,
    gateway::Gateway,
    report::{Report, quantile},
    setup::{Setup, notification},
    until,
    vendor::VendorBehaviour,
};

const INTERVAL: Duration = Duration::from_millis(1);
const CLIENTS: usize = 100;

/// What a producer uses at one time.
struct Producer {
    client: reqwest::Client,
    api_key: &'static str,
    route: &'static str,
}

pub async fn rotation(bench: &Bench) -> Result<()> {
    let mut report = Report::new("Rotating secrets under 1,000 a second, with 5% of replies lost");
    for _ in 0..bench.runs {
        run(bench, &mut report).await?;
    }
    report.print();
    Ok(())
}

/// The rotation comes after a third of the traffic. The last third uses the new key, certificate and
/// vendor, and the old key is removed half-way through it.
async fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let count = bench.rows_or(30_000);
    let setup = Setup::new(bench, VendorBehaviour::LosesReplies(0.05)).await?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let certificates = [new_certificate(&setup, "old")?, new_certificate(&setup, "new")?];
    let trusting = |certificates: &[Certificate]| {
        reqwest::Client::builder().no_proxy().tls_certs_only(certificates.to_vec()).build()
    };
    let before = Producer { client: trusting(&certificates)?, api_key: "old", route: "acme" };
    let after = Producer { client: trusting(&certificates[1..])?, api_key: "new", route: "added" };
    write_config(&setup, address, "old", &["old"], &["acme"])?;
    let gateway =
        Gateway::once_ready(setup.start(&["serve", "--config", "rotated.toml"])?, address).await?;

    let began = Instant::now();
    let due = |number: usize| began + INTERVAL * number as u32;
    let client = async |first: usize| {
        let mut waits = Vec::new();
        for number in (first..count).step_by(CLIENTS) {
            sleep_until(due(number)).await;
            let Producer { client, api_key, route } =
                if number < count * 2 / 3 { &before } else { &after };
            let request =
                client.post(format!("https://{address}/v1/notifications")).bearer_auth(api_key);
            let response = request
                .body(notification(number, &format!(r#","route":"{route}""#)))
                .send()
                .await?;
            response.error_for_status()?.bytes().await?;
            waits.push(due(number).elapsed().as_secs_f64() * 1000.0);
        }
        anyhow::Ok(waits)
    };
    let rotate = async {
        for (number, keys) in [(count / 3, &["old", "new"][..]), (count * 5 / 6, &["new"])] {
            sleep_until(due(number)).await;
            write_config(&setup, address, "new", keys, &["acme", "added"])?;
            gateway.process.signal("HUP")?;
        }
        Ok(())
    };
    let (waits, ()) = tokio::try_join!(try_join_all((0..CLIENTS).map(client)), rotate)?;
    report.add("requests a second", count as f64 / began.elapsed().as_secs_f64());
    report.add("ms for a POST, at the 99th percentile", quantile(waits.concat(), 0.99));

    until("all are SENT", async || {
        let stats = after.client.get(format!("https://{address}/v1/stats")).bearer_auth("new");
        Ok(stats.send().await?.json::<serde_json::Value>().await?["states"]["SENT"] == count)
    })
    .await?;
    gateway.stop().await?;
    setup.vendor.receive(count).await?;
    let tokens = setup.vendor.record().calls_by_tenant.len();
    ensure!(tokens == 2, "the vendor saw {tokens} tokens, and not the old and the new");
    Ok(())
}

/// `secrets` names the certificate, and is the vendor's token. The token goes in the call's `tenant`,
/// by which the vendor counts its calls.
fn write_config(
    setup: &Setup,
    address: SocketAddr,
    secrets: &str,
    keys: &[&str],
    vendors: &[&str],
) -> Result<()> {
    fs::write(setup.path("token"), secrets)?;
    let url = format!("http://{}", setup.vendor.address);
    let mut config = format!(
        "listen = '{address}'
         database = '{}'
         reconcile.delays = ['1s']
         tls = {{ cert_file = '{secrets}.pem', key_file = '{secrets}.key' }}
         tenants.shop.api_keys = {keys:?}\n",
        setup.ledger.url()
    );
    for name in vendors {
        config += &format!(
            "[vendors.{name}]
             kind = 'http'
             send.url = '{url}/send'
             send.json = {{ reference = '{{{{ idempotency_key }}}}', to = '{{{{ to }}}}', body = '{{{{ body }}}}', tenant = '${{file:token}}' }}
             send.message_id = '$.id'
             lookup = {{ url = '{url}/messages?{{{{ idempotency_key }}}}', records = '$.messages', status = '$.status', sent = ['accepted'], failed = [], settle = '1s', retention = '1d' }}\n"
        );
    }
    Ok(fs::write(setup.path("rotated.toml"), config)?)
}

fn new_certificate(setup: &Setup, name: &str) -> Result<Certificate> {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.pem"
    );
    let made =
        Command::new("openssl").args(arguments.split(' ')).current_dir(setup.path("")).output()?;
    ensure!(made.status.success(), "openssl failed: {}", String::from_utf8_lossy(&made.stderr));
    Ok(Certificate::from_pem(&fs::read(setup.path(&format!("{name}.pem")))?)?)
}
