//! What a producer can ask about a batch: what submitting it would do, and how far it has got.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    intake::{self, Rejection},
    ledger::{AdmissionPayload, NotificationFilter},
    model::{
        Message, NotificationId, Reason, RecipientKind, State, SuppressionReason, normal_address,
    },
    ops::{
        EndpointSpec, OpError, Operation, Ops, Result, principal::PRODUCERS_AND_OPERATORS,
        resource::MAX_PAGE_SIZE,
    },
};

/// Checks notifications as intake would, and stores nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PreviewBatch {
    /// Up to 1,000 notifications.
    #[schemars(with = "Vec<serde_json::Map<String, Value>>")]
    pub notifications: Vec<Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct BatchPreview {
    /// One for each notification, in order.
    pub results: Vec<PreviewedItem>,
    /// The first message that would be sent, with its template rendered.
    pub first_message: Option<Message>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct PreviewedItem {
    /// The status that submitting it would get: 202 if it is new, 200 if it is a duplicate, 409 or 422.
    pub status: u16,
    /// Present if it would be SKIPPED, because of the suppression list.
    pub suppressed: Option<SuppressionReason>,
    pub field: Option<String>,
    pub detail: Option<String>,
}

impl PreviewedItem {
    fn new(status: u16) -> Self {
        Self { status, suppressed: None, field: None, detail: None }
    }

    fn rejected(status: u16, rejection: &Rejection) -> Self {
        Self {
            field: rejection.field.clone(),
            detail: Some(rejection.to_string()),
            ..Self::new(status)
        }
    }
}

fn require_one_page(field: &str, count: usize) -> Result<()> {
    if count > MAX_PAGE_SIZE as usize {
        return Err(OpError::Invalid(format!(
            "`{field}` may hold {MAX_PAGE_SIZE} at most; split it"
        )));
    }
    Ok(())
}

impl Operation for PreviewBatch {
    type Output = BatchPreview;

    fn endpoint() -> EndpointSpec {
        let summary = "Say what submitting these notifications would do, and store nothing";
        EndpointSpec::post("/v1/batches/preview", summary, PRODUCERS_AND_OPERATORS)
    }

    async fn run(self, ops: &Ops) -> Result<BatchPreview> {
        require_one_page("notifications", self.notifications.len())?;
        let Ops { ledger, config, .. } = ops;
        let tenant = ops.only_tenant()?;
        let parsed: Vec<_> = self
            .notifications
            .iter()
            .map(|json| intake::parse(json.to_string().as_bytes()))
            .collect();
        let keys: Vec<_> =
            parsed.iter().flatten().map(|one| ledger.idempotency_key(tenant, &one.id)).collect();
        let taken_ids = ledger.taken_ids(&keys).await?;
        let messages: Vec<_> = parsed.iter().flatten().map(|one| &one.message).collect();
        let mut suppressed = ledger.suppressed_recipients(tenant, &messages).await?.into_iter();

        let mut preview = BatchPreview { results: Vec::new(), first_message: None };
        for parsed in parsed {
            let mut notification = match parsed {
                Ok(notification) => notification,
                Err(rejection) => {
                    preview.results.push(PreviewedItem::rejected(422, &rejection));
                    continue;
                }
            };
            let reasons = suppressed.next().unwrap_or_default();
            if let Some(taken) = taken_ids.get(&ledger.idempotency_key(tenant, &notification.id)) {
                preview.results.push(
                    match taken.is_duplicate(&AdmissionPayload::Refused(notification)) {
                        true => PreviewedItem::new(200),
                        false => PreviewedItem::rejected(409, &Rejection::conflict()),
                    },
                );
                continue;
            }
            if let Err(rejection) =
                intake::compose(config, ledger.recipient_key(), tenant, &mut notification)
            {
                preview.results.push(PreviewedItem::rejected(422, &rejection));
                continue;
            }
            let addressees =
                &reasons[..notification.message.recipients_of_kind(RecipientKind::To).len()];
            let suppressed = addressees.iter().copied().reduce(Option::and).flatten();
            preview.results.push(PreviewedItem { suppressed, ..PreviewedItem::new(202) });
            if suppressed.is_none() && !notification.message.is_bare_cancellation() {
                preview.first_message.get_or_insert(notification.message);
            }
        }
        Ok(preview)
    }
}

/// Gets the states of several notifications at once.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct BatchStates {
    /// Up to 1,000.
    pub ids: Vec<NotificationId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NotificationStates {
    /// In no order. An ID that the ledger does not have is left out.
    pub items: Vec<NotificationState>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct NotificationState {
    pub id: NotificationId,
    pub state: State,
    pub reason: Reason,
    /// Whether the gateway plans any further step for it.
    pub has_next_step: bool,
}

impl Operation for BatchStates {
    type Output = NotificationStates;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/batches/states",
            "Get the states of these notifications",
            PRODUCERS_AND_OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<NotificationStates> {
        require_one_page("ids", self.ids.len())?;
        let tenant = ops.only_tenant()?;
        let keys: Vec<_> =
            self.ids.iter().map(|id| ops.ledger.idempotency_key(tenant, id)).collect();
        let seqs =
            ops.ledger.taken_ids(&keys).await?.into_values().map(|taken| taken.seq).collect();
        let filter = NotificationFilter { seqs: Some(seqs), ..NotificationFilter::default() };
        let page = ops.ledger.list_notifications(&filter, None, MAX_PAGE_SIZE).await?;
        let items = page.items.into_iter().map(|stored| NotificationState {
            state: stored.record.state(),
            reason: stored.record.reason(),
            has_next_step: stored.record.delivery_state.next.is_some(),
            id: stored.record.id,
        });
        Ok(NotificationStates { items: items.collect() })
    }
}

/// Makes IDs for a campaign whose rows have none. A row's number would not do, because sorting the
/// file would change it, and the message would then be sent again.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CampaignIds {
    /// The campaign's name, which each ID starts with.
    pub prefix: String,
    /// Up to 1,000 recipients. Every spelling of one recipient gets the same ID.
    pub recipients: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GeneratedIds {
    pub ids: Vec<String>,
}

impl Operation for CampaignIds {
    type Output = GeneratedIds;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/batches/ids",
            "Make a stable ID for each recipient of a campaign",
            PRODUCERS_AND_OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<GeneratedIds> {
        require_one_page("recipients", self.recipients.len())?;
        self.prefix
            .parse::<NotificationId>()
            .map_err(|why| OpError::Invalid(format!("`prefix` {why}")))?;
        let tenant = ops.only_tenant()?;
        let id = |to: &String| {
            let address = normal_address(to, ops.config.policies.default_region);
            let key = ops.ledger.recipient_key().key_within(
                tenant,
                &format!("campaign {}", self.prefix),
                &address,
            );
            format!("{}{}", self.prefix, hex::encode(&key.as_bytes()[..10]))
        };
        Ok(GeneratedIds { ids: self.recipients.iter().map(id).collect() })
    }
}
