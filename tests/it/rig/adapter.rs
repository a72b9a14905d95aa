//! Each kind of vendor, with a mock that plays it.

use mock_provider::Post;

use super::*;

const PUBLIC_URL: &str = "https://notify.shop.example/gateway";
const TEMPLATE: &str = "f33517ff-2a88-4f6e-b855-c550268ce08a";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Has {
    Lookup,
    /// A lookup that scans all that a recipient was sent.
    Pages,
    Key,
    Callbacks,
    /// It can be asked about a message that it has accepted.
    Refresh,
}

#[derive(Clone, Copy)]
pub struct Adapter {
    pub kind: &'static str,
    pub dialect: Dialect,
    pub has: &'static [Has],
    /// Its word for a bad recipient.
    pub code: Option<&'static str>,
}

const fn adapter(
    kind: &'static str,
    dialect: Dialect,
    has: &'static [Has],
    code: Option<&'static str>,
) -> Adapter {
    Adapter { kind, dialect, has, code }
}

pub const ADAPTERS: [Adapter; 7] = {
    use Has::*;
    [
        adapter("http", Dialect::Plain, &[Lookup, Pages, Callbacks, Refresh], None),
        adapter("twilio", Dialect::Twilio, &[Callbacks, Refresh], Some("21211")),
        adapter("postmark", Dialect::Postmark, &[Lookup, Callbacks, Refresh], Some("300")),
        adapter("resend", Dialect::Resend, &[Key, Callbacks, Refresh], Some("validation_error")),
        adapter(
            "govuk-notify",
            Dialect::GovukNotify,
            &[Lookup, Callbacks, Refresh],
            Some("BadRequestError"),
        ),
        adapter(
            "aliyun-sms",
            Dialect::AliyunSms,
            &[Lookup, Pages, Refresh],
            Some("isv.MOBILE_NUMBER_ILLEGAL"),
        ),
        adapter("webhook", Dialect::Webhook, &[Key], None),
    ]
};

const SCANNED_HTTP: &str = r#"
[vendors.acme.lookup]
url = "MOCK/messages?to={{ to }}"
reference = "$.reference"
pages.next = "$.next"

[vendors.acme.callback]
bearer_token = "mock-callback-token"
status = "$.status"
message_id = "$.id"
reference = "$.reference"
sent = ["queued", "sent", "delivered", "bounced"]
"#;

/// Those that have all of these. Each is named as its turn comes, for a failure's report.
pub fn adapters(with: &[Has]) -> impl Iterator<Item = Adapter> {
    let suitable = ADAPTERS.into_iter().filter(|it| with.iter().all(|has| it.has(*has)));
    suitable.inspect(|it| println!("kind = {}", it.kind))
}

impl Adapter {
    pub fn of(kind: &str) -> Self {
        ADAPTERS.into_iter().find(|it| it.kind == kind).unwrap()
    }

    pub fn has(self, what: Has) -> bool {
        self.has.contains(&what)
    }

    /// The vendor `acme`, from the config that `didsend init` writes.
    pub async fn rig(self) -> Rig {
        let mut rig = Rig::new(Offers::Lookup).await;
        if self.dialect == Dialect::Plain {
            rig.set(SCANNED_HTTP);
            return rig;
        }
        rig.mock = MockProvider::start(Behaviour { dialect: self.dialect, ..Behaviour::default() })
            .await
            .unwrap();
        rig.run(&format!("init --mock --vendor {} --config init.toml", self.kind)).await.expect(0);
        let written = fs::read_to_string(rig.path("init.toml")).unwrap();
        let table =
            &written[written.find("[vendors.").unwrap()..written.find("[reconcile]").unwrap()];
        let table = table.replace("http://127.0.0.1:8090", "MOCK");
        rig.unset("vendors.acme")
            .set(&table.replace(&format!("[vendors.{}]", self.kind), "[vendors.acme]"));
        rig.set(&format!(
            "public_url = '{PUBLIC_URL}'\n[vendors.acme]\ntimeout = '60s'\nbreaker.failures = 1000\nretry.delays = ['50ms']"
        ));
        rig.set(match self.has(Has::Lookup) {
            true => "vendors.acme.lookup = { settle = '100ms', settle_unwitnessed = '300ms' }",
            false => "vendors.acme.settle = '100ms'",
        });
        rig
    }

    pub fn to(self, number: u32) -> String {
        match self.dialect {
            Dialect::Postmark | Dialect::Resend => format!("ada-{number}@shop.example"),
            Dialect::GovukNotify => format!("+4477009001{number:02}"),
            Dialect::AliyunSms => format!("139{number:08}"),
            _ => format!("+1555{number:07}"),
        }
    }

    /// The least that it takes, for the recipient with this number.
    pub fn note(self, id: &str, number: u32) -> Value {
        let to = self.to(number);
        match self.dialect {
            Dialect::Postmark | Dialect::Resend => {
                json!({ "id": id, "to": to, "subject": "Hi", "body": "Hello" })
            }
            Dialect::GovukNotify | Dialect::AliyunSms => {
                json!({ "id": id, "to": to, "vendor_template": TEMPLATE })
            }
            _ => json!({ "id": id, "to": to, "body": "Hello" }),
        }
    }

    pub fn note_with(self, id: &str, fields: Value) -> Value {
        let mut note = self.note(id, 1);
        note.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        note
    }

    /// Submits `n` for recipient 1, whose calls will meet these acts.
    pub async fn send(self, rig: &Rig, acts: impl IntoIterator<Item = Act>) -> Gateway {
        rig.mock.script(&self.to(1), acts);
        let gateway = rig.serve().await;
        gateway.accept(self.note("n", 1)).await;
        gateway
    }
}

impl Gateway {
    /// Posts it as the vendor `acme`, and returns the status.
    pub async fn call_back(&self, post: &Post) -> u16 {
        let request = post.request(client(), &format!("{}/v1/callbacks/acme", self.url));
        request.send().await.unwrap().status().as_u16()
    }
}
