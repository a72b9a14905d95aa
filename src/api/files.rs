//! The routes that take or return a whole file: a vendor's statement, a suppression list, and a
//! backup of the ledger. The data goes through a temporary file, so memory use does not grow with its size.

use std::io::{BufWriter, Seek, Write};

use axum::{
    Json,
    body::Body,
    extract::Request,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use serde_json::json;
use tokio_util::io::ReaderStream;

use super::{
    access::Caller,
    body,
    catalogue::{Catalogue, TenantParameter, content, describe_parameters},
    parameters::ParameterSchema,
    problem::Problem,
};
use crate::ops::{
    ledger,
    resource::export::ExportFormat,
    run_to_completion,
    statements::{CompareStatement, StatementLine},
    suppressions::{ImportReport, ImportSuppressions},
};

const MAX_FILE_BYTES: usize = 2 << 30;
const SQLITE_MEDIA_TYPE: &str = "application/vnd.sqlite3";

pub fn add_routes(catalogue: &mut Catalogue) {
    let endpoint = CompareStatement::endpoint();
    let mut operation =
        describe_parameters(&endpoint, &ParameterSchema::of::<CompareStatement>(), false);
    operation["requestBody"] = content(
        "The export: CSV, JSON Lines, or a Postfix log",
        "application/octet-stream",
        json!({ "type": "string", "format": "binary" }),
    );
    let line = catalogue.schema::<StatementLine>();
    operation["responses"]["200"] = content(
        "A line for each discrepancy, and then the summary",
        ExportFormat::Jsonl.media_type(),
        line,
    );
    catalogue.add(&endpoint, operation, compare_statement);

    let endpoint = ImportSuppressions::endpoint();
    let mut operation = describe_parameters(&endpoint, &import_parameters(), false);
    operation["requestBody"] = content(
        "CSV, .xlsx, JSON, or one address on each line",
        "application/octet-stream",
        json!({ "type": "string", "format": "binary" }),
    );
    operation["responses"]["200"] = catalogue.json_response::<ImportReport>("Done");
    catalogue.add(&endpoint, operation, import_suppressions);

    let file =
        content("The backup", SQLITE_MEDIA_TYPE, json!({ "type": "string", "format": "binary" }));
    catalogue.add(&ledger::backup_endpoint(), json!({ "responses": { "200": file } }), backup);
}

async fn compare_statement(caller: Caller, request: Request) -> Result<Response, Problem> {
    caller.require_role(CompareStatement::endpoint().roles)?;
    let (mut parts, body) = request.into_parts();
    let statement: CompareStatement =
        ParameterSchema::of::<CompareStatement>().extract(&mut parts, b"").await?.read()?;
    let export = upload(body, "a statement").await?;

    let mut report = BufWriter::new(tempfile::tempfile()?);
    let mut write = |line| writeln!(report, "{}", json!(line));
    let summary = statement
        .run(&caller.0, export, &mut |discrepancy| write(StatementLine::Discrepancy(discrepancy)))
        .await?;
    write(StatementLine::Summary(summary))?;
    download(report.into_inner().map_err(std::io::Error::from)?, ExportFormat::Jsonl.media_type())
}

fn import_parameters() -> ParameterSchema {
    ParameterSchema::of::<ImportSuppressions>().and::<TenantParameter>()
}

async fn import_suppressions(
    caller: Caller,
    request: Request,
) -> Result<Json<ImportReport>, Problem> {
    caller.require_role(ImportSuppressions::endpoint().roles)?;
    let (mut parts, body) = request.into_parts();
    let arguments = import_parameters().extract(&mut parts, b"").await?;
    let import: ImportSuppressions = arguments.read()?;
    let ops = caller.0.scoped_to(arguments.read::<TenantParameter>()?.tenant).await?;
    let file = upload(body, "a suppression list").await?;
    Ok(Json(run_to_completion(async move { import.run(&ops, file).await }).await?))
}

async fn upload(body: Body, what: &'static str) -> Result<std::fs::File, Problem> {
    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    body::copy(body, MAX_FILE_BYTES, what, &mut file).await?;
    let mut file = file.into_std().await;
    file.rewind()?;
    Ok(file)
}

async fn backup(caller: Caller) -> Result<Response, Problem> {
    caller.require_role(ledger::backup_endpoint().roles)?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("backup.db");
    caller.0.back_up(&path).await?;
    download(std::fs::File::open(path)?, SQLITE_MEDIA_TYPE)
}

fn download(mut file: std::fs::File, media_type: &'static str) -> Result<Response, Problem> {
    file.rewind()?;
    let stream = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 64 << 10);
    Ok(([(CONTENT_TYPE, media_type)], Body::from_stream(stream)).into_response())
}
