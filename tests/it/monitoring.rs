//! The runbooks, the Prometheus rules and the dashboard match the gateway's alerts and metrics.

use std::{collections::BTreeSet, fs};

use crate::rig::*;

fn read(path: &str) -> String {
    fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The metrics of a gateway that has a source and a subscriber, and has made a call and a lookup.
async fn metrics() -> String {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let (_socket, dead) = dead_address();
    rig.set(&format!(
        "sources.orders = {{ kind = 'amqp', url = 'amqp://{dead}/%2f', queue = 'q' }}"
    ));
    rig.set(&format!("subscribers.crm = {{ kind = 'webhook', url = 'http://{dead}/', signing_secrets = ['{SECRET}'] }}"));
    rig.mock.script("n", [lose_reply()]);
    let gateway = rig.serve().await;
    gateway.accept(notification("n")).await;
    wait_for_some("a lookup is counted", async || {
        let metrics = gateway.metrics().await;
        if metrics.contains("lookups_total{") { Some(metrics) } else { None }
    })
    .await
}

#[tokio::test]
async fn every_alert_has_a_complete_runbook_and_a_prometheus_rule() {
    let metrics = metrics().await;
    let rules = read("deploy/prometheus/rules.yml");
    let alerts: BTreeSet<_> =
        metrics.split("alert=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();

    assert_eq!(alerts.len(), 16);
    for alert in alerts {
        let runbook = format!("runbooks/{}.md", alert.replace('_', "-"));
        assert_contains(read(&runbook), &["## Symptom", "## Check", "## Fix", "## Do not"]);
        assert_contains(&rules, &[&format!("alert=\"{alert}\""), &runbook]);
        assert_contains(read("docs/monitoring.md"), &[&runbook]);
    }
}

#[tokio::test]
async fn the_dashboard_and_the_rules_use_only_metrics_that_exist() {
    let metrics = metrics().await;
    let dashboard = read("deploy/grafana/dashboard.json");
    assert!(dashboard.parse::<Value>().unwrap()["panels"].as_array().unwrap().len() > 5);
    let text = dashboard + &read("deploy/prometheus/rules.yml");

    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for name in words.filter(|word| word.starts_with("didsend_")) {
        assert!(
            metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)),
            "{name} is no metric"
        );
    }
}
