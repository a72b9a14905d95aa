// What the peers' workers share: the command line, the messages, and the call to the vendor.
//
//   node PEER.js load DATABASE_URL FILE                    stores a file of JSON Lines as jobs
//   node PEER.js work DATABASE_URL VENDOR_URL IN_FLIGHT    sends them, until it is killed

import { readFileSync } from "node:fs";
import http from "node:http";

/** @typedef {{ id: string, to: string, body: string }} Sms */

/**
 * @typedef {object} Peer
 * @property {(databaseUrl: string, batches: Sms[][]) => Promise<void>} load
 * @property {(databaseUrl: string, send: Send, inFlight: number) => Promise<void>} work
 */

/** @typedef {(sms: Sms) => Promise<object>} Send Resolves to the vendor's reply. */

const LOAD_BATCH_SIZE = 1000;

/** @param {Peer} peer */
export async function main(peer) {
  const [command, databaseUrl, ...rest] = process.argv.slice(2);
  if (command === "load") {
    await peer.load(databaseUrl, readBatches(rest[0]));
  } else if (command === "work") {
    const inFlight = Number(rest[1]);
    await peer.work(databaseUrl, sender(rest[0], inFlight), inFlight);
  } else {
    throw new Error("the command must be `load` or `work`");
  }
}

/**
 * @param {string} path
 * @returns {Sms[][]}
 */
function readBatches(path) {
  const lines = readFileSync(path, "utf8").trimEnd().split("\n");
  const batches = [];
  for (let start = 0; start < lines.length; start += LOAD_BATCH_SIZE) {
    batches.push(lines.slice(start, start + LOAD_BATCH_SIZE).map((line) => JSON.parse(line)));
  }
  return batches;
}

/**
 * This uses node:http because fetch takes more processor time, which would count against the peer.
 * @param {string} vendorUrl
 * @param {number} inFlight
 * @returns {Send}
 */
function sender(vendorUrl, inFlight) {
  const { hostname, port, pathname } = new URL(vendorUrl);
  const options = {
    hostname,
    port,
    path: pathname,
    method: "POST",
    headers: { "content-type": "application/json" },
    // By default only 256 idle connections are kept, and each batch would have to reopen the rest.
    agent: new http.Agent({ keepAlive: true, maxFreeSockets: inFlight }),
  };
  return async ({ id, to, body }) => {
    return JSON.parse(await post(options, JSON.stringify({ reference: id, to, body })));
  };
}

/**
 * @param {http.RequestOptions} options
 * @param {string} json
 * @returns {Promise<string>} The body of the reply, if its status is 200.
 */
function post(options, json) {
  return new Promise((resolve, reject) => {
    const call = http.request(options, (reply) => {
      let text = "";
      reply.setEncoding("utf8").on("error", reject);
      reply.on("data", (part) => {
        text += part;
      });
      reply.on("end", () => {
        if (reply.statusCode === 200) resolve(text);
        else reject(new Error(`the vendor answered ${reply.statusCode}`));
      });
    });
    call.on("error", reject).end(json);
  });
}
