//! Of an order's notifications, only the ones that still matter go out.

use crate::rig::*;

fn about(id: &str, version: i64, effect: &str) -> Value {
    note_with(id, json!({ "order": { "id": "1042", "version": version }, "effect": effect }))
}

fn bare_cancellation(version: Option<i64>) -> Value {
    json!({ "id": "cancel", "order": { "id": "1042", "version": version, "cancelled": true } })
}

fn half(mut note: Value) -> Value {
    note["prepare"] = true.into();
    note
}

/// Each in a commit of its own, while no gateway runs.
async fn store(rig: &Rig, notes: &[Value]) {
    for note in notes {
        rig.spawn(&["send"], note.to_string().as_bytes()).finish().await.expect(0);
    }
}

async fn fate(gateway: &Gateway, id: &str) -> Value {
    pick(&gateway.until_at_rest(id).await, ["reason", "superseded_by"])
}

#[tokio::test]
async fn a_second_id_for_one_version_is_skipped_and_points_at_the_first() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    gateway
        .batch([about("first", 1, "sms"), about("beside", 1, "sms"), about("mail", 1, "mail")])
        .await;
    gateway.until("first", "SENT").await;

    let (status, later) = gateway.submit(about("later", 1, "sms")).await;

    assert_eq!((status, &later["state"]), (202, &json!("SKIPPED")));
    for id in ["beside", "later"] {
        assert_eq!(fate(&gateway, id).await, json!(["same_effect", "first"]));
    }
    gateway.until("mail", "SENT").await;
    assert_eq!(rig.recipients(), ["first", "mail"]);
}

#[tokio::test]
async fn a_lower_version_is_stale_whichever_arrived_first() {
    for versions in [[1, 2, 3], [3, 2, 1], [2, 3, 1]] {
        for in_one_commit in [true, false] {
            let rig = Rig::new(Offers::Neither).await;
            let notes = versions.map(|version| about(&format!("v{version}"), version, "sms"));
            store(&rig, &if in_one_commit { vec![json!(notes)] } else { notes.into() }).await;

            let gateway = rig.serve().await;

            gateway.until("v3", "SENT").await;
            assert_eq!(fate(&gateway, "v2").await, json!(["stale", "v3"]));
            assert_eq!(gateway.record("v1").await["reason"], "stale");
            assert_eq!(rig.recipients(), ["v3"]);
        }
    }
}

#[tokio::test]
async fn a_later_version_follows_one_that_was_sent_and_an_earlier_one_does_not() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;

    for (id, version) in [("v2", 2), ("v5", 5), ("v3", 3)] {
        gateway.accept(about(id, version, "sms")).await;
        gateway.until_at_rest(id).await;
    }

    assert_eq!(fate(&gateway, "v3").await, json!(["stale", "v5"]));
    assert_eq!(rig.recipients(), ["v2", "v5"]);
}

#[tokio::test]
async fn an_order_without_an_effect_or_an_effect_without_an_order_skips_nothing() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    let (order, effect) = (json!({ "order": { "id": "1" } }), json!({ "effect": "sms" }));

    let fields = [("a", &order), ("b", &order), ("c", &effect), ("d", &effect)];
    gateway.batch(fields.map(|(id, fields)| note_with(id, fields.clone()))).await;

    gateway.until_count("SENT", 4).await;
    assert_eq!(rig.recipients(), ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn a_failed_row_gives_up_its_effect_and_an_unknown_one_does_not() {
    let rig = Rig::new(Offers::Neither).await;
    rig.mock.script("failed", [Act::answer(status(422))]);
    rig.mock.script("unknown", [lose_reply()]);
    let gateway = rig.serve().await;

    for (id, state) in [("failed", "FAILED"), ("unknown", "UNKNOWN"), ("third", "SKIPPED")] {
        gateway.accept(about(id, 1, "sms")).await;
        assert_eq!(gateway.until_at_rest(id).await["state"], state);
    }

    assert_eq!(rig.recipients(), ["unknown"]);
}

#[tokio::test]
async fn a_half_message_takes_its_effect_at_commit() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    gateway.batch([half(about("half", 2, "sms")), half(about("never", 9, "sms"))]).await;
    gateway.accept(about("whole", 2, "sms")).await;
    gateway.until("whole", "SENT").await;

    gateway.act("never", "rollback").await;
    let (_, committed) = gateway.act("half", "commit").await;

    assert_eq!(pick(&committed, ["reason", "superseded_by"]), json!(["same_effect", "whole"]));
    assert_eq!(rig.recipients(), ["whole"]);
}

#[tokio::test]
async fn a_cancellation_stops_every_lower_version_whatever_its_effect_and_whenever_it_arrives() {
    let rig = Rig::new(Offers::Neither).await;
    let no_effect = note_with("plain", json!({ "order": { "id": "1042", "version": 1 } }));
    let before = [about("sms", 1, "sms"), no_effect, half(about("half", 2, "mail"))];
    store(&rig, &before).await;
    store(&rig, &[bare_cancellation(Some(3))]).await;
    let gateway = rig.serve().await;

    gateway
        .batch([about("late", 2, "push"), about("same", 3, "sms"), about("next", 4, "mail")])
        .await;
    gateway.act("half", "commit").await;

    for id in ["sms", "plain", "half", "late"] {
        assert_eq!(fate(&gateway, id).await, json!(["order_cancelled", "cancel"]), "{id}");
    }
    let bare = gateway.record("cancel").await;
    assert_eq!(pick(&bare, ["state", "reason", "to"]), json!(["SKIPPED", "no_recipient", null]));
    gateway.until_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["next", "same"]);
}

#[tokio::test]
async fn a_cancellation_with_no_version_may_be_the_notice_and_stops_all_the_rest() {
    let rig = Rig::new(Offers::Neither).await;
    let gateway = rig.serve().await;
    gateway
        .accept(note_with("placed", json!({ "order": { "id": "1042" }, "effect": "sms" })))
        .await;
    gateway.until("placed", "SENT").await;
    let cancelled = json!({ "order": { "id": "1042", "cancelled": true }, "effect": "sms" });

    gateway.batch([note_with("notice", cancelled), about("shipped", 7, "mail")]).await;

    gateway.until("notice", "SENT").await;
    assert_eq!(fate(&gateway, "shipped").await, json!(["order_cancelled", "notice"]));
    assert_eq!(rig.recipients(), ["notice", "placed"]);
}

#[tokio::test]
async fn a_prepared_cancellation_stops_nothing_until_it_is_committed() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.add_vendor("second", "MOCK").serve().await;
    let routed = |id, effect| {
        note_with(id, json!({ "route": "acme", "order": { "id": "1042" }, "effect": effect }))
    };
    gateway.batch([half(bare_cancellation(None)), routed("before", "sms")]).await;
    gateway.until("before", "SENT").await;

    assert_eq!(gateway.act("cancel", "commit").await.1["reason"], "no_recipient");

    assert_eq!(gateway.submit(routed("after", "mail")).await.1["reason"], "order_cancelled");
    assert_eq!(rig.recipients(), ["before"]);
}

#[tokio::test]
async fn being_superseded_ends_no_doubt_and_prevents_any_further_call() {
    for superseder in [about("v2", 2, "sms"), bare_cancellation(Some(2))] {
        let mut rig = Rig::new(Offers::Lookup).await;
        rig.impatient().mock.set_lookup(answering(status(500)));
        rig.mock.script("v1", [Act::lose_request()]);
        let gateway = rig.serve().await;
        gateway.accept(about("v1", 1, "sms")).await;
        gateway.until("v1", "UNKNOWN").await;

        gateway.accept(superseder.clone()).await;

        let record = gateway.record("v1").await;
        assert_eq!(pick(&record, ["state", "superseded_by"]), json!(["UNKNOWN", superseder["id"]]));
        rig.mock.set_lookup(Lookup::Working);
        gateway.until("v1", "SKIPPED").await;
        assert_eq!(rig.calls_and_deliveries("v1"), (1, 0));
    }
}

#[tokio::test]
async fn a_withdrawn_finding_does_not_revive_a_row_whose_effect_another_has_taken() {
    let mut rig = Rig::new(Offers::Key).await;
    rig.impatient().set("reconcile.delays = ['1h']").mock.script("old", [Act::lose_request()]);
    let gateway = rig.serve().await;
    gateway.accept(about("old", 1, "sms")).await;
    gateway.until("old", "UNKNOWN").await;
    let resolve = async || rig.run("resolve old --as failed --note absent").await.code == Some(0);
    until("it can be resolved", async || resolve().await.then_some(())).await;
    gateway.accept(about("new", 1, "sms")).await;
    gateway.until("new", "SENT").await;

    rig.run("resolve old --as unknown --note unsure").await.expect(0);

    assert_has(rig.run("reconcile old").await.stdout, &["superseded"]);
    assert_eq!(rig.recipients(), ["new"]);
}

#[tokio::test]
async fn gateways_that_race_on_an_order_send_one_message_for_each_effect() {
    const ORDERS: usize = 60;
    let rig = Rig::new(Offers::Neither).await;
    let gateways = [rig.serve().await, rig.serve().await];
    let submit = |(order, side): (usize, usize)| {
        let fields =
            json!({ "to": format!("n{order:05}"), "order": { "id": order }, "effect": "sms" });
        gateways[side].accept(note_with(&format!("{order}-{side}"), fields))
    };

    for order in 0..ORDERS {
        tokio::join!(submit((order, 0)), submit((order, 1)));
    }

    gateways[0].until_count("SKIPPED", ORDERS).await;
    gateways[0].until_count("SENT", ORDERS).await;
    assert_eq!(rig.recipients(), ids(ORDERS));
}

#[tokio::test]
async fn a_cancellation_that_races_with_a_commit_or_an_arrival_still_stops_it() {
    const ORDERS: usize = 40;
    let rig = Rig::new(Offers::Neither).await;
    let (one, other) = (rig.serve().await, rig.serve().await);

    for order in 0..ORDERS {
        let later =
            json!({ "order": { "id": order, "version": 1 }, "send_at": "2999-01-01T00:00:00Z" });
        let (prepared, whole) = (format!("half-{order}"), format!("whole-{order}"));
        one.accept(half(note_with(&prepared, later.clone()))).await;
        let cancel =
            json!({ "id": order, "order": { "id": order, "version": 2, "cancelled": true } });
        tokio::join!(
            one.act(&prepared, "commit"),
            one.accept(note_with(&whole, later)),
            other.accept(cancel)
        );
    }

    let states = one.fetch("/v1/stats").await["states"].clone();
    assert_eq!(pick(&states, ["SKIPPED", "PENDING", "PREPARED"]), json!([ORDERS * 3, 0, 0]));
}

#[tokio::test]
async fn a_failed_row_that_turns_out_sent_takes_its_effect_back() {
    let rig = Rig::new(Offers::Neither).await;
    rig.mock.script("old", [Act::answer(status(422))]);
    let gateway = rig.serve().await;
    gateway.accept(about("old", 1, "sms")).await;
    gateway.until("old", "FAILED").await;
    gateway.stop().await;
    store(&rig, &[about("new", 1, "sms")]).await;

    rig.run("resolve old --as sent --note seen").await.expect(0);

    assert_eq!(fate(&rig.serve().await, "new").await, json!(["same_effect", "old"]));
    assert_eq!(rig.calls_and_deliveries("new"), (0, 0));
}
