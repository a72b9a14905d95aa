//! One page of a list.

pub struct ResultPage<T> {
    pub items: Vec<T>,
    /// Where the next page starts, if there is one.
    pub next: Option<i64>,
}

impl<T> ResultPage<T> {
    /// `items` comes from a query for `limit + 1` rows. The extra row shows that there is a next
    /// page.
    pub(in crate::ledger) fn of(mut items: Vec<T>, limit: u32, number: impl Fn(&T) -> i64) -> Self {
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        let next = if has_more { items.last().map(number) } else { None };
        Self { items, next }
    }
}
