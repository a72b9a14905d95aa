//! `ops` words its advice for the command line. Where the console has a button or a page that does
//! the same, this names that instead.

const REPLACEMENTS: [(&str, &str); 16] = [
    ("run `didsend ack`", "press Acknowledge"),
    ("run `didsend commit` or `didsend rollback`", "press Commit or Roll back"),
    ("run `didsend vendor resume`", "press Resume"),
    ("runs `didsend replay`", "presses Replay"),
    ("with `didsend resolve`", "with a Resolve button"),
    ("run `didsend reconcile`", "press Ask the vendor"),
    (", in the console or with `didsend approval approve ", " as request `"),
    ("`didsend suppression list --to ADDRESS`", "The Suppressions page"),
    ("`didsend vendor list` names", "The Overview names"),
    ("see `didsend vendor list`", "see the Overview"),
    ("see `didsend archive list`", "see the Archive"),
    ("`didsend log` says", "the Log says"),
    ("pass --accept-duplicate-risk", "tick the box that accepts that risk"),
    ("pass --despite-lookup", "tick the box to go on despite the lookup"),
    (", and pass a corrected message with --file", ""),
    ("choose one with --tenant", "search for it, and choose among"),
];

pub fn with_buttons_for_commands(text: &str) -> String {
    let mut text = text.to_owned();
    for (command, button) in REPLACEMENTS {
        if text.contains(command) {
            text = text.replace(command, button);
        }
    }
    text
}
