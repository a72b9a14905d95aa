//! Resource limits: input that would take far more memory than its size, and clients that keep
//! connections open.

use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::rig::*;

fn tiny_objects(count: usize) -> Value {
    json!({ "a": vec![json!({ "": 0 }); count] })
}

#[tokio::test]
async fn json_of_too_many_values_is_refused_wherever_it_comes_in() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.set("vendors.acme.send.json.data = '{{ data }}'").serve().await;
    let with_data = |id, count| notification_with(id, json!({ "data": tiny_objects(count) }));

    gateway.accept(with_data("fits", 9990)).await;
    let (status, problem) = gateway.submit(with_data("large", 10_000)).await;
    assert_eq!(status, 413);
    assert_contains(problem["detail"].as_str().unwrap(), &["20000 JSON values"]);
    let batch = gateway.post("/v1/batches").json(&vec![with_data("fits", 9990); 13]);
    assert_eq!(status_and_json(batch).await.0, 413);
    let cancel = gateway.post("/v1/notifications/fits/cancel").json(&tiny_objects(125_000));
    assert_contains(
        status_and_json(cancel).await.1["detail"].as_str().unwrap(),
        &["250000 JSON values"],
    );
    rig.write("rows.csv", format!("id,to,body,data\n1,a,b,\"[{}0]\"", "0,".repeat(20_000)));
    assert_contains(
        rig.run("send --file rows.csv").await.expect_exit(1).stderr,
        &["20000 JSON values"],
    );

    rig.mock.script(
        "n",
        [Act::deliver().saying(json_reply(200, json!({ "id": "m", "x": tiny_objects(125_000) })))],
    );
    gateway.accept(notification("n")).await;
    gateway.wait_for("n", "unreadable_reply").await;
    gateway.wait_for("fits", "SENT").await;
    assert_eq!(rig.recipients(), ["fits", "n"]);
}

#[tokio::test]
async fn an_unclosed_csv_quote_is_given_up_after_a_limit_and_later_rows_are_accepted() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    rig.write("rows.csv", format!("id,to,body\n1,a,\"open{}2,b,c\"\n", "\n".repeat(200_002)));

    assert_contains(rig.run("send --file rows.csv").await.expect_exit(1).stderr, &["not closed"]);

    assert_eq!(pick_each(&rig.run_json("list").await, ["id"]), json!([["2"]]));
}

#[tokio::test]
async fn a_jsonpath_that_would_take_for_ever_to_read_is_refused() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.set(&format!("vendors.acme.send.message_id = '${}{}'", "[?@".repeat(40), "]".repeat(40)));

    assert_contains(
        rig.run("config check").await.expect_exit(1).stderr,
        &["message_id", "10 brackets"],
    );
}

#[tokio::test]
async fn null_in_a_query_is_not_a_boolean() {
    let rig = Rig::new(VendorOffers::Nothing).await;
    let gateway = rig.serve().await;

    let (status, problem) = status_and_json(gateway.get("/v1/notifications?reveal=null")).await;

    assert_eq!((status, &problem["field"]), (400, &json!("reveal")));
}

#[tokio::test]
async fn idle_connections_past_the_limit_on_descriptors_stop_neither_intake_nor_sending() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.ulimit = Some("-n 120");
    let gateway = rig.serve().await;

    let mut idle = Vec::new();
    for _ in 0..125 {
        idle.push(TcpStream::connect(&gateway.url["http://".len()..]).await.unwrap());
    }

    let request = gateway.post("/v1/notifications").json(&notification("n"));
    assert_eq!(status_and_json(request).await.0, 202);
    assert_eq!(gateway.wait_for("n", "SENT").await["attempts"], 1);
    assert_eq!(rig.recipients(), ["n"]);
}

#[tokio::test]
async fn unfinished_bodies_of_twice_the_memory_limit_stop_neither_intake_nor_sending() {
    let mut rig = Rig::new(VendorOffers::Nothing).await;
    rig.env.push(("TOKIO_WORKER_THREADS", "2".into()));
    rig.ulimit = Some("-d 500000");
    let gateway = rig.serve().await;
    let head = format!(
        "POST /v1/batches HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n",
        16 << 20
    );
    let request = head + &" ".repeat(15 << 20);
    let mut unfinished = Vec::new();

    for _ in 0..64 {
        let mut client = TcpStream::connect(&gateway.url["http://".len()..]).await.unwrap();
        // The write may fail, because the gateway answers and closes a connection that it has no
        // room for.
        drop(client.write_all(request.as_bytes()).await);
        unfinished.push(client);
    }

    assert_eq!(gateway.submit_batch(ids(100).iter().map(|id| notification(id))).await, [202; 100]);
    gateway.wait_for_count("SENT", 100).await;
    assert_eq!(rig.recipients(), ids(100));
}
