//! The gateway's memory while it takes and sends large e-mails.

use std::{
    iter::repeat_with,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use hyper::{Method, StatusCode};

use crate::{
    Bench, WAIT_LIMIT,
    client::Client,
    queue,
    report::Report,
    setup::{Setup, id},
    vendor::VendorBehaviour,
};

/// For an attachment this is the size of its Base64.
const SIZE: usize = 4 << 20;
const CLIENTS: usize = 8;
const KEY_SETTING: &str = "idempotency = { header = 'Idempotency-Key', window = '24h' }\n";

#[derive(Clone, Copy)]
struct Case {
    intake: Intake,
    content: Content,
    /// Whether the vendor has an idempotency key, so that the gateway must be able to repeat a
    /// call.
    has_key: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Intake {
    Stored,
    Posted,
    Queued,
}

#[derive(Clone, Copy)]
enum Content {
    Body,
    Attachment,
}

pub async fn large_mail(bench: &Bench) -> Result<()> {
    use Intake::{Posted, Queued, Stored};

    let count = bench.rows_or(64);
    for (intake, has_key) in [(Stored, false), (Stored, true), (Posted, true), (Queued, true)] {
        for content in [Content::Body, Content::Attachment] {
            let case = Case { intake, content, has_key };
            let mut report = Report::new(case.title(count));
            for _ in 0..bench.runs {
                case.run(bench, count, &mut report).await?;
            }
            report.print();
        }
    }
    Ok(())
}

impl Case {
    fn title(self, count: usize) -> String {
        let content = match self.content {
            Content::Body => "a body",
            Content::Attachment => "an attachment",
        };
        let intake = match self.intake {
            Intake::Stored => "already stored".into(),
            Intake::Posted => format!("POSTed by {CLIENTS} clients"),
            Intake::Queued => "from a RabbitMQ queue".into(),
        };
        let key = if self.has_key { "a key" } else { "no key" };
        format!("{count} e-mails with {content} of 4 MiB, {intake}, to a vendor with {key}")
    }

    async fn run(self, bench: &Bench, count: usize, report: &mut Report) -> Result<()> {
        let mut setup = Setup::new(bench, VendorBehaviour::Prompt).await?;
        setup.fields = &["to", "subject", "body", "attachments"];
        if self.has_key {
            setup.settings += KEY_SETTING;
        }
        setup.load(0, "").await?;
        let empty = setup.ledger.bytes().await?;
        let mails = setup.numbers(count).map(|number| mail(number, self.content));
        let mut to_post = Vec::new();
        match self.intake {
            Intake::Stored => setup.store("default", mails).await?,
            Intake::Posted => to_post.extend(mails),
            Intake::Queued => setup.settings += &queue::fill(mails).await?,
        }

        // So few calls can all arrive together, so the span between them would say little.
        let began = Instant::now();
        let gateway = setup.serve().await?;
        let share = |place| post(gateway.address, to_post.iter().skip(place).step_by(CLIENTS));
        let refusals: usize = try_join_all((0..CLIENTS).map(share)).await?.iter().sum();
        setup.vendor.until_arrived(count).await?;
        gateway.until_count("SENT", count).await?;
        let rate = count as f64 / began.elapsed().as_secs_f64();
        report.add("MiB at the peak", gateway.process.peak_mebibytes()?);
        report.add("a second, from the gateway's start", rate);
        gateway.stop().await?;
        setup.vendor.receive(count).await?;
        ensure!(setup.vendor.record().bytes >= count * SIZE, "some content did not arrive");
        report.add("bytes stored for each", (setup.ledger.bytes().await? - empty) / count as f64);
        if self.intake == Intake::Posted {
            report.add("POSTs that were answered 503, and repeated", refusals as f64);
        }
        Ok(())
    }
}

fn mail(number: usize, content: Content) -> String {
    // Random letters and digits are valid Base64, and PostgreSQL cannot compress them.
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let text: String = repeat_with(|| rng.alphanumeric()).take(SIZE).collect();
    let content = match content {
        Content::Body => format!(r#""body":"{text}""#),
        Content::Attachment => format!(
            r#""body":"See the file.","attachments":[{{"filename":"a.pdf","content":"{text}"}}]"#
        ),
    };
    let id = id(number);
    format!(r#"{{"id":"{id}","to":"{id}@shop.example","subject":"Your statement",{content}}}"#)
}

/// Returns how often the gateway had no room for a body. A producer would repeat that POST.
async fn post(address: SocketAddr, mails: impl Iterator<Item = &String>) -> Result<usize> {
    let began = Instant::now();
    let mut refusals = 0;
    for mail in mails {
        loop {
            // A refusal may close the connection.
            let mut client = Client::to(address).await?;
            let (status, body) =
                client.exchange(Method::POST, "/v1/notifications", mail.clone()).await?;
            if status.is_success() {
                break;
            }
            let may_repeat =
                status == StatusCode::SERVICE_UNAVAILABLE && began.elapsed() < WAIT_LIMIT;
            ensure!(may_repeat, "a POST was answered {status}: {body:?}");
            refusals += 1;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(refusals)
}
