//! Feeds each of our parsers damaged copies of good input. None may panic or hang, and whatever one
//! accepts must be fit to store and to send.
//!
//! The damage follows from a seed. `scripts/fuzz` tries more of it than CI does.

mod input;
mod vendors;

use std::{env, panic};

use fastrand::Rng;
use serde_json::{Value, json};

const CASES_IN_CI: u64 = 2000;

/// What some parser or other treats specially.
const TOKENS: &[&str] = &[
    "\"",
    "'",
    "\\",
    "\\u0000",
    "\\ud800",
    "\0",
    "\n",
    "\r\n",
    "\t",
    " ",
    ",",
    ";",
    "|",
    "=",
    "&",
    "%",
    "%00",
    ".",
    "..",
    "[",
    "]",
    "{",
    "}",
    "{{",
    "}}",
    "${",
    "$",
    "@",
    "<",
    ">",
    ":",
    "/",
    "*",
    "-",
    "+",
    "0",
    "-1",
    "1e999",
    "4294967296",
    "9223372036854775808",
    "null",
    "true",
    "\u{feff}",
    "é",
    "İ",
    "😀",
    "0ms",
    "3650d",
    "0000-01-01T00:00:00Z",
    "9999-12-31T23:59:60-23:59",
];

/// Calls `check` with each sample, and then with damaged ones. It returns whether it was accepted.
pub fn fuzz(samples: &[impl AsRef<[u8]>], check: impl Fn(&[u8]) -> bool) {
    let setting = |name| env::var(name).map(|it| it.parse::<u64>().expect("a whole number")).ok();
    let (mut dice, cases) = (Rng::with_seed(setting("SEED").unwrap_or(0)), setting("CASES"));
    assert!(samples.iter().any(|it| check(it.as_ref())), "no sample is accepted");
    for _ in 0..cases.unwrap_or(CASES_IN_CI) {
        let mut input = samples[dice.usize(..samples.len())].as_ref().to_vec();
        for _ in 0..=dice.u8(..4).saturating_sub(1) {
            damage(&mut input, &mut dice);
        }
        let checked = panic::catch_unwind(panic::AssertUnwindSafe(|| check(&input)));
        assert!(checked.is_ok(), "the input was: {}", input.escape_ascii());
    }
}

fn damage(input: &mut Vec<u8>, dice: &mut Rng) {
    if let Some(mut json) = serde_json::from_slice::<Value>(input).ok().filter(|_| dice.bool()) {
        *some_part(&mut json, dice) = odd_value(dice);
        return *input = json.to_string().into();
    }
    let start = dice.usize(..=input.len());
    let end = input.len().min(start + dice.usize(..12));
    let token = TOKENS[dice.usize(..TOKENS.len())];
    match dice.u8(..12) {
        0 => input.truncate(start),
        1 => input.insert(start, dice.u8(..)),
        2 | 3 => drop(input.drain(start..end)),
        4 => drop(input.splice(start..start, input[start..end].repeat(dice.usize(1..100)))),
        5 => drop(input.splice(start..start, token.repeat(300).bytes())),
        6..=8 => drop(input.splice(start..end, token.bytes())),
        _ => drop(input.splice(start..start, token.bytes())),
    }
}

fn some_part<'a>(json: &'a mut Value, dice: &mut Rng) -> &'a mut Value {
    let parts = json.as_array().map(Vec::len).or(json.as_object().map(|it| it.len()));
    let Some(parts @ 1..) = parts.filter(|_| dice.u8(..6) > 0) else { return json };
    let part = match json {
        Value::Array(items) => items.get_mut(dice.usize(..parts)),
        _ => json.as_object_mut().and_then(|it| it.values_mut().nth(dice.usize(..parts))),
    };
    some_part(part.unwrap(), dice)
}

fn odd_value(dice: &mut Rng) -> Value {
    let token = TOKENS[dice.usize(..TOKENS.len())];
    let numbers = [json!(0), json!(-1), json!(0.5), json!(u64::MAX), json!(i64::MIN)];
    let others = [json!(null), json!(false), json!(""), json!([]), json!({}), json!([[null]])];
    match dice.u8(..6) {
        0 => json!(token.repeat(3000)),
        1 => json!({ token: token }),
        2 => json!(token),
        3 => dice.choice(numbers).unwrap(),
        _ => dice.choice(others).unwrap(),
    }
}
