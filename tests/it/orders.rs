//! Of the notifications about one order, only those that still matter are sent. A duplicate of an
//! effect, a stale version and anything for a cancelled order are skipped.

use crate::rig::*;

/// A notification about this version of order 1042.
fn for_order(id: &str, version: i64, effect: &str) -> Value {
    notification_with(
        id,
        json!({ "order": { "id": "1042", "version": version }, "effect": effect }),
    )
}

/// Cancels order 1042. It has no recipient, so it sends nothing itself.
fn bare_cancellation(version: Option<i64>) -> Value {
    json!({ "id": "cancel", "order": { "id": "1042", "version": version, "cancelled": true } })
}

fn prepared(mut notification: Value) -> Value {
    notification["prepare"] = true.into();
    notification
}

/// Stores each submission in its own commit, without a gateway.
async fn store_each(rig: &Rig, notifications: &[Value]) {
    for notification in notifications {
        rig.spawn(&["send"], notification.to_string().as_bytes()).finish().await.expect_exit(0);
    }
}

/// Waits until a notification is finished, and returns its reason and what superseded it.
async fn reason_and_superseder(gateway: &Gateway, id: &str) -> Value {
    pick(&gateway.wait_until_idle(id).await, ["reason", "superseded_by"])
}

#[tokio::test]
async fn a_second_id_for_one_version_is_skipped_and_points_at_the_first() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    gateway
        .submit_batch([
            for_order("first", 1, "sms"),
            for_order("beside", 1, "sms"),
            for_order("mail", 1, "mail"),
        ])
        .await;
    gateway.wait_for("first", "SENT").await;

    let (status, later) = gateway.submit(for_order("later", 1, "sms")).await;

    assert_eq!((status, &later["state"]), (202, &json!("SKIPPED")));
    for id in ["beside", "later"] {
        assert_eq!(reason_and_superseder(&gateway, id).await, json!(["same_effect", "first"]));
    }
    gateway.wait_for("mail", "SENT").await;
    assert_eq!(rig.recipients(), ["first", "mail"]);
}

#[tokio::test]
async fn a_lower_version_is_stale_whichever_arrived_first() {
    for versions in [[1, 2, 3], [3, 2, 1], [2, 3, 1]] {
        for in_one_commit in [true, false] {
            let rig = Rig::new(VendorOffers::Nothing).await;
            let notifications =
                versions.map(|version| for_order(&format!("v{version}"), version, "sms"));
            let submissions =
                if in_one_commit { vec![json!(notifications)] } else { notifications.into() };
            store_each(&rig, &submissions).await;

            let gateway = rig.serve().await;

            gateway.wait_for("v3", "SENT").await;
            assert_eq!(reason_and_superseder(&gateway, "v2").await, json!(["stale", "v3"]));
            assert_eq!(gateway.fetch_record("v1").await["reason"], "stale");
            assert_eq!(rig.recipients(), ["v3"]);
        }
    }
}

#[tokio::test]
async fn after_a_version_is_sent_a_later_version_is_sent_too_and_an_earlier_one_is_not() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;

    for (id, version) in [("v2", 2), ("v5", 5), ("v3", 3)] {
        gateway.accept(for_order(id, version, "sms")).await;
        gateway.wait_until_idle(id).await;
    }

    assert_eq!(reason_and_superseder(&gateway, "v3").await, json!(["stale", "v5"]));
    assert_eq!(rig.recipients(), ["v2", "v5"]);
}

#[tokio::test]
async fn an_order_without_an_effect_or_an_effect_without_an_order_skips_nothing() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    let order = json!({ "order": { "id": "1" } });
    let effect = json!({ "effect": "sms" });

    let fields = [("a", &order), ("b", &order), ("c", &effect), ("d", &effect)];
    gateway.submit_batch(fields.map(|(id, fields)| notification_with(id, fields.clone()))).await;

    gateway.wait_for_count("SENT", 4).await;
    assert_eq!(rig.recipients(), ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn another_notification_may_replace_a_failed_one_for_the_same_effect_but_not_an_unknown_one()
{
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("failed", [Act::answer(status_reply(422))]);
    rig.mock.script("unknown", [lose_reply()]);
    let gateway = rig.serve().await;

    for (id, state) in [("failed", "FAILED"), ("unknown", "UNKNOWN"), ("third", "SKIPPED")] {
        gateway.accept(for_order(id, 1, "sms")).await;
        assert_eq!(gateway.wait_until_idle(id).await["state"], state);
    }

    assert_eq!(rig.recipients(), ["unknown"]);
}

#[tokio::test]
async fn a_prepared_message_competes_for_its_effect_only_when_it_is_committed() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    gateway
        .submit_batch([
            prepared(for_order("half", 2, "sms")),
            prepared(for_order("never", 9, "sms")),
        ])
        .await;
    gateway.accept(for_order("whole", 2, "sms")).await;
    gateway.wait_for("whole", "SENT").await;

    gateway.post_action("never", "rollback").await;
    let (_, committed) = gateway.post_action("half", "commit").await;

    assert_eq!(pick(&committed, ["reason", "superseded_by"]), json!(["same_effect", "whole"]));
    assert_eq!(rig.recipients(), ["whole"]);
}

#[tokio::test]
async fn a_cancellation_stops_every_lower_version_whatever_its_effect_and_whenever_it_arrives() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let no_effect = notification_with("plain", json!({ "order": { "id": "1042", "version": 1 } }));
    let before = [for_order("sms", 1, "sms"), no_effect, prepared(for_order("half", 2, "mail"))];
    store_each(&rig, &before).await;
    store_each(&rig, &[bare_cancellation(Some(3))]).await;
    let gateway = rig.serve().await;

    gateway
        .submit_batch([
            for_order("late", 2, "push"),
            for_order("same", 3, "sms"),
            for_order("next", 4, "mail"),
        ])
        .await;
    gateway.post_action("half", "commit").await;

    for id in ["sms", "plain", "half", "late"] {
        assert_eq!(
            reason_and_superseder(&gateway, id).await,
            json!(["order_cancelled", "cancel"]),
            "{id}"
        );
    }
    let bare = gateway.fetch_record("cancel").await;
    assert_eq!(pick(&bare, ["state", "reason", "to"]), json!(["SKIPPED", "no_recipient", null]));
    gateway.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["next", "same"]);
}

#[tokio::test]
async fn a_cancellation_with_no_version_can_itself_be_sent_and_stops_all_the_rest() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;
    gateway
        .accept(notification_with("placed", json!({ "order": { "id": "1042" }, "effect": "sms" })))
        .await;
    gateway.wait_for("placed", "SENT").await;
    let cancelled = json!({ "order": { "id": "1042", "cancelled": true }, "effect": "sms" });

    gateway
        .submit_batch([notification_with("notice", cancelled), for_order("shipped", 7, "mail")])
        .await;

    gateway.wait_for("notice", "SENT").await;
    assert_eq!(
        reason_and_superseder(&gateway, "shipped").await,
        json!(["order_cancelled", "notice"])
    );
    assert_eq!(rig.recipients(), ["notice", "placed"]);
}

#[tokio::test]
async fn a_prepared_cancellation_stops_nothing_until_it_is_committed() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.add_vendor("second", "MOCK").serve().await;
    let routed = |id, effect| {
        notification_with(
            id,
            json!({ "route": "acme", "order": { "id": "1042" }, "effect": effect }),
        )
    };
    gateway.submit_batch([prepared(bare_cancellation(None)), routed("before", "sms")]).await;
    gateway.wait_for("before", "SENT").await;

    assert_eq!(gateway.post_action("cancel", "commit").await.1["reason"], "no_recipient");

    assert_eq!(gateway.submit(routed("after", "mail")).await.1["reason"], "order_cancelled");
    assert_eq!(rig.recipients(), ["before"]);
}

#[tokio::test]
async fn being_superseded_ends_no_doubt_and_prevents_any_further_call() {
    for superseder in [for_order("v2", 2, "sms"), bare_cancellation(Some(2))] {
        let mut rig = Rig::new(VendorOffers::Lookup).await;
        rig.use_short_timeout().mock.set_lookup(answering(status_reply(500)));
        rig.mock.script("v1", [Act::lose_request()]);
        let gateway = rig.serve().await;
        gateway.accept(for_order("v1", 1, "sms")).await;
        gateway.wait_for("v1", "UNKNOWN").await;

        gateway.accept(superseder.clone()).await;

        let record = gateway.fetch_record("v1").await;
        assert_eq!(pick(&record, ["state", "superseded_by"]), json!(["UNKNOWN", superseder["id"]]));
        rig.mock.set_lookup(Lookup::Working);
        gateway.wait_for("v1", "SKIPPED").await;
        assert_eq!(rig.calls_and_deliveries("v1"), (1, 0));
    }
}

#[tokio::test]
async fn withdrawing_a_manual_resolution_does_not_revive_a_notification_that_another_replaced() {
    let mut rig = Rig::new(VendorOffers::Key).await;
    rig.use_short_timeout()
        .set("reconcile.delays = ['1h']")
        .mock
        .script("old", [Act::lose_request()]);
    let gateway = rig.serve().await;
    gateway.accept(for_order("old", 1, "sms")).await;
    gateway.wait_for("old", "UNKNOWN").await;
    let resolve =
        async || rig.run("resolve old --as failed --note absent").await.exit_code == Some(0);
    wait_until("the resolution is allowed", async || resolve().await).await;
    gateway.accept(for_order("new", 1, "sms")).await;
    gateway.wait_for("new", "SENT").await;

    rig.run("resolve old --as unknown --note unsure").await.expect_exit(0);

    assert_contains(rig.run("reconcile old").await.stdout, &["superseded"]);
    assert_eq!(rig.recipients(), ["new"]);
}

#[tokio::test]
async fn gateways_that_race_on_an_order_send_one_message_for_each_effect() {
    const ORDERS: usize = 60;
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateways = [rig.serve().await, rig.serve().await];
    let submit = |(order, side): (usize, usize)| {
        let fields =
            json!({ "to": format!("n{order:05}"), "order": { "id": order }, "effect": "sms" });
        gateways[side].accept(notification_with(&format!("{order}-{side}"), fields))
    };

    for order in 0..ORDERS {
        tokio::join!(submit((order, 0)), submit((order, 1)));
    }

    gateways[0].wait_for_count("SKIPPED", ORDERS).await;
    gateways[0].wait_for_count("SENT", ORDERS).await;
    assert_eq!(rig.recipients(), ids(ORDERS));
}

#[tokio::test]
async fn a_cancellation_that_races_with_a_commit_or_an_arrival_still_stops_it() {
    const ORDERS: usize = 40;
    let rig = Rig::new(VendorOffers::Nothing).await;
    let one = rig.serve().await;
    let other = rig.serve().await;

    for order in 0..ORDERS {
        let later =
            json!({ "order": { "id": order, "version": 1 }, "send_at": "2999-01-01T00:00:00Z" });
        let prepared_id = format!("half-{order}");
        let whole_id = format!("whole-{order}");
        one.accept(prepared(notification_with(&prepared_id, later.clone()))).await;
        let cancel =
            json!({ "id": order, "order": { "id": order, "version": 2, "cancelled": true } });
        tokio::join!(
            one.post_action(&prepared_id, "commit"),
            one.accept(notification_with(&whole_id, later)),
            other.accept(cancel)
        );
    }

    let states = one.fetch("/v1/stats").await["states"].clone();
    assert_eq!(pick(&states, ["SKIPPED", "PENDING", "PREPARED"]), json!([ORDERS * 3, 0, 0]));
}

#[tokio::test]
async fn a_failed_notification_that_turns_out_sent_supersedes_its_replacement() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.mock.script("old", [Act::answer(status_reply(422))]);
    let gateway = rig.serve().await;
    gateway.accept(for_order("old", 1, "sms")).await;
    gateway.wait_for("old", "FAILED").await;
    gateway.stop().await;
    store_each(&rig, &[for_order("new", 1, "sms")]).await;

    rig.run("resolve old --as sent --note seen").await.expect_exit(0);

    assert_eq!(
        reason_and_superseder(&rig.serve().await, "new").await,
        json!(["same_effect", "old"])
    );
    assert_eq!(rig.calls_and_deliveries("new"), (0, 0));
}
