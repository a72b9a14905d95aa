//! Alerts fire once and resolve once.

use crate::rig::*;

pub struct Hook(pub Endpoint);

impl Hook {
    pub async fn attach(rig: &mut Rig) -> Self {
        let endpoint = Endpoint::start().await;
        rig.set("alerts = { unknown_older_than = '200ms', interval = '50ms' }");
        rig.set(&format!("alerts.webhook = '{}'", endpoint.url));
        Self(endpoint)
    }

    pub async fn until_posts(&self, count: usize) -> Vec<Value> {
        self.0.until_taken(count).await
    }

    /// Every post so far, once there are `count`.
    pub async fn story(&self, count: usize) -> Vec<String> {
        let words = |post: &Value| {
            let mut names = ["vendor", "source", "subscriber"].into_iter();
            let about = names.find_map(|name| post[name].as_str()).unwrap_or("didsend");
            format!(
                "{about} {}",
                ["alert", "status"].map(|name| post[name].as_str().unwrap()).join(" ")
            )
        };
        self.until_posts(count).await.iter().map(words).collect()
    }
}

#[tokio::test]
async fn an_aged_unknown_fires_once_and_resolves_once_across_restarts() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let gateway = rig.in_doubt([lose_reply()]).await;

    let fired = hook.until_posts(1).await.remove(0);

    assert_eq!(json!([fired["count"], fired["oldest_id"]]), json!([1, "n"]));
    assert!(
        std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(fired["runbook"].as_str().unwrap())
            .is_file()
    );
    assert_has(
        fired["text"].as_str().unwrap(),
        &["acme: 1 notification has been UNKNOWN", "aged-unknown.md"],
    );
    until("the metrics show it", async || {
        gateway.metrics().await.contains("oldest_age_seconds{vendor=\"acme\"} 1").then_some(())
    })
    .await;
    assert_has(
        gateway.metrics().await,
        &["didsend_unknown{vendor=\"acme\"} 1\n", "alert=\"aged_unknown\"} 1\n"],
    );
    assert_eq!(gateway.logged("been UNKNOWN").len(), 1);
    gateway.stop().await;
    rig.serve().await.stop().await;
    rig.run("resolve n --as sent --note seen").await.expect(0);
    let gateway = rig.serve().await;
    assert_eq!(hook.until_posts(2).await[1]["since"], fired["since"]);
    gateway.stop().await;
    rig.serve().await.stop().await;
    assert_eq!(hook.story(2).await, ["acme aged_unknown firing", "acme aged_unknown resolved"]);
}

#[tokio::test]
async fn posts_that_the_webhook_missed_arrive_later_and_in_order() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    hook.0.answer(|_| (502, ""));
    let gateway = rig.in_doubt([lose_reply()]).await;
    until("the post fails", async || gateway.logged("could not be posted").pop()).await;
    rig.run("resolve n --as sent --note seen").await.expect(0);
    until("it resolves", async || gateway.logged("is resolved").pop()).await;
    gateway.kill();

    hook.0.answer(|_| (200, ""));
    let _gateway = rig.serve().await;

    // A post that was on its way at the kill may arrive as well as its repeat.
    let story = until("both are posted", async || {
        let mut story = hook.story(2).await;
        story.dedup();
        (story.len() > 1).then_some(story)
    });
    assert_eq!(story.await, ["acme aged_unknown firing", "acme aged_unknown resolved"]);
}

#[tokio::test]
async fn an_acknowledged_row_leaves_the_alert_until_its_time_is_up() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let _gateway = rig.in_doubt([lose_reply()]).await;
    hook.until_posts(1).await;

    assert_eq!(rig.json("ack n --note asked --for 3s").await["state"], "UNKNOWN");

    assert_eq!(
        hook.story(3).await,
        ["acme aged_unknown firing", "acme aged_unknown resolved", "acme aged_unknown firing"]
    );
}

#[tokio::test]
async fn each_vendor_has_its_own_alert_and_patience_and_an_id_cannot_ping_a_chat() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    rig.add_vendor("hasty", "MOCK")
        .set("default_route = 'acme'\nvendors.acme.unknown_older_than = '1h'");
    let gateway = rig.in_doubt([lose_reply(), lose_reply()]).await;

    gateway
        .accept(json!({ "id": "<!channel>", "to": TO, "body": "Hello", "route": "hasty" }))
        .await;

    let post = hook.until_posts(1).await.remove(0);
    gateway.stop().await;
    assert_eq!(hook.story(1).await, ["hasty aged_unknown firing"]);
    assert_eq!(post["oldest_id"], "<!channel>");
    assert!(!post["text"].as_str().unwrap().contains('<'));
}

#[tokio::test]
async fn a_second_message_at_the_vendor_alerts_until_someone_acknowledges_it() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let hook = Hook::attach(&mut rig).await;
    let gateway = rig.serve().await;
    gateway.send("n", TO).await;
    let key = gateway.until("n", "SENT").await["idempotency_key"].clone();
    let duplicate = json!({ "reference": key, "to": TO, "body": "Hello" });
    client().post(format!("{}/send", rig.mock.url())).json(&duplicate).send().await.unwrap();

    assert_eq!(rig.json("reconcile n").await["contradiction"], "second_message");

    hook.until_posts(1).await;
    rig.run("check").await.expect(2);
    rig.run("ack n --note apologised").await.expect(0);
    assert_eq!(rig.json("reconcile n").await["contradiction"], Value::Null);
    assert_eq!(hook.story(2).await, ["acme contradiction firing", "acme contradiction resolved"]);
}

#[tokio::test]
async fn a_wrong_password_alerts_long_before_anything_fails() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    rig.mock.script(TO, [Act::answer(status(401)), Act::deliver().over(Wire::Held)]);
    let gateway = rig.set("alerts.stalled_after = '100ms'").serve().await;
    gateway.send("n", TO).await;
    assert_eq!(hook.story(1).await, ["acme stalled firing"]);
    rig.until_calls(2).await;

    rig.mock.release();

    assert_eq!(hook.story(2).await, ["acme stalled firing", "acme stalled resolved"]);
}

#[tokio::test]
async fn a_row_that_waits_too_long_for_a_slot_is_overdue() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    rig.mock.script("slow", [Act::deliver().over(Wire::Held)]);
    let gateway =
        rig.set("alerts.overdue_after = '200ms'\nvendors.acme.concurrency = 1").serve().await;
    gateway.accept(note("slow")).await;
    rig.until_calls(1).await;

    gateway.accept(note("waiting")).await;

    assert_eq!(hook.story(1).await[0], "acme overdue firing");
}

#[tokio::test]
async fn failed_and_expired_rows_alert_until_they_are_replayed_or_acknowledged() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let gateway = rig.with_failed([note("n")]).await;
    gateway.accept(note_with("late", json!({ "expires_at": "2020-01-01T00:00:00Z" }))).await;
    hook.until_posts(1).await;
    assert_eq!(rig.json("check").await["alerts"][0]["count"], 2);

    rig.run("replay n --note fixed").await.expect(0);
    assert_eq!(rig.json("check").await["alerts"][0]["oldest_id"], "late");
    rig.run("ack late --note unwanted").await.expect(0);

    assert_eq!(hook.story(2).await, ["acme failed firing", "acme failed resolved"]);
}

#[tokio::test]
async fn a_failure_leaves_its_alert_by_itself_in_time() {
    let mut rig = Rig::new(Offers::Neither).await;
    let hook = Hook::attach(&mut rig).await;
    let _gateway = rig.set("alerts.failed_within = '5s'").with_failed([note("n")]).await;
    assert_eq!(hook.story(2).await, ["acme failed firing", "acme failed resolved"]);
}

#[tokio::test]
async fn a_failing_vendor_and_a_failing_lookup_each_alert_until_they_recover() {
    let mut rig = Rig::new(Offers::Lookup).await;
    let hook = Hook::attach(&mut rig).await;
    rig.set("alerts = { failing_after = '1ms', unknown_older_than = '1h' }\nvendors.acme.breaker.failures = 1");
    rig.mock.set_lookup(answering(status(500)));
    let _gateway = rig.in_doubt([lose_reply()]).await;
    hook.until_posts(2).await;

    rig.mock.set_lookup(Lookup::Working);

    let mut story = hook.story(4).await;
    story.sort();
    assert_eq!(
        story,
        [
            "acme lookup_failing firing",
            "acme lookup_failing resolved",
            "acme vendor_failing firing",
            "acme vendor_failing resolved"
        ]
    );
}

#[tokio::test]
#[ignore = "needs servers; run scripts/test"]
async fn a_source_that_is_down_alerts_once_across_a_restart() {
    let (mut rig, queue) = (Rig::new(Offers::Neither).await, Queue::new());
    let (hook, (_socket, dead)) = (Hook::attach(&mut rig).await, dead_address());
    rig.set(&queue.source())
        .set(&format!("alerts.failing_after = '100ms'\nsources.orders.url = 'amqp://{dead}/%2f'"));
    let gateway = rig.serve().await;
    hook.until_posts(1).await;
    assert_has(gateway.metrics().await, &["{source=\"orders\",alert=\"source_down\"} 1\n"]);
    gateway.stop().await;
    let gateway = rig.set("alerts.failing_after = '1h'").serve().await;
    gateway.until_source("down").await;
    assert_has(rig.run("check --all").await.expect(2).stdout, &["source-down.md"]);
    gateway.stop().await;

    let _gateway = rig.set(&queue.source()).serve().await;

    assert_eq!(hook.story(2).await, ["orders source_down firing", "orders source_down resolved"]);
}
