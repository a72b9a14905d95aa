//! Joins the consumer group, and works out which of the topic's queues are this gateway's.
//!
//! During a rebalance two gateways may read one queue. The second delivery is then a duplicate.

use std::collections::BTreeMap;

use anyhow::anyhow;
use serde::Deserialize;
use serde_json::json;

use super::{
    config::RocketMqConfig,
    remoting::{Connections, Request},
};

const IS_READABLE: u32 = 4;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queue {
    /// The address of its broker.
    pub broker: String,
    pub id: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route {
    broker_datas: Vec<BrokerData>,
    queue_datas: Vec<QueueData>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BrokerData {
    broker_name: String,
    /// By the broker's ID. The master's is 0.
    broker_addrs: BTreeMap<u64, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueueData {
    broker_name: String,
    read_queue_nums: u16,
    perm: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Members {
    consumer_id_list: Vec<String>,
}

/// Also sends each broker a heartbeat. Each broker's queues are shared among the members that it knows.
pub async fn own_queues(
    connections: &mut Connections,
    config: &RocketMqConfig,
    client_id: &str,
) -> anyhow::Result<Vec<Queue>> {
    let subscription = json!({
        "topic": config.topic, "subString": "*", "expressionType": "TAG", "subVersion": 0,
        "tagsSet": [], "codeSet": [], "classFilterMode": false,
    });
    let consumer = json!({
        "groupName": config.group, "consumeType": "CONSUME_ACTIVELY", "messageModel": "CLUSTERING",
        "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET", "subscriptionDataSet": [subscription], "unitMode": false,
    });
    let heartbeat =
        json!({ "clientID": client_id, "producerDataSet": [], "consumerDataSet": [consumer] })
            .to_string();

    let route = find_route(connections, config).await?;
    let mut own = Vec::new();
    for queues in route.queue_datas.iter().filter(|queues| queues.perm & IS_READABLE != 0) {
        let broker =
            route.broker_datas.iter().find(|broker| broker.broker_name == queues.broker_name);
        let Some(address) = broker.and_then(|broker| broker.broker_addrs.values().next()) else {
            continue;
        };
        connections
            .call(address, Request::Heartbeat, &[], heartbeat.as_bytes())
            .await?
            .require_success()?;
        let fields = [("consumerGroup", config.group.clone())];
        let answer =
            connections.call(address, Request::ListGroup, &fields, &[]).await?.require_success()?;
        let mut members = serde_json::from_slice::<Members>(&answer.body)?.consumer_id_list;
        members.sort();
        let Some(place) = members.iter().position(|member| member == client_id) else { continue };
        let ids = (0..u32::from(queues.read_queue_nums)).skip(place).step_by(members.len());
        own.extend(ids.map(|id| Queue { broker: address.clone(), id }));
    }
    Ok(own)
}

async fn find_route(
    connections: &mut Connections,
    config: &RocketMqConfig,
) -> anyhow::Result<Route> {
    let fields = [("topic", config.topic.clone()), ("acceptStandardJsonOnly", "true".into())];
    let mut failure = anyhow!("there is no name server");
    for address in &config.name_servers {
        match connections
            .call(address, Request::Route, &fields, &[])
            .await
            .and_then(|answer| answer.require_success())
        {
            Ok(answer) => return Ok(serde_json::from_slice(&answer.body)?),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
