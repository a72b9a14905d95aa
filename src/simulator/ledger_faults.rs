//! Faults of the ledger itself: its clock steps, or one of its rows is damaged.

use std::time::Duration;

use serde_json::json;

use super::{
    disk::DatabaseFile,
    ground_truth::recipient,
    scenario::{FOR_EVER, one_of},
    world::{World, pause, world},
};
use crate::model::{Message, State};

/// The steps of one run add up to far less than the margin for clocks, which is a tenth of an
/// idempotency key's window.
pub const MAX_CLOCK_STEPS: u32 = 2;
/// Longer than any run, so that the judge notices a notification that waits for the clock to catch
/// up.
const STEP: Duration = Duration::from_mins(10);

/// Steps the clock back, or forward, or forward and soon back again.
pub async fn step_the_clock() {
    let (goes_forward, goes_back) =
        world(|world| one_of(&mut world.rng, &[(false, true), (true, false), (true, true)]));
    if goes_forward {
        world(World::step_forward);
        pause(0..=2000).await;
    }
    if goes_back {
        world(World::step_back);
    }
}

impl World {
    /// A step forward shortens `settle` for calls in flight or in doubt,
    /// as `docs/explanations/guarantees.md` says.
    fn step_forward(&mut self) {
        self.log("the ledger's clock steps forward");
        self.clock_gained += STEP;
        self.excuse_open_calls();
    }

    /// If no gateway is running to notice a step back, didsend can use a key or trust a lookup for
    /// longer than the vendor allows.
    fn step_back(&mut self) {
        self.log("the ledger's clock steps back");
        self.truth.latest_clock_before_a_step = Some(self.latest_clock());
        self.clock_lost += STEP;
        let windows = self.scenario.vendors.iter().flat_map(|features| {
            [features.key_window, features.lookup.map(|lookup| lookup.retention)]
        });
        if windows.flatten().any(|window| window < FOR_EVER) {
            self.excuse_open_calls();
        }
    }

    fn excuse_open_calls(&mut self) {
        for (id, reason) in self.truth.ledger.clone() {
            if matches!(reason.state(), State::Sending | State::Unknown) {
                self.truth.message(&id).is_excused = true;
            }
        }
    }
}

/// Makes one row unreadable. It is corrected a little later, or else only after all the other
/// notifications have had to finish without it.
pub async fn damage_a_row(file: DatabaseFile) {
    let chosen = world(|world| {
        let ids = world.truth.ledger.keys().filter(|id| !world.truth.damaged.contains_key(*id));
        let id = world.rng.choice(ids.cloned().collect::<Vec<_>>())?;
        let part = one_of(&mut world.rng, &["delivery_state", "message"]);
        world.log(format_args!("{id}: its {part} is damaged"));
        world.truth.message(&id).was_damaged = true;
        world.truth.damaged.insert(id.clone(), part);
        Some((id, part, world.rng.bool()))
    });
    let Some((id, column, is_soon_corrected)) = chosen else { return };
    update(&file, &id, column, &format!("'!' || {column}")).await;
    if is_soon_corrected {
        pause(0..=5000).await;
        correct(&file, &id).await;
    }
}

pub async fn correct(file: &DatabaseFile, id: &str) {
    let Some(column) = world(|world| world.truth.damaged.get(id).copied()) else { return };
    let mut corrected = format!("ltrim({column}, '!')");
    if column == "message" {
        // If the content was removed meanwhile, the damaged message has been replaced by `null`.
        let to = serde_json::from_value(json!({ "to": recipient(id) }));
        let remains = json!(Message::without_content(to.unwrap()));
        corrected = format!("CASE message WHEN 'null' THEN '{remains}' ELSE {corrected} END");
    }
    update(file, id, column, &corrected).await;
    world(|world| {
        world.log(format_args!("{id}: its {column} is corrected"));
        world.truth.damaged.remove(id);
        world.truth.corrected.insert(id.into());
    });
}

/// Sets one column of the notification, in whichever table has it.
async fn update(file: &DatabaseFile, id: &str, column: &str, value: &str) {
    let tables: &[&str] = if column == "message" {
        &["contents"]
    } else {
        &["open_notifications", "finished_notifications"]
    };
    let row = format!("seq = (SELECT seq FROM notifications WHERE id = '{id}')");
    let update = |table| format!("UPDATE {table} SET {column} = {value} WHERE {row};");
    file.run(&tables.iter().map(update).collect::<String>()).await;
}
