//! The two tables that hold notifications, and the SQL for reading both at once.
//!
//! A notification moves from one table to the other. A query that must not miss it therefore reads
//! both tables in one statement.

use super::{
    queues::{SET_ASIDE, TIMERS},
    store::Sql,
};
use crate::model::{Record, State};

#[derive(Clone, Copy, PartialEq)]
pub enum NotificationTable {
    /// The work queue. It has each notification that has no outcome yet or has a next step, and
    /// each that is set aside.
    Open,
    Finished,
}

/// A SQL expression for the highest sequence number that is stored, or 0.
pub const LAST_SEQ: &str = "(SELECT coalesce(max(seq), 0) FROM (
    SELECT max(seq) AS seq FROM open_notifications
    UNION ALL SELECT max(seq) FROM finished_notifications) AS highest)";

impl NotificationTable {
    pub const BOTH: [Self; 2] = [Self::Open, Self::Finished];

    pub fn of(record: &Record) -> Self {
        Self::for_state(record.state(), record.delivery_state.next.is_some())
    }

    pub fn for_state(state: State, is_in_a_queue: bool) -> Self {
        if state.is_open() || is_in_a_queue { Self::Open } else { Self::Finished }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open_notifications",
            Self::Finished => "finished_notifications",
        }
    }

    /// Replaces `@table` with this table's name, and `@index_` with the start of its indexes'
    /// names.
    pub fn fill_in(self, text: &str) -> String {
        let index = if self == Self::Open { "open_" } else { "finished_" };
        text.replace("@table", self.name()).replace("@index_", index)
    }
}

/// A query for the rows that `query` finds in either table. Each table's rows are sorted and
/// limited separately, so the caller may add an `ORDER BY` and a `LIMIT` for the whole.
pub fn in_both_tables(query: &str) -> String {
    let [open, finished] = NotificationTable::BOTH.map(|table| table.fill_in(query));
    format!("SELECT * FROM ({open}) AS a UNION ALL SELECT * FROM ({finished}) AS b")
}

/// An expression for the one value that `query` finds in either table, or null.
pub fn from_either_table(query: &str) -> String {
    let [open, finished] = NotificationTable::BOTH.map(|table| table.fill_in(query));
    format!("coalesce(({finished}), ({open}))")
}

/// An expression for one column of the notification whose sequence number is the expression `seq`.
pub fn column_of(column: &str, seq: &str) -> String {
    from_either_table(&format!("SELECT {column} FROM @table WHERE seq = {seq}"))
}

/// The condition that `n` is in `state`. A partial index is used only if the query repeats the
/// index's own condition, so this also names the states that the indexes leave out.
pub fn state_condition(state: State) -> String {
    let mut condition = format!("n.state = '{state}'");
    for other in [State::Pending, State::Sending, State::Sent] {
        if other != state {
            condition += &format!(" AND n.state <> '{other}'");
        }
    }
    condition
}

/// What follows `FROM` in a query for the open notifications in `state`, and the expression by
/// which to sort and page them. No index lists the calls in flight, but each waits in the timers'
/// queue for its lease to end.
pub fn open_in_state(state: State) -> (String, &'static str) {
    let condition = state_condition(state);
    if state != State::Sending {
        return (format!("open_notifications AS n WHERE {condition}"), "n.seq");
    }
    let rows = format!(
        "open_notifications AS n @by(open_due)
         WHERE n.queue IN ({TIMERS}, {SET_ASIDE}) AND n.due_at IS NOT NULL AND {condition}"
    );
    (rows, "n.seq + 0")
}

impl Sql<'_> {
    /// See [`in_both_tables`].
    pub(super) fn in_both_tables(self) -> Self {
        self.map_text(in_both_tables)
    }
}
