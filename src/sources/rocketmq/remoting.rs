//! RocketMQ's remoting protocol, with JSON headers and one request at a time.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::{Context as _, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

const TIMEOUT: Duration = Duration::from_secs(15);
/// RocketMQ's own limit.
const FRAME_LIMIT: usize = 16 << 20;
/// The number of release 5.1.4. A server answers older clients in a JSON that is not standard.
const CLIENT_VERSION: u32 = 441;
const IS_RESPONSE: u32 = 1;

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Pull = 11,
    QueryOffset = 14,
    CommitOffset = 15,
    Heartbeat = 34,
    ListGroup = 38,
    Route = 105,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    pub code: i32,
    flag: u32,
    opaque: i32,
    remark: Option<String>,
    ext_fields: Option<BTreeMap<String, String>>,
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Response {
    pub fn require_success(self) -> anyhow::Result<Self> {
        ensure!(
            self.code == 0,
            "RocketMQ says: {:.300} (code {})",
            self.remark.as_deref().unwrap_or_default().replace(char::is_control, " "),
            self.code
        );
        Ok(self)
    }

    pub fn number(&self, name: &str) -> anyhow::Result<i64> {
        let number = self.ext_fields.as_ref().and_then(|fields| fields.get(name)?.parse().ok());
        number.with_context(|| format!("the broker's answer has no `{name}`"))
    }
}

/// One connection to each server, by its address.
#[derive(Default)]
pub struct Connections {
    open: HashMap<String, BufReader<TcpStream>>,
    last_request: i32,
}

impl Connections {
    pub async fn call(
        &mut self,
        address: &str,
        request: Request,
        fields: &[(&str, String)],
        body: &[u8],
    ) -> anyhow::Result<Response> {
        self.last_request = self.last_request.wrapping_add(1);
        let number = self.last_request;
        let header = json!({
            "code": request as i32, "language": "RUST", "version": CLIENT_VERSION, "opaque": number, "flag": 0,
            "extFields": BTreeMap::from_iter(fields.iter().cloned()), "serializeTypeCurrentRPC": "JSON",
        });
        let header = header.to_string();
        let lengths = [4 + header.len() + body.len(), header.len()]
            .map(|length| (length as u32).to_be_bytes());
        let frame = [lengths.as_flattened(), header.as_bytes(), body].concat();
        // The connection is put back only after a whole exchange.
        let exchange = async {
            let mut stream = match self.open.remove(address) {
                Some(stream) => stream,
                None => BufReader::new(TcpStream::connect(address).await?),
            };
            stream.write_all(&frame).await?;
            let response = read_response(&mut stream, number).await?;
            self.open.insert(address.into(), stream);
            anyhow::Ok(response)
        };
        timeout(TIMEOUT, exchange)
            .await
            .context("no answer in 15 s")
            .flatten()
            .with_context(|| address.to_owned())
    }
}

/// Skips the requests that a broker makes of its clients, such as its news of a rebalance.
async fn read_response(
    stream: &mut BufReader<TcpStream>,
    request: i32,
) -> anyhow::Result<Response> {
    loop {
        let length = stream.read_u32().await? as usize;
        let [format, header_length @ ..] = stream.read_u32().await?.to_be_bytes();
        let header_length =
            header_length.iter().fold(0, |length, &byte| length << 8 | usize::from(byte));
        ensure!((header_length + 4..=FRAME_LIMIT).contains(&length), "the server is not RocketMQ");
        let mut header = vec![0; length - 4];
        stream.read_exact(&mut header).await?;
        let body = header.split_off(header_length);
        if format == 0 {
            let response: Response = serde_json::from_slice(&header)?;
            if response.flag & IS_RESPONSE != 0 && response.opaque == request {
                return Ok(Response { body, ..response });
            }
        }
    }
}
