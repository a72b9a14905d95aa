//! Gives an ID to each row of a file that has no column of IDs.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

use super::submitter::{Row, Submission};
use crate::{
    cli::client::Client, intake::file::ID_PLACEHOLDER, ops::notifications::batches::CampaignIds,
};

/// Returns whether any row needed an ID.
pub async fn fill_in_ids(rows: &mut [Row], client: &Client) -> anyhow::Result<bool> {
    let mut lacking: Vec<&mut Submission> = Vec::new();
    for (_, row) in rows {
        match row {
            Ok(submission) if submission.notification.id.as_str().ends_with(ID_PLACEHOLDER) => {
                lacking.push(submission)
            }
            Ok(_) => {}
            Err(rejection) => {
                drop(rejection.id.take_if(|id| id.as_str().ends_with(ID_PLACEHOLDER)))
            }
        }
    }
    let Some(first) = lacking.first() else { return Ok(false) };
    let prefix = first.notification.id.as_str().trim_end_matches(ID_PLACEHOLDER).into();
    let recipients = lacking.iter().map(|row| row.notification.message.to.first().into()).collect();
    let ids = client.run(CampaignIds { prefix, recipients }).await?.ids;
    anyhow::ensure!(
        ids.len() == lacking.len(),
        "the answer does not seem to come from a didsend gateway; check --url"
    );
    for (submission, id) in lacking.into_iter().zip(ids) {
        let mut members: BTreeMap<String, Box<RawValue>> =
            serde_json::from_slice(&submission.json)?;
        members.insert("id".into(), to_raw_value(&id)?);
        submission.json = serde_json::to_vec(&members)?;
        submission.notification.id = id.parse().map_err(anyhow::Error::msg)?;
    }
    Ok(true)
}
