//! Faults that befall the ledger itself: its clock steps, and one of its rows is damaged.

use std::time::Duration;

use super::{
    disk::File,
    scenario::{FOR_EVER, one_of},
    world::{World, pause, world},
};
use crate::model::State;

/// Together they stay far below the tenth of a key's window that is the margin for clocks.
pub const MOST_CLOCK_STEPS: u32 = 2;
/// Longer than any run, so that a row which waits for the clock to catch up is seen to stall.
const STEP: Duration = Duration::from_mins(10);

/// Back, forward, or forward and soon back again.
pub async fn step_the_clock() {
    let (goes_forward, goes_back) =
        world(|world| one_of(&mut world.dice, &[(false, true), (true, false), (true, true)]));
    if goes_forward {
        world(World::step_forward);
        pause(0..=2000).await;
    }
    if goes_back {
        world(World::step_back);
    }
}

impl World {
    /// This cuts `settle` short for the calls that are open, as `docs/guarantees.md` says.
    fn step_forward(&mut self) {
        self.say("the ledger's clock steps forward");
        self.clock_gained += STEP;
        self.excuse_open_calls();
    }

    /// If no gateway is running to see it, this stretches a window that is shorter than the step.
    fn step_back(&mut self) {
        self.say("the ledger's clock steps back");
        self.judge.latest_clock_before_a_step = Some(self.latest_clock());
        self.clock_lost += STEP;
        let windows = self
            .scenario
            .vendors
            .iter()
            .flat_map(|offer| [offer.key_window, offer.lookup.map(|lookup| lookup.retention)]);
        if windows.flatten().any(|window| window < FOR_EVER) {
            self.excuse_open_calls();
        }
    }

    fn excuse_open_calls(&mut self) {
        for (id, reason) in self.judge.ledger.clone() {
            if matches!(reason.state(), State::Sending | State::Unknown) {
                self.judge.letter(&id).is_excused = true;
            }
        }
    }
}

/// Makes one row unreadable. It is corrected a little later, or else only once all others have
/// had to settle without it.
pub async fn damage_a_row(file: File) {
    let chosen = world(|world| {
        let ids = world.judge.ledger.keys().filter(|id| !world.judge.damaged.contains_key(*id));
        let id = world.dice.choice(ids.cloned().collect::<Vec<_>>())?;
        let part = one_of(&mut world.dice, &[("notifications", "facts"), ("contents", "message")]);
        world.say(format_args!("{id}: its {} is damaged", part.1));
        world.judge.letter(&id).was_damaged = true;
        world.judge.damaged.insert(id.clone(), part);
        Some((id, part, world.dice.bool()))
    });
    let Some((id, (table, column), is_soon_corrected)) = chosen else { return };
    file.run(&format!("UPDATE {table} SET {column} = '!' || {column} WHERE {}", row(&id))).await;
    if is_soon_corrected {
        pause(0..=5000).await;
        correct(&file, &id).await;
    }
}

pub async fn correct(file: &File, id: &str) {
    let (table, column) = world(|world| world.judge.damaged[id]);
    file.run(&format!("UPDATE {table} SET {column} = ltrim({column}, '!') WHERE {}", row(id)))
        .await;
    world(|world| {
        world.say(format_args!("{id}: its {column} is corrected"));
        world.judge.damaged.remove(id);
    });
}

fn row(id: &str) -> String {
    format!("seq = (SELECT seq FROM names WHERE id = '{id}')")
}
