//! Fuzz tests of what sources read: mail, and brokers' frames.

use futures_util::FutureExt;

use super::damage::fuzz;
use crate::{
    formats::mime::Entity,
    intake::mail::read,
    ledger::ByteBudget,
    model::ReceivedMail,
    providers::for_display,
    sources::{smtp::data::Decoder, stomp::frame::Frame},
};

const MAILS: [&str; 3] = [
    "From: =?utf-8?q?Zo=C3=AB?= <zoe@shop.example>\r\nTo: \"L, Ada\" <ada@example.com>,\r\n g: b@example.com;\r\n\
     Bcc: eve@example.com\r\nX-Didsend-Id: 1\r\nX-Didsend-Labels: a=b\r\nSubject: Hi\r\n\r\n..dot\r\nbare\n.\nline\r\n.\r\n",
    "Message-ID: <a@b>\r\nContent-Type: multipart/mixed; boundary=\"m\"\r\n\r\n--m\r\n\
     Content-Type: multipart/related; boundary=r\r\n\r\n--r\r\nContent-Type: text/html; charset=iso-8859-1\r\n\
     Content-Transfer-Encoding: quoted-printable\r\n\r\n<img src=3D\"cid:l/1\">=E9=\r\n\r\n--r\r\nContent-ID: <l/1>\r\n\
     Content-Type: image/png\r\nContent-Transfer-Encoding: base64\r\n\r\niVBORw==\r\n--r--\r\n--m\r\n\
     Content-Disposition: attachment; filename*=utf-8''M%C3%A4rz.txt\r\n\r\nx\r\n--m--\r\n.\r\n",
    "Reply-To: a@b.example\r\nContent-Type: text/plain; charset=shift_jis\r\n\r\nText\r\n.\r\nMAIL FROM:<a@b>\r\n",
];

/// The message that these bytes hold, and how many of them it took.
fn decode(bytes: &[u8]) -> (Option<Vec<u8>>, usize) {
    let mut decoder = Decoder::default();
    let mut message = Vec::new();
    let mut used = 0;
    for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
        used += piece.len();
        if !decoder.push(piece, &mut message) {
            return (decoder.refusal.is_none().then_some(message), used);
        }
    }
    (None, used)
}

#[test]
fn data_ends_at_the_first_crlf_dot_crlf_and_nowhere_else() {
    fuzz(&MAILS, |bytes| {
        let end = [b"\r\n", bytes].concat().windows(5).position(|five| five == b"\r\n.\r\n");
        let (message, used) = decode(bytes);
        assert_eq!(used, end.map_or(bytes.len(), |at| at + 3));
        assert!(message.is_none() || end.is_some());
        message.is_some()
    });
}

#[test]
fn any_mail_goes_only_to_its_envelope_without_its_bcc_or_our_headers() {
    fuzz(&MAILS, |bytes| {
        let Some(bytes) = decode(bytes).0 else { return false };
        let recipients = vec!["ada@example.com".into(), "hidden@example.com".into()];
        let Ok(mail) = read(&ReceivedMail { sender: None, recipients, bytes }) else {
            return false;
        };
        let mut addresses: Vec<_> =
            mail.recipients.iter().map(|to| crate::model::canonical_address(&to.address)).collect();
        addresses.sort();
        assert_eq!(addresses, ["ada@example.com", "hidden@example.com"]);
        let message = mail.notification.message;
        let headers = Entity::parse(&message.mime.as_ref().unwrap().bytes).unwrap().headers;
        assert!(!headers.iter().any(|header| header.is("bcc") || header.is("x-didsend-id")));
        assert!(!serde_json::to_string(&for_display(message)).unwrap().contains("\"mime\":"));
        true
    });
}

#[test]
fn any_stomp_frame_is_read_or_refused_and_holds_no_more_than_it_came_with() {
    let samples = [
        "\nMESSAGE\nack:ID\\c1\nmessage-id:a\\\\b\r\n\n{\"id\": 1}\0\n",
        "MESSAGE\ncontent-length:3\ncontent-length:9\n\na\0b\0ERROR\nmessage:no\n\n\0",
    ];
    fuzz(&samples, |mut bytes| {
        let length = bytes.len();
        let frame =
            Frame::read(&mut bytes, &ByteBudget::default().add_holder()).now_or_never().unwrap();
        frame.is_ok_and(|frame| {
            assert!(frame.body.len() < length && frame.reservation.bytes() == frame.body.len());
            true
        })
    });
}

#[cfg(feature = "rocketmq")]
#[test]
fn any_rocketmq_batch_is_decoded_or_refused() {
    let message = [&[0, 0, 0, 97][..], &[0; 80], b"\0\0\0\x02{}\x01t\0\x03a\x01b"].concat();
    fuzz(&[message.repeat(2)], |bytes| {
        let messages =
            crate::sources::rocketmq::stored_message::decode_all(bytes).unwrap_or_default();
        assert!(messages.iter().map(|message| message.body.len()).sum::<usize>() <= bytes.len());
        messages.iter().any(|message| message.plain_body().is_some())
    });
}
