//! What the writer can be asked, and what it answers.

use std::{sync::Arc, time::Duration};

use tokio::{sync::oneshot, time::Instant};

use super::{
    audit_entry::AuditEntry,
    byte_budget::{BudgetShare, Reservation},
    encoding::{
        content::{self, EncodedMessage},
        request,
    },
    error::{LedgerError, Result},
    local_calls::LeaseGuard,
    polling::POLL_INTERVAL,
};
use crate::model::{
    Authorization, HealthSignal, HistoryEntry, IdempotencyKey, IdentityFingerprint, Input, Message,
    MessageDefaults, Namespace, Notification, NotificationId, Original, PayloadHash, Record,
    RefusalGroup, RenderRequest, RenderedRequest, RouteName, Seq, SourceReceipt, Tenant, Time,
    TransitionError, UploadRoom, VendorName, WorkKind,
};

/// In a request's weight, this many bytes of content count as one more row.
const BYTES_PER_ROW: usize = 8 << 10;

/// A request to the writer, with the channel for its answer.
pub(super) enum WriteRequest {
    Admit(Vec<EncodedAdmission>, oneshot::Sender<Result<Vec<Admission>>>),
    Work(WorkRequest, oneshot::Sender<Result<WorkResult>>),
    CheckWritable(oneshot::Sender<Result<()>>),
}

impl WriteRequest {
    /// Roughly how many rows the request touches. A large notification counts as several.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Admit(requests, _) => requests.iter().map(EncodedAdmission::weight).sum(),
            Self::Work(work, _) => {
                let changes: usize = work.changes.iter().map(Change::weight).sum();
                changes + work.claim.as_ref().map_or(0, |claim| claim.limit)
            }
            Self::CheckWritable(_) => 1,
        }
    }
}

/// Asks the ledger to store a notification, unless its ID is taken.
pub struct AdmissionRequest {
    pub tenant: Tenant,
    pub id: NotificationId,
    pub payload: AdmissionPayload,
    /// Present if a source delivered the notification.
    pub receipt: Option<SourceReceipt>,
    /// Present if the notification is a replay.
    pub replay_origin: Option<Box<ReplayOrigin>>,
    /// For mail that came by SMTP, a key for each recipient. The answer is a conflict if any of
    /// them is taken, or the ID is.
    pub recipient_keys: Vec<IdempotencyKey>,
}

/// An admission request with everything that can be worked out before its transaction begins.
pub(super) struct EncodedAdmission {
    pub request: AdmissionRequest,
    pub key: IdempotencyKey,
    /// Empty unless the payload is [`AdmissionPayload::Routed`].
    pub message: EncodedMessage,
}

impl EncodedAdmission {
    pub fn new(mut request: AdmissionRequest, namespace: Namespace) -> Self {
        let message = match &mut request.payload {
            AdmissionPayload::Routed(notification, _) => content::encode(&mut notification.message),
            _ => EncodedMessage::default(),
        };
        Self { key: namespace.key(&request.tenant, &request.id), request, message }
    }

    /// The vendor that the notification goes to first, if it can be stored.
    pub fn vendor(&self) -> Option<&VendorName> {
        match &self.request.payload {
            AdmissionPayload::Routed(_, routing) => Some(&routing.vendor),
            _ => None,
        }
    }

    fn weight(&self) -> usize {
        match &self.request.payload {
            AdmissionPayload::Routed(notification, _) | AdmissionPayload::Refused(notification) => {
                1 + notification.size / BYTES_PER_ROW
            }
            AdmissionPayload::IdOnly => 1,
        }
    }
}

/// What a replay is made from. The original is marked as replayed in the commit that stores the
/// replay, so there can be only one replay.
pub struct ReplayOrigin {
    pub original: Original,
    /// The original's sequence number, if the original is a notification.
    pub parent: Option<Seq>,
    /// Nothing is done unless the original is at this revision.
    pub revision: Option<u32>,
    pub authorization: Authorization,
    pub audit_entry: AuditEntry,
}

pub enum AdmissionPayload {
    /// A valid notification, which can be stored.
    Routed(Notification, Routing),
    /// The current config refuses the notification, but it may be a duplicate of a stored one.
    Refused(Notification),
    /// The content is not available, but the ID may belong to a stored notification.
    IdOnly,
}

/// What intake has worked out for a notification from the config.
pub struct Routing {
    pub vendor: VendorName,
    pub route: Option<RouteName>,
    pub defaults: MessageDefaults,
    pub hash: PayloadHash,
    /// Present if intake has changed the message, as by rendering its template. The hash is of this.
    /// It lacks the attachments, which intake never changes.
    pub as_submitted: Option<Box<Message>>,
}

/// The answer to an [`AdmissionRequest`].
pub enum Admission {
    New(Arc<Record>),
    Duplicate(Seq),
    /// The ID belongs to a notification with other content.
    Conflict,
    /// The ID is new, but the payload was not [`AdmissionPayload::Routed`], so nothing was stored.
    NotRouted,
    /// The ID is new, but the tenant is at a limit, so nothing was stored.
    Deferred(Backpressure),
    /// The notification is a replay, and its original cannot be replayed.
    Refused(TransitionError),
}

/// Why a tenant's new notification has to wait.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Backpressure {
    #[error("the tenant has reached its `max_backlog` of {0} PENDING notifications")]
    Backlog(u64),
    #[error("the tenant has reached its `intake_rate`")]
    Rate(Duration),
}

impl Backpressure {
    /// How long until it is worth trying again.
    pub fn retry_after(self) -> Duration {
        match self {
            Self::Backlog(_) => POLL_INTERVAL,
            Self::Rate(wait) => wait.max(POLL_INTERVAL),
        }
    }
}

/// Changes to apply and jobs to claim, in one commit. A worker's slot therefore passes to a new
/// call only together with the outcome of the old call.
#[derive(Clone)]
pub struct WorkRequest {
    pub changes: Vec<Change>,
    pub claim: Option<ClaimRequest>,
}

/// One input for one notification.
#[derive(Clone)]
pub struct Change {
    pub seq: Seq,
    pub input: Input,
    /// The start of the vendor's reply, kept apart from the history.
    pub reply: Option<String>,
    /// Nothing is done unless the notification is at this revision.
    pub revision: Option<u32>,
    /// Goes into the audit log if the input changes anything.
    pub audit_entry: Option<Box<AuditEntry>>,
    /// Is stored unless a later call has started.
    pub request: Option<FixedRequest>,
    /// Why the job could not read the notification's content. The notification is set aside.
    pub content_error: Option<LedgerError>,
}

/// The request of one call, encoded for storing, so that a later call can send it again.
#[derive(Clone)]
pub struct FixedRequest {
    pub(super) call: u32,
    pub(super) fingerprint: IdentityFingerprint,
    pub(super) encoded: Arc<str>,
}

impl FixedRequest {
    /// For the record's call in flight. `None` if there is no such call.
    pub fn new(record: &Record, request: &RenderedRequest, message: &Message) -> Option<Self> {
        let call = record.call_in_flight()?;
        let encoded = request::encode(request, message).into();
        Some(Self { call: call.number, fingerprint: call.fingerprint, encoded })
    }
}

impl Change {
    pub fn new(seq: Seq, input: Input) -> Self {
        Self {
            seq,
            input,
            reply: None,
            revision: None,
            audit_entry: None,
            request: None,
            content_error: None,
        }
    }

    /// For a job that could not read its content. Only damage sets the notification aside.
    pub fn after_failed_read(self, error: LedgerError) -> Self {
        let is_damage = matches!(error, LedgerError::Unreadable(_));
        Self { content_error: is_damage.then_some(error), ..self }
    }

    fn weight(&self) -> usize {
        1 + self.request.as_ref().map_or(0, |request| request.encoded.len() / BYTES_PER_ROW)
    }
}

/// Asks for up to `limit` due notifications for one worker.
#[derive(Clone)]
pub struct ClaimRequest {
    pub vendor: VendorName,
    pub kind: WorkKind,
    pub limit: usize,
    pub uploads: UploadRoom,
    pub budget: BudgetShare,
    /// What the worker has seen of the vendor since its last commit.
    pub health_signals: Vec<HealthSignal>,
    pub renderer: Arc<dyn RenderRequest>,
    /// Whether the claim shares the commit of an intake, and so must not wait for any lock.
    pub is_standing: bool,
}

/// The answer to a [`WorkRequest`].
#[derive(Default)]
pub struct WorkResult {
    /// One result for each change, in order. It is `None` if retention has removed the
    /// notification, or if the notification cannot be read.
    pub changed: Vec<Option<ChangeResult>>,
    pub jobs: Vec<ClaimedJob>,
    /// How many due notifications the claim postponed or set aside. More may wait behind them.
    pub passed_over: usize,
    /// Slots are free, but the due notifications must wait until fewer bytes are in flight.
    pub waits_for_room: bool,
    /// A claim at this vendor has to lock the vendor's control, which a standing claim never does.
    pub needs_vendor_lock: bool,
    /// Present if no stored notification was due. None will be until this instant, which is no
    /// later than the worker's next poll.
    pub nothing_due_until: Option<Instant>,
}

impl WorkResult {
    /// Takes the result of the last change, which is usually the only one.
    pub fn only_change(&mut self) -> Result<ChangeResult> {
        self.changed.pop().flatten().ok_or(LedgerError::Removed)
    }
}

pub struct ChangeResult {
    pub record: Arc<Record>,
    /// What the change added to the history.
    pub entries: Vec<HistoryEntry>,
    /// Why the model refused the input, if it did.
    pub error: Option<TransitionError>,
}

/// A committed intent to contact the vendor or the producer. No call is made without one.
pub struct ClaimedJob {
    pub record: Arc<Record>,
    /// `None` if the job must read it, because it is large or is rarely needed.
    pub content: Option<Content>,
    pub task: Task,
    /// Hold this for as long as the content is in memory.
    pub reservation: Option<Reservation>,
}

pub struct Content {
    pub message: Message,
    /// If there is one, the call must send exactly this request.
    pub stored_request: Option<RenderedRequest>,
}

/// What the worker must do for a claimed job.
pub enum Task {
    Call {
        /// The call's deadline on this process's clock. It is never later than the stored deadline.
        deadline: Instant,
        lease: LeaseGuard,
        /// About how many bytes the call uploads.
        size: usize,
        /// The refusal groups for which this call is the probe.
        tested_groups: Vec<RefusalGroup>,
    },
    Lookup {
        began: Time,
        /// How long the lookup must wait for the vendor's rate limit.
        wait: Duration,
    },
    CheckBack,
    /// The breaker's probe. It looks the notification up only to see whether the vendor answers.
    ReadProbe,
}
