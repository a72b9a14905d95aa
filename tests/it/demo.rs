//! `didsend demo` runs, reports what happened, and cleans up after itself.

use crate::rig::*;

#[tokio::test]
async fn the_demo_shows_no_duplicate_beside_a_retry_loop_that_makes_many() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    std::fs::create_dir(rig.path("tmp")).unwrap();
    rig.env.push(("TMPDIR", rig.path("tmp").to_str().unwrap().into()));

    let report = rig.run("demo --count 200").await.expect_exit(0).stdout;

    assert_contains(
        &report,
        &["UNKNOWN", "is SENT (found_by_lookup)", "The ledger and the vendor's record agree."],
    );
    let duplicates =
        report.lines().find_map(|line| line.trim().strip_prefix("duplicates")).unwrap();
    let duplicates: Vec<u32> =
        duplicates.split_whitespace().map(|count| count.parse().unwrap()).collect();
    assert!(duplicates[0] == 0 && duplicates[1] > 20, "{report}");
    assert_eq!(std::fs::read_dir(rig.path("tmp")).unwrap().count(), 0);
}

#[tokio::test]
async fn the_demo_passes_with_a_vendor_that_can_resolve_no_doubt_and_counts_what_is_left() {
    let report =
        Rig::new(VendorOffers::Nothing).await.run_json("demo --count 200 --offers neither").await;

    assert_eq!((&report["ok"], &report["didsend"]["duplicates"]), (&json!(true), &json!(0)));
    assert!(report["states"]["UNKNOWN"].as_u64() > Some(20));
    assert_eq!(report["states"]["UNKNOWN"], report["didsend"]["unknown"]);
}
