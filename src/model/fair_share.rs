//! Decides whose turn it is when several tenants have notifications waiting in one queue.
//!
//! This is start-time fair queuing. Each tenant's next turn is a point on a virtual clock, and the
//! earliest turn is served. A turn moves the tenant's next one forward by a step that is inversely
//! proportional to its weight. A tenant that has had nothing waiting starts from the clock's
//! present value, so it is served at once but has saved up no turns.

use std::collections::BTreeMap;

use super::ids::Tenant;

pub const MAX_WEIGHT: u32 = 1000;
/// The step of a tenant whose weight is 1.
const FULL_STEP: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct FairShare {
    clock: u64,
    next_turns: BTreeMap<Tenant, u64>,
}

impl FairShare {
    /// The position in `waiting` of the tenant whose turn it is. The first one wins a tie.
    pub fn whose_turn<'a>(&self, waiting: impl Iterator<Item = &'a Tenant>) -> Option<usize> {
        let turns = waiting.map(|tenant| self.next_turn(tenant)).enumerate();
        turns.min_by_key(|&(_, turn)| turn).map(|(position, _)| position)
    }

    pub fn take_turn(&mut self, tenant: &Tenant, weight: u32) {
        self.clock = self.next_turn(tenant);
        self.next_turns.insert(tenant.clone(), self.clock + FULL_STEP / u64::from(weight.max(1)));
    }

    /// How many of the next `turns` each of these tenants would get, given their weights.
    pub fn split(&self, waiting: &[(&Tenant, u32)], turns: usize) -> Vec<usize> {
        if waiting.len() == 1 {
            return vec![turns];
        }
        let mut future = self.clone();
        let mut shares = vec![0; waiting.len()];
        for _ in 0..turns {
            let Some(position) = future.whose_turn(waiting.iter().map(|(tenant, _)| *tenant))
            else {
                break;
            };
            let (tenant, weight) = waiting[position];
            future.take_turn(tenant, weight);
            shares[position] += 1;
        }
        shares
    }

    fn next_turn(&self, tenant: &Tenant) -> u64 {
        self.next_turns.get(tenant).map_or(self.clock, |turn| self.clock.max(*turn))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tenants<const N: usize>(names: [&str; N]) -> [Tenant; N] {
        names.map(|name| name.parse().unwrap())
    }

    #[test]
    fn tenants_get_turns_in_proportion_to_their_weights() {
        let [a, b, c] = tenants(["a", "b", "c"]);

        let shares = FairShare::default().split(&[(&a, 1), (&b, 4), (&c, 16)], 2100);

        assert_eq!(shares, [100, 400, 1600]);
    }

    #[test]
    fn a_tenant_that_was_idle_is_served_next_and_has_saved_up_no_turns() {
        let [campaign, receipts] = tenants(["campaign", "receipts"]);
        let mut share = FairShare::default();
        share.take_turn(&receipts, 1);
        for _ in 0..100_000 {
            share.take_turn(&campaign, 1);
        }

        let waiting = [(&campaign, 1), (&receipts, 1)];

        assert_eq!(share.split(&waiting, 1), [0, 1]);
        assert_eq!(share.split(&waiting, 100), [50, 50]);
    }

    #[test]
    fn the_lightest_tenant_is_not_starved_by_the_heaviest() {
        let [heavy, light] = tenants(["heavy", "light"]);

        let shares = FairShare::default().split(&[(&heavy, MAX_WEIGHT), (&light, 1)], 10_010);

        assert_eq!(shares, [10_000, 10]);
    }
}
