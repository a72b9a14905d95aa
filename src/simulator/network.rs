//! Carries requests and replies, or does not.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    faults::Fault,
    process::Pid,
    producer,
    scenario::one_of,
    vendor::{Caller, Posted, reply},
    world::{World, pause, spawn, world},
};
use crate::{
    model::Doubt,
    providers::{Exchange, HttpClient, Network, Reply, Request, Transport, TransportSettings},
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

async fn exchange(request: Request, deadline: Instant) -> Exchange {
    let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap());
    let (url, body) = (request.url(), request.body().and_then(|body| body.as_bytes()));
    let body: Value = body.map(|it| serde_json::from_slice(it).unwrap()).unwrap_or_default();
    let Some(credentials) = header("authorization") else {
        let process = Pid(url.path()[1..].parse().unwrap());
        process.go_on().await;
        return carry(process, None, deadline, move |world| producer::answer(world, &body)).await;
    };
    let caller = world(|world| Caller::of(world, url.host_str().unwrap(), credentials));
    if let Some(reference) = url.query().map(str::to_owned) {
        caller.process.go_on().await;
        return carry(caller.process, None, deadline, move |it| it.look_up(caller, &reference))
            .await;
    }
    // A freeze at this very point is a late effect, and so it is not waited out here.
    if world(|world| caller.process.is_dead(world)) {
        caller.process.go_on().await;
    }
    let posted = Posted::new(&body, header("idempotency-key").is_some());
    if world(|world| world.call_leaves(caller, &posted)) {
        return Exchange::NotConnected { cause: "connection refused".into() };
    }
    let settle = world(|world| world.scenario.vendors[caller.vendor].settle);
    let latest = deadline + Duration::from_millis(settle - 1);
    let about = Some((posted.id.clone(), latest));
    carry(caller.process, about, deadline, move |world| world.take(caller, &posted)).await
}

/// For a send, `about` has its ID and the latest time at which it may take effect.
async fn carry(
    process: Pid,
    about: Option<(String, Instant)>,
    deadline: Instant,
    answer: impl FnOnce(&mut World) -> Reply + Send + 'static,
) -> Exchange {
    let (delay, damage) = world(|world| fate(world, about.as_ref()));
    if let (Some((id, _)), Some(damage)) = (&about, damage) {
        let arrival = delay.map_or("is lost".into(), |it| format!("takes {it:?}"));
        world(|world| {
            world.say(format_args!("{id}: its request {arrival}; {process} gets {damage:?}"))
        });
    }
    let (answered, answer_comes) = oneshot::channel();
    spawn(async move {
        if let Some(delay) = delay {
            sleep(delay).await;
            drop(answered.send(world(answer)));
        }
    });
    process.tempt_fate("during a request");

    let broken = |doubt| Exchange::Broken { doubt, status: None, cause: String::new() };
    let page = |status| Exchange::Replied(reply(status, "<html>"));
    let returning = async {
        let exchange = match damage {
            None => Exchange::Replied(answer_comes.await.unwrap()),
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
    process.go_on().await;
    exchange
}

/// How long the request takes, if it arrives, and what becomes of the reply.
fn fate(
    world: &mut World,
    about: Option<&(String, Instant)>,
) -> (Option<Duration>, Option<Damage>) {
    use Damage::*;
    let damage = Some(one_of(&mut world.dice, &[Silence, Reset, BadGateway, WebPage]));
    let usual = Some(world.millis(0..=20));
    let is_storm = world.faults.chance(Fault::Jinx) > 0.0;
    let is_jinxed = is_storm && about.is_some_and(|(id, _)| world.judge.letter(id).is_jinxed);
    match about {
        _ if is_jinxed && world.dice.u8(..3) > 0 => (None, damage),
        _ if world.strikes(Fault::RequestLost) => (None, damage),
        _ if world.strikes(Fault::ReplyLost) => (usual, damage),
        Some((_, latest)) if is_jinxed || world.strikes(Fault::LateEffect) => {
            let longest = u64::try_from((*latest - Instant::now()).as_millis()).unwrap();
            (Some(world.millis(0..=longest)), damage)
        }
        _ => (usual, None),
    }
}
