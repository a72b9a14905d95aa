//! Tests of the mock vendor itself, because every other test relies on its record.

use std::time::Duration;

use crate::rig::*;

async fn start(behaviour: Behaviour) -> MockProvider {
    MockProvider::start(behaviour).await.unwrap()
}

/// Sends a message to the mock. Returns the reply's status, or 0 if no complete reply came.
async fn send(mock: &MockProvider, reference: &str) -> u16 {
    let request =
        client().post(format!("{}/send", mock.url())).header("Idempotency-Key", reference);
    let request = request.json(&json!({ "reference": reference, "to": TO, "body": "x" }));
    let Ok(reply) = request.timeout(Duration::from_secs(2)).send().await else { return 0 };
    let status = reply.status().as_u16();
    reply.bytes().await.map_or(0, |_| status)
}

async fn get(mock: &MockProvider, path: &str) -> (u16, Value) {
    status_and_json(client().get(format!("{}{path}", mock.url()))).await
}

#[tokio::test]
async fn each_fault_delivers_or_not_as_its_name_says() {
    let mock = start(Behaviour::default()).await;
    let cases = [
        ("reply_lost", 0..=0, true),
        ("request_lost", 0..=0, false),
        ("timeout", 0..=0, true),
        ("server_error", 500..=504, true),
        ("throttle", 429..=429, false),
        ("refuse", 422..=422, false),
    ];
    for (fault, statuses, delivers) in cases {
        let change = client().put(format!("{}/faults", mock.url())).json(&json!({ fault: 1 }));
        assert_eq!(status_and_json(change).await.0, 200);

        assert!(statuses.contains(&send(&mock, fault).await), "{fault}");

        assert_eq!(
            get(&mock, "/record").await.1["delivered"].to_string().contains(fault),
            delivers,
            "{fault}"
        );
    }
}

#[tokio::test]
async fn the_key_and_the_lookup_can_each_be_switched_off() {
    for (offered, duplicates, lookup_status) in [(true, 0, 200), (false, 1, 404)] {
        let mock = start(Behaviour { key: offered, lookup: offered, ..Behaviour::default() }).await;

        assert_eq!([send(&mock, "a").await, send(&mock, "a").await], [200, 200]);

        assert_eq!(mock.record().duplicates, duplicates);
        assert_eq!(get(&mock, "/messages?reference=a").await.0, lookup_status);
    }
}

#[tokio::test]
async fn a_lagging_message_holds_back_those_accepted_after_it() {
    let mock = start(Behaviour { lag: Duration::from_secs(3600), ..Behaviour::default() }).await;
    for (reference, lookup_lag) in [("before", 0.0), ("lagging", 1.0), ("after", 0.0)] {
        mock.set_faults(Faults { lookup_lag, ..Faults::default() });
        send(&mock, reference).await;
    }

    for (reference, shown) in [("before", 1), ("lagging", 0), ("after", 0)] {
        let listing = get(&mock, &format!("/messages?reference={reference}")).await.1;
        assert_eq!(listing["messages"].as_array().unwrap().len(), shown, "{reference}");
    }
}

#[tokio::test]
async fn a_seed_gives_each_message_the_same_faults_in_any_order() {
    let statuses = async |seed, order: Vec<u32>| {
        let mock = start(Behaviour {
            seed,
            faults: Faults { timeout: 0.0, ..Faults::ROUGH },
            ..Behaviour::default()
        })
        .await;
        let mut statuses = std::collections::BTreeMap::new();
        for number in order {
            statuses.insert(number, send(&mock, &number.to_string()).await);
        }
        statuses
    };

    let forwards = statuses(1, (0..60).collect()).await;

    assert_eq!(forwards, statuses(1, (0..60).rev().collect()).await);
    assert_ne!(forwards, statuses(2, (0..60).collect()).await);
}
