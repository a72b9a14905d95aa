//! Makes damaged copies of good input, from a seed.

use std::{env, panic};

use fastrand::Rng;
use serde_json::{Value, json};

const CASES_IN_CI: u64 = 2000;

/// Text that has a special meaning to at least one of the parsers.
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

/// Calls `check` with each sample, and then with damaged ones. `check` returns whether the
/// parser accepted the input.
pub fn fuzz(samples: &[impl AsRef<[u8]>], check: impl Fn(&[u8]) -> bool) {
    let setting =
        |name| env::var(name).map(|value| value.parse::<u64>().expect("a whole number")).ok();
    let mut rng = Rng::with_seed(setting("SEED").unwrap_or(0));
    let cases = setting("CASES");
    assert!(samples.iter().any(|sample| check(sample.as_ref())), "no sample is accepted");
    for _ in 0..cases.unwrap_or(CASES_IN_CI) {
        let mut input = samples[rng.usize(..samples.len())].as_ref().to_vec();
        for _ in 0..=rng.u8(..4).saturating_sub(1) {
            damage(&mut input, &mut rng);
        }
        let checked = panic::catch_unwind(panic::AssertUnwindSafe(|| check(&input)));
        assert!(checked.is_ok(), "the input was: {}", input.escape_ascii());
    }
}

fn damage(input: &mut Vec<u8>, rng: &mut Rng) {
    if let Ok(mut json) = serde_json::from_slice::<Value>(input)
        && rng.bool()
    {
        *random_part(&mut json, rng) = odd_value(rng);
        *input = json.to_string().into();
        return;
    }
    let start = rng.usize(..=input.len());
    let end = input.len().min(start + rng.usize(..12));
    let token = TOKENS[rng.usize(..TOKENS.len())];
    match rng.u8(..12) {
        0 => input.truncate(start),
        1 => input.insert(start, rng.u8(..)),
        2 | 3 => drop(input.drain(start..end)),
        4 => drop(input.splice(start..start, input[start..end].repeat(rng.usize(1..100)))),
        5 => drop(input.splice(start..start, token.repeat(300).bytes())),
        6..=8 => drop(input.splice(start..end, token.bytes())),
        _ => drop(input.splice(start..start, token.bytes())),
    }
}

fn random_part<'a>(json: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let parts = json.as_array().map(Vec::len).or(json.as_object().map(|object| object.len()));
    let Some(parts) = parts else { return json };
    if rng.u8(..6) == 0 || parts == 0 {
        return json;
    }
    let part = match json {
        Value::Array(items) => items.get_mut(rng.usize(..parts)),
        _ => json.as_object_mut().and_then(|object| object.values_mut().nth(rng.usize(..parts))),
    };
    random_part(part.unwrap(), rng)
}

fn odd_value(rng: &mut Rng) -> Value {
    let token = TOKENS[rng.usize(..TOKENS.len())];
    let numbers = [json!(0), json!(-1), json!(0.5), json!(u64::MAX), json!(i64::MIN)];
    let others = [json!(null), json!(false), json!(""), json!([]), json!({}), json!([[null]])];
    match rng.u8(..6) {
        0 => json!(token.repeat(3000)),
        1 => json!({ token: token }),
        2 => json!(token),
        3 => rng.choice(numbers).unwrap(),
        _ => rng.choice(others).unwrap(),
    }
}
