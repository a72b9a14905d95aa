//! What a long suppression list costs the notifications that are not on it.

use anyhow::Result;

use crate::{
    Bench,
    report::Report,
    sending::drain_more,
    setup::{Setup, write_lines},
    vendor::VendorBehaviour,
};

const SUPPRESSED: usize = 1_000_000;

pub async fn suppression(bench: &Bench) -> Result<()> {
    let count = bench.rows_or(50_000);
    let mut plain = Setup::new(bench, VendorBehaviour::Prompt).await?;
    let mut with_list = Setup::new(bench, VendorBehaviour::Prompt).await?;
    let folder = bench.new_folder()?;
    let file = folder.path().join("suppressed.txt");
    write_lines(&file, (0..SUPPRESSED).map(|number| format!("+4474{number:08}")))?;
    with_list.run(&["suppression", "import", &file.to_string_lossy()]).await?;

    let mut report =
        Report::new(format!("Draining {count} beside {SUPPRESSED} suppressed addresses"));
    for run in 0..usize::from(bench.runs) {
        let usual = drain_more(&mut plain, count, run * count).await?.rate;
        let rate = drain_more(&mut with_list, count, run * count).await?.rate;
        report.add("a second", rate);
        report.add("% of the rate with an empty list", 100.0 * rate / usual);
    }
    report.print();
    Ok(())
}
