//! Where a lane finds its rows: in its own vendor's queues, and in those of a shut vendor that it
//! stands in for. A row moves only when its backup has a slot for it, so whatever is still waiting
//! when the first vendor recovers goes through that one.

use std::{sync::Arc, time::Duration};

use super::{
    Ledger, Result,
    rows::{RECORD, RECORD_WIDTH, URGENT, queue, queues},
    store::{Sql, Transaction},
};
use crate::model::{
    Gates, Lane, Passage, Policies, Record, Route, RouteName, SMALL_MESSAGE, Time, VendorName,
};

pub(super) struct DueRow {
    pub record: Arc<Record>,
    /// About how many bytes its content takes.
    pub size: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sizes {
    Any,
    /// Only those that no limit on uploads holds back.
    Small,
}

#[derive(Clone, Copy)]
pub(super) struct Supply<'a> {
    vendor: &'a VendorName,
    queues: &'static [u32],
    rows: Rows<'a>,
}

#[derive(Clone, Copy)]
enum Rows<'a> {
    All,
    /// Those that may change vendor on this route.
    Movable(&'a RouteName),
    /// All but the urgent ones that a backup will take.
    Unspared,
    /// Those never called, least urgent and newest first.
    ForTrial,
    /// Those that expire while they wait for a call.
    Expiring,
}

/// Everything that decides which rows are a lane's to take.
pub(super) struct Outlook<'a, 'g> {
    pub policies: &'a Policies,
    pub gates: &'g Gates,
    pub now: Time,
}

impl<'a> Outlook<'a, '_> {
    pub fn passage(&self, vendor: &VendorName) -> Passage {
        let gate = self.gates.get(vendor);
        gate.map_or(Passage::Open, |gate| gate.passage(self.policies.of(vendor), self.now))
    }

    pub fn supplies(&self, vendor: &'a VendorName, lane: Lane) -> Vec<Supply<'a>> {
        let own = |rows| Supply { vendor, queues: queues(lane), rows };
        match lane {
            Lane::Calls => {
                let rows = if self.spares(vendor) { Rows::Unspared } else { Rows::All };
                [own(rows)].into_iter().chain(self.stand_ins(vendor)).collect()
            }
            Lane::Timers => vec![own(Rows::All), own(Rows::Expiring)],
            Lane::Looks | Lane::CheckBacks => vec![own(Rows::All)],
        }
    }

    /// Where a trial looks first.
    pub fn for_trial(&self, vendor: &'a VendorName) -> Option<Supply<'a>> {
        let is_gentle = self.gates.get(vendor)?.spares_urgent_rows(self.now);
        is_gentle.then_some(Supply {
            vendor,
            queues: &queues(Lane::Calls)[2..],
            rows: Rows::ForTrial,
        })
    }

    fn stand_ins(&self, backup: &VendorName) -> Vec<Supply<'a>> {
        let mut supplies = Vec::new();
        for (name, route) in routes_through(self.policies, backup) {
            // With no vendor open, one that is due a trial needs a row to make it with.
            if self.first_open(route).is_some_and(|first| first != backup) {
                continue;
            }
            for vendor in route.vendors.iter().filter(|vendor| *vendor != backup) {
                let queues = match self.passage(vendor) {
                    Passage::Shut => queues(Lane::Calls),
                    _ if self.spares(vendor) => &[URGENT],
                    _ => continue,
                };
                supplies.push(Supply { vendor, queues, rows: Rows::Movable(name) });
            }
        }
        supplies
    }

    /// Whether its trials leave the urgent rows to its backups.
    fn spares(&self, vendor: &VendorName) -> bool {
        let mut named = routes_through(self.policies, vendor)
            .filter(|(name, _)| name.as_str() != vendor.as_str());
        self.gates.get(vendor).is_some_and(|gate| gate.spares_urgent_rows(self.now))
            && named.all(|(_, route)| self.first_open(route).is_some())
    }

    fn first_open(&self, route: &'a Route) -> Option<&'a VendorName> {
        route.vendors.iter().find(|vendor| self.passage(vendor) == Passage::Open)
    }
}

fn routes_through<'a>(
    policies: &'a Policies,
    vendor: &VendorName,
) -> impl Iterator<Item = (&'a RouteName, &'a Route)> {
    policies.routes.iter().filter(move |(_, route)| route.vendors.contains(vendor))
}

impl<'a> Supply<'a> {
    /// The column that says when a row is due.
    fn time(self) -> &'static str {
        if matches!(self.rows, Rows::Expiring) { "expiring_at" } else { "due_at" }
    }

    fn queues(self, separator: &str) -> String {
        self.queues.iter().map(u32::to_string).collect::<Vec<_>>().join(separator)
    }

    /// `queue` continues a condition on that column.
    fn rows_in(self, queue: &str) -> String {
        let (index, condition) = match self.rows {
            Rows::All => ("due", String::new()),
            Rows::Movable(_) => ("movable", "AND movable_on = $2".into()),
            Rows::Unspared => ("due", format!("AND (queue <> {URGENT} OR movable_on IS NULL)")),
            Rows::ForTrial => ("due", "AND retrying_since IS NULL".into()),
            Rows::Expiring => {
                return "notifications AS n @by(notifications_expiring)
                        WHERE vendor = $1 AND expiring_at IS NOT NULL"
                    .into();
            }
        };
        format!(
            "notifications AS n @by(notifications_{index})
             WHERE queue {queue} AND vendor = $1 AND due_at IS NOT NULL {condition}"
        )
    }

    fn sql(self, text: String) -> Sql<'a> {
        let sql = Sql::new(text).bind(self.vendor);
        if let Rows::Movable(route) = self.rows { sql.bind(route) } else { sql }
    }
}

impl Transaction<'_> {
    /// Locks the most urgent rows whose next step has come, passing over another gateway's.
    pub(super) async fn due(
        &mut self,
        supplies: &[Supply<'_>],
        sizes: Sizes,
        limit: usize,
    ) -> Result<Vec<DueRow>> {
        let mut due = Vec::new();
        for supply in supplies {
            let rows = supply.rows_in(&format!("IN ({})", supply.queues(", ")));
            let order = match supply.rows {
                Rows::Expiring => "expiring_at",
                Rows::ForTrial => "queue DESC, due_at DESC",
                _ => "queue, due_at",
            };
            let sql = supply.sql(format!("SELECT {RECORD}, n.size FROM {rows}"));
            let sql = sql.and(&format!("{} <= ?", supply.time()), Some(self.now));
            let sql = sql.and("n.size <= ?", (sizes == Sizes::Small).then_some(SMALL_MESSAGE));
            let sql = sql.push(&format!(" ORDER BY {order}")).limit(limit).push(" @skip_locked");
            due.extend(self.due_rows(sql).await?);
        }
        due.sort_by_key(|DueRow { record, .. }| {
            record.facts.next.map(|next| (queue(next.step, record.priority), next.at))
        });
        due.truncate(limit);
        Ok(due)
    }

    /// `sql` selects [`RECORD`] and the size of some rows, and locks them.
    pub(super) async fn due_rows(&mut self, sql: Sql<'_>) -> Result<Vec<DueRow>> {
        let rows = self.all(sql).await?;
        let mut due = Vec::with_capacity(rows.len());
        for (row, record) in rows.iter().zip(self.readable(&rows).await?) {
            if let Some(record) = record {
                let size = row.count(RECORD_WIDTH).unwrap_or_default();
                due.push(DueRow { record: record.into(), size });
            }
        }
        Ok(due)
    }
}

impl Ledger {
    /// How long until the lane next has something to do, and may do it.
    pub async fn next_due(&self, vendor: &VendorName, lane: Lane) -> Result<Option<Duration>> {
        let (policies, no_gates) = (&*self.rules.policies, Gates::new());
        let ungated = Outlook { policies, gates: &no_gates, now: self.now() };
        let mut due = self.earliest(&ungated.supplies(vendor, lane)).await?;
        let is_backup = lane == Lane::Calls
            && routes_through(policies, vendor).any(|(_, it)| it.vendors.len() > 1);
        // An idle lane that stands in for no one need not read the gates.
        if matches!(lane, Lane::Calls | Lane::Looks) && (due.is_some() || is_backup) {
            let gates = self.gates().await?;
            if lane == Lane::Calls && !gates.is_empty() {
                due = self
                    .earliest(&Outlook { gates: &gates, ..ungated }.supplies(vendor, lane))
                    .await?;
            }
            if let Some(gate) = gates.get(vendor) {
                due = due.zip(gate.opens_at(lane)).map(|(due, opens)| due.max(opens));
            }
        }
        Ok(due.map(|due| due.since(self.now())))
    }

    async fn earliest(&self, supplies: &[Supply<'_>]) -> Result<Option<Time>> {
        let mut times = Vec::new();
        for supply in supplies {
            // One seek per queue. A plain min() over several queues would read them whole.
            let (time, rows, queues) =
                (supply.time(), supply.rows_in("= column1"), supply.queues("), ("));
            let sql = format!(
                "SELECT min((SELECT {time} FROM {rows} ORDER BY {time} LIMIT 1)), @now
                 FROM (VALUES ({queues})) AS queues"
            );
            let row = self.one(supply.sql(sql)).await?;
            self.set_clock(row.time(1)?);
            times.extend(row.get::<Option<i64>>(0)?.map(Time::from_millis));
        }
        Ok(times.into_iter().min())
    }
}
