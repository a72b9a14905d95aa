//! The simulated network. It carries requests to the vendors and the producer, and delays, loses or
//! damages some of them.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    faults::Fault,
    pid::Pid,
    producer,
    scenario::one_of,
    vendor::{Caller, SendRequest, reply},
    world::{World, pause, spawn, world},
};
use crate::{
    model::Doubt,
    providers::transport::{
        Exchange, HttpClient, HttpReply, Network, Request, Transport, TransportSettings,
    },
};

/// What the caller gets in place of the reply.
#[derive(Clone, Copy, Debug)]
enum Damage {
    Silence,
    Reset,
    BadGateway,
    WebPage,
}

/// The network of every simulated process.
pub struct SimulatedNetwork;

impl Network for SimulatedNetwork {
    fn transport(&self, _: TransportSettings) -> anyhow::Result<Transport> {
        Ok(Transport(Box::new(Self)))
    }
}

impl HttpClient for SimulatedNetwork {
    fn exchange(&self, request: Request, deadline: Instant) -> BoxFuture<'_, Exchange> {
        Box::pin(exchange(request, deadline))
    }
}

/// Routes a request by its shape. A check-back has no credentials, a lookup has a query, and
/// anything else is a send.
async fn exchange(request: Request, deadline: Instant) -> Exchange {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap());
    let url = request.url();
    let body = request.body().and_then(|body| body.as_bytes());
    let body: Value = body.map(|bytes| serde_json::from_slice(bytes).unwrap()).unwrap_or_default();
    let Some(credentials) = header("authorization") else {
        let process = Pid(url.path()[1..].parse().unwrap());
        process.wait_until_running().await;
        return carry(process, None, deadline, move |world| producer::answer(world, &body)).await;
    };
    let caller = world(|world| Caller::of(world, url.host_str().unwrap(), credentials));
    if let Some(reference) = url.query().map(str::to_owned) {
        caller.process.wait_until_running().await;
        return carry(caller.process, None, deadline, move |world| {
            world.answer_lookup(caller, &reference)
        })
        .await;
    }
    // A dead process sends nothing. A freeze is not waited out here, because a send that is frozen
    // at this point is a late effect, which `carry` simulates.
    if world(|world| caller.process.is_dead(world)) {
        caller.process.wait_until_running().await;
    }
    let send = SendRequest::new(&body, header("idempotency-key").is_some());
    if world(|world| world.refuses_connection(caller, &send)) {
        return Exchange::NotConnected { cause: "connection refused".into() };
    }
    let settle = world(|world| world.scenario.vendors[caller.vendor].settle);
    let latest = deadline + Duration::from_millis(settle - 1);
    let send_limit = Some((send.id.clone(), latest));
    carry(caller.process, send_limit, deadline, move |world| world.answer_send(caller, &send)).await
}

/// Carries one request and its reply. For a send, `send_limit` has the notification's ID and the
/// latest time at which the send may take effect.
async fn carry(
    process: Pid,
    send_limit: Option<(String, Instant)>,
    deadline: Instant,
    answer: impl FnOnce(&mut World) -> HttpReply + Send + 'static,
) -> Exchange {
    let (delay, damage) = world(|world| draw_faults(world, send_limit.as_ref()));
    if let (Some((id, _)), Some(damage)) = (&send_limit, damage) {
        let arrival = delay.map_or("is lost".into(), |delay| format!("takes {delay:?}"));
        world(|world| {
            world.log(format_args!("{id}: its request {arrival}; {process} gets {damage:?}"))
        });
    }
    let (reply_sender, reply_receiver) = oneshot::channel();
    let send_id = send_limit.filter(|_| delay.is_some()).map(|(id, _)| id);
    if let Some(id) = &send_id {
        world(|world| world.request_has_left(id));
    }
    spawn(async move {
        if let Some(delay) = delay {
            sleep(delay).await;
            if let Some(id) = &send_id {
                world(|world| world.request_has_arrived(id));
            }
            drop(reply_sender.send(world(answer)));
        }
    });
    process.maybe_crash_or_freeze("during a request");

    let broken = |doubt| Exchange::Broken { doubt, status: None, cause: String::new() };
    let page = |status| Exchange::Replied(reply(status, "<html>"));
    let returning = async {
        let exchange = match damage {
            None => Exchange::Replied(reply_receiver.await.unwrap()),
            Some(Damage::Reset) => broken(Doubt::ConnectionLost),
            Some(Damage::BadGateway) => page(502),
            Some(Damage::WebPage) => page(200),
            Some(Damage::Silence) => {
                sleep_until(deadline).await;
                broken(Doubt::Timeout)
            }
        };
        pause(0..=20).await;
        exchange
    };
    let exchange = timeout_at(deadline, returning).await.unwrap_or_else(|_| broken(Doubt::Timeout));
    process.wait_until_running().await;
    exchange
}

/// Returns how long the request takes to arrive, or `None` if it is lost, and any damage to the
/// reply.
fn draw_faults(
    world: &mut World,
    send_limit: Option<&(String, Instant)>,
) -> (Option<Duration>, Option<Damage>) {
    use Damage::*;
    let damage = Some(one_of(&mut world.rng, &[Silence, Reset, BadGateway, WebPage]));
    let usual = Some(world.millis(0..=20));
    let is_storm = world.faults.chance(Fault::NoReplies) > 0.0;
    let gets_no_replies =
        is_storm && send_limit.is_some_and(|(id, _)| world.truth.message(id).gets_no_replies);
    match send_limit {
        _ if gets_no_replies && world.rng.u8(..3) > 0 => (None, damage),
        _ if world.happens(Fault::RequestLost) => (None, damage),
        _ if world.happens(Fault::ReplyLost) => (usual, damage),
        Some((_, latest)) if gets_no_replies || world.happens(Fault::LateEffect) => {
            let longest = u64::try_from((*latest - Instant::now()).as_millis()).unwrap();
            (Some(world.millis(0..=longest)), damage)
        }
        _ => (usual, None),
    }
}
