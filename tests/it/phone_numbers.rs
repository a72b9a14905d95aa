//! A phone number is found however it is typed, and is never taken for someone else's.

use crate::rig::*;

const MOBILE: &str = "+447400123456";

#[tokio::test]
async fn what_pasting_adds_to_a_number_is_never_sent_and_hides_it_from_no_erasure() {
    let twilio = Adapter::of_kind("twilio");
    let rig = twilio.rig().await;
    let gateway = rig.serve().await;
    let pasted = ["\u{202a}+447400123456\u{202c}", "+44\u{a0}7400\u{2011}123456", "'+447400123456"];
    for (id, to) in ids(3).iter().zip(pasted) {
        gateway.send(id, to).await;
        assert_eq!(gateway.submit(json!({ "id": id, "to": to, "body": "Hello" })).await.0, 200);
    }

    gateway.wait_for_count("SENT", 3).await;

    assert_eq!(rig.recipients(), [MOBILE; 3]);
    assert_eq!(rig.run_json(&format!("erase --to {MOBILE} --yes")).await["erased"], 3);
}

#[tokio::test]
async fn a_national_number_is_found_with_no_region_but_is_neither_unmasked_nor_acted_on() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    for (id, to) in [("gb", MOBILE), ("in", "+917400123456"), ("us", "+14155550134")] {
        rig.run(&format!("send --id {id} --to {to} --body Hello")).await.expect_exit(0);
    }
    let found = async |rig: &Rig, typed: &str| {
        pick_each(
            &rig.spawn(&["list", "--json", "--to", typed], b"").finish().await.json(),
            ["id", "to"],
        )
    };
    assert_eq!(found(&rig, "(415) 555-0134").await, json!([["us", "+14***0134"]]));
    assert_eq!(
        found(&rig, "07400 123456").await,
        json!([["in", "+91***3456"], ["gb", "+44***3456"]])
    );
    let preview = rig.run("cancel --to 07400-123456 --dry-run").await;
    assert_contains(preview.stdout + &preview.stderr, &["gb", "in"]);
    rig.run("cancel --to 07400-123456 --yes").await;
    rig.run("erase --to 07400-123456 --yes").await;
    assert_eq!(rig.run_json("stats").await["states"]["PENDING"], 3);

    rig.set("default_region = 'GB'");

    assert_eq!(found(&rig, "07400 123456").await[1], json!(["gb", MOBILE]));
    assert_eq!(rig.run_json("erase --to 07400-123456 --yes").await["erased"], 1);
    rig.serve().await.wait_for_count("SENT", 2).await;
    assert_eq!(rig.recipients(), ["+14155550134", "+917400123456"]);
}

#[tokio::test]
async fn the_allow_list_and_the_suppression_list_read_a_national_number_in_the_default_region() {
    let mut rig = Adapter::of_kind("twilio").rig().await;
    rig.set("default_region = 'GB'\nallow_recipients = ['+44*']");
    rig.run("suppression add +447400123457").await.expect_exit(0);
    let gateway = rig.serve().await;

    gateway.send("sent", "07400 123456").await;
    assert_eq!(
        gateway.submit(json!({ "id": "abroad", "to": "6581234567", "body": "Hello" })).await.0,
        422
    );
    gateway.send("stopped", "07400 123457").await;

    gateway.wait_for("sent", "SENT").await;
    gateway.wait_for("stopped", "suppressed").await;
    assert_eq!(rig.recipients(), [MOBILE]);
}

#[tokio::test]
async fn a_suppressed_number_gets_nothing_however_it_is_written() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    for entry in [MOBILE, "+6581234567", "0151-23456789", "ada@example.com"] {
        rig.run(&format!("suppression add {entry}")).await.expect_exit(0);
    }
    let gateway = rig.set("default_region = 'DE'").serve().await;
    let spellings = [
        "447400123456",
        "whatsapp:+447400123456",
        "6581234567",
        "+4915123456789",
        "'ada@example.com",
        "ada@example.com.",
    ];

    for (id, to) in ids(6).iter().zip(spellings) {
        gateway.send(id, to).await;
        assert_eq!(gateway.wait_until_idle(id).await["reason"], "suppressed", "{to}");
    }

    assert_eq!(rig.mock.record().calls, 0);
}
