//! The routes that take or give a whole file. Each goes through a temporary one, so memory stays flat.

use std::io::{BufWriter, Seek, Write};

use axum::{
    body::Body,
    extract::Request,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use serde_json::json;
use tokio_util::io::ReaderStream;

use super::{
    Problem,
    access::Caller,
    body,
    catalogue::{Catalogue, content, parameters},
    parameters::Form,
};
use crate::ops::{
    ledger,
    resource::export::Format,
    statements::{Statement, StatementLine},
};

const STATEMENT_LIMIT: usize = 2 << 30;
const SQLITE: &str = "application/vnd.sqlite3";

pub fn add(catalogue: &mut Catalogue) {
    let offering = Statement::offering();
    let mut operation = parameters(&offering, &Form::of::<Statement>(), false);
    operation["requestBody"] =
        content("The export: CSV or JSON Lines", "text/plain", json!({ "type": "string" }));
    let line = catalogue.schema::<StatementLine>();
    operation["responses"]["200"] = content(
        "A line for each discrepancy, and then the summary",
        Format::Jsonl.media_type(),
        line,
    );
    catalogue.add(&offering, operation, statement);

    let file = content("The backup", SQLITE, json!({ "type": "string", "format": "binary" }));
    catalogue.add(&ledger::backup_offering(), json!({ "responses": { "200": file } }), backup);
}

async fn statement(caller: Caller, request: Request) -> Result<Response, Problem> {
    caller.expect(Statement::offering().roles)?;
    let (mut parts, body) = request.into_parts();
    let statement: Statement = Form::of::<Statement>().fill(&mut parts, b"").await?.read()?;
    let mut export = tokio::fs::File::from_std(tempfile::tempfile()?);
    body::copy(body, STATEMENT_LIMIT, "a statement", &mut export).await?;
    let mut export = export.into_std().await;
    export.rewind()?;

    let mut answer = BufWriter::new(tempfile::tempfile()?);
    let mut write = |line| writeln!(answer, "{}", json!(line));
    let summary =
        statement.run(&caller.0, export, &mut |it| write(StatementLine::Discrepancy(it))).await?;
    write(StatementLine::Summary(summary))?;
    download(answer.into_inner().map_err(std::io::Error::from)?, Format::Jsonl.media_type())
}

async fn backup(caller: Caller) -> Result<Response, Problem> {
    caller.expect(ledger::backup_offering().roles)?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("backup.db");
    caller.0.back_up(&path).await?;
    download(std::fs::File::open(path)?, SQLITE)
}

fn download(mut file: std::fs::File, media_type: &'static str) -> Result<Response, Problem> {
    file.rewind()?;
    let stream = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 64 << 10);
    Ok(([(CONTENT_TYPE, media_type)], Body::from_stream(stream)).into_response())
}
