//! `allow_recipients` keeps staging from messaging real customers.

use crate::rig::*;

#[tokio::test]
async fn a_recipient_who_is_not_allowed_is_refused_at_intake() {
    let mut rig = Rig::new(Offers::Neither).await;
    let gateway = rig.set("allow_recipients = ['*@shop.example', '+1555*']").serve().await;

    let (status, problem) = gateway.submit(note("ada@real.example")).await;
    assert_eq!((status, &problem["field"]), (422, &json!("to")));
    assert_has(
        rig.run("send --to +447700900123 --body Hi").await.expect(1).stderr,
        &["allow_recipients"],
    );
    assert_eq!(gateway.batch(["ada@shop.example", TO].map(note)).await, [202, 202]);

    gateway.until_count("SENT", 2).await;
    assert_eq!(rig.recipients(), [TO, "ada@shop.example"]);
}

#[tokio::test]
async fn rows_copied_from_production_are_not_sent_to_anyone_who_is_not_allowed() {
    let mut rig = Rig::new(Offers::Neither).await;
    rig.run("send --id n --to +447700900123 --body Hi").await.expect(0);

    let gateway = rig.set("allow_recipients = []").serve().await;

    assert_has(gateway.until("n", "not_allowed").await["why"].to_string(), &["allow_recipients"]);
    assert_eq!(rig.mock.record().calls, 0);
}
