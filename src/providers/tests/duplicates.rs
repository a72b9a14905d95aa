//! A lookup for a duplicate returns each of our messages once, on whichever page it is.

use super::*;
use crate::{
    model::{Listed, Time},
    providers::{Cursor, Question},
};

const KEY: &str = "0e8dd5a4-3b0c-5c1e-9d54-7f5a3a1f2b6c";

/// How many accepted messages the adapter finds in these pages, and how many pages it asks for.
fn read(kind: Kind, to: &str, counts_all: bool, pages: &[Value]) -> (usize, usize) {
    let (adapter, message) = (&vendor(kind, "").adapter, message(&json!({ "to": to }), &json!({})));
    let now: Time = "2031-01-10T12:00:00+08:00".parse().unwrap();
    let question = Question {
        key: KEY.parse().unwrap(),
        message: &message,
        // A row that is checked for a duplicate is SENT, so one of its IDs is known.
        message_id: counts_all.then_some("2"),
        period: (now, now),
        now,
        counts_all,
    };
    let (mut accepted, mut asked, mut cursor) = (0, 0, Some(Cursor::default()));
    while let Some(at) = cursor {
        assert!(adapter.lookup_request(&question, &at).is_some());
        let page = adapter.read_lookup(&question, &at, &reply(200, &pages[asked])).unwrap();
        accepted += page.records.iter().flatten().filter(|it| Listed::is_accepted(it)).count();
        asked += 1;
        cursor = page.next;
    }
    (accepted, asked)
}

#[test]
fn an_http_lookup_counts_through_every_page_and_not_a_record_that_moved_to_the_next() {
    let page = |id: &str, next: Value| json!({ "messages": [{ "id": id, "key": KEY, "status": "sent" }], "next": next });
    let pages = [page("2", json!("a")), page("2", json!("b")), page("1", Value::Null)];
    assert_eq!(read(Kind::Http, "ada", true, &pages), (2, 3));
    assert_eq!(read(Kind::Http, "ada", false, &pages), (1, 1));

    let with_no_way_on = [page("2", json!("a")), page("1", json!({}))];
    assert_eq!(read(Kind::Http, "ada", true, &with_no_way_on), (2, 2));
}

#[test]
fn alibabas_lookup_counts_through_every_page_and_not_a_record_that_moved_to_the_next() {
    let page = |sent_at: &str| {
        let mut rows = vec![json!({ "OutId": "", "SendStatus": 3 }); 49];
        rows.push(json!({ "OutId": KEY, "SendStatus": 3, "SendDate": sent_at }));
        json!({ "Code": "OK", "TotalCount": 150, "SmsSendDetailDTOs": { "SmsSendDetailDTO": rows } })
    };
    let pages = ["2031-01-10 11:59:00", "2031-01-10 11:59:00", "2031-01-10 11:50:00"].map(page);
    assert_eq!(read(Kind::AliyunSms, "13900000000", true, &pages), (2, 3));
    assert_eq!(read(Kind::AliyunSms, "13900000000", false, &pages), (1, 1));
}

#[test]
fn postmark_and_notify_are_searched_by_key_and_list_each_message_once() {
    let mail = |id| json!({ "MessageID": id, "Metadata": { "didsend": KEY }, "Status": "Sent" });
    let found = json!({ "TotalCount": 2, "Messages": [mail("2"), mail("1")] });
    assert_eq!(read(Kind::Postmark, "ada@shop.example", true, &[found]), (2, 1));

    let text = |id| json!({ "id": id, "reference": KEY, "status": "delivered" });
    let found = json!({ "notifications": [text("2"), text("1")] });
    assert_eq!(read(Kind::GovukNotify, "07400123456", true, &[found]), (2, 1));
}
