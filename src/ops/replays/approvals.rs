//! What every replay goes through: its turn, its checks, and a second operator if one is needed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::replay::Replay;
use crate::{
    config::Role,
    ledger::{About, Approval, ApprovalFilter, Deed, Page},
    model::{Actor, Tenant, Time, Warrant},
    ops::{
        OpError, Ops, Result, Shape,
        archive::redrive::Mend,
        parameters,
        resource::{Action, Brief, Done, Listed, Subject},
    },
};

type Row<R> = <<R as Replayable>::Subject as Listed>::Row;

pub trait Replayable: Shape + Clone {
    type Subject: Subject;
    const ABOUT: About;
    const SUMMARY: &str;

    fn note(&self) -> &String;

    /// Refuses if a request that was made at that time no longer applies to the row.
    fn expect_still_wanted(
        ops: &Ops,
        row: &Row<Self>,
        requested_at: Time,
    ) -> impl Future<Output = Result<()>> + Send;

    /// The checks that need only the ledger. Says what the replay would do.
    fn vet(&self, ops: &Ops, row: &Row<Self>) -> impl Future<Output = Result<String>> + Send;

    /// Asks the vendor. What that adds to the history is added to `revision` too.
    fn inquire(
        &self,
        _: &Ops,
        row: Row<Self>,
        _revision: &mut Option<u32>,
    ) -> impl Future<Output = Result<Row<Self>>> + Send {
        async { Ok(row) }
    }

    fn carry_out(
        &self,
        ops: &Ops,
        row: Row<Self>,
        revision: Option<u32>,
        warrant: Warrant,
        deed: Deed,
    ) -> impl Future<Output = Result<Done<Row<Self>>>> + Send;
}

/// Makes an action of it.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(transparent, bound = "")]
pub struct Guarded<R: Replayable + clap::Args> {
    #[command(flatten)]
    pub replay: R,
}

impl<R: Replayable + clap::Args> Action<R::Subject> for Guarded<R> {
    const NAME: &str = "replay";
    const SUMMARY: &str = R::SUMMARY;

    async fn foresee(&self, ops: &Ops, row: &Row<R>) -> Result<String> {
        parameters::note(self.replay.note())?;
        let first =
            if ops.config.replays.need_approval { " A second operator must approve." } else { "" };
        Ok(self.replay.vet(ops, row).await? + first)
    }

    async fn perform(
        &self,
        ops: &Ops,
        row: Row<R>,
        mut revision: Option<u32>,
    ) -> Result<Done<Row<R>>> {
        let (replay, brief) = (&self.replay, R::Subject::brief(&row));
        brief.expect(revision)?;
        let deed = brief.deed(ops, "replay", R::ABOUT, Some(replay.note()))?;
        let row = check(replay, ops, row, &mut revision).await?;
        if !ops.config.replays.need_approval {
            let warrant =
                Warrant { by: ops.actor(), approved_by: None, note: replay.note().clone() };
            return replay.carry_out(ops, row, revision, warrant, deed).await;
        }
        let request = json!(replay);
        let Approval { number, requested_by, request: standing, .. } =
            ops.ledger.ask_approval(&Deed { action: "request".into(), ..deed }, &request).await?;
        if standing != request || requested_by != ops.actor() {
            return Err(OpError::NotYet(format!(
                "`{}` has asked for this already; approve or reject request {number}",
                requested_by.0
            )));
        }
        let result = format!(
            "Nothing is sent until a second operator approves it, in the console or with `didsend approval approve {number}`."
        );
        Ok(Done { approval: Some(number), ..Done::new(result, row) })
    }
}

/// The wait comes first, so that the checks are fresh when the replay is made.
async fn check<R: Replayable>(
    replay: &R,
    ops: &Ops,
    row: Row<R>,
    revision: &mut Option<u32>,
) -> Result<Row<R>> {
    while let Err(wait) = ops.ledger.turn_to_replay(ops.config.replays.rate.gap()).await? {
        tokio::time::sleep(wait).await;
    }
    let row = replay.inquire(ops, row, revision).await?;
    replay.vet(ops, &row).await.map(|_| row)
}

#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Approvals {
    /// Asked for by this person
    #[arg(long, value_name = "NAME")]
    pub requested_by: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Approval")]
pub struct ApprovalView {
    pub number: i64,
    pub subject: About,
    pub tenant: Tenant,
    /// A notification's ID, or an archive entry's number.
    pub id: String,
    pub requested_by: Actor,
    pub requested_at: Time,
    /// The replay's parameters. A corrected `payload` is there only for an operator who fetches this one.
    pub request: Value,
    /// What approving would do, where one is fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would: Option<String>,
}

impl Listed for Approvals {
    const PATH: &str = "approvals";
    const NOUN: &str = "request for approval";
    const COLUMNS: &str = "number subject tenant id requested_by requested_at request.note request.accept_duplicate_risk request.despite_lookup";
    type Row = Approval;
    type Item = ApprovalView;

    async fn rows(&self, ops: &Ops, before: Option<i64>, limit: u32) -> Result<Page<Approval>> {
        let filter = ApprovalFilter {
            tenant: ops.tenant.clone(),
            requested_by: self.requested_by.clone(),
            ..Default::default()
        };
        Ok(ops.ledger.approvals(&filter, before, limit).await?)
    }

    fn item(&self, _: &Ops, row: Approval) -> ApprovalView {
        let Approval { number, subject, tenant, id, requested_by, requested_at, mut request } = row;
        request.as_object_mut().map(|request| request.remove("payload"));
        ApprovalView {
            number,
            subject,
            tenant,
            id,
            requested_by,
            requested_at,
            request,
            would: None,
        }
    }
}

impl Subject for Approvals {
    type Id = i64;
    type Detail = ApprovalView;

    async fn find(ops: &Ops, &number: &i64) -> Result<Approval> {
        let filter = ApprovalFilter {
            number: Some(number),
            tenant: ops.tenant.clone(),
            ..Default::default()
        };
        ops.ledger.approvals(&filter, None, 1).await?.items.pop().ok_or_else(|| decided(number))
    }

    async fn detail(ops: &Ops, row: Approval) -> Result<ApprovalView> {
        // The refusal of an archived message may quote it.
        let is_withheld = ops.who.role == Role::Viewer && row.subject == About::Archive;
        let refusal =
            |why: OpError| if is_withheld { "it would be refused".into() } else { why.to_string() };
        let would = Some(foresee(ops, &row).await.unwrap_or_else(refusal));
        let view = ApprovalView { would, ..Self::default().item(ops, row.clone()) };
        Ok(if ops.who.role == Role::Operator {
            ApprovalView { request: row.request, ..view }
        } else {
            view
        })
    }

    fn brief(row: &Approval) -> Brief<i64> {
        Brief {
            id: row.number,
            tenant: row.tenant.clone(),
            revision: 1,
            state: String::new(),
            reason: format!("{} {}", row.subject, row.id),
        }
    }
}

fn decided(number: i64) -> OpError {
    OpError::NotFound(format!(
        "no request {number} is waiting; if it was decided, `didsend log` says how"
    ))
}

/// The replay that was asked for, and its row as it is now.
async fn reopen<R: Replayable>(ops: &Ops, approval: &Approval) -> Result<(R, Row<R>)> {
    let unreadable =
        || OpError::Refused("the request cannot be read by this version; ask again".into());
    let (replay, id) = (R::deserialize(&approval.request).ok(), approval.id.parse().ok());
    let (replay, id) = replay.zip(id).ok_or_else(unreadable)?;
    let ops = Ops { tenant: Some(approval.tenant.clone()), ..ops.clone() };
    let row = R::Subject::find(&ops, &id).await?;
    R::expect_still_wanted(&ops, &row, approval.requested_at).await?;
    Ok((replay, row))
}

async fn foresee(ops: &Ops, approval: &Approval) -> Result<String> {
    async fn vet<R: Replayable>(ops: &Ops, approval: &Approval) -> Result<String> {
        let (replay, row) = reopen::<R>(ops, approval).await?;
        replay.vet(ops, &row).await
    }
    match approval.subject {
        About::Archive => vet::<Mend>(ops, approval).await,
        _ => vet::<Replay>(ops, approval).await,
    }
}

fn deed(ops: &Ops, approval: &Approval, action: &str, note: Option<&String>) -> Result<Deed> {
    let (tenant, id) = (Some(approval.tenant.clone()), Some(approval.id.clone()));
    let detail = Some(format!("request {} by {}", approval.number, approval.requested_by.0));
    Ok(Deed { tenant, id, detail, ..ops.deed(action, approval.subject, note)? })
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Approve {
    /// Why
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl Action<Approvals> for Approve {
    const NAME: &str = "approve";
    const SUMMARY: &str = "Approve another operator's replay, and run its checks again";

    async fn foresee(&self, ops: &Ops, row: &Approval) -> Result<String> {
        expect_second_person(ops, row)?;
        match foresee(ops, row).await {
            Err(OpError::Refused(why) | OpError::NotFound(why)) => {
                Ok(format!("It would be dropped, as {why}."))
            }
            foreseen => foreseen,
        }
    }

    async fn perform(&self, ops: &Ops, row: Approval, _: Option<u32>) -> Result<Done<Approval>> {
        expect_second_person(ops, &row)?;
        let deed = deed(ops, &row, "approve", self.note.as_ref())?;
        let done = match row.subject {
            About::Archive => approve::<Mend>(ops, &row, deed).await,
            _ => approve::<Replay>(ops, &row, deed).await,
        };
        Ok(done?.of(row))
    }
}

fn expect_second_person(Ops { who, .. }: &Ops, approval: &Approval) -> Result<()> {
    match who.has_token {
        _ if who.actor == approval.requested_by => Err(OpError::Forbidden(
            "you asked for this replay, so another operator must approve it".into(),
        )),
        false => Err(OpError::Forbidden(
            "only one of the config's operators can approve; pass your --token".into(),
        )),
        true => Ok(()),
    }
}

/// Only a replay that can never be made drops its request. After any other failure it still waits.
async fn approve<R: Replayable>(ops: &Ops, approval: &Approval, deed: Deed) -> Result<Done<()>> {
    let number = approval.number;
    match carry_out_request::<R>(ops, approval, deed.clone()).await {
        Err(OpError::Refused(why) | OpError::NotFound(why)) => {
            let deed = Deed { action: "drop".into(), note: None, ..deed };
            if !ops.ledger.decide_approval(number, &deed).await? {
                return Err(decided(number));
            }
            Err(OpError::Refused(format!("request {number} is dropped, as {why}")))
        }
        Err(OpError::NotYet(why)) => {
            Err(OpError::NotYet(format!("request {number} still waits, as {why}")))
        }
        result => result,
    }
}

/// The commit that makes the replay uses the request up, so it cannot be both rejected and sent.
async fn carry_out_request<R: Replayable>(
    ops: &Ops,
    approval: &Approval,
    approving: Deed,
) -> Result<Done<()>> {
    let (replay, row) = reopen::<R>(ops, approval).await?;
    let row = check(&replay, ops, row, &mut None).await?;
    let (by, note) = (approval.requested_by.clone(), replay.note().clone());
    let deed = Deed {
        by: by.clone(),
        action: "replay".into(),
        note: Some(note.clone()),
        ..approving.clone()
    };
    let deed = deed.using_up_request(approval.number, approving);
    let warrant = Warrant { by, approved_by: Some(ops.actor()), note };
    Ok(replay.carry_out(ops, row, None, warrant, deed).await?.of(()))
}

impl Ops {
    /// The number of the request for a replay of what `deed` is done to, if one waits.
    pub async fn waiting_request(&self, deed: &Deed) -> Result<Option<i64>> {
        let filter = ApprovalFilter {
            subject: Some(deed.subject),
            tenant: deed.tenant.clone(),
            id: deed.id.clone(),
            ..Default::default()
        };
        Ok(self.ledger.approvals(&filter, None, 1).await?.items.pop().map(|it| it.number))
    }

    /// A sentence to add to an action's result, if it drops a request. `verb` is "is" or "would be".
    pub async fn mention_dropped_request(&self, deed: &Deed, verb: &str) -> Result<String> {
        if !deed.drops_request() {
            return Ok(String::new());
        }
        Ok(match self.waiting_request(deed).await? {
            Some(number) => format!(" Request {number} for its replay {verb} dropped."),
            None => String::new(),
        })
    }
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Reject {
    /// Why
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

impl Action<Approvals> for Reject {
    const NAME: &str = "reject";
    const SUMMARY: &str = "Reject a replay, or withdraw your own";

    async fn foresee(&self, _: &Ops, _: &Approval) -> Result<String> {
        parameters::note(&self.note).map(|_| "It would be rejected.".into())
    }

    async fn perform(&self, ops: &Ops, row: Approval, _: Option<u32>) -> Result<Done<Approval>> {
        match ops
            .ledger
            .decide_approval(row.number, &deed(ops, &row, "reject", Some(&self.note))?)
            .await?
        {
            true => Ok(Done::new("It was rejected, and nothing is sent.", row)),
            false => Err(decided(row.number)),
        }
    }
}
