//! Calls and lookups join the producer's trace, and are exported by OTLP.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span,
};
use prost::Message;

use crate::rig::*;

const PARENT_SPAN: &str = "00f067aa0ba902b7";

/// Decodes what it receives with OpenTelemetry's own protobuf definitions.
struct Collector(Arc<Mutex<Vec<u8>>>);

impl Collector {
    async fn attach(rig: &mut Rig) -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let shared = received.clone();
        let receive = async move |body: Bytes| shared.lock().unwrap().extend(body);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        rig.env.push((
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("http://{}", listener.local_addr().unwrap()),
        ));
        tokio::spawn(
            axum::serve(listener, Router::new().route("/v1/traces", post(receive))).into_future(),
        );
        Self(received)
    }

    /// Protobuf messages that are joined decode as one, with their lists merged.
    fn spans(&self) -> Vec<Span> {
        let request = ExportTraceServiceRequest::decode(&self.0.lock().unwrap()[..]).unwrap();
        let scopes = request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        scopes.flat_map(|scope| scope.spans).collect()
    }

    fn names_in_trace(&self, trace: u8) -> Vec<String> {
        let spans = self.spans().into_iter().filter(|span| span.trace_id == [trace; 16]);
        let children = spans.filter(|span| hex::encode(&span.parent_span_id) == PARENT_SPAN);
        children.map(|span| span.name).collect()
    }
}

fn trace_parent(trace: u8, flags: &str) -> String {
    format!("00-{}-{PARENT_SPAN}-{flags}", hex::encode([trace; 16]))
}

fn secret_message(id: &str) -> Value {
    json!({ "id": id, "to": TO, "body": "Your diagnosis" })
}

#[tokio::test]
async fn a_call_and_its_lookup_join_the_producers_trace_after_a_restart_and_hold_no_personal_data()
{
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let collector = Collector::attach(&mut rig).await;
    rig.mock.script(TO, [lose_reply()]);
    let gateway = rig.serve().await;
    rig.run("vendor pause acme").await.expect_exit(0);
    let request = gateway.post("/v1/notifications").header("traceparent", trace_parent(1, "01"));
    assert_eq!(status_and_json(request.json(&secret_message("n"))).await.0, 202);
    gateway.kill();
    let gateway = rig.serve().await;

    rig.run("vendor resume acme").await.expect_exit(0);
    gateway.wait_for("n", "SENT").await;
    gateway.stop().await;

    assert_eq!(collector.names_in_trace(1)[..2], ["didsend call", "didsend lookup"]);
    let exported = String::from_utf8_lossy(&collector.0.lock().unwrap()).into_owned();
    assert_contains(&exported, &["acme", "connection_lost", "found"]);
    assert!(!exported.contains(&TO[1..]) && !exported.contains("diagnosis"));
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_field_or_a_brokers_header_carries_the_trace_and_a_bad_or_unsampled_one_stops_no_message()
{
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let collector = Collector::attach(&mut rig).await;
    let queue = Queue::new();
    let gateway = rig.set(&queue.source_config()).serve().await;
    gateway.wait_for_source("up").await;
    let headers = field_table(&[("traceparent", amqp_string(&trace_parent(1, "01")))]);
    let properties = lapin::BasicProperties::default().with_headers(headers);

    queue.publish_raw([(notification("header").to_string().into_bytes(), properties)]).await;
    for (id, value) in [
        ("field", trace_parent(2, "01")),
        ("unsampled", trace_parent(3, "00")),
        ("bad", "00-xyz".into()),
    ] {
        gateway.accept(notification_with(id, json!({ "traceparent": value }))).await;
    }

    assert_eq!(gateway.submit(notification("field")).await.0, 200);
    gateway.wait_for_count("SENT", 4).await;
    gateway.stop().await;
    assert_eq!([1, 2, 3].map(|trace| collector.names_in_trace(trace).len()), [1, 1, 0]);
    assert_eq!(collector.spans().len(), 3);
}

#[tokio::test]
async fn a_collector_that_is_down_is_logged_and_delays_no_message() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let (_socket, dead) = dead_address();
    rig.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{dead}")));
    rig.env.push(("OTEL_BSP_SCHEDULE_DELAY", "10".into()));
    let gateway = rig.serve().await;

    gateway.send("n", TO).await;

    gateway.wait_for("n", "SENT").await;
    wait_until("it is logged", async || !gateway.logged("traces are being dropped").is_empty())
        .await;
}
