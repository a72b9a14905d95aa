//! The rows that an action applies to when "Every match" is ticked. They are listed once, before the
//! confirmation page, so the action never reaches a row that began to match later.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::{alert, archive, search};
use crate::{
    console::{
        error::Result,
        fields::{Fields, invalid_field},
        parts::note_text,
        text::format_count,
    },
    ledger::ResourceKind,
    model::{State, Tenant, Time},
    ops::{
        NotificationView, OpError, Ops,
        notifications::search::SearchQuery,
        parameters::PageCursor,
        replays::approvals::Approvals,
        resource::{List, MAX_PAGE_SIZE, Target},
    },
};

const MAX_ROWS: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub struct Selection {
    pub targets: Vec<Target<String>>,
    pub summary: Summary,
    pub listed_at: Time,
}

/// What the rows of an action are, in a few lines.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    /// How many rows fit each description.
    pub groups: BTreeMap<String, u64>,
    pub in_doubt: u64,
}

impl Summary {
    pub fn add_notification(&mut self, view: &NotificationView) {
        let tenant = if view.tenant == Tenant::default() {
            String::new()
        } else {
            format!(", for {}", view.tenant)
        };
        self.add(format!("{} through {}{tenant}", view.state, view.vendor));
        self.in_doubt += u64::from(view.state == State::Unknown);
    }

    pub fn render(&self) -> Markup {
        html! {
            ul #summary.card {
                @for (description, count) in &self.groups { li { strong { (format_count(*count)) } " " (note_text(description)) } }
            }
        }
    }

    fn add(&mut self, description: String) {
        *self.groups.entry(description).or_default() += 1;
    }
}

impl Selection {
    /// Lists every page of the list that `form` came from.
    pub async fn of_every_match(ops: &Ops, form: &Fields) -> Result<Self> {
        let list_url: String = form.require("back")?;
        let (path, query) = list_url.split_once('?').unwrap_or((&list_url, ""));
        let query = Fields::parse(query.as_bytes())?.without(&["cursor"]);
        let mut selection =
            Self { targets: Vec::new(), summary: Summary::default(), listed_at: ops.ledger.now() };
        let mut cursor = None;
        loop {
            cursor = match path {
                "/console/archive" => selection.add_entries(ops, &query, cursor).await?,
                "/console/approvals" => selection.add_requests(ops, cursor).await?,
                _ => selection.add_notifications(ops, path, &query, cursor).await?,
            };
            if selection.targets.len() > MAX_ROWS {
                let limit = format_count(MAX_ROWS as u64);
                return Err(OpError::Invalid(format!(
                    "over {limit} rows match; narrow the filter"
                ))
                .into());
            }
            if cursor.is_none() {
                break;
            }
        }
        if selection.targets.is_empty() {
            return Err(OpError::Invalid("no row matches any longer".into()).into());
        }
        // The oldest go first, as they would have been sent.
        selection.targets.reverse();
        Ok(selection)
    }

    async fn add_notifications(
        &mut self,
        ops: &Ops,
        path: &str,
        query: &Fields,
        cursor: Option<PageCursor>,
    ) -> Result<Option<PageCursor>> {
        let filters = SearchQuery { cursor: cursor.clone(), ..search::read_query(query)? };
        let page = match path {
            "/console/search" => ops.search_without_near_matches(filters, MAX_PAGE_SIZE).await?,
            "/console/triage" => {
                let in_doubt = SearchQuery { state: Some(State::Unknown), text: None, ..filters };
                ops.search_without_near_matches(in_doubt, MAX_PAGE_SIZE).await?
            }
            "/console/alert" => alert::read_page(ops, query, cursor, MAX_PAGE_SIZE).await?.page,
            _ => return Err(invalid_field("back", "it is not a list")),
        };
        for view in page.items {
            self.summary.add_notification(&view);
            self.targets.push(Target {
                id: view.id.to_string(),
                tenant: Some(view.tenant),
                revision: Some(view.revision),
            });
        }
        Ok(page.next)
    }

    async fn add_entries(
        &mut self,
        ops: &Ops,
        query: &Fields,
        cursor: Option<PageCursor>,
    ) -> Result<Option<PageCursor>> {
        let list = List { filter: archive::read_filter(query)?, limit: None, cursor };
        let page = ops.run(list.with_largest_page()).await?;
        for entry in page.items {
            self.summary.add(format!(
                "{} from {}, archived as {}",
                entry.state, entry.source, entry.reason
            ));
            self.targets.push(Target {
                id: entry.number.to_string(),
                tenant: None,
                revision: Some(entry.revision),
            });
        }
        Ok(page.next)
    }

    /// A replay from the archive is left out, because its approver must see its correction.
    async fn add_requests(
        &mut self,
        ops: &Ops,
        cursor: Option<PageCursor>,
    ) -> Result<Option<PageCursor>> {
        let page = ops.run(List { filter: Approvals::default(), limit: None, cursor }).await?;
        for approval in
            page.items.iter().filter(|approval| approval.subject == ResourceKind::Notification)
        {
            let request = &approval.request;
            let risk = if request["accept_duplicate_risk"] == true {
                ", at the risk of a duplicate"
            } else {
                ""
            };
            let lookup =
                if request["despite_lookup"] == true { ", despite the lookup" } else { "" };
            let note = request["note"].as_str().unwrap_or_default();
            self.summary
                .add(format!("requested by {}{risk}{lookup}: {note}", approval.requested_by.0));
            self.targets.push(Target {
                id: approval.number.to_string(),
                tenant: None,
                revision: None,
            });
        }
        Ok(page.next)
    }
}
