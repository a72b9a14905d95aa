//! Draining e-mail through SMTP, and the light mail server that receives it.

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    Bench,
    report::Report,
    sending::drain_stored,
    setup::{Setup, id},
    vendor::{Shared, VendorBehaviour},
};

pub async fn smtp(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(50_000);
    for concurrency in [8, 64] {
        let mut report =
            Report::new(format!("Draining {count} e-mails by SMTP, {concurrency} at once"));
        for _ in 0..bench.runs {
            let mut setup = Setup::new(bench, VendorBehaviour::Smtp).await?;
            setup.settings = format!("concurrency = {concurrency}");
            setup.store("default", (0..count).map(mail)).await?;
            let drained = drain_stored(&setup, count, 0).await?;
            report.add("a second", drained.rate);
            report.add("connections opened", setup.vendor.record().connections as f64);
            report.add("MiB at the peak", drained.peak_mebibytes);
        }
        report.print();
    }
    Ok(())
}

/// An e-mail with 2 KB of text.
pub fn mail(number: usize) -> String {
    let id = id(number);
    let body = format!("{}\\n", "x".repeat(70)).repeat(28);
    format!(r#"{{"id":"{id}","to":"{id}@example.com","subject":"Your order","body":"{body}"}}"#)
}

/// Accepts every message on one connection, and records it by its `Message-ID`.
pub async fn converse(stream: TcpStream, record: Shared) -> Result<()> {
    record.lock().connections += 1;
    let mut stream = BufReader::new(stream);
    let mut replies = "220 bench\r\n".to_owned();
    let mut line = String::new();
    loop {
        // The replies to pipelined commands are written together.
        if stream.buffer().is_empty() {
            stream.write_all(std::mem::take(&mut replies).as_bytes()).await?;
        }
        line.clear();
        stream.read_line(&mut line).await?;
        match line.get(..4) {
            None | Some("QUIT") => return Ok(()),
            Some("EHLO") => replies += "250-bench\r\n250 PIPELINING\r\n",
            Some("DATA") => {
                stream.write_all(b"354 Go ahead\r\n").await?;
                let (message_id, bytes) = read_data(&mut stream).await?;
                record.lock().add(message_id, bytes);
                replies += &format!("250 Ok: queued as {:X}\r\n", fastrand::u64(..));
            }
            Some(_) => replies += "250 Ok\r\n",
        }
    }
}

/// Returns the message's `Message-ID` and its size.
async fn read_data(stream: &mut BufReader<TcpStream>) -> Result<(String, usize)> {
    let mut data = String::new();
    while !data.ends_with("\r\n.\r\n") {
        anyhow::ensure!(stream.read_line(&mut data).await? > 0, "the message was cut off");
    }
    let id = data.lines().find_map(|line| line.strip_prefix("Message-ID: "));
    Ok((id.context("the message has no Message-ID")?.into(), data.len()))
}
