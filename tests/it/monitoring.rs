//! The runbooks, the Prometheus rules and the dashboard fit the gateway.

use std::{collections::BTreeSet, fs};

use crate::rig::*;

fn read(path: &str) -> String {
    fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Of a gateway that has a source and a subscriber, and has done one of everything.
async fn metrics() -> String {
    let (mut rig, (_socket, dead)) = (Rig::new(Offers::Lookup).await, dead_address());
    rig.set(&format!(
        "sources.orders = {{ kind = 'amqp', url = 'amqp://{dead}/%2f', queue = 'q' }}"
    ));
    rig.set(&format!("subscribers.crm = {{ kind = 'webhook', url = 'http://{dead}/', signing_secrets = ['{SECRET}'] }}"));
    rig.mock.script("n", [lose_reply()]);
    let gateway = rig.serve().await;
    gateway.accept(note("n")).await;
    until("a look is counted", async || {
        Some(gateway.metrics().await).filter(|it| it.contains("lookups_total{"))
    })
    .await
}

#[tokio::test]
async fn every_alert_has_a_whole_runbook_and_a_prometheus_rule() {
    let (metrics, rules) = (metrics().await, read("deploy/prometheus/rules.yml"));
    let alerts: BTreeSet<_> =
        metrics.split("alert=\"").skip(1).filter_map(|it| it.split('"').next()).collect();

    assert_eq!(alerts.len(), 16);
    for alert in alerts {
        let runbook = format!("runbooks/{}.md", alert.replace('_', "-"));
        assert_has(read(&runbook), &["## Symptom", "## Check", "## Fix", "## Do not"]);
        assert_has(&rules, &[&format!("alert=\"{alert}\""), &runbook]);
        assert_has(read("docs/monitoring.md"), &[&runbook]);
    }
}

#[tokio::test]
async fn the_dashboard_and_the_rules_use_only_metrics_that_exist() {
    let (metrics, dashboard) = (metrics().await, read("deploy/grafana/dashboard.json"));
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
