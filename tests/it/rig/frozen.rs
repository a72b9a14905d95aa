//! The ledgers in `tests/ledgers`, which earlier releases have made.

use std::{fs, path::PathBuf, process::Command};

use serde_json::Value;

use super::fixture::Rig;

/// The vendor's URL is part of the vendor identity that each call records, so it must be the same
/// in every run. The mock's port varies, so the mock is set as the vendor's proxy.
pub const FROZEN_CONFIG: &str = "
    namespace = 'frozen'
    default_route = 'any'
    routes.any.vendors = ['acme']
    operators.ada = { token = 'ada-0123456789abcdef0123456789', role = 'operator' }
    operators.bob = { token = 'bob-0123456789abcdef0123456789', role = 'operator' }
    [vendors.acme]
    proxy = 'MOCK'
    timeout = '3s'
    retry.max_age = '3650d'
    send.url = 'http://acme.test/send'
    lookup = { url = 'http://acme.test/messages?reference={{ idempotency_key }}', retention = '3650d' }";

/// Fields whose text is meant for people, and may be reworded.
const PROSE: [&str; 5] = ["why", "what_next", "text", "would", "status"];

pub fn frozen_folder(format: usize) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/ledgers/{format}"))
}

pub fn postgres_tool(name: &str, args: &[&str]) -> String {
    let run = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let mut find = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/server"));
    let tools_folder = run(find.args(["postgres", "find"]));
    run(Command::new(format!("{}/{name}", tools_folder.trim())).args(args))
}

/// Checks that `now` has every field of `then`, with the same value. A later release may add
/// fields.
#[track_caller]
pub fn assert_compatible(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), _) => {
            for (name, value) in then {
                let is_prose = value.is_string() && PROSE.contains(&name.as_str());
                if !is_prose {
                    assert_compatible(value, &now[name], &format!("{place}.{name}"));
                }
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (then, now) in then.iter().zip(now) {
                assert_compatible(then, now, place);
            }
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

impl Rig {
    /// Puts the frozen ledger of this format in place. Returns what each command printed about it.
    pub fn restore_frozen(&mut self, format: usize) -> Value {
        let database = self.set(FROZEN_CONFIG).ledger_url();
        let folder = frozen_folder(format);
        let kind = if database.starts_with("postgres") { "postgres" } else { "sqlite" };
        if kind == "sqlite" {
            fs::copy(folder.join("sqlite.db"), &database).unwrap();
        } else {
            let dump = folder.join("postgres.sql");
            postgres_tool(
                "psql",
                &["-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump.to_str().unwrap(), &database],
            );
        }
        serde_json::from_slice(&fs::read(folder.join(format!("{kind}.json"))).unwrap()).unwrap()
    }
}
