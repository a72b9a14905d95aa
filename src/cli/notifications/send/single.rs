//! `didsend send --to ...`: submits one notification that flags describe.

use anyhow::bail;

use super::submitter::{Outcome, Submission, Submitter};
use crate::{
    cli::{notifications::inspect::summary, output::Output},
    model::State,
    ops::{notifications::Notifications, resource::Show},
};

/// Returns false if `--wait` was given and the notification is not SENT when the wait ends.
pub async fn send(submitter: &Submitter, json: Vec<u8>, output: Output) -> anyhow::Result<bool> {
    let submission = Submission::parse(json).map_err(|rejection| anyhow::anyhow!("{rejection}"))?;
    let text = match submitter.submit(&[&submission]).await?.pop() {
        Some(Outcome::New) => "Stored.",
        Some(Outcome::Duplicate) => "This was submitted before, so nothing was added.",
        Some(Outcome::Rejected { detail, .. }) => bail!("{detail}"),
        Some(Outcome::Deferred { why, .. }) => {
            bail!("{why}, so this was not stored; send it again later")
        }
        None => bail!("the submission got no answer; send it again with the same ID"),
    };
    output.print_text(text)?;
    let id = submission.notification.id;
    let has_waited = submitter.wait_if_asked(vec![id.clone()]).await?.is_some();
    let view = submitter.client.run(Show::<Notifications> { id }).await?;
    output.print(&view, || summary(&view))?;
    Ok(!has_waited || view.state == State::Sent)
}
