//! The runbooks, the Prometheus rules and the dashboard match the gateway's alerts and metrics.

use std::{
    collections::BTreeSet,
    fs,
    process::{Child, Command},
};

use crate::rig::*;

fn read(path: &str) -> String {
    fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// A gateway that has a source and a subscriber, and has made a lookup and a call that failed.
async fn busy_gateway() -> (Rig, Gateway) {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    let (_socket, dead) = dead_address();
    rig.set(&format!(
        "sources.orders = {{ kind = 'amqp', url = 'amqp://{dead}/%2f', queue = 'q' }}"
    ));
    rig.set(&format!("subscribers.crm = {{ kind = 'webhook', url = 'http://{dead}/', signing_secrets = ['{SECRET}'] }}"));
    rig.mock.script("n", [lose_reply()]);
    let gateway =
        rig.set("alerts.interval = '50ms'").serve_with_failed([notification("refused")]).await;
    gateway.accept(notification("n")).await;
    gateway.wait_for("n", "SENT").await;
    (rig, gateway)
}

#[tokio::test]
async fn every_alert_has_a_complete_runbook_and_a_prometheus_rule() {
    let metrics = busy_gateway().await.1.metrics().await;
    let rules = read("deploy/prometheus/rules.yml");
    let alerts: BTreeSet<_> =
        metrics.split("alert=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();

    assert_eq!(alerts.len(), 16);
    for alert in alerts {
        let runbook = format!("runbooks/{}.md", alert.replace('_', "-"));
        assert_contains(read(&runbook), &["## Symptom", "## Check", "## Fix", "## Do not"]);
        assert_contains(&rules, &[&format!("alert=\"{alert}\""), &runbook]);
        assert_contains(read("docs/reference/monitoring.md"), &[&runbook]);
    }
}

#[tokio::test]
async fn the_time_until_sent_the_oldest_wait_and_the_backlog_are_shown_for_each_tenant() {
    let mut rig = Rig::new(VendorOffers::Lookup).await;
    rig.add_operators().set("tenants.shop.api_keys = ['shop']\ntenants.ads.api_keys = ['ads']");
    rig.mock.script("lost", [lose_reply()]);
    let gateway = rig.serve().await;
    let scrape = async |key| {
        gateway.get("/metrics").bearer_auth(key).send().await.unwrap().text().await.unwrap()
    };
    for id in ["plain", "lost"] {
        gateway
            .run_as("shop", &format!("send --id {id} --to {id} --body x --wait"))
            .await
            .expect_exit(0);
    }
    rig.run("vendor pause acme").await.expect_exit(0);

    gateway.run_as("ads", "send --id waits --to x --body x").await.expect_exit(0);

    let ads_have_waited = r#"didsend_waiting_oldest_age_seconds{vendor="acme",tenant="ads"} 0"#;
    let metrics = wait_for_some("a second has passed", async || {
        Some(scrape("vic").await).filter(|text| !text.contains(ads_have_waited))
    })
    .await;
    assert_contains(
        metrics,
        &[
            r#"didsend_waiting_oldest_age_seconds{vendor="acme",tenant="ads"}"#,
            r#"didsend_waiting_oldest_age_seconds{vendor="acme",tenant="shop"} 0"#,
            r#"didsend_tenant_notifications{tenant="ads",state="PENDING"} 1"#,
            r#"didsend_tenant_submissions_total{tenant="shop",outcome="accepted"} 2"#,
            r#"didsend_time_to_sent_seconds_count{vendor="acme",tenant="shop"} 2"#,
            r#"didsend_call_duration_seconds_count{vendor="acme",tenant="shop"} 2"#,
        ],
    );
    assert!(!scrape("ads").await.contains("shop"));
}

/// A real Prometheus that scrapes one gateway, and evaluates our rules. It stops when it is dropped.
struct Prometheus {
    process: Child,
    url: String,
}

impl Prometheus {
    fn scrape(rig: &Rig, gateway: &Gateway) -> Self {
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [format!("{}/deploy/prometheus/rules.yml", env!("CARGO_MANIFEST_DIR"))],
            "scrape_configs": [{
                "job_name": "didsend",
                "static_configs": [{ "targets": [gateway.url.trim_start_matches("http://")] }],
            }],
        });
        rig.write("prometheus.yml", config.to_string());
        let (_, address) = dead_address();
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            "--log.level=error",
        ]);
        command.arg(format!("--web.listen-address={address}")).current_dir(rig.path(""));
        Self { process: command.spawn().unwrap(), url: format!("http://{address}/api/v1") }
    }

    /// `None` while Prometheus is starting.
    async fn get(&self, path: &str) -> Option<Value> {
        let answer: Value =
            client().get(format!("{}/{path}", self.url)).send().await.ok()?.json().await.ok()?;
        assert_eq!(answer["status"], "success", "{path}: {answer}");
        Some(answer["data"].clone())
    }

    async fn wait_for_a_result(&self, query: &str) {
        let path = format!(
            "query?query={}",
            form_urlencoded::byte_serialize(query.as_bytes()).collect::<String>()
        );
        wait_until(&format!("{query} has a result"), async || {
            self.get(&path).await.is_some_and(|data| !data["result"][0].is_null())
        })
        .await;
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[tokio::test]
#[ignore = "needs Prometheus; run scripts/test"]
async fn in_a_real_prometheus_every_query_of_the_dashboard_has_a_result_and_every_rule_works() {
    let (rig, gateway) = busy_gateway().await;
    rig.write("didsend.toml", "broken");
    gateway.process.signal("HUP");
    let prometheus = Prometheus::scrape(&rig, &gateway);
    let dashboard: Value = read("deploy/grafana/dashboard.json").parse().unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(panels.len() > 5);

    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap();
        prometheus
            .wait_for_a_result(&query.replace("$job", "didsend").replace("$__rate_interval", "1m"))
            .await;
    }
    for alert in ["DidsendFailed", "DidsendConfigRefused"] {
        prometheus.wait_for_a_result(&format!("ALERTS{{alertname='{alert}'}}")).await;
    }
    let groups = prometheus.get("rules").await.unwrap();
    for rule in groups["groups"][0]["rules"].as_array().unwrap() {
        assert_eq!(rule["health"], "ok", "{rule}");
        // A rule that names a metric which does not exist would be healthy, and never fire.
        let words =
            rule["query"].as_str().unwrap().split(|c: char| !c.is_ascii_lowercase() && c != '_');
        for metric in words.filter(|word| word.starts_with("didsend_")) {
            prometheus.wait_for_a_result(metric).await;
        }
    }
}
