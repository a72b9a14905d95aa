//! Fuzz tests of what users write: files of notifications, statements and configs.

use std::{io::Cursor, path::Path};

use super::damage::fuzz;
use crate::{
    config::Config,
    intake::{
        self,
        file::{self, Campaign, FileHints, statement, suppressions},
    },
    providers::ExportLayout,
};

const FILES: [&str; 5] = [
    "id,to,body\n1,+15550100,Hello\n2,+15550101,\"Two\nlines, \"\"quoted\"\"\"\n",
    "Export of Monday\r\n\r\nID;To;Body;order.id;order.version;labels.team;data;Send At;prepare\r\n\
     007;'+1;=A1;9;3;ops;\"{\"\"a\"\": 1}\";2031-01-31T09:00:00Z;TRUE\r\n",
    "{\"id\": 1, \"to\": \"a\", \"body\": \"b\"}\n{\"id\": 2, \"to\": \"a\", \"body\": \"]\\\"\"}\n",
    "[\n  {\"id\": 1, \"to\": \"a\", \"body\": \"b\"},\n  {\"id\": 2, \"order\": {\"id\": 1, \"cancelled\": true}}\n]",
    "id\tto\tsubject\n1\ta@shop.example\tHello\n",
];

#[test]
fn any_file_ends_and_yields_no_more_rows_than_it_has_bytes() {
    let utf16 = "\u{feff}id,to,body\n1,a,é\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let samples: Vec<Vec<u8>> = FILES.map(Vec::from).into_iter().chain([utf16]).collect();
    fuzz(&samples, |bytes| {
        let Ok((rows, _)) = file::read_notifications(
            Cursor::new(bytes.to_vec()),
            FileHints::default(),
            Campaign::default(),
        ) else {
            return false;
        };
        let rows: Vec<_> = rows.take(bytes.len() + 1).collect();
        assert!(rows.len() <= bytes.len());
        rows.iter()
            .flatten()
            .any(|row| row.json.as_ref().is_ok_and(|json| intake::parse(json).is_ok()))
    });
}

#[test]
fn any_statement_ends_and_yields_only_text_that_can_be_stored() {
    let samples = [
        "Report\nReference,Message ID,Status\n4f1c0a52-9d7e-5b1a-8c3d-2e6f7a8b9c0d,m-1,Delivered\n",
        "{\"reference\": \"a\", \"status\": \"sent\", \"message_id\": 12}\n{\"status\": \"x\"}\n",
        "[{\"reference\": \"a\", \"message_id\": \"m\", \"status\": \"rejected\"}]",
        "Jan 31 09:00:00 mx postfix/cleanup[2]: 4F: message-id=<4f1c0a52-9d7e-5b1a-8c3d-2e6f7a8b9c0d@a>\n\
         Jan 31 09:00:00 mx postfix/qmgr[3]: 4F: from=<s@a>, size=5, nrcpt=1 (queue active)\n\
         Jan 31 09:00:00 mx postfix/smtp[4]: 4F: to=<b@a>, dsn=2.0.0, status=sent (250 queued as 5E)\n\
         Jan 31 09:00:00 mx postfix/qmgr[3]: 4F: removed\n",
    ];
    fuzz(&samples, |bytes| {
        let names = statement::ColumnNames::of(&ExportLayout::UNKNOWN);
        let lines = statement::open(Cursor::new(bytes.to_vec()), names, true)
            .map(|statement| statement.lines);
        let lines: Vec<_> = lines.into_iter().flatten().take(bytes.len() + 1).collect();
        assert!(lines.len() <= bytes.len());
        let stated = lines.into_iter().flatten().flat_map(|line| line.cells);
        let cells: Vec<_> = stated
            .flat_map(|cells| [cells.reference, cells.message_id, cells.status, cells.recipient])
            .flatten()
            .collect();
        assert!(cells.iter().all(|cell| cell.len() <= 255 && !cell.contains('\0')));
        !cells.is_empty()
    });
}

#[test]
fn any_suppression_list_ends_and_yields_only_addresses_that_can_be_stored() {
    let samples = [
        "ada@example.com\n+44 (0)7400 123456\n",
        "Export\nEmail;Phone;Reason;Created At\nada@example.com;'07400123456;HardBounce;2031-01-31 09:00:00 UTC\n",
        "{\"address\": \"ada@example.com\", \"list\": \"news\", \"since\": 1900000000}\n",
    ];
    fuzz(&samples, |bytes| {
        let rows = suppressions::read(Cursor::new(bytes.to_vec()), None).into_iter().flatten();
        let rows: Vec<_> = rows.take(bytes.len() + 1).collect();
        assert!(rows.len() <= bytes.len());
        let addresses: Vec<_> = rows
            .into_iter()
            .flatten()
            .flat_map(|row| row.entry)
            .flat_map(|entry| entry.addresses)
            .collect();
        let normal = addresses
            .iter()
            .map(|address| crate::model::normal_address(address, "GB".parse().ok()));
        normal.inspect(|address| assert!(address.len() <= 2048 && !address.contains('\0'))).count()
            > 0
    });
}

#[test]
fn any_config_is_read_or_refused() {
    let pages = [
        include_str!("../../docs/reference/configuration.md"),
        include_str!("../../docs/reference/events.md"),
        include_str!("../../docs/reference/orders.md"),
        include_str!("../../docs/reference/http-vendors.md"),
        include_str!("../../docs/reference/brokers.md"),
        include_str!("../../docs/reference/operators.md"),
        include_str!("../../docs/explanations/outages.md"),
        include_str!("../../docs/reference/outbox.md"),
        include_str!("../../docs/reference/smtp-listener.md"),
        include_str!("../../docs/reference/smtp.md"),
        include_str!("../../docs/reference/suppression.md"),
        include_str!("../../docs/reference/vendors.md"),
    ];
    let snippets = pages.iter().flat_map(|page| page.split("```toml\n").skip(1));
    let vendor = "\n[vendors.other]\nkind = 'resend'\napi_key = 're_12345678'\n";
    // The environment variables are not set here, so `${NAME}` is turned into plain text.
    let complete = |snippet: &str| snippet.split("```").next().unwrap().replace("${", "{") + vendor;
    fuzz(&snippets.map(complete).collect::<Vec<_>>(), |bytes| {
        str::from_utf8(bytes).is_ok_and(|text| Config::parse(text, Path::new("fuzz.toml")).is_ok())
    });
}
