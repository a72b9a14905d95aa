//! The same e-mails, submitted by SMTP and by HTTP.

use std::{
    net::{SocketAddr, TcpListener},
    time::Instant,
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    Bench,
    client::Client,
    report::Report,
    setup::{Setup, id},
    smtp::mail,
    until,
    vendor::VendorBehaviour,
};

const CLIENTS: usize = 64;

pub async fn listener(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(20_000);
    for protocol in ["SMTP", "HTTP"] {
        let mut report =
            Report::new(format!("{count} e-mails from {CLIENTS} clients by {protocol}"));
        for _ in 0..bench.runs {
            let mut setup = Setup::new(bench, VendorBehaviour::Smtp).await?;
            let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
            setup.settings =
                format!("concurrency = 64\n[sources.mail]\nkind = 'smtp'\nlisten = '{address}'");
            let gateway = setup.serve().await?;
            until("it takes mail", async || Ok(TcpStream::connect(address).await.is_ok())).await?;
            let began = Instant::now();
            let share = async |place| {
                let numbers = (place..count).step_by(CLIENTS);
                if protocol == "SMTP" {
                    return send_by_smtp(address, numbers).await;
                }
                let mut client = Client::to(gateway.address).await?;
                for number in numbers {
                    client.submit(mail(number)).await?;
                }
                Ok(())
            };
            try_join_all((0..CLIENTS).map(share)).await?;
            setup.vendor.until_arrived(count).await?;
            gateway.until_count("SENT", count).await?;
            report.add("accepted and SENT a second", count as f64 / began.elapsed().as_secs_f64());
            report.add("MiB at the peak", gateway.process.peak_mebibytes()?);
            gateway.stop().await?;
            setup.vendor.receive(count).await?;
        }
        report.print();
    }
    Ok(())
}

async fn send_by_smtp(address: SocketAddr, numbers: impl Iterator<Item = usize>) -> Result<()> {
    let mut stream = BufReader::new(TcpStream::connect(address).await?);
    let mut say = async |text: String, replies| {
        stream.write_all(text.as_bytes()).await?;
        for _ in 0..replies {
            let mut reply = String::new();
            stream.read_line(&mut reply).await?;
            ensure!(reply.starts_with(['2', '3']), "the gateway said {reply:?}");
        }
        Ok(())
    };
    say("HELO bench\r\n".into(), 2).await?;
    let text = format!("{}\r\n", "x".repeat(70)).repeat(28);
    for id in numbers.map(id) {
        say(format!("MAIL FROM:<shop@shop.example>\r\nRCPT TO:<{id}@example.com>\r\nDATA\r\n"), 3)
            .await?;
        let head = format!(
            "From: shop@shop.example\r\nTo: {id}@example.com\r\nMessage-ID: <{id}@app>\r\nSubject: Your order"
        );
        say(format!("{head}\r\n\r\n{text}.\r\n"), 1).await?;
    }
    Ok(())
}
