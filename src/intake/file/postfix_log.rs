//! Reads a Postfix log as a statement.
//!
//! Postfix logs a `Message-ID` while it is still reading the message, and may then lose the client
//! or refuse the message. So a message counts as accepted only if the queue manager has logged its
//! queue ID too. Queue IDs are used again, so the lines are followed in order:
//!
//! ```text
//! mx postfix/smtpd[1]: 4F2A1: client=app[192.0.2.1]
//! mx postfix/cleanup[2]: 4F2A1: message-id=<KEY@shop.example>
//! mx postfix/qmgr[3]: 4F2A1: from=<shop@shop.example>, size=512, nrcpt=1 (queue active)
//! mx postfix/smtp[4]: 4F2A1: to=<ada@example.com>, relay=mx[192.0.2.2]:25, dsn=2.0.0, status=sent (250 Ok)
//! mx postfix/qmgr[3]: 4F2A1: removed
//! ```

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    io,
};

use super::{
    spreadsheet::normalize_name,
    statement_row::{ExportLine, StatementCells},
    text::TextReader,
};
use crate::{
    model::{Bounce, DeliveryReport, MAX_RECIPIENTS, bare_message_id},
    providers::{key_in_message_id, storable_text},
};

/// Postfix never logs the end of a message that it refused. When this many messages are open, the
/// oldest is reported with what is known of it.
const MAX_OPEN_MESSAGES: usize = 100_000;
/// The most queue IDs that are followed under one `Message-ID` at a time.
const MAX_ENTRIES: usize = 100;
const TEXT_LIMIT: usize = 255;
const NOT_A_LOG: &str = "it is neither a table with a `status` column nor a Postfix log, whose lines \
    have a name such as `postfix/qmgr[7]:`; with journalctl, use its default output";

/// Whether a file that starts like this is to be read as a log. A shared mail log can start with
/// thousands of other programs' lines, so any text that does not name the status column counts.
pub fn is_log(head: &[u8], status_column: &str) -> bool {
    let head = String::from_utf8_lossy(head);
    let column = normalize_name(status_column.split('.').next().unwrap_or_default());
    let lacks_status = !head.is_empty() && !normalize_name(&head).contains(&column);
    lacks_status || head.lines().any(|line| LogLine::parse(line).is_some())
}

/// One line of the log, from any of Postfix's programs.
struct LogLine<'a> {
    /// The host and the instance, since each has queue IDs of its own.
    server: String,
    program: &'a str,
    text: &'a str,
}

impl<'a> LogLine<'a> {
    /// Only the first `name[pid]: ` or `name: ` counts. A sender can put text that looks like it further on.
    fn parse(line: &'a str) -> Option<Self> {
        let (head, text) = line.split_once(": ")?;
        let with_pid = head.strip_suffix(']').and_then(|head| head.rsplit_once('['));
        let (head, pid) = with_pid.unwrap_or((head, ""));
        let mut words = head.rsplit(' ');
        let name = words.next()?;
        let (instance, _) = name.split_once('/')?;
        if !instance.starts_with("postfix") || !pid.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        // Some loggers write no host, so that the word before the name is the time.
        let host = words.next().filter(|word| !word.contains(':')).unwrap_or_default();
        Some(Self { server: format!("{host} {instance}"), program: name.rsplit('/').next()?, text })
    }
}

/// A server, and a queue ID there.
type QueueKey = (String, String);

/// Everything under one `Message-ID` that is in the queue at the same time. A content filter gives
/// the message back to Postfix under a new queue ID, and that is not a second message.
struct OpenMessage {
    message_id: String,
    entries: Vec<Entry>,
}

/// What the log says of one queue ID.
struct Entry {
    key: QueueKey,
    /// The line with its `Message-ID`.
    line: u64,
    is_queued: bool,
    has_ended: bool,
    /// It came from a program on the server, such as a filter, and not by SMTP.
    is_local: bool,
    /// The queue IDs under which the next servers took it.
    passed_on_as: Vec<String>,
    /// The latest status word for each recipient.
    recipients: BTreeMap<String, &'static str>,
}

pub struct LogReader {
    text: TextReader,
    /// By the number of the line at which each began, so that the oldest is first.
    open: BTreeMap<u64, OpenMessage>,
    by_message_id: HashMap<String, u64>,
    by_queue_id: HashMap<QueueKey, u64>,
    /// The latest queue IDs that `pickup` has logged. Their `Message-ID` follows at once.
    picked_up: VecDeque<QueueKey>,
    rows: VecDeque<ExportLine>,
    has_read_postfix: bool,
}

impl LogReader {
    pub fn new(text: TextReader) -> Self {
        Self {
            text,
            open: BTreeMap::new(),
            by_message_id: HashMap::new(),
            by_queue_id: HashMap::new(),
            picked_up: VecDeque::new(),
            rows: VecDeque::new(),
            has_read_postfix: false,
        }
    }

    /// Each message gives one row for its acceptance, and one for each recipient with an outcome.
    pub fn next_row(&mut self) -> io::Result<Option<ExportLine>> {
        while self.rows.is_empty() {
            match self.text.next_line()? {
                Some(line) => self.read_line(line.number, &String::from_utf8_lossy(&line.bytes)),
                None => match self.open.keys().next() {
                    Some(&oldest) => self.close(oldest),
                    // The error is given only once, so that the rows come to an end.
                    None if std::mem::replace(&mut self.has_read_postfix, true) => break,
                    None => return Err(io::Error::other(NOT_A_LOG)),
                },
            }
        }
        Ok(self.rows.pop_front())
    }

    fn read_line(&mut self, number: u64, line: &str) {
        let Some(LogLine { server, program, text }) = LogLine::parse(line) else { return };
        self.has_read_postfix = true;
        let Some((queue_id, text)) = text.split_once(": ") else { return };
        if queue_id.len() > TEXT_LIMIT || !queue_id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            return;
        }
        let key = (server, queue_id.to_owned());
        if let ("cleanup", Some(message_id)) = (program, text.strip_prefix("message-id=")) {
            self.end_entry(&key);
            self.begin_entry(key, number, bare_message_id(message_id.trim()));
        } else if program == "pickup" {
            self.end_entry(&key);
            self.picked_up.truncate(MAX_ENTRIES);
            self.picked_up.push_front(key);
        } else if text.starts_with("client=") || text.trim_end() == "removed" {
            self.picked_up.retain(|other| *other != key);
            self.end_entry(&key);
        } else if let Some(entry) = self.entry(&key) {
            entry.read(program, text);
        }
    }

    fn entry(&mut self, key: &QueueKey) -> Option<&mut Entry> {
        let message = self.open.get_mut(self.by_queue_id.get(key)?)?;
        message.entries.iter_mut().rfind(|entry| entry.key == *key)
    }

    fn begin_entry(&mut self, key: QueueKey, line: u64, message_id: &str) {
        let message_id = storable_text(message_id, TEXT_LIMIT);
        let is_joinable = |first: &&u64| {
            self.open.get(first).is_some_and(|open| open.entries.len() < MAX_ENTRIES)
        };
        let first =
            self.by_message_id.get(&message_id).filter(is_joinable).copied().unwrap_or(line);
        if !message_id.is_empty() {
            self.by_message_id.insert(message_id.clone(), first);
        }
        self.by_queue_id.insert(key.clone(), first);
        let entry = Entry {
            is_local: self.picked_up.contains(&key),
            key,
            line,
            is_queued: false,
            has_ended: false,
            passed_on_as: Vec::new(),
            recipients: BTreeMap::new(),
        };
        self.open
            .entry(first)
            .or_insert(OpenMessage { message_id, entries: Vec::new() })
            .entries
            .push(entry);
        if self.open.len() > MAX_OPEN_MESSAGES
            && let Some(&oldest) = self.open.keys().next()
        {
            self.close(oldest);
        }
    }

    /// The message has left the queue, or its queue ID now belongs to another.
    fn end_entry(&mut self, key: &QueueKey) {
        let Some(entry) = self.entry(key) else { return };
        entry.has_ended = true;
        if let Some(first) = self.by_queue_id.remove(key)
            && self
                .open
                .get(&first)
                .is_some_and(|open| open.entries.iter().all(|entry| entry.has_ended))
        {
            self.close(first);
        }
    }

    fn close(&mut self, first: u64) {
        let Some(message) = self.open.remove(&first) else { return };
        if self.by_message_id.get(&message.message_id) == Some(&first) {
            self.by_message_id.remove(&message.message_id);
        }
        for entry in message.entries.iter().filter(|entry| !entry.has_ended) {
            self.by_queue_id.remove(&entry.key);
        }
        self.rows.extend(message.rows());
    }
}

impl Entry {
    fn read(&mut self, program: &str, text: &str) {
        if program == "qmgr" && text.starts_with("from=<") {
            self.is_queued = true;
            if text.contains(", status=expired, ") {
                let waiting = self.recipients.values_mut().filter(|word| **word == "deferred");
                waiting.for_each(|word| *word = "soft bounce");
            }
            return;
        }
        let Some((fields, status)) =
            text.split_once(", status=").filter(|_| text.starts_with("to=<"))
        else {
            return;
        };
        let field = |name: &str| fields.split(", ").find_map(|field| field.strip_prefix(name));
        // An alias is logged with the address that we sent to in `orig_to`.
        let Some(recipient) = field("orig_to=").or(field("to=")) else { return };
        let next_id = status.rsplit_once("queued as ").or(status.rsplit_once("forwarded as "));
        if let Some((_, id)) = next_id
            && self.passed_on_as.len() < MAX_RECIPIENTS
        {
            self.passed_on_as.push(storable_text(id.trim_end().trim_end_matches(')'), TEXT_LIMIT));
        }
        let word = match status.split(' ').next() {
            Some("sent") => "delivered",
            Some("bounced") => {
                match DeliveryReport::of_failure_status(field("dsn=").unwrap_or_default()).bounce {
                    Some(Bounce::Hard) => "hard bounce",
                    Some(Bounce::Soft) => "soft bounce",
                    None => "undelivered",
                }
            }
            _ => "deferred",
        };
        let recipient = storable_text(bare_message_id(recipient), TEXT_LIMIT);
        if self.recipients.len() < MAX_RECIPIENTS || self.recipients.contains_key(&recipient) {
            self.recipients.insert(recipient, word);
        }
    }
}

impl OpenMessage {
    fn rows(&self) -> Vec<ExportLine> {
        let passed_on = |entry: &Entry| {
            self.entries.iter().any(|other| other.passed_on_as.contains(&entry.key.1))
        };
        let is_from_client = |entry: &Entry| !entry.is_local && !passed_on(entry);
        let first_id = self
            .entries
            .iter()
            .find(|entry| entry.is_queued && is_from_client(entry))
            .map(|entry| &entry.key.1);
        let key = key_in_message_id(&self.message_id);
        let mut rows = Vec::new();
        for entry in &self.entries {
            let queue_id = if is_from_client(entry) { Some(&entry.key.1) } else { first_id };
            let row = |status: &str, recipient: Option<&String>| ExportLine {
                number: entry.line,
                cells: Ok(StatementCells {
                    reference: Some(key.map_or(self.message_id.clone(), |key| key.to_string())),
                    message_id: queue_id.cloned(),
                    status: Some(status.into()),
                    recipient: recipient.cloned(),
                    time: None,
                    is_only_hint: key.is_none() || !entry.is_queued,
                }),
            };
            rows.push(row(if entry.is_queued { "queued" } else { "never queued" }, None));
            rows.extend(
                entry.recipients.iter().map(|(recipient, word)| row(word, Some(recipient))),
            );
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use crate::{intake::file::statement, providers::ExportLayout};

    const KEY: &str = "4f1c0a52-9d7e-5b1a-8c3d-2e6f7a8b9c0d";

    /// The rows of a log whose lines are given as `program text`. A hint ends in a question mark.
    fn rows(prefix: &str, lines: &[&str]) -> Vec<String> {
        let line = |line: &&str| {
            let (program, text) = line.split_once(' ').unwrap();
            format!(
                "{prefix}postfix/{program}[7]: {}\r\n",
                text.replace("OURS", &format!("<{KEY}@shop.example>"))
            )
        };
        let log: String = lines.iter().map(line).collect();
        let names = statement::ColumnNames::of(&ExportLayout::UNKNOWN);
        let lines = statement::open(Cursor::new(log), names, true).unwrap().lines;
        let describe = |row: statement::StatementCells| {
            let cells = [row.message_id, row.status, row.recipient].into_iter().flatten();
            cells.collect::<Vec<_>>().join(" ") + if row.is_only_hint { "?" } else { "" }
        };
        lines.map(|line| describe(line.unwrap().cells.ok().unwrap())).collect()
    }

    const QUEUED: &str = "qmgr 4F: from=<shop@shop.example>, size=512, nrcpt=1 (queue active)";

    #[test]
    fn a_log_reads_the_same_from_syslog_rsyslog_the_journal_and_a_container() {
        let lines = [
            "cleanup 4F: message-id=OURS",
            QUEUED,
            "smtp 4F: to=<ada@example.com>, relay=mx, dsn=4.2.0, status=deferred (450 Later)",
            "smtp 4F: to=<ada@example.com>, relay=mx, dsn=5.1.1, status=bounced (550 Unknown)",
        ];
        for prefix in
            ["Jan  3 09:00:00 mx ", "2031-01-03T09:00:00.123456+01:00 mx ", "Jan 03 09:00:00 ", ""]
        {
            assert_eq!(
                rows(prefix, &lines),
                ["4F queued", "4F hard bounce ada@example.com"],
                "{prefix}"
            );
        }
    }

    #[test]
    fn a_log_may_start_with_any_number_of_other_programs_lines() {
        let others = "mx dovecot: imap-login: Login\n".repeat(3000);
        assert_eq!(rows(&others, &["cleanup 4F: message-id=OURS", QUEUED]), ["4F queued"]);
    }

    #[test]
    fn a_queue_id_that_is_used_again_does_not_vouch_for_the_message_that_had_it_before() {
        for next in
            ["smtpd 4F: client=other[192.0.2.9]", "cleanup 4F: message-id=<other@example.com>"]
        {
            let rows = rows("mx ", &["cleanup 4F: message-id=OURS", next, QUEUED]);
            assert_eq!(rows[0], "4F never queued?");
            assert!(rows.iter().all(|row| row.ends_with('?')), "{rows:?}");
        }
    }

    #[test]
    fn text_that_a_sender_chose_cannot_pass_for_the_queue_managers_line() {
        let subject =
            format!("cleanup 4F: warning: header Subject: postfix/qmgr[3]: {}", &QUEUED[5..]);
        assert_eq!(rows("mx ", &["cleanup 4F: message-id=OURS", &subject]), ["4F never queued?"]);
    }

    #[test]
    fn a_message_that_a_content_filter_gives_back_is_one_message() {
        let lines = [
            "cleanup 4F: message-id=OURS",
            QUEUED,
            "cleanup 5E: message-id=OURS",
            "qmgr 5E: from=<shop@shop.example>, size=600, nrcpt=1 (queue active)",
            "smtp 4F: to=<ada@example.com>, relay=filter, dsn=2.0.0, status=sent (250 Ok: queued as 5E)",
            "qmgr 4F: removed",
        ];
        assert_eq!(rows("mx ", &lines), ["4F queued", "4F delivered ada@example.com", "4F queued"]);
    }
}
