//! Reads the name and the password of AUTH PLAIN and AUTH LOGIN.

use std::io;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::wire::Wire;

/// `None` if the client cancelled, or its answer was malformed.
pub async fn read_plain(wire: &mut Wire, initial: &str) -> io::Result<Option<(String, String)>> {
    let answer = answer(wire, initial, "").await?.unwrap_or_default();
    Ok(match answer.split('\0').collect::<Vec<_>>()[..] {
        [acting_as, user, password] if acting_as.is_empty() || acting_as == user => {
            Some((user.into(), password.into()))
        }
        _ => None,
    })
}

pub async fn read_login(wire: &mut Wire, initial: &str) -> io::Result<Option<(String, String)>> {
    let Some(user) = answer(wire, initial, "Username:").await? else { return Ok(None) };
    Ok(answer(wire, "", "Password:").await?.map(|password| (user, password)))
}

/// Asks the client, unless the answer came with the command.
async fn answer(wire: &mut Wire, initial: &str, challenge: &str) -> io::Result<Option<String>> {
    let mut encoded = initial.as_bytes().to_vec();
    if encoded.is_empty() {
        wire.reply(&format!("334 {}", BASE64_STANDARD.encode(challenge)));
        encoded = wire.read_command().await?;
    }
    Ok(BASE64_STANDARD
        .decode(encoded.trim_ascii())
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok()))
}
