//! Exports a span for each call and each lookup by OTLP, if OpenTelemetry's usual environment
//! variables name an endpoint. A span holds no recipient, content, URL or reply.

use std::{
    collections::HashMap,
    env,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context as _;
use opentelemetry::{
    KeyValue,
    propagation::TextMapPropagator,
    trace::{Span as _, SpanKind, Status, Tracer as _, TracerProvider as _},
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider, Span, SpanData, SpanExporter},
};

use crate::model::{Input, Notification, Record, TraceParent, VendorRecord, Verdict};

/// Like the log, tracing is set up once for the whole process.
static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Sends the spans that are still waiting when it is dropped.
pub struct TraceExport(SdkTracerProvider);

impl TraceExport {
    /// Returns `None` if the environment does not ask for traces.
    pub fn start() -> anyhow::Result<Option<Self>> {
        let is_turned_off = variable("OTEL_SDK_DISABLED")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| !value.contains("otlp"));
        if is_turned_off || exporter_setting("ENDPOINT").is_none() {
            return Ok(None);
        }
        if exporter_setting("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
            anyhow::bail!(
                "set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and use the collector's HTTP port"
            );
        }
        let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
        let exporter = exporter.context("check the OTEL_EXPORTER_OTLP_ variables")?;
        let mut resource = Resource::builder();
        let has_name = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES")
                .is_some_and(|pairs| pairs.contains("service.name="));
        if !has_name {
            resource = resource.with_service_name("didsend");
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(LoggingExporter { exporter, is_failing: AtomicBool::default() })
            .build();
        TRACER.get_or_init(|| provider.tracer("didsend"));
        Ok(Some(Self(provider)))
    }
}

impl Drop for TraceExport {
    fn drop(&mut self) {
        drop(self.0.shutdown_with_timeout(Duration::from_secs(3)));
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn exporter_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Logs the first of a run of failed exports. The SDK would drop those spans without a word.
#[derive(Debug)]
struct LoggingExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        let was_failing = self.is_failing.swap(result.is_err(), Relaxed);
        // The error is left out, because it has the URL, which may hold a password.
        if result.is_err() && !was_failing {
            tracing::warn!(
                "traces are being dropped; check that the OTLP endpoint is up, and takes http/protobuf"
            );
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

/// Gives the notification the `traceparent` header that it came with, unless it has its own. Many
/// clients send that header unasked, so it is stored only while tracing is on.
pub fn adopt_header(notification: &mut Notification, header: Option<&str>) {
    if TRACER.get().is_some() && notification.trace_parent.is_none() {
        notification.trace_parent = header.and_then(TraceParent::parse);
    }
}

/// The span of one call or lookup. It is empty while tracing is off.
pub struct VendorSpan(Option<Box<Span>>);

impl VendorSpan {
    pub fn start(name: &'static str, record: &Record) -> Self {
        let Some(tracer) = TRACER.get() else { return Self(None) };
        let header = record.delivery_state.trace_parent.iter();
        let headers: HashMap<String, String> =
            header.map(|parent| (TraceParent::NAME.into(), parent.as_str().into())).collect();
        let parent = TraceContextPropagator::new().extract(&headers);
        let attributes = [
            KeyValue::new("didsend.notification.id", record.id.to_string()),
            KeyValue::new("didsend.tenant", record.tenant.to_string()),
            KeyValue::new("didsend.vendor", record.vendor.to_string()),
            KeyValue::new("didsend.call.number", i64::from(record.last_call_number())),
        ];
        let span =
            tracer.span_builder(name).with_kind(SpanKind::Client).with_attributes(attributes);
        Self(Some(Box::new(span.start_with_context(tracer, &parent))))
    }

    /// `result` is what the call or the lookup reports to the ledger.
    pub fn end(self, result: &Input) {
        let Some(mut span) = self.0 else { return };
        let (outcome, status, has_failed): (&str, _, _) = match result {
            Input::CallEnded { report, .. } => {
                (report.verdict.reason().into(), report.status, report.verdict != Verdict::Sent)
            }
            Input::LookedUp { lookup, .. } => {
                let outcome = match &lookup.result {
                    Ok(records) if records.iter().any(VendorRecord::is_accepted) => "found",
                    Ok(_) => "not_found",
                    Err(_) => "failed",
                };
                (outcome, lookup.status, lookup.result.is_err())
            }
            _ => return,
        };
        span.set_attribute(KeyValue::new("didsend.outcome", outcome));
        span.set_attributes(
            status.map(|status| KeyValue::new("didsend.vendor.status", i64::from(status))),
        );
        if has_failed {
            span.set_status(Status::error(outcome));
        }
        span.end();
    }
}
