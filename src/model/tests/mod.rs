//! Tests that hold the rules to their promises. They use only `model`, and share the fixture in
//! `case`. Each file's first comment says what it covers.

mod accessors;
mod addresses;
mod case;
mod claim_planner;
mod clock_steps;
mod deliveries;
mod doubt;
mod duplicates;
mod group_holds;
mod leases;
mod operators;
mod orders;
mod outside_text;
mod personal_data;
mod plans;
mod policies;
mod prepared;
mod random_inputs;
mod rate_limits;
mod rechecks;
mod replay_cancellation;
mod replays;
mod restores;
mod routes;
mod salvage;
mod statements;
mod states;
mod stored_names;
mod supersession;
mod suppression;
mod uploads;
mod vendor_control;
mod verify;
